//! Runs a script on a machine.
//!
//! The command line is always the same: a `sh` that says it has started, and reads its script as the
//! first line of standard input. So no login shell reinterprets the script, `ps` and sudo's log never
//! show it, and half a script never runs. Until `sh` speaks, only sudo can be reading: that is the only
//! time at which a password is sent.

use std::collections::VecDeque;
use std::fmt::Write as _;

use russh::client::Msg;
use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Login;
use crate::model::{Code, Failure};
use crate::outbound::call::Returned;

// Neither mark is spelt out in the command line, which sudo and `set -x` may print.
const SHELL: &str = r#"sh -c 'm=capstan; echo $m-ready; echo $m-ready >&2; IFS= read -r m && eval "unset m; $(printf %b "$m")"'"#;
const READY: &[u8] = b"capstan-ready\n";
const SUDO: &str = "sudo -S -p capstan-%%-password: --";
const PROMPT: &[u8] = b"capstan-%-password:";

/// sudo leaves the rest of a longer one for the command to read.
const LONGEST_PASSWORD: usize = 255;
const MOST_CHATTER: usize = 64 << 10;
const CHUNK: usize = 32 << 10;

#[derive(Clone, Copy)]
pub(in crate::outbound) struct Script<'a> {
    pub text: &'a str,
    pub sudo: bool,
    pub most_output: u64,
}

#[derive(Default)]
pub(in crate::outbound) struct Output {
    pub exit_status: Option<u32>,
    signal: Option<String>,
    pub stdout: VecDeque<u8>,
    pub stderr: VecDeque<u8>,
    is_truncated: bool,
}

/// A `sh` that waits for its script.
pub(super) struct Shell {
    reader: ChannelReadHalf,
    writer: ChannelWriteHalf<Msg>,
}

impl Shell {
    pub async fn start(channel: Channel<Msg>, login: &Login, sudo: bool) -> Result<Self, Failure> {
        let ((mut reader, writer), server) = (channel.split(), login.server());
        // A machine on which root logs in may have no sudo.
        let sudo = sudo && login.user != "root";
        let line = if sudo { format!("{SUDO} {SHELL}") } else { SHELL.to_owned() };
        writer.exec(true, line).await.map_err(|_| dropped(&server))?;

        let refused = |cause: &str| {
            Failure::new(
                Code::Unauthenticated,
                format!("sudo on {server} refused user {}: {cause}", login.user),
            )
        };
        let (mut stdout, mut stderr, mut has_answered, mut has_ended) =
            (Vec::new(), Vec::new(), false, false);
        while !(stdout.ends_with(READY) && stderr.ends_with(READY)) {
            match reader.wait().await {
                Some(ChannelMsg::Data { data }) => stdout.extend_from_slice(&data),
                Some(ChannelMsg::ExtendedData { data, .. }) => stderr.extend_from_slice(&data),
                Some(ChannelMsg::ExitStatus { .. }) => has_ended = true,
                Some(ChannelMsg::Failure) => return Err(no_shell(&server, "it takes no commands")),
                Some(ChannelMsg::Close) | None => {
                    let said = last_words(if stderr.is_empty() { &stdout } else { &stderr });
                    return Err(match (has_ended, sudo) {
                        (false, _) => dropped(&server),
                        (true, true) => refused(&said),
                        (true, false) => no_shell(&server, &said),
                    });
                }
                Some(_) => {}
            }
            if stdout.len() + stderr.len() > MOST_CHATTER {
                return Err(no_shell(&server, "the login prints too much"));
            }
            if sudo && stderr.windows(PROMPT.len()).any(|text| text == PROMPT) {
                let password = match &login.password {
                    _ if has_answered => return Err(refused("the password is wrong")),
                    None => return Err(refused("it asks for a password, and none is given")),
                    Some(password) => password.trim_end_matches(['\r', '\n']),
                };
                if password.len() > LONGEST_PASSWORD || password.contains(['\r', '\n', '\0']) {
                    return Err(refused("it takes only a short password on one line"));
                }
                writer.data_bytes(format!("{password}\n")).await.map_err(|_| dropped(&server))?;
                (stderr, has_answered) = (Vec::new(), true);
            }
        }
        Ok(Self { reader, writer })
    }

