//! Every outbound connection starts here: resolve, check, and connect to an address that was checked.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::select_ok;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::access::Reach;
use crate::model::{Code, Failure};

const LOOKUPS_AT_ONCE: usize = 8;
const LONGEST_NAME: usize = 254;
const MOST_ADDRESSES: usize = 8;
/// How long one address is tried alone before the next joins in.
const HEAD_START: Duration = Duration::from_millis(250);

/// For the host's own connections. The caller sets the deadline.
pub async fn connect(host: &str, port: u16, reach: &Reach) -> Result<TcpStream, Failure> {
    static SHARED: LazyLock<Dialer> = LazyLock::new(|| Dialer(Semaphore::new(8 * LOOKUPS_AT_ONCE).into()));
    SHARED.connect(host, port, reach).await
}

/// A lookup holds a thread and cannot be cancelled, so each plugin has its own few.
#[derive(Clone)]
pub(super) struct Dialer(Arc<Semaphore>);

impl Default for Dialer {
    fn default() -> Self {
        Self(Semaphore::new(LOOKUPS_AT_ONCE).into())
    }
}

impl Dialer {
    pub async fn connect(&self, host: &str, port: u16, reach: &Reach) -> Result<TcpStream, Failure> {
        let addresses = self.permitted(host, port, reach).await?;
        let attempts = addresses.into_iter().zip(0..).take(MOST_ADDRESSES).map(|(address, turn)| {
            Box::pin(async move {
                if turn > 0 {
                    tokio::time::sleep(HEAD_START * turn).await;
                }
                let stream = TcpStream::connect((address, port)).await?;
                stream.set_nodelay(true).map(|()| stream)
            })
        });
        let connected = select_ok(attempts).await.map(|(stream, _)| stream);
        connected.map_err(|error| unreachable(host, port, error))
    }

    /// At least one.
    pub async fn permitted(&self, host: &str, port: u16, reach: &Reach) -> Result<Vec<IpAddr>, Failure> {
        let host = bare(host);
        if host.parse::<IpAddr>().is_err() {
            reach.check_name(host, Some(port))?;
        }
        let (mut permitted, mut denial) = (Vec::new(), None);
        for address in self.resolve(host).await? {
            match reach.check(host, address, port) {
                Ok(()) => permitted.push(address.to_canonical()),
                Err(failure) => denial = denial.or(Some(failure)),
            }
        }
        denial.filter(|_| permitted.is_empty()).map_or(Ok(permitted), Err)
    }

    /// At least one, and unchecked.
    pub async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, Failure> {
        if let Ok(address) = bare(host).parse() {
            return Ok(vec![address]);
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if !(1..=LONGEST_NAME).contains(&host.len()) || !host.bytes().all(is_plain) {
            return Err(Failure::invalid(format!("{host:?} is neither a host name nor an address")));
        }
        let (turn, name) = (self.0.clone().acquire_owned().await, host.to_owned());
        let lookup = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            (name, 0).to_socket_addrs()
        });
        let unresolved =
            |cause: String| Failure::new(Code::Unreachable, format!("cannot resolve {host}: {cause}"));
        let found = lookup.await.unwrap_or_else(|error| Err(error.into()));
        let mut addresses = Vec::new();
        for found in found.map_err(|error| unresolved(error.to_string()))? {
            if !addresses.contains(&found.ip()) {
                addresses.push(found.ip());
            }
        }
        if addresses.is_empty() { Err(unresolved("it has no address".to_owned())) } else { Ok(addresses) }
    }
}

/// Without the brackets that a URL puts around an IPv6 address.
pub(super) fn bare(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

/// As in a URL.
pub(super) fn authority(host: &str, port: u16) -> String {
    let host = bare(host);
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) fn unreachable(host: &str, port: u16, cause: impl std::fmt::Display) -> Failure {
    Failure::new(Code::Unreachable, format!("cannot connect to {}: {cause}", authority(host, port)))
}
