//! Whom to log in to, and with what.

use std::time::Duration;

use russh::keys::ssh_key::Kdf;
use russh::keys::{PrivateKey, PublicKey, decode_secret_key};

use crate::model::Failure;
use crate::outbound::call::{Credential, Machine, Secrets, timeout};
use crate::outbound::dial::authority;

const LARGEST_KEY: usize = 32 << 10;
/// `ssh-keygen` uses 16 or 24. The work cannot be interrupted.
const MOST_ROUNDS: u32 = 256;

/// Two calls share a connection only if all of this is equal.
#[derive(Clone, PartialEq)]
pub(in crate::outbound) struct Login {
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) host_keys: Vec<PublicKey>,
    pub(super) private_key: Option<String>,
    pub(super) passphrase: Option<String>,
    pub(super) password: Option<String>,
    pub(super) connect_time: Duration,
}

impl Login {
    pub fn new(machine: &Machine, secrets: &Secrets) -> Result<Self, Failure> {
        let text = |credential: &Option<Credential>, what: &str| {
            let value = credential.as_ref().and_then(|it| it.value(secrets)).filter(|it| !it.is_empty());
            let text = value.map(String::from_utf8).transpose();
            text.map_err(|_| Failure::invalid(format!("the {what} is not UTF-8 text")))
        };
        let host_key = |(text, number): (&String, usize)| {
            PublicKey::from_openssh(text.trim()).map_err(|_| {
                Failure::invalid(format!("host key {number} is not of the form `ssh-ed25519 AAAA...`"))
            })
        };
        let login = Self {
            host: machine.host.clone(),
            port: machine.port,
            user: machine.user.clone(),
            host_keys: machine.host_keys.iter().zip(1..).map(host_key).collect::<Result<_, _>>()?,
            private_key: text(&machine.private_key, "private key")?,
            passphrase: text(&machine.passphrase, "passphrase")?,
            password: text(&machine.password, "password")?,
            connect_time: timeout(machine.connect_timeout_ms),
        };
        let lacking = match &login {
            Self { host_keys, .. } if host_keys.is_empty() => "a host key",
            Self { user, .. } if user.is_empty() => "a user",
            Self { private_key: None, password: None, .. } => "a private key or a password",
            _ => return Ok(login),
        };
        Err(Failure::invalid(format!("logging in to {} needs {lacking}", login.server())))
    }

    pub fn server(&self) -> String {
        authority(&self.host, self.port)
    }
}

/// Takes up to seconds. No error repeats any of the key.
pub(super) fn decode_key(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, Failure> {
    let unusable = |why: &str| Failure::invalid(format!("the private key {why}"));
    let locked = || match passphrase {
        Some(_) => unusable("does not open with the passphrase"),
        None => unusable("needs a passphrase"),
    };
    let damaged = || unusable("is damaged or of an unsupported type");
    let text = text.trim();
    if text.len() > LARGEST_KEY {
        return Err(damaged());
    }
    // These formats let a key ask for any amount of time and memory.
    if text.contains("ENCRYPTED PRIVATE KEY") || text.starts_with("PuTTY") {
        return Err(unusable("must be converted to OpenSSH's format"));
    }
    if !text.contains("OPENSSH PRIVATE KEY") {
        let is_locked = text.contains("ENCRYPTED");
        let key = decode_secret_key(text, passphrase.filter(|_| is_locked));
        return key.map_err(|_| if is_locked { locked() } else { damaged() });
    }
    let key = pem::parse(text).ok().and_then(|block| PrivateKey::from_bytes(block.contents()).ok());
    match key.ok_or_else(damaged)? {
        key if !key.is_encrypted() => Ok(key),
        key if matches!(key.kdf(), Kdf::Bcrypt { rounds, .. } if *rounds > MOST_ROUNDS) => {
            Err(unusable(&format!("is encrypted with over {MOST_ROUNDS} rounds")))
        }
        key => passphrase.and_then(|passphrase| key.decrypt(passphrase).ok()).ok_or_else(locked),
    }
}
