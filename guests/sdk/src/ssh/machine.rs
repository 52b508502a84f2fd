//! Where to log in, and how.

use std::time::Duration;

use crate::Credential;

/// A machine and a login. It needs at least one host key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Machine {
    /// A name or an address.
    pub host: String,
    /// 22 unless set.
    pub port: u16,
    /// Who logs in.
    pub user: String,
    /// The keys that the machine may show.
    pub host_keys: Vec<String>,
    /// Tried first.
    pub private_key: Option<Credential>,
    /// Unlocks the private key.
    pub passphrase: Option<Credential>,
    /// For the login, and for sudo if it asks.
    pub password: Option<Credential>,
    /// The limit on connecting. If none, ten seconds.
    pub connect_timeout: Option<Duration>,
}

impl Machine {
    /// A machine on port 22, with no host key or credential yet.
    pub fn new(host: impl Into<String>, user: impl Into<String>) -> Self {
        Self {
            host: host.into(),
            port: 22,
            user: user.into(),
            host_keys: Vec::new(),
            private_key: None,
            passphrase: None,
            password: None,
            connect_timeout: None,
        }
    }

    /// Uses another port.
    pub fn port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// Accepts these host keys, as `ssh-ed25519 AAAA…`.
    pub fn host_keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.host_keys.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Logs in with a private key.
    pub fn private_key(self, key: Credential) -> Self {
        Self { private_key: Some(key), ..self }
    }

    /// Unlocks the private key.
    pub fn passphrase(self, passphrase: Credential) -> Self {
        Self { passphrase: Some(passphrase), ..self }
    }

    /// Logs in with a password if there is no key or it is refused, and answers sudo with it.
    pub fn password(self, password: Credential) -> Self {
        Self { password: Some(password), ..self }
    }

    /// Limits the time to connect.
    pub fn connect_timeout(self, time: Duration) -> Self {
        Self { connect_timeout: Some(time), ..self }
    }
}
