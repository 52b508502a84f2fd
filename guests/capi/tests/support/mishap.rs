//! What can go wrong in one pass.

use capstan_sdk::testing::{Pass, TestHost};
use capstan_sdk::{Error, code};

#[derive(Clone, Debug)]
pub enum Mishap {
    /// The host dies after this many writes and outside calls.
    Crash(usize),
    /// The server refuses this write.
    Refusal(String),
    /// This write takes effect, and fails all the same.
    LostReply(String),
}

impl Mishap {
    /// Both failures of each of a pass's writes.
    pub fn failures_of(writes: &[String]) -> impl Iterator<Item = Self> {
        writes.iter().flat_map(|write| [Self::Refusal(write.clone()), Self::LostReply(write.clone())])
    }

    /// Runs a pass in which it happens.
    pub fn befall(&self, host: &mut TestHost, kind: &str, name: &str) -> Pass {
        match self {
            Self::Crash(after) => host.reconcile_and_crash(kind, name, *after),
            Self::Refusal(write) => {
                host.fail_write(write, Error::new(code::UNAVAILABLE, "the server is away"));
                host.reconcile(kind, name)
            }
            Self::LostReply(write) => {
                host.lose_reply(write);
                let pass = host.reconcile(kind, name);
                assert!(pass.writes.contains(write), "the pass did not {write}: {pass:#?}");
                pass
            }
        }
    }
}
