//! One SSH connection: the handshake, the check of the host key, and the login.

use std::net::Shutdown;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{
    AuthResult, ChannelOpenHandle, Config, Handle, Handler, KeyboardInteractiveAuthResponse, Msg,
};
use russh::keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate};
use russh::{AlgorithmKind, Channel, Error, MethodKind, Preferred};
use tokio::net::TcpStream;

use super::Login;
use crate::model::{Code, Failure};
use crate::outbound::dial::{authority, unreachable};

/// After three of these with no answer, the machine counts as gone.
const KEEPALIVE: Duration = Duration::from_secs(15);
const MOST_PROMPTS: usize = 4;

pub(super) struct Session {
    pub handle: Handle<Doorman>,
    _line: Line,
}

/// Hangs up when it is dropped. russh's own task would wait for a stalled machine.
struct Line(std::net::TcpStream);

impl Drop for Line {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// How a handshake went, and the key that the machine showed.
type Greeting = (Result<Session, Error>, Option<PublicKey>);

impl Session {
    pub async fn host_key(stream: TcpStream, (host, port): (&str, u16)) -> Result<String, Failure> {
        let (session, shown) = Self::greet(stream, &[]).await;
        let key = shown.and_then(|key| PublicKey::from(key.key_data().clone()).to_openssh().ok());
        key.ok_or_else(|| no_handshake((host, port), &session.err().unwrap_or(Error::UnknownKey)))
    }

    /// Checks the host key, and does not log in yet.
    pub async fn open(stream: TcpStream, login: &Login) -> Result<Self, Failure> {
        let untrusted = |cause: String| {
            Failure::new(Code::Untrusted, format!("the host key of {} has changed: {cause}", login.server()))
        };
        match Self::greet(stream, &login.host_keys).await {
            (Ok(session), _) => Ok(session),
            (Err(Error::UnknownKey), Some(shown)) => Err(untrusted(format!(
                "it is {} {}, which is not one of those expected",
                shown.algorithm(),
                shown.fingerprint(HashAlg::Sha256)
            ))),
            (Err(Error::NoCommonAlgo { kind: AlgorithmKind::Key, .. }), _) => {
                Err(untrusted("it has none of the expected types".to_owned()))
            }
            (Err(Error::WrongServerSig), _) => {
                Err(untrusted("it could not prove to have the key".to_owned()))
            }
            (Err(error), _) => Err(no_handshake((&login.host, login.port), &error)),
        }
    }

    async fn greet(stream: TcpStream, expected: &[PublicKey]) -> Greeting {
        // A machine has a key of each type, and shows the first that we ask for.
        let is_wanted = |algorithm: &Algorithm| {
            let fits = |key: &PublicKey| match key.algorithm() {
                Algorithm::Rsa { .. } => matches!(algorithm, Algorithm::Rsa { .. }),
                other => other == *algorithm,
            };
            let signs_with_sha1 = *algorithm == Algorithm::Rsa { hash: None };
            !signs_with_sha1 && (expected.is_empty() || expected.iter().any(fits))
        };
        let key = Preferred::DEFAULT.key.iter().filter(|it| is_wanted(it)).cloned().collect();
        let preferred = Preferred { key, ..Preferred::DEFAULT };
        let config = Config { preferred, keepalive_interval: Some(KEEPALIVE), ..Config::default() };

        let shown = Arc::new(OnceLock::new());
        let doorman = Doorman { expected: expected.to_vec(), shown: shown.clone() };
        let handshake = async {
            let line = Line(stream.into_std()?);
            let stream = TcpStream::from_std(line.0.try_clone()?)?;
            Ok(Self {
                handle: russh::client::connect_stream(config.into(), stream, doorman).await?,
                _line: line,
            })
        };
        (handshake.await, shown.get().cloned())
    }

    pub async fn log_in(&mut self, login: &Login, key: Option<PrivateKey>) -> Result<(), Failure> {
        let tried = match (&key, &login.password) {
            (Some(_), Some(_)) => "the key and the password",
            (Some(_), None) => "the key",
            (None, _) => "the password",
        };
        match self.authenticate(login, key).await {
            Ok(true) => Ok(()),
            Ok(false) if !self.handle.is_closed() => Err(Failure::new(
                Code::Unauthenticated,
                format!("{} refused {tried} of user {}", login.server(), login.user),
            )),
            _ => Err(unreachable(&login.host, login.port, "it hung up during the login")),
        }
    }

    async fn authenticate(&mut self, login: &Login, key: Option<PrivateKey>) -> Result<bool, Error> {
        let (handle, user) = (&mut self.handle, &login.user);
        let mut result = handle.authenticate_none(user).await?;
        let offers = |result: &AuthResult, method| matches!(result, AuthResult::Failure { remaining_methods, .. } if remaining_methods.contains(&method));
        if let Some(key) = key.filter(|_| offers(&result, MethodKind::PublicKey)) {
            let mut hash = None;
            if key.algorithm().is_rsa() {
                hash = handle.best_supported_rsa_hash().await?.flatten().or(Some(HashAlg::Sha256));
            }
            result =
                handle.authenticate_publickey(user, PrivateKeyWithHashAlg::new(key.into(), hash)).await?;
        }
        match &login.password {
            Some(password) if offers(&result, MethodKind::Password) => {
                Ok(handle.authenticate_password(user, password).await?.success())
            }
            // Some machines take a password only as the answer to a prompt.
            Some(password) if offers(&result, MethodKind::KeyboardInteractive) => {
                let mut response = handle.authenticate_keyboard_interactive_start(user, None).await?;
                let mut password = Some(password.clone());
                for _ in 0..MOST_PROMPTS {
                    let KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } = &response else {
                        break;
                    };
                    let answers = prompts.iter().map(|prompt| password.take_if(|_| !prompt.echo));
                    let Some(answers) = answers.collect() else { break };
                    response = handle.authenticate_keyboard_interactive_respond(answers).await?;
                }
                Ok(matches!(response, KeyboardInteractiveAuthResponse::Success))
            }
            _ => Ok(result.success()),
        }
    }
}

fn no_handshake((host, port): (&str, u16), error: &Error) -> Failure {
    Failure::new(
        Code::Unreachable,
        format!("the SSH handshake with {} failed: {error}", authority(host, port)),
    )
}

/// Lets in a machine with an expected key, and nothing that the machine starts by itself.
pub(super) struct Doorman {
    expected: Vec<PublicKey>,
    shown: Arc<OnceLock<PublicKey>>,
}

/// russh would accept these channels, and keep each in memory.
macro_rules! refuse {
    ($($method:ident($($detail:ty),*);)*) => {$(
        async fn $method(
            &mut self,
            _: Channel<Msg>,
            $(_: $detail,)*
            _: ChannelOpenHandle,
            _: &mut russh::client::Session,
        ) -> Result<(), Error> {
            Err(Error::RequestDenied)
        }
    )*};
}

impl Handler for Doorman {
    type Error = Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = shown else { return Ok(false) };
        let _ = self.shown.set(key.clone());
        Ok(self.expected.iter().any(|expected| expected.key_data() == key.key_data()))
    }

    refuse! {
        server_channel_open_session();
        server_channel_open_agent_forward();
        server_channel_open_x11(&str, u32);
        server_channel_open_direct_tcpip(&str, u32, &str, u32);
        server_channel_open_forwarded_tcpip(&str, u32, &str, u32);
        server_channel_open_direct_streamlocal(&str);
        server_channel_open_forwarded_streamlocal(&str);
    }
}
