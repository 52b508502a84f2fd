//! A small HTTP server that no client can tie up: one request for each connection, within a deadline.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

const MOST_CONNECTIONS: usize = 64;
const LARGEST_HEAD: usize = 16 << 10;
const DEADLINE: Duration = Duration::from_secs(30);

/// `HOST:PORT`, `:PORT` for every address, or `0` for none.
#[derive(Clone, Debug, PartialEq)]
pub enum BindAddress {
    Off,
    Everywhere(u16),
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "0" | "") {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').ok_or("write it as :PORT or HOST:PORT, or 0 for off")?;
        let port = port.parse().map_err(|_| "the port is not a number up to 65535")?;
        Ok(match host.trim_start_matches('[').trim_end_matches(']') {
            "" => Self::Everywhere(port),
            host => Self::Host(host.to_owned(), port),
        })
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("0"),
            Self::Everywhere(port) => write!(f, ":{port}"),
            Self::Host(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Host(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

impl BindAddress {
    pub async fn bind(&self) -> io::Result<Option<TcpListener>> {
        Ok(Some(match self {
            Self::Off => return Ok(None),
            Self::Host(host, port) => TcpListener::bind((&**host, *port)).await?,
            // The first takes IPv4 too. The second is for a system without IPv6.
            Self::Everywhere(port) => {
                let addresses: [SocketAddr; 2] =
                    [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
                TcpListener::bind(&addresses[..]).await?
            }
        }))
    }
}

pub(super) async fn serve<F: Future<Output = Response<Bytes>> + Send + 'static>(
    listener: TcpListener,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) {
    let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while tasks.try_join_next().is_some() {}
        open.retain(|connection| !connection.is_finished());
        // The oldest makes room, so that idle connections cannot lock a probe out.
        if open.len() >= MOST_CONNECTIONS {
            open.pop_front().inspect(AbortHandle::abort);
        }
        let answer = answer.clone();
        let service = service_fn(move |request| {
            let response = answer(request);
            async { Ok::<_, Infallible>(response.await.map(Full::new)) }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(LARGEST_HEAD)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back(tasks.spawn(tokio::time::timeout(DEADLINE, connection)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_reads_them() {
        assert_eq!("0".parse(), Ok(BindAddress::Off));
        assert_eq!(":8080".parse(), Ok(BindAddress::Everywhere(8080)));
        assert_eq!("[::1]:80".parse(), Ok(BindAddress::Host("::1".into(), 80)));
        assert_eq!("localhost:0".parse(), Ok(BindAddress::Host("localhost".into(), 0)));
        assert!(["8080", ":http", ":70000"].iter().all(|text| text.parse::<BindAddress>().is_err()));
    }
}
