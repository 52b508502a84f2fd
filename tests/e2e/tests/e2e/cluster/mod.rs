//! The host and its API servers: workload clusters, tenants, several namespaces, throttling, and Leases.

mod failover;
mod hostile;
mod kubeconfig;
mod leading;
mod replacing;
mod scope;
mod tenant;
mod workload;

use std::fs;

use capstan_testbed::{ControlPlane, Host, HostBuilder, LogLine, Proxy, Request, eventually, fixtures};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::host::stage::*;

const LEASE_API: &str = "coordination.k8s.io/v1";

/// A second real API server. Tests keep apart there by namespace, and by naming Nodes after it.
async fn workload_plane() -> &'static ControlPlane {
    static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
    PLANE.get_or_init(ControlPlane::start).await
}

/// A stage whose plugin may connect to loopback, with more of its spec.
async fn stage_with_network(spec: Value) -> Stage {
    let spec = with(json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}}), spec);
    Stage::with(|host| host.file("scripted.yaml", document(spec))).await
}

fn kubeconfig_at(path: &std::path::Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

async fn store_kubeconfig(stage: &Stage, name: &str, kubeconfig: &Value) -> Value {
    stage.api.create(fixtures::secret(&stage.namespace, name, json!({"value": kubeconfig.to_string()}))).await
}

/// A write's options, or part of a query.
fn cluster(secret: &str) -> Value {
    json!({"cluster": {"secret": secret}})
}

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "name": name})
}

fn get_node(secret: &str, name: &str) -> Value {
    step("get", [with(node(name), cluster(secret))])
}

fn new_node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}

fn watches_of(proxy: &Proxy, resource: &str) -> Vec<Request> {
    let mut requests = proxy.requests();
    requests.retain(|request| request.is_watch() && request.path.ends_with(resource));
    requests
}

/// Elects by a Lease in `namespace`. The times are its duration, renew deadline and retry period.
fn electing(host: HostBuilder, namespace: &str, [duration, deadline, period]: [&str; 3]) -> HostBuilder {
    host.arg("--leader-elect")
        .arg(format!("--leader-elect-resource-namespace={namespace}"))
        .arg(format!("--leader-elect-lease-duration={duration}"))
        .arg(format!("--leader-elect-renew-deadline={deadline}"))
        .arg(format!("--leader-elect-retry-period={period}"))
}

/// Short enough to wait out, and long enough for a busy machine.
const SHORT_LEASE: [&str; 3] = ["22s", "20s", "1s"];
/// For a replica that must notice an expiry soon, and never lose the Lease itself.
const SAFE_LEASE: [&str; 3] = ["1h", "30m", "1s"];
/// No test outlasts even its retry period, so only a release that is seen at once hands it over.
const LONG_LEASE: [&str; 3] = ["1h", "30m", "10m"];

async fn logged(host: &Host, message: &str) -> LogLine {
    host.wait_for_log(message, |line| line.message() == message).await
}

fn has_logged(host: &Host, text: &str) -> bool {
    host.logs().iter().any(|line| line.text.contains(text))
}
