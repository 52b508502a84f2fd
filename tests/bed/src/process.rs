//! What only tests do to a process.

use rustix::process::{Pid, Signal, kill_process};

pub use crate::local::process::{Process, Scratch, free_port};

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn send_sigterm(&mut self) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM).expect("signalling a child process");
        }
    }
}
