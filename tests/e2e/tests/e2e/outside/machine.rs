//! A stand-in for sshd and sudo. Commands run in a real `sh`, in a temporary folder.

use std::fs;
use std::net::{Shutdown, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, VerifiedPublicKey};
use russh::{Channel, ChannelMsg};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{PATIENT_MS, text};

pub const PASSWORD: &str = "correct horse";

/// It asks for the password in the file `sudo-password`, if there is one.
const SUDO: &str = r#"#!/bin/sh
[ "$1 $2 $4" = "-S -p --" ] || exit 2
if [ -f "$HOME/sudo-password" ]; then
  while printf "$3" >&2; IFS= read -r given || exit 1; [ "$given" != "$(cat "$HOME/sudo-password")" ]; do
    echo "Sorry, try again." >&2
  done
fi
shift 4
SUDO_USER=deploy exec "$@"
"#;

pub fn key(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

pub fn public(key: &PrivateKey) -> String {
    key.public_key().to_openssh().unwrap()
}

pub fn host_key() -> PrivateKey {
    key(1)
}

pub fn user_key() -> PrivateKey {
    key(2)
}

struct State {
    home: TempDir,
    connections: Mutex<Vec<TcpStream>>,
    /// Passwords that were tried, and command lines.
    heard: Mutex<Vec<String>>,
}

pub struct Machine {
    pub port: u16,
    state: Arc<State>,
    _task: JoinSet<()>,
}

impl Machine {
    pub async fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("bin")).unwrap();
        fs::write(home.path().join("bin/sudo"), SUDO).unwrap();
        fs::set_permissions(home.path().join("bin/sudo"), fs::Permissions::from_mode(0o755)).unwrap();
        let state = Arc::new(State { home, connections: Mutex::default(), heard: Mutex::default() });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, mut task) = (listener.local_addr().unwrap().port(), JoinSet::new());
        task.spawn(accept(listener, state.clone()));
        Self { port, state, _task: task }
    }

    /// A request's `machine`, with the right host key and password.
    pub fn login(&self) -> Value {
        json!({
            "host": "127.0.0.1", "port": self.port, "user": "deploy", "connectTimeoutMs": PATIENT_MS,
            "hostKeys": [public(&host_key())], "password": text(PASSWORD),
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.state.home.path().join(name)
    }

    pub fn heard(&self) -> Vec<String> {
        self.state.heard.lock().unwrap().clone()
    }

    pub fn connections(&self) -> usize {
        self.state.connections.lock().unwrap().len()
    }

    pub fn hang_up(&self) {
        for connection in self.state.connections.lock().unwrap().iter() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    let config = Config { keys: vec![host_key()], auth_rejection_time: Duration::ZERO, ..Config::default() };
    let config = Arc::new(config);
    loop {
        let stream = listener.accept().await.unwrap().0.into_std().unwrap();
        state.connections.lock().unwrap().push(stream.try_clone().unwrap());
        let stream = tokio::net::TcpStream::from_std(stream).unwrap();
        tokio::spawn(russh::server::run_stream(config.clone(), stream, Visit(state.clone())));
    }
}

struct Visit(Arc<State>);

fn admit(is_right: bool) -> Result<Auth, russh::Error> {
    Ok(if is_right { Auth::Accept } else { Auth::reject() })
}

impl Handler for Visit {
    type Error = russh::Error;

    async fn auth_password(&mut self, _: &str, password: &str) -> Result<Auth, Self::Error> {
        self.0.heard.lock().unwrap().push(password.to_owned());
        admit(password == PASSWORD)
    }

    async fn auth_publickey(&mut self, _: &str, key: VerifiedPublicKey<'_>) -> Result<Auth, Self::Error> {
        admit(key.public_key.key_data() == user_key().public_key().key_data())
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        reply.accept().await;
        tokio::spawn(execute(channel, self.0.clone()));
        Ok(())
    }
}

async fn execute(channel: Channel<Msg>, state: Arc<State>) {
    let (mut reader, writer) = channel.split();
    let Some(ChannelMsg::Exec { command, .. }) = reader.wait().await else { return };
    let (command, home) = (String::from_utf8(command).unwrap(), state.home.path());
    state.heard.lock().unwrap().push(command.clone());
    let mut shell = tokio::process::Command::new("sh");
    // Like a login that greets its user.
    shell
        .args(["-c", &format!("echo Welcome; echo Notice >&2; exec {command}")])
        .current_dir(home)
        .env_clear();
    shell.env("HOME", home).env("PATH", format!("{}/bin:/usr/bin:/bin", home.display()));
    let mut child =
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let mut stdin = child.stdin.take().unwrap();
    tokio::spawn(async move {
        while let Some(message) = reader.wait().await {
            match message {
                ChannelMsg::Data { data } => drop(stdin.write_all(&data).await),
                ChannelMsg::Eof => break,
                _ => {}
            }
        }
    });
    let _ = tokio::join!(
        writer.data(child.stdout.take().unwrap()),
        writer.extended_data(1, child.stderr.take().unwrap())
    );
    let status = child.wait().await.unwrap().code().unwrap_or(255);
    let _ = (writer.exit_status(status as u32).await, writer.eof().await, writer.close().await);
}
