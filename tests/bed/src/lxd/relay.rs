//! TCP between two network namespaces: a socat in each, joined by a Unix socket.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::process::{Process, Scratch, free_port};
use crate::wait::Pace;

/// A way into or out of the daemon's network, closed when dropped. Its port accepts connections even
/// while the target does not, and then closes them.
#[must_use]
pub struct Relay {
    port: u16,
    _halves: [Process; 2],
    _scratch: Scratch,
}

impl Relay {
    /// The port on the test's loopback.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub(super) async fn inward(launcher: Vec<OsString>, target: SocketAddr) -> Result<Self> {
        Self::start(&[], ",bind=127.0.0.1", free_port()?, &launcher, target).await
    }

    pub(super) async fn outward(launcher: Vec<OsString>, port: u16) -> Result<Self> {
        Self::start(&launcher, "", port, &[], (Ipv4Addr::LOCALHOST, port).into()).await
    }

    async fn start(
        near: &[OsString],
        bind: &str,
        port: u16,
        far: &[OsString],
        target: SocketAddr,
    ) -> Result<Self> {
        let scratch = Scratch::new()?;
        let listen = format!("TCP4-LISTEN:{port},fork,reuseaddr,nodelay,backlog=128{bind}");
        let connect = format!("TCP:{target},nodelay");
        let halves = [
            socat(&scratch, "far.log", far, ["UNIX-LISTEN:socket,fork,backlog=128", &connect]).await?,
            socat(&scratch, "near.log", near, [&listen, "UNIX-CONNECT:socket"]).await?,
        ];
        Ok(Self { port, _halves: halves, _scratch: scratch })
    }
}

async fn socat(scratch: &Scratch, log: &str, launcher: &[OsString], ends: [&str; 2]) -> Result<Process> {
    let mut command = Command::new("env");
    let mut process =
        scratch.spawn_logged(command.args(launcher).args(["socat", "-d", "-d"]).args(ends), log)?;
    let mut pace = Pace::new();
    while !scratch.log_tail(log).contains("listening on") {
        if let Some(status) = process.exit_status() {
            bail!("socat ended ({status}):\n{}", scratch.log_tail(log));
        }
        ensure!(pace.next().await, "socat did not listen:\n{}", scratch.log_tail(log));
    }
    Ok(process)
}
