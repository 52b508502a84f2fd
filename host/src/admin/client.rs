//! The commands' end.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;

use super::Request;
use super::server::TIMEOUT;
use crate::plugin::sockets_in;

/// The socket of the one host that runs with this data folder.
pub fn find_socket(data_dir: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let mut sockets = sockets_in(data_dir);
    sockets.retain(|socket| UnixStream::connect(socket).is_ok());
    match sockets.as_slice() {
        [] => bail!("found no running host; run this as its user, with its --data-dir"),
        [only] => Ok(only.clone()),
        several => bail!("{} hosts are running; choose one with --socket: {several:?}", several.len()),
    }
}

pub fn ask<T: DeserializeOwned>(socket: &Path, request: &Request) -> anyhow::Result<T> {
    let exchange = || -> anyhow::Result<Result<T, String>> {
        let mut stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(&serde_json::to_vec(request)?)?;
        stream.shutdown(Shutdown::Write)?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply)?;
        Ok(serde_json::from_slice(&reply)?)
    };
    exchange()
        .with_context(|| format!("no answer from a host at {}", socket.display()))?
        .map_err(|error| anyhow!(error))
}
