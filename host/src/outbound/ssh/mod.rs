//! An SSH client that asks for leave before it connects, logs in or runs anything.

mod files;
mod login;
mod session;
mod shell;

use std::sync::Arc;
use std::time::Duration;

use russh::Channel;
use russh::client::Msg;
use russh::keys::PrivateKey;
use tokio::io::AsyncRead;
use tokio::sync::Semaphore;

pub(super) use self::files::Destination;
pub(super) use self::login::Login;
use self::session::Session;
pub(super) use self::shell::Script;
use self::shell::{Output, Shell};
use super::Gate;
use super::deadline::Deadline;
use super::dial::Dialer;
use super::pool::Pool;
use crate::access::Reach;
use crate::model::Failure;

/// A machine that has restarted may say nothing on an old connection.
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Client {
    dialer: Dialer,
    idle: Pool<(Login, Reach), Session>,
    /// Opening a key holds a thread and cannot be cancelled.
    key_turns: Arc<Semaphore>,
}

impl Client {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, idle: Pool::default(), key_turns: Semaphore::new(1).into() }
    }

    pub fn close_idle(&self) {
        self.idle.clear();
    }

    pub async fn host_key(
        &self,
        (host, port): (&str, u16),
        gate: &Gate<'_>,
        deadline: Deadline,
    ) -> Result<String, Failure> {
        let asking =
            async { Session::host_key(self.dialer.connect(host, port, &gate()?).await?, (host, port)).await };
        deadline.bound_connecting((host, port), asking).await
    }

    pub async fn run(
        &self,
        login: &Login,
        script: Script<'_>,
        stdin: impl AsyncRead + Unpin,
        gate: &Gate<'_>,
        deadline: Deadline,
    ) -> Result<Output, Failure> {
        if script.text.contains('\0') {
            return Err(Failure::invalid("the command holds a NUL character"));
        }
        let server = login.server();
        loop {
            let key = (login.clone(), gate()?);
            let connecting = async {
                if let Some(reused) = self.reuse(&key).await {
                    return Ok(reused);
                }
                let private_key = self.private_key(login).await?;
                let connecting = self.connect(&key, private_key, gate);
                Deadline::after(login.connect_time)
                    .bound_connecting((&login.host, login.port), connecting)
                    .await
            };
            let (session, channel) = deadline.bound_connecting((&login.host, login.port), connecting).await?;
            let shell = deadline.bound(&server, Shell::start(channel, login, script.sudo)).await?;
            // All that takes time, in which the plugin may have lost its leave.
            if gate()? == key.1 {
                let output = deadline.bound(&server, shell.run(script, stdin, &server)).await?;
                self.idle.put(key, session);
                return Ok(output);
            }
        }
    }

    async fn reuse(&self, key: &(Login, Reach)) -> Option<(Session, Channel<Msg>)> {
        let session = self.idle.take(key)?;
        let channel =
            tokio::time::timeout(SIGN_OF_LIFE, session.handle.channel_open_session()).await.ok()?.ok()?;
        Some((session, channel))
    }

    async fn connect(
        &self,
        (login, reach): &(Login, Reach),
        private_key: Option<PrivateKey>,
        gate: &Gate<'_>,
    ) -> Result<(Session, Channel<Msg>), Failure> {
        let mut session =
            Session::open(self.dialer.connect(&login.host, login.port, reach).await?, login).await?;
        gate()?;
        session.log_in(login, private_key).await?;
        let channel = session.handle.channel_open_session().await.map_err(|error| match error {
            russh::Error::ChannelOpenFailure(_) => {
                Failure::unavailable(format!("{} gave no session", login.server()))
            }
            _ => shell::dropped(&login.server()),
        })?;
        Ok((session, channel))
    }

    async fn private_key(&self, login: &Login) -> Result<Option<PrivateKey>, Failure> {
        let Some(text) = login.private_key.clone() else { return Ok(None) };
        let (turn, passphrase) = (self.key_turns.clone().acquire_owned().await, login.passphrase.clone());
        let decoding = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            login::decode_key(&text, passphrase.as_deref())
        });
        decoding.await.unwrap_or_else(|_| Err(Failure::invalid("the private key is damaged"))).map(Some)
    }
}
