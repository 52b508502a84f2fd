//! What a Go provider's installation leaves in a cluster. No such provider runs here.

use std::net::SocketAddr;

use capstan_testbed::{Api, Cli, ControlPlane, plugin_path};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::manifests::documents;

pub const GROUP: &str = "bootstrap.cluster.x-k8s.io";
pub const OLD: &str = "bootstrap.cluster.x-k8s.io/v1alpha3";
pub const HOME: &str = "etcdadm-bootstrap-provider-system";

/// A loopback port that refuses connections, and that nobody else can take.
pub struct ClosedPort {
    pub address: SocketAddr,
    _socket: TcpSocket,
}

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { address: socket.local_addr().unwrap(), _socket: socket }
    }

    pub fn client_config(&self) -> Value {
        json!({"url": format!("https://{}/hook", self.address)})
    }
}

pub fn migrate(plane: &ControlPlane) -> Cli {
    Cli::new("migrate").arg(plugin_path("etcdadm")).env("KUBECONFIG", plane.kubeconfig())
}

/// Installs a CRD whose older version has other fields, and is the stored one.
pub async fn install_old_release(api: &Api) -> Value {
    let mut crd = documents(&Cli::new("crds").arg(plugin_path("etcdadm")).text(0).await).remove(0);
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["storage"] = (version["name"] == "v1alpha3").into();
        if version["storage"] == true {
            version["schema"] =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        }
    }
    api.install_crd(crd.clone()).await;
    api.refresh(&crd).await
}

pub async fn convert_by(api: &Api, crd: &Value, client_config: Value) {
    let webhook = json!({"clientConfig": client_config, "conversionReviewVersions": ["v1"]});
    api.patch(crd, json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})).await;
}

/// Makes the newer version the stored one. The older stays in `status.storedVersions`.
pub async fn upgrade(api: &Api, crd: &Value) -> Value {
    let mut versions = crd["spec"]["versions"].clone();
    versions
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|it| it["storage"] = (it["name"] == "v1beta1").into());
    api.patch(crd, json!({"spec": {"versions": versions}})).await
}

pub fn webhook(name: &str, client_config: Value, group: &str, resource: &str) -> Value {
    json!({
        "name": format!("{name}.example.com"),
        "clientConfig": client_config,
        "rules": [{"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    })
}

/// The sort is `Mutating` or `Validating`.
pub async fn admit_by(api: &Api, sort: &str, name: &str, webhooks: Value) -> Value {
    let kind = format!("{sort}WebhookConfiguration");
    let metadata = json!({"name": name});
    api.create(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": webhooks}))
        .await
}

/// The controller's Deployment, and the Lease that one of its Pods holds.
pub async fn controller_in(api: &Api, namespace: &str) -> (Value, Value) {
    api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
    let (labels, containers) = (json!({"app": "go"}), json!([{"name": "manager", "image": "none"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": "go-manager"},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": template},
    });
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"namespace": namespace, "name": "e949c6e2.cluster.x-k8s.io"},
        "spec": {
            "holderIdentity": "go-manager-6c9f7d8b5-x2x9k_0b1c2d3e-0000-4000-8000-000000000000",
            "leaseDurationSeconds": 3600,
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        },
    });
    (api.create(deployment).await, api.create(lease).await)
}
