//! The cluster `demo` on a mock daemon.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use capstan_sdk::http::{Request, Response};
use capstan_sdk::testing::{Pass, TestHost};
use capstan_sdk::{Error, Result, code};
use serde_json::{Value, json};

use crate::mock::{Instance, Mock, address_of};

pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const OWN: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";
/// The first digits of the SHA-256 of `default`.
pub const BALANCER: &str = "demo-37a8e-lb";
pub const HAPROXY_FILE: &str = "/etc/haproxy/haproxy.cfg";
pub const DATA: &str = "#cloud-config\nruncmd: [kubeadm join --token s3cret]\n";
pub const DAEMON: &str = "https://daemon.test:8443";

pub struct World {
    pub host: TestHost,
    daemon: Rc<RefCell<Mock>>,
}

impl World {
    /// With an external balancer, and no Node patch.
    pub fn new(server: &'static str) -> Self {
        Self::with(
            server,
            json!({"loadBalancer": {"external": {}}, "controlPlaneEndpoint": {"host": "10.9.9.9", "port": 0}}),
        )
    }

    pub fn with_haproxy() -> Self {
        Self::with("lxd", json!({"loadBalancer": {"lxc": {}}}))
    }

    pub fn with_ovn() -> Self {
        let endpoint = json!({"host": "10.9.9.9", "port": 6443});
        let world = Self::with(
            "incus",
            json!({"loadBalancer": {"ovn": {"networkName": "net"}}, "controlPlaneEndpoint": endpoint}),
        );
        world.daemon().objects.insert("/networks/net".into(), json!({"type": "ovn"}));
        world
    }

    pub fn with(server: &'static str, spec: Value) -> Self {
        let mut world =
            Self { host: TestHost::new(capstan_lxc::plugin()), daemon: Rc::new(Mock::new(server).into()) };
        world.intercept(|_| None);
        world.set(json!({}));
        world.put_identity("login");
        world.host.put(json!({
            "apiVersion": CORE, "kind": "Cluster", "metadata": {"name": "demo"},
            "spec": {"infrastructureRef": reference("LXCCluster", "demo")},
            "status": {"initialization": {"infrastructureProvisioned": true}},
        }));
        world.host.put(json!({"apiVersion": OWN, "kind": "LXCCluster", "metadata": owned("demo", "Cluster", "demo"), "spec": spec}));
        world.patch_cluster(json!({"secretRef": {"name": "login"}}));
        world
    }

    /// Lets a test see each request first, and answer it. What is not for the daemon is denied.
    pub fn intercept(&mut self, mut first: impl FnMut(&Request) -> Option<Result<Response>> + 'static) {
        let (daemon, clock) = (self.daemon.clone(), self.host.management());
        self.host.on_http(move |request| match first(request) {
            Some(answer) => answer,
            None if !request.url.starts_with(DAEMON) => Err(Error::new(code::DENIED, "not granted")),
            None => {
                let mut daemon = daemon.borrow_mut();
                daemon.advance_to(clock.now().as_second());
                let (status, body) =
                    daemon.answer(&request.method, &request.url, &request.headers, &request.body);
                Ok(Response::new(status).with_body(body))
            }
        });
    }

    pub fn set(&mut self, mut settings: Value) {
        settings.as_object_mut().unwrap().entry("nodePatch").or_insert(false.into());
        self.host.set_settings(settings);
    }

    pub fn put_identity(&mut self, name: &str) {
        let data =
            json!({"server": DAEMON, "server-crt": "SERVER", "client-crt": "CLIENT", "client-key": "KEY"});
        self.host.put(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        );
    }

    pub fn patch_cluster(&mut self, spec: Value) {
        self.host.patch("LXCCluster", "demo", json!({"spec": spec}));
    }

