//! Commands and files on machines. They take effect at once, and nothing undoes them if the pass
//! then fails. So record the intent first, and make each step safe to repeat.

mod command;
mod file;
mod machine;

pub use self::command::{Command, Output};
pub use self::file::{Download, File, Progress};
pub use self::machine::Machine;
#[cfg(not(target_arch = "wasm32"))]
pub use crate::testing::{Call, Reply};
use crate::{Context, Result};

impl Context {
    /// The host key that a machine shows, as `ssh-ed25519 AAAA…`, unchecked. It does not log in.
    /// Store the answer, and give it to [`Machine::host_keys`] from then on.
    pub fn host_key(&mut self, host: &str, port: u16) -> Result<String> {
        self.imports.host_key(host, port)
    }

    /// Runs a command. Any exit status is an answer, not an error.
    pub fn run(&mut self, machine: &Machine, command: &Command) -> Result<Output> {
        self.imports.run(machine, command)
    }

    /// Replaces a file, whole or not at all, and makes its folders.
    pub fn put(&mut self, machine: &Machine, file: &File, content: impl AsRef<[u8]>) -> Result<()> {
        self.imports.put(machine, file, content.as_ref())
    }

    /// Starts a download into the host's cache, or says how far it is. It goes on between passes.
    /// Its end or its failure is told once, and the next call starts again.
    pub fn download(&mut self, download: &Download) -> Result<Progress> {
        self.imports.download(download)
    }

    /// Like [`download`](Self::download), and then streams the file to a machine that lacks it.
    pub fn put_download(&mut self, machine: &Machine, download: &Download, file: &File) -> Result<Progress> {
        self.imports.put_download(machine, download, file)
    }
}
