//! One cluster: the plugin in a test host, stand-ins for its hosts, and one for Cluster API's core.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use capstan_kubekey::api::annotation;
use capstan_sdk::http::Response;
use capstan_sdk::ssh::Call;
use capstan_sdk::testing::{Pass, TestCluster, TestHost};
pub use serde_json::{Value, json};

pub use crate::mishap::Mishap;
use crate::stand_in::Host;
pub use crate::stand_in::{PASSWORD, VERSION};

pub const API: &str = "infrastructure.cluster.x-k8s.io/v1beta1";
pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
pub const KINDS: [&str; 3] = ["KKCluster", "KKMachine", "KKInstance"];
pub const PUBLISHED_SUM: &str = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
pub const TOKEN: &str = "abcdef.0123456789abcdef";
pub const PROVISIONING: [&str; 4] = ["prepare", "binaries", "runtime", "cloud-config"];

pub struct Site {
    pub host: TestHost,
    pub workload: TestCluster,
    /// By address.
    hosts: Rc<RefCell<BTreeMap<String, Host>>>,
    pub passes: Vec<Pass>,
    /// What befalls the pass of this number.
    pub mishap: Option<(usize, Mishap)>,
    pub dies_after_each_plan: bool,
}

impl Site {
    /// The cluster `demo`, whose inventory is `h0`, `h1` and so on.
    pub fn new(size: usize) -> Self {
        let mut host = TestHost::new(capstan_kubekey::plugin());
        let (workload, hosts) =
            (host.workload("demo-kubeconfig"), Rc::<RefCell<BTreeMap<_, Host>>>::default());
        host.on_ssh({
            let (hosts, workload) = (hosts.clone(), workload.clone());
            move |call| {
                let address = match call {
                    Call::HostKey { host, .. } => host,
                    other => &other.machine().unwrap().host,
                };
                hosts.borrow_mut().get_mut(address).unwrap().answer(call, &workload)
            }
        });
        host.on_http(|_| Ok(Response::new(200).with_body(PUBLISHED_SUM)));
        let mut site =
            Self { host, workload, hosts, passes: Vec::new(), mishap: None, dies_after_each_plan: false };
        site.add_cluster("demo", (0..size).map(|index| (format!("h{index}"), format!("10.0.0.{index}"))));
        site
    }

    /// A control plane on `h0` and a worker on `h1`, not yet reconciled.
    pub fn pair() -> Self {
        let mut site = Self::new(2);
        site.add_machine("cp", true);
        site.add_machine("worker", false);
        site
    }

    pub fn converged(mut self) -> Self {
        self.converge();
        self
    }

