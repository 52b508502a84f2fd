//! A cluster named `demo` in the SDK's in-memory host.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod everything;
#[path = "../../../user-data/tests/support/mod.rs"]
pub mod text;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use capstan_sdk::Secret;
use capstan_sdk::testing::{Pass, TestHost};
use serde_json::{Value, json};

use self::text::{parse_yaml, resource_bytes};

pub const CONFIG: &str = "RKE2Config";
pub const CONTROL_PLANE: &str = "RKE2ControlPlane";
pub const CONFIG_YAML: &str = "/etc/rancher/rke2/config.yaml";
pub const REGISTRIES_YAML: &str = "/etc/rancher/rke2/registries.yaml";
pub const VERSION: &str = "v1.33.4+rke2r1";
const CORE: &str = "cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE_API: &str = "controlplane.cluster.x-k8s.io/v1beta2";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    First,
    Joiner,
    Worker,
}

pub const ROLES: [Role; 3] = [Role::First, Role::Joiner, Role::Worker];

pub struct Demo(TestHost);

impl Demo {
    /// Its infrastructure is ready, and it has no node yet.
    pub fn new() -> Self {
        let mut host = TestHost::new(capstan_rke2::plugin());
        host.put(json!({
            "apiVersion": CORE, "kind": "Cluster", "metadata": {"name": "demo"},
            "spec": {
                "controlPlaneEndpoint": {"host": "api.example"},
                "controlPlaneRef": {"apiGroup": "controlplane.cluster.x-k8s.io", "kind": CONTROL_PLANE, "name": "cp"},
            },
            "status": {"initialization": {"infrastructureProvisioned": true}},
        }));
        host.put(json!({"apiVersion": CONTROL_PLANE_API, "kind": CONTROL_PLANE, "metadata": {"name": "cp"}}));
        Self(host)
    }

    /// Its first server is up, and nodes can join.
    pub fn running() -> Self {
        let mut demo = Self::new();
        demo.secret("demo-token", json!({"value": "the-token"}));
        demo.mark_initialized();
        demo.set_servers(&["192.0.2.10", "192.0.2.11"]);
        demo
    }

    /// With one config, `node`, that has not had a pass yet.
    pub fn with_node(role: Role, spec: Value) -> Self {
        let mut demo = if role == Role::First { Self::new() } else { Self::running() };
        match role {
            Role::Worker => demo.worker("node", spec),
            _ => demo.server("node", spec),
        }
        demo
    }

    /// Like [`Self::with_node`], once it has settled.
    pub fn settled(role: Role, spec: Value) -> Self {
        let mut demo = Self::with_node(role, spec);
        demo.settle();
        demo
    }

    pub fn mark_initialized(&mut self) {
        let conditions = json!([{"type": "ControlPlaneInitialized", "status": "True"}]);
        self.patch("Cluster", "demo", json!({"status": {"conditions": conditions}}));
    }

    pub fn set_provisioned(&mut self, provisioned: bool) {
        let status = json!({"initialization": {"infrastructureProvisioned": provisioned}});
        self.patch("Cluster", "demo", json!({"status": status}));
    }

    pub fn set_servers(&mut self, addresses: &[&str]) {
        self.patch(CONTROL_PLANE, "cp", json!({"status": {"availableServerIPs": addresses}}));
    }

    pub fn set_server_config(&mut self, config: Value) {
        self.patch(CONTROL_PLANE, "cp", json!({"spec": {"serverConfig": config}}));
    }

    pub fn server(&mut self, name: &str, spec: Value) {
        self.worker(name, spec);
        let owners = json!([{"apiVersion": CONTROL_PLANE_API, "kind": CONTROL_PLANE, "name": "cp"}]);
        self.patch("Machine", name, json!({"metadata": {"ownerReferences": owners}}));
    }

    pub fn worker(&mut self, name: &str, spec: Value) {
        self.owned_config("Machine", name, json!({"clusterName": "demo", "version": VERSION}), spec);
    }

    pub fn pool(&mut self, name: &str, spec: Value) {
        let pool = json!({"clusterName": "demo", "template": {"spec": {"version": VERSION}}});
        self.owned_config("MachinePool", name, pool, spec);
    }

