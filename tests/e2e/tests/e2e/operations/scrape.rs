//! Plain HTTP to a host's ports, and reading its metrics.

use capstan_testbed::{Host, HostBuilder, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Probes and metrics on one free port.
pub fn observed(host: HostBuilder) -> HostBuilder {
    host.arg("--metrics-bind-address=127.0.0.1:0").arg("--health-probe-bind-address=127.0.0.1:0")
}

/// Where the host serves `metrics` or `probes`.
pub async fn address_of(host: &Host, what: &str) -> String {
    let message = format!("serving {what}");
    host.wait_for_log(&message, |line| line.message() == message).await.field("address").to_owned()
}

/// Sends a request's text, and gives the status and the body.
pub async fn exchange(address: &str, request: &str) -> (u16, String) {
    let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no reply: {reply:?}"));
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

pub async fn get(address: &str, path: &str) -> (u16, String) {
    exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n")).await
}

pub struct Metrics(pub String);

impl Metrics {
    pub async fn of(host: &Host) -> Self {
        let (status, text) = get(&address_of(host, "metrics").await, "/metrics").await;
        assert_eq!(status, 200);
        Self(text)
    }

    /// Scrapes until a selector's sum has reached a value.
    pub async fn reaching(host: &Host, selector: &str, least: f64) -> Self {
        eventually(format!("{selector} to reach {least}"), async || {
            Some(Self::of(host).await).filter(|metrics| metrics.sum(selector) >= Some(least))
        })
        .await
    }

    /// Adds up the series that `NAME LABEL=VALUE...` picks. `None` if there are none.
    pub fn sum(&self, selector: &str) -> Option<f64> {
        let words: Vec<_> = selector.split(' ').collect();
        let is_picked = |line: &&str| {
            line.split(['{', ' ']).next() == Some(words[0])
                && words[1..]
                    .iter()
                    .all(|label| line.contains(&format!("{}\"", label.replacen('=', "=\"", 1))))
        };
        let values = self.0.lines().filter(is_picked).map(|line| line.rsplit(' ').next().unwrap());
        values.map(|value| value.parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
    }
}
