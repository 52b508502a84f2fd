//! The whole plugin in the SDK's test host, in the [`World`].

pub mod objects;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use capstan_sdk::testing::{Pass, TestHost};
use serde_json::{Value, json};

pub use self::objects::*;
use crate::fleet::Fleet;
use crate::mishap::Mishap;
use crate::wire;
use crate::world::{GRACE, Management, Report, Seen, Spec, World};

pub type Stage = World<Objects>;

pub struct Objects {
    pub host: TestHost,
    /// Every pass so far.
    pub passes: Vec<Pass>,
    /// What befalls the pass of this number.
    pub mishap: Option<(usize, Mishap)>,
    pub fleet: Rc<RefCell<Fleet>>,
    spec: Spec,
}

impl Objects {
    pub fn new(fleet: Rc<RefCell<Fleet>>) -> Self {
        let mut host = TestHost::new(capstan_talos::plugin());
        host.install_crd(infrastructure_crd());
        for object in [cluster(), control_plane(), template(), talosconfig(), authority()] {
            host.put(object);
        }
        let served = fleet.clone();
        host.on_http(move |request| wire::serve(&mut *served.borrow_mut(), request));
        host.workload(KUBECONFIG).set_reachable(false);
        Self { host, passes: Vec::new(), mishap: None, fleet, spec: Spec::of(1) }
    }
}

impl Management for Objects {
    fn pass(&mut self) -> bool {
        // The test host counts calls and writes itself.
        let life = self.fleet.borrow_mut().life.take();
        self.host.workload(KUBECONFIG).set_reachable(self.fleet.borrow().has_quorum());
        let due = self.mishap.take_if(|(number, _)| *number == self.passes.len());
        let is_disturbed = due.is_some();
        let pass = match due.map(|(_, mishap)| mishap).or(life.map(Mishap::Crash)) {
            Some(mishap) => mishap.befall(&mut self.host, KIND, NAME),
            None => self.host.reconcile(KIND, NAME),
        };
        assert!(life.is_some() || pass.result.is_ok(), "{pass:#?}");
        self.fleet.borrow_mut().life =
            life.map(|life| life.saturating_sub(pass.calls.len() + pass.writes.len()));
        let is_quiet = !is_disturbed && pass.writes.is_empty() && self.fleet.borrow().life != Some(0);
        self.passes.push(pass);
        is_quiet && condition(&self.host.get(KIND, NAME).unwrap(), "Converged")["status"] != "False"
    }

    fn advance(&mut self, time: Duration) {
        self.host.advance(time);
    }

    fn set_spec(&mut self, spec: Spec) {
        self.spec = spec;
        let strategy = if spec.rolls { "RollingUpdate" } else { "OnDelete" };
        // The first revisions change the version, and later ones also the configuration.
        let talos_version = format!("v1.{}", spec.revision / 2);
        let config = |type_| json!({"generateType": type_, "talosVersion": talos_version});
        let patch = json!({"spec": {
            "replicas": spec.replicas,
            "version": version(spec),
            "controlPlaneConfig": {"controlplane": config("controlplane"), "init": spec.has_init.then(|| config("init"))},
            "rolloutStrategy": {"type": strategy, "rollingUpdate": {"maxSurge": spec.surge}},
        }});
        self.host.patch(KIND, NAME, patch);
        self.host.set_settings(json!({"remediation": spec.remediates, "graceSeconds": GRACE.as_secs()}));
    }

    fn machines(&self) -> Vec<Seen> {
        let seen = |machine: Value| {
            let name = name(&machine);
            // The core does this as soon as it sees a Machine.
            if machine["metadata"]["finalizers"].is_null() {
                self.host.management().patch("Machine", &name, json!({"metadata": {"finalizers": ["core"]}}));
            }
            let config = self.host.get("TalosConfig", &name);
            Seen {
                is_deleting: machine["metadata"].get("deletionTimestamp").is_some(),
                is_hooked: machine["metadata"]["annotations"].get(HOOK).is_some(),
                is_init: config.is_some_and(|config| config["spec"]["generateType"] == "init"),
                is_outdated: machine["spec"]["version"] != version(self.spec),
                name,
            }
        };
        self.host.list("Machine").into_iter().map(seen).collect()
    }

    fn parts(&self) -> usize {
        self.host.list("TalosConfig").len() + self.host.list("BoxMachine").len()
    }

    fn inherit(&mut self, name: &str) {
        let tcp = self.host.get(KIND, NAME).unwrap();
        inherited(&tcp, name).into_iter().for_each(|object| self.host.put(object));
        let finalizers = ["talos.controlplane.cluster.x-k8s.io"];
        self.host.patch(
            KIND,
            NAME,
            json!({"metadata": {"finalizers": finalizers}, "status": {"bootstrapped": true}}),
        );
    }

