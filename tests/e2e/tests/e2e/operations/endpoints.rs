//! The ports for probes and metrics.

use std::fs;
use std::net::TcpListener;

use capstan_testbed::{ControlPlane, Host, Wasm, eventually};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::scrape::{address_of, exchange, get, observed};
use crate::host::stage::document;

async fn idle_host() -> capstan_testbed::HostBuilder {
    Host::builder(ControlPlane::shared().await)
}

#[tokio::test]
async fn a_host_is_alive_at_once_and_ready_when_its_plugins_are_loaded() {
    // Its `describe` never returns, so the host keeps starting until the file is removed.
    let patient = document(json!({"limits": {"cpuTime": "10m", "wallTime": "10m"}}));
    let slow = Wasm::built("endless-describe").compiled().await;
    let host =
        observed(idle_host().await).file("slow.wasm", slow.bytes()).file("slow.yaml", patient).spawn().await;
    let address = address_of(&host, "probes").await;
    assert_eq!(get(&address, "/healthz").await, (200, "ok".into()));
    assert_eq!(get(&address, "/readyz").await.0, 503);

    fs::remove_file(host.plugins_dir().join("slow.wasm")).unwrap();
    eventually("readiness", async || get(&address, "/readyz?verbose").await.0 == 200).await;
}

#[tokio::test]
async fn each_port_has_only_its_own_paths_and_none_is_open_by_default() {
    let plain = idle_host().await.start().await;
    assert!(!plain.logs().iter().any(|line| line.message().starts_with("serving ")));

    let host = idle_host().await.arg("--metrics-bind-address=127.0.0.1:0");
    let host = host.arg("--health-probe-bind-address=localhost:0").start().await;
    let (metrics, probes) = (address_of(&host, "metrics").await, address_of(&host, "probes").await);
    for (path, statuses) in [("/metrics", [200, 404]), ("/healthz", [404, 200]), ("/", [404, 404])] {
        assert_eq!([get(&metrics, path).await.0, get(&probes, path).await.0], statuses, "{path}");
    }
    assert_eq!(exchange(&probes, "POST /healthz HTTP/1.0\r\n\r\n").await.0, 405);
    assert_eq!(exchange(&probes, "nonsense\r\n\r\n").await.0, 400);
}

#[tokio::test]
async fn clients_that_never_finish_are_dropped_and_lock_no_probe_out() {
    let host = observed(idle_host().await).start().await;
    let (address, mut stalled) = (address_of(&host, "probes").await, Vec::new());
    for _ in 0..100 {
        let mut stream = TcpStream::connect(&address).await.unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\n").await.unwrap();
        stalled.push(stream);
    }
    assert_eq!(get(&address, "/healthz").await.0, 200);
    assert_eq!(stalled[0].read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn a_port_that_is_taken_stops_the_host_with_its_address() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let host = idle_host().await.arg(format!("--metrics-bind-address={address}")).spawn().await;
    assert!(!host.wait_for_exit().await.success());
    assert!(host.logs().iter().any(|line| line.text.contains(&format!("cannot listen on {address}"))));
}