    pub async fn run(
        self,
        script: Script<'_>,
        stdin: impl AsyncRead + Unpin,
        server: &str,
    ) -> Result<Output, Failure> {
        let Self { mut reader, writer } = self;
        let line = one_line(script.text);
        let feeding = async {
            let mut input = line.as_bytes().chain(stdin);
            loop {
                let mut chunk = Vec::with_capacity(CHUNK);
                match input.read_buf(&mut chunk).await {
                    Err(error) => return Failure::unavailable(format!("cannot read the download: {error}")),
                    Ok(0) => break,
                    Ok(_) if writer.data_bytes(chunk).await.is_err() => break,
                    Ok(_) => {}
                }
            }
            let _ = writer.eof().await;
            // How the command ends is the reader's to say, also if it left its input unread.
            std::future::pending().await
        };
        let most = usize::try_from(script.most_output).unwrap_or(usize::MAX);
        let output = tokio::select! {
            failure = feeding => return Err(failure),
            output = Output::gather(&mut reader, most) => output,
        };
        if output.exit_status.is_none() && output.signal.is_none() {
            Err(dropped(server))
        } else {
            Ok(output)
        }
    }
}

impl Output {
    async fn gather(reader: &mut ChannelReadHalf, most: usize) -> Self {
        let (mut output, mut has_all) = (Self::default(), false);
        while let Some(message) = reader.wait().await {
            match message {
                ChannelMsg::Data { data } => output.stdout.extend(&data[..]),
                ChannelMsg::ExtendedData { data, .. } => output.stderr.extend(&data[..]),
                ChannelMsg::ExitStatus { exit_status } => output.exit_status = Some(exit_status),
                ChannelMsg::ExitSignal { signal_name, .. } => {
                    output.signal = Some(match signal_name {
                        Sig::Custom(name) => name.chars().take(32).collect(),
                        known => format!("{known:?}"),
                    });
                }
                ChannelMsg::Eof | ChannelMsg::Close => has_all = true,
                _ => {}
            }
            output.keep_last(most);
        }
        // The exit status may overtake the output, so alone it does not show that the connection held.
        if has_all { output } else { Self::default() }
    }

    /// Each stream may have half, and what the other leaves.
    fn keep_last(&mut self, most: usize) {
        let for_stderr = most.saturating_sub(self.stdout.len()).max(most / 2).min(self.stderr.len());
        for (stream, room) in [(&mut self.stderr, for_stderr), (&mut self.stdout, most - for_stderr)] {
            self.is_truncated |= stream.drain(..stream.len().saturating_sub(room)).len() > 0;
        }
    }
}

impl From<Output> for Returned {
    fn from(output: Output) -> Self {
        let head = match output.exit_status {
            Some(status) => json!({"exitStatus": status, "truncated": output.is_truncated}),
            None => json!({"signal": output.signal, "truncated": output.is_truncated}),
        };
        let [body, stderr] = [output.stdout, output.stderr].map(|stream| Vec::from(stream).into());
        Self { body, stderr, ..Self::new(&head) }
    }
}

/// As `printf %b` reads it, in printable ASCII, which every shell's `read` leaves alone.
fn one_line(script: &str) -> String {
    let mut line = String::with_capacity(script.len() + 1);
    for byte in script.bytes() {
        match byte {
            b' '..=b'~' if byte != b'\\' => line.push(byte.into()),
            _ => drop(write!(line, "\\0{byte:03o}")),
        }
    }
    line + "\n"
}

pub(super) fn last_words(output: &[u8]) -> String {
    let end = String::from_utf8_lossy(&output[output.len().saturating_sub(512)..]);
    end.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn dropped(server: &str) -> Failure {
    Failure::unavailable(format!("the SSH connection to {server} was dropped"))
}

fn no_shell(server: &str, cause: &str) -> Failure {
    Failure::unavailable(format!("{server} did not start sh: {cause}"))
}