    fn report(&mut self, name: &str, report: &Report) {
        let hostname = if report.is_well_named { name.into() } else { format!("odd-{name}") };
        let types = ["InternalIP", "InternalIP", "ExternalIP"].into_iter().zip(report.addresses);
        let mut addresses: Vec<_> =
            types.filter_map(|(type_, ip)| Some(json!({"type": type_, "address": ip?}))).collect();
        addresses.push(json!({"type": "Hostname", "address": hostname}));

        let machine = self.host.get("Machine", name).unwrap();
        let mut conditions = machine["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions
            .retain(|condition| matches!(condition["type"].as_str(), Some("UpToDate" | "EtcdMemberHealthy")));
        let mut set = |type_, status, reason| {
            conditions.push(json!({"type": type_, "status": status, "reason": reason}))
        };
        set(
            "Ready",
            if report.has_node { "True" } else { "False" },
            if report.has_node { "Ready" } else { "NotReady" },
        );
        if report.is_marked {
            set("HealthCheckSucceeded", "False", "UnhealthyNode");
            set("OwnerRemediated", "False", "WaitingForRemediation");
        }
        if report.is_drained {
            set("Deleting", "True", "WaitingForPreTerminateHook");
        }
        let node_ref = report.has_node.then(|| json!({"name": hostname}));
        let status = json!({"addresses": addresses, "conditions": conditions, "nodeRef": node_ref});
        self.host.patch("Machine", name, json!({"status": status}));
        if report.has_node {
            self.host.workload(KUBECONFIG).put(node(&hostname, !report.is_marked));
        }
    }

    fn delete(&mut self, machine: &str) {
        self.host.delete("Machine", machine);
    }

    fn finish(&mut self, name: &str) {
        let machine = self.host.get("Machine", name).unwrap();
        self.host.delete("BoxMachine", machine["spec"]["infrastructureRef"]["name"].as_str().unwrap());
        self.host.delete("TalosConfig", name);
        self.host.delete("Machine", name);
        self.host.patch("Machine", name, json!({"metadata": {"finalizers": null}}));
    }

    fn lose_status(&mut self) {
        for object in self.host.list("Machine").into_iter().chain(self.host.list(KIND)) {
            self.host.patch(object["kind"].as_str().unwrap(), &name(&object), json!({"status": null}));
        }
    }
}

fn version(spec: Spec) -> String {
    format!("v1.34.{}", spec.revision)
}

impl Stage {
    pub fn empty(spec: Spec) -> Self {
        Self::new(spec, Objects::new)
    }

    /// A converged cluster whose Machines are `old-0`, `old-1` and so on.
    pub fn running(spec: Spec) -> Self {
        let mut stage = Self::empty(spec);
        stage.inherit();
        stage.converge();
        stage.management.passes.clear();
        stage
    }

    pub fn host(&mut self) -> &mut TestHost {
        &mut self.management.host
    }

    pub fn tcp(&self) -> Value {
        self.management.host.get(KIND, NAME).unwrap()
    }

    pub fn patch_spec(&mut self, spec: Value) {
        self.host().patch(KIND, NAME, json!({"spec": spec}));
    }

    pub fn names(&self) -> Vec<&str> {
        self.machines.iter().map(|machine| machine.name.as_str()).collect()
    }

    /// The reason and the message of one of the control plane's conditions.
    pub fn cause(&self, type_: &str) -> String {
        let condition = condition(&self.tcp(), type_);
        format!(
            "{}: {}",
            condition["reason"].as_str().unwrap_or("-"),
            condition["message"].as_str().unwrap_or("-")
        )
    }

    /// The writes so far that start with these words.
    pub fn writes(&self, start: &str) -> Vec<&str> {
        let all = self.management.passes.iter().flat_map(|pass| &pass.writes);
        all.filter(|write| write.starts_with(start)).map(String::as_str).collect()
    }

    /// The addresses at which this method was called.
    pub fn calls(&self, method: &str) -> Vec<&str> {
        let all = self.management.passes.iter().flat_map(|pass| &pass.calls);
        let suffix = format!(":50000/machine.MachineService/{method}");
        all.filter_map(|call| call.strip_prefix("POST https://")?.strip_suffix(&suffix)).collect()
    }

    /// A pass and a tick.
    pub fn step(&mut self) -> bool {
        let is_at_rest = self.pass(None);
        self.tick();
        assert_eq!(self.fleet().harm, None);
        is_at_rest
    }

    /// Long enough for every timer to run out twice.
    pub fn linger(&mut self) {
        (0..16).for_each(|_| _ = self.step());
    }

    pub fn until(&mut self, holds: impl Fn(&Self) -> bool) {
        let has_held = (0..200).any(|_| {
            self.step();
            holds(self)
        });
        assert!(has_held, "stuck at {}", self.cause("Converged"));
    }

    pub fn converge(&mut self) {
        assert!((0..200).any(|_| self.step() && self.is_converged()), "stuck at {}", self.cause("Converged"));
    }
}