    fn owned_config(&mut self, kind: &str, name: &str, owner_spec: Value, spec: Value) {
        let mut metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}});
        self.put(json!({"apiVersion": CORE, "kind": kind, "metadata": metadata, "spec": owner_spec}));
        metadata["ownerReferences"] = json!([{"apiVersion": CORE, "kind": kind, "name": name}]);
        let api_version = "bootstrap.cluster.x-k8s.io/v1beta2";
        self.put(json!({"apiVersion": api_version, "kind": CONFIG, "metadata": metadata, "spec": spec}));
    }

    pub fn secret(&mut self, name: &str, data: Value) {
        self.put(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        );
    }

    pub fn config_map(&mut self, name: &str, data: Value) {
        self.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}));
    }

    pub fn pass(&mut self, name: &str) -> Pass {
        self.reconcile(CONFIG, name)
    }

    /// Settles, and gives every write that was made.
    pub fn writes(&mut self) -> Vec<String> {
        self.settle().into_iter().flat_map(|pass| pass.writes).collect()
    }

    pub fn status(&self, name: &str) -> Value {
        self.get(CONFIG, name).unwrap()["status"].take()
    }

    /// Each condition as `Type=Status/Reason`, sorted.
    pub fn conditions(&self, name: &str) -> Vec<String> {
        let status = self.status(name);
        let show = |c: &Value| format!("{}={}/{}", c["type"], c["status"], c["reason"]).replace('"', "");
        let mut shown: Vec<_> = status["conditions"].as_array().into_iter().flatten().map(show).collect();
        shown.sort();
        shown
    }

    /// Requires that there is no data for this reason, and gives the message.
    #[track_caller]
    pub fn blocked(&self, name: &str, reason: &str) -> String {
        let status = self.status(name);
        let blocked = status["conditions"].as_array().into_iter().flatten().find(|c| c["type"] == "Blocked");
        let blocked = blocked.unwrap_or_else(|| panic!("not blocked: {status}"));
        assert_eq!(blocked["reason"], reason, "{blocked}");
        assert_eq!(status.get("dataSecretName"), None);
        blocked["message"].as_str().unwrap().into()
    }

    pub fn lock_holder(&self) -> Option<String> {
        let lock = self.get("ConfigMap", "demo-lock")?;
        Some(parse_yaml(lock["data"]["lock-information"].as_str()?)["machineName"].as_str()?.into())
    }

    #[track_caller]
    pub fn bytes(&self, secret: &str, key: &str) -> Vec<u8> {
        let found = self.get_as::<Secret>(secret);
        found
            .unwrap_or_else(|| panic!("no Secret {secret}: {:#?}", self.list(CONFIG)))
            .bytes(key)
            .unwrap()
            .into()
    }

    #[track_caller]
    pub fn text(&self, secret: &str, key: &str) -> String {
        String::from_utf8(self.bytes(secret, key)).unwrap()
    }

    #[track_caller]
    pub fn data(&self, name: &str) -> Data {
        Data::parse(&self.text(name, "value"))
    }
}

impl Deref for Demo {
    type Target = TestHost;

    fn deref(&self) -> &TestHost {
        &self.0
    }
}

impl DerefMut for Demo {
    fn deref_mut(&mut self) -> &mut TestHost {
        &mut self.0
    }
}

/// Parsed boot data, in either format.
pub struct Data(pub Value);

impl Data {
    pub fn parse(text: &str) -> Self {
        Self(if text.starts_with('{') { serde_json::from_str(text).unwrap() } else { parse_yaml(text) })
    }

    fn entries(&self) -> &[Value] {
        self.0.get("write_files").unwrap_or(&self.0["storage"]["files"]).as_array().unwrap()
    }

    pub fn paths(&self) -> Vec<&str> {
        self.entries().iter().map(|file| file["path"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn file(&self, path: &str) -> &Value {
        let file = self.entries().iter().find(|file| file["path"] == path);
        file.unwrap_or_else(|| panic!("no {path:?} in {:?}", self.paths()))
    }

    #[track_caller]
    pub fn content(&self, path: &str) -> String {
        let file = self.file(path);
        let from_ignition = || String::from_utf8(resource_bytes(&file["contents"])).unwrap();
        file["content"].as_str().map_or_else(from_ignition, String::from)
    }

    pub fn yaml(&self, path: &str) -> Value {
        parse_yaml(&self.content(path))
    }

    /// Each file's permissions, in cloud-config.
    pub fn modes(&self) -> BTreeMap<&str, &str> {
        let mode = |path| (path, self.file(path)["permissions"].as_str().unwrap_or_default());
        self.paths().into_iter().map(mode).collect()
    }

    pub fn commands(&self) -> Vec<&str> {
        self.0["runcmd"].as_array().unwrap().iter().map(|command| command.as_str().unwrap()).collect()
    }
}

/// A reference to an object in the config's namespace.
pub fn reference(name: &str) -> Value {
    json!({"namespace": "default", "name": name})
}