    pub fn add_cluster(&mut self, name: &str, inventory: impl IntoIterator<Item = (String, String)>) {
        let mut instances = Vec::new();
        for (name, address) in inventory {
            self.hosts.borrow_mut().insert(address.clone(), Host::new(&name));
            instances.push(json!({"name": name, "address": address}));
        }
        let reference =
            json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "KKCluster", "name": name});
        self.host.put(object(CORE, "Cluster", name, None, json!({"infrastructureRef": reference})));
        let spec = json!({
            "controlPlaneLoadBalancer": {"host": "10.0.1.1"},
            "nodes": {"auth": {"password": PASSWORD}, "instances": instances},
        });
        self.host.put(object(API, "KKCluster", name, Some((CORE, "Cluster", name)), spec));
        self.put_secret(&format!("{name}-kubeconfig"), json!({"value": "unread"}));
    }

    pub fn add_machine(&mut self, name: &str, is_control_plane: bool) {
        self.add_machine_to("demo", name, is_control_plane);
    }

    pub fn add_machine_to(&mut self, cluster: &str, name: &str, is_control_plane: bool) {
        let (role, verb) = if is_control_plane { ("control-plane", "init") } else { ("worker", "join") };
        let spec = json!({"clusterName": cluster, "version": VERSION, "bootstrap": {"dataSecretName": name}});
        let mut machine = object(CORE, "Machine", name, None, spec);
        if is_control_plane {
            machine["metadata"]["labels"] = json!({"cluster.x-k8s.io/control-plane": ""});
        }
        self.host.put(machine);
        self.host.put(object(
            API,
            "KKMachine",
            name,
            Some((CORE, "Machine", name)),
            json!({"roles": [role]}),
        ));
        self.put_secret(name, json!({"value": format!("runcmd: ['kubeadm {verb} --token {TOKEN}']")}));
    }

    pub fn put_secret(&mut self, name: &str, data: Value) {
        self.host.put(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        );
    }

    /// The host `h<index>` of the cluster `demo`.
    pub fn machine(&self, index: usize) -> RefMut<'_, Host> {
        RefMut::map(self.hosts.borrow_mut(), |hosts| hosts.get_mut(&format!("10.0.0.{index}")).unwrap())
    }

    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.host.get(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub fn set_spec(&mut self, kind: &str, name: &str, spec: Value) {
        self.host.patch(kind, name, json!({"spec": spec}));
    }

    pub fn annotate(&mut self, kind: &str, name: &str, key: &str, value: impl Into<Value>) {
        self.host.patch(kind, name, json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// `True`, or `Reason: message`.
    pub fn condition(&self, kind: &str, name: &str, type_: &str) -> String {
        let object = self.get(kind, name);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        match conditions.find(|condition| condition["type"] == type_) {
            None => "absent".into(),
            Some(condition) if condition["status"] == "True" => "True".into(),
            Some(condition) => format!("{}: {}", text(&condition["reason"]), text(&condition["message"])),
        }
    }

    #[track_caller]
    pub fn assert_ready_says(&self, kind: &str, name: &str, parts: &[&str]) {
        let said = self.condition(kind, name, "Ready");
        assert!(parts.iter().all(|part| said.contains(part)), "{kind} {name} says {said:?}, not {parts:?}");
    }

    pub fn events(&self, reason: &str) -> usize {
        self.passes.iter().flat_map(|pass| &pass.events).filter(|event| event.reason == reason).count()
    }

    /// What `clusterctl move` does to the provider's objects, but for their UIDs.
    pub fn drop_status(&mut self) {
        for mut object in KINDS.iter().flat_map(|kind| self.host.list(kind)).collect::<Vec<_>>() {
            object.as_object_mut().unwrap().remove("status");
            self.host.put(object);
        }
        self.host.restart();
    }

    /// Runs one pass, or lets a second go by. `pick` chooses among so many objects that are due.
    pub fn step(&mut self, pick: impl FnOnce(usize) -> usize) {
        self.hosts.borrow_mut().values_mut().for_each(|host| host.tick(&self.workload));
        self.play_the_core();
        let due = self.host.due();
        if due.is_empty() {
            return self
                .host
                .advance(self.host.next_timer().unwrap_or(Duration::MAX).min(Duration::from_secs(5)));
        }
        let (kind, name) = &due[pick(due.len())];
        self.passes.push(match &self.mishap {
            Some((number, mishap)) if *number == self.passes.len() => {
                mishap.befall(&mut self.host, kind, name)
            }
            _ => self.host.reconcile(kind, name),
        });
        if self.dies_after_each_plan && self.passes.last().is_some_and(|pass| !pass.writes.is_empty()) {
            self.host.restart();
        }
    }

    #[track_caller]
    pub fn run_until(&mut self, mut is_over: impl FnMut(&Self) -> bool) {
        for _ in 0..5000 {
            if is_over(self) {
                return;
            }
            self.step(|_| 0);
        }
        panic!("it does not end; the last pass was {:#?}", self.passes.last());
    }

    pub fn run_for(&mut self, seconds: u64) {
        let end = self.host.now() + Duration::from_secs(seconds);
        self.run_until(|site| site.host.now() >= end);
    }

    /// Runs until a minute has had no pass. That is too short for a resync, which would hide a
    /// missing wake-up.
    #[track_caller]
    pub fn converge(&mut self) {
        let mut last = (self.passes.len(), self.host.now());
        self.run_until(|site| {
            if site.passes.len() != last.0 {
                last = (site.passes.len(), site.host.now());
            }
            site.host.now() >= last.1 + Duration::from_secs(60)
        });
    }

    /// A new host finds nothing to write and nothing to call.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.host.restart();
        for pass in self.host.settle() {
            assert_eq!((pass.writes, pass.calls, pass.result), (vec![], vec![], Ok(capstan_sdk::Next::Done)));
        }
    }

    /// Everything that matters, without times and versions.
    pub fn state(&self) -> Vec<Value> {
        let kinds = KINDS.iter().chain(&["Cluster", "Machine", "ConfigMap"]);
        let objects = kinds.flat_map(|kind| self.host.list(kind)).chain(self.workload.list("Node"));
        let hosts = self.hosts.borrow();
        let jobs = hosts.values().map(|host| json!({"jobs": host.started_jobs(), "facts": host.facts}));
        let mut state: Vec<_> = objects.chain(jobs).collect();
        state.iter_mut().for_each(scrub);
        state
    }

    fn play_the_core(&mut self) {
        for kk_cluster in self.host.list("KKCluster").iter().filter(|it| it["status"]["ready"] == true) {
            let status = json!({"status": {"initialization": {"infrastructureProvisioned": true}}});
            self.patch_if_there("Cluster", name(kk_cluster), status);
        }
        for kk_machine in self.host.list("KKMachine").iter().filter(|it| it["status"]["ready"] == true) {
            let spec = json!({"spec": {"providerID": kk_machine["spec"]["providerID"]}});
            self.patch_if_there("Machine", name(kk_machine), spec);
        }
    }

    fn patch_if_there(&mut self, kind: &str, name: &str, patch: Value) {
        let is_done =
            |it: &Value| !it["status"]["initialization"].is_null() || !it["spec"]["providerID"].is_null();
        if self.host.get(kind, name).is_some_and(|object| !is_done(&object)) {
            self.host.patch(kind, name, patch);
        }
    }
}

pub fn object(
    api_version: &str,
    kind: &str,
    name: &str,
    owner: Option<(&str, &str, &str)>,
    spec: Value,
) -> Value {
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    if let Some((api_version, kind, name)) = owner {
        object["metadata"]["ownerReferences"] =
            json!([{"apiVersion": api_version, "kind": kind, "name": name}]);
    }
    object
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn scrub(value: &mut Value) {
    const VARYING: [&str; 7] = [
        "uid",
        "resourceVersion",
        "generation",
        "observedGeneration",
        "creationTimestamp",
        "lastTransitionTime",
        annotation::CLAIM,
    ];
    match value {
        Value::Object(members) => {
            members.retain(|key, _| !VARYING.contains(&key.as_str()));
            if let Some(Value::Array(conditions)) = members.get_mut("conditions") {
                conditions.sort_by_key(|condition| condition["type"].to_string());
            }
            members.values_mut().for_each(scrub);
        }
        Value::Array(items) => items.iter_mut().for_each(scrub),
        _ => {}
    }
}