    pub fn put_data(&mut self, name: &str, data: &str) {
        self.host.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"value": data}}));
    }

    /// An LXCMachine with this in its spec, its Machine `m-NAME`, and its bootstrap data. Names that
    /// start with `cp` are the control plane's.
    pub fn add(&mut self, name: &str, spec: Value) {
        let (owner, mut labels) = (format!("m-{name}"), json!({"cluster.x-k8s.io/cluster-name": "demo"}));
        if name.starts_with("cp") {
            labels["cluster.x-k8s.io/control-plane"] = "".into();
        }
        self.put_data(name, DATA);
        self.host.put(json!({
            "apiVersion": CORE, "kind": "Machine", "metadata": {"name": owner, "labels": labels},
            "spec": {"version": "v1.34.3", "bootstrap": {"dataSecretName": name}, "infrastructureRef": reference("LXCMachine", name)},
        }));
        let metadata = owned(name, "Machine", &owner);
        self.host.put(json!({"apiVersion": OWN, "kind": "LXCMachine", "metadata": metadata, "spec": {"image": {"name": "node"}}}));
        self.host.patch("LXCMachine", name, json!({"spec": spec}));
    }

    /// Adds a machine, lets a minute pass, and gives the request that made its instance.
    pub fn launch(&mut self, name: &str, spec: Value) -> Value {
        self.add(name, spec);
        self.run();
        assert_eq!(self.says(name, "Ready"), "True", "{}", self.message(name, "Ready"));
        self.instance(name).request
    }

    /// Adds a machine that must be turned down, and gives the message.
    pub fn refusal(&mut self, name: &str, spec: Value) -> String {
        self.add(name, spec);
        self.run();
        assert_eq!(self.says(name, "InstanceProvisioned"), "False InstanceProvisioningAborted");
        assert!(!self.daemon().instances.contains_key(name));
        self.message(name, "InstanceProvisioned")
    }

    /// Lets a minute pass.
    pub fn run(&mut self) -> Vec<Pass> {
        self.run_for(60)
    }

    pub fn run_for(&mut self, seconds: u64) -> Vec<Pass> {
        self.host.run_for(Duration::from_secs(seconds))
    }

    pub fn daemon(&self) -> RefMut<'_, Mock> {
        let mut daemon = self.daemon.borrow_mut();
        daemon.advance_to(self.host.now().as_second());
        daemon
    }

    pub fn instance(&self, name: &str) -> Instance {
        self.daemon().instance(name).clone()
    }

    /// The LXCCluster `demo`, or an LXCMachine.
    pub fn object(&self, name: &str) -> Value {
        self.host.get(if name == "demo" { "LXCCluster" } else { "LXCMachine" }, name).expect(name)
    }

    pub fn condition(&self, name: &str, type_: &str) -> Value {
        let object = self.object(name);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == type_).cloned().unwrap_or_default()
    }

    /// `True`, `False REASON`, `Unknown REASON`, or empty.
    pub fn says(&self, name: &str, type_: &str) -> String {
        let condition = self.condition(name, type_);
        match condition["status"].as_str() {
            Some("True") => "True".into(),
            Some(status) => format!("{status} {}", condition["reason"].as_str().unwrap()),
            None => String::new(),
        }
    }

    pub fn message(&self, name: &str, type_: &str) -> String {
        self.condition(name, type_)["message"].as_str().unwrap_or_default().into()
    }

    /// An hour passes with no write and no change on the daemon.
    pub fn assert_quiet(&mut self) {
        self.daemon().changes.clear();
        assert_eq!(writes(&self.run_for(3600)), NOTHING);
        assert_eq!(self.daemon().changes, NOTHING);
    }
}

pub const NOTHING: [&str; 0] = [];

pub fn writes(passes: &[Pass]) -> Vec<&str> {
    passes.iter().flat_map(|pass| &pass.writes).map(String::as_str).collect()
}

/// What haproxy should have for these instances.
pub fn servers(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("{name} {}:6443", address_of(name))).collect()
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{:?} lacks {part:?}", text.as_ref());
}

fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": kind, "name": name})
}

fn owned(name: &str, kind: &str, owner: &str) -> Value {
    let owner = json!({"apiVersion": CORE, "kind": kind, "name": owner});
    json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}, "ownerReferences": [owner]})
}
