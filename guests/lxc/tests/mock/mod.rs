//! A mock of the Incus and LXD REST API. It runs nothing.
//!
//! What it shares with LXD follows what LXD 5.0 does. OCI, OVN and virtual machines follow the API's
//! documents only. The end-to-end tests serve this same mock over TLS.

#![allow(dead_code, reason = "each test binary uses a part")]

mod instance;
mod routes;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use self::instance::{File, Instance, address_of};

/// How long an operation is listed after its end.
const RETENTION: i64 = 5;

pub const CLOUD_INIT_STATUS: &str = "/var/lib/cloud/data/status.json";

pub struct Mock {
    /// `incus` or `lxd`. LXD has no OCI and no network load balancers.
    pub server: &'static str,
    pub is_clustered: bool,
    pub is_trusting: bool,
    pub instances: BTreeMap<String, Instance>,
    /// Profiles, projects, networks and their load balancers, by path under `/1.0`.
    pub objects: BTreeMap<String, Value>,
    /// The files of every image.
    pub image: BTreeMap<String, File>,
    /// The files that appear when an instance starts.
    pub boot: BTreeMap<String, File>,
    /// Aliases that the daemon does not have.
    pub unknown_images: Vec<String>,
    /// How long an operation takes.
    pub seconds: i64,
    /// Operations that fail, by description, with their error.
    pub failures: BTreeMap<&'static str, &'static str>,
    /// Requests that are answered with this status, as `METHOD PATH`.
    pub refusals: BTreeMap<String, u16>,
    pub exit_code: i64,
    /// Every request but a GET, as `METHOD PATH`.
    pub changes: Vec<String>,
    operations: Vec<Operation>,
    now: i64,
}

struct Operation {
    description: &'static str,
    instance: String,
    new: Option<Instance>,
    ends: i64,
    /// Empty for a success.
    error: Option<String>,
}

impl Mock {
    pub fn new(server: &'static str) -> Self {
        Self {
            server,
            is_clustered: false,
            is_trusting: true,
            instances: BTreeMap::new(),
            objects: BTreeMap::new(),
            image: [("/etc/cloud/cloud.cfg".into(), File::new(""))].into(),
            boot: [(CLOUD_INIT_STATUS.into(), cloud_init_status(None, &[]))].into(),
            unknown_images: vec![],
            seconds: 1,
            failures: BTreeMap::new(),
            refusals: BTreeMap::new(),
            exit_code: 0,
            changes: vec![],
            operations: vec![],
            now: 0,
        }
    }

    /// Ends the operations whose time has come, in seconds since 1970.
    pub fn advance_to(&mut self, now: i64) {
        self.now = now;
        let mut operations = std::mem::take(&mut self.operations);
        for operation in
            operations.iter_mut().filter(|operation| operation.error.is_none() && operation.ends <= now)
        {
            operation.error = Some(self.finish(operation).err().unwrap_or_default().into());
        }
        operations.retain(|operation| now < operation.ends + RETENTION);
        self.operations = operations;
    }

    /// Starts an operation on an instance.
    pub fn begin(&mut self, description: &'static str, instance: &str, new: Option<Instance>) {
        let ends = self.now + self.seconds;
        self.operations.push(Operation { description, instance: instance.into(), new, ends, error: None });
    }

    pub fn instance(&mut self, name: &str) -> &mut Instance {
        self.instances.get_mut(name).unwrap_or_else(|| panic!("there is no instance {name}"))
    }

    pub fn count(&self, change: &str) -> usize {
        self.changes.iter().filter(|made| *made == change).count()
    }

    /// All that lasts, for comparing two runs.
    pub fn state(&self) -> Value {
        let instances = self.instances.iter().map(|(name, instance)| (name.clone(), instance.summary()));
        let running = self.operations.iter().filter(|operation| operation.error.is_none());
        let running: Vec<_> = running.map(|operation| [operation.description, &operation.instance]).collect();
        json!({"instances": instances.collect::<BTreeMap<_, _>>(), "objects": self.objects, "operations": running})
    }

    fn finish(&mut self, operation: &mut Operation) -> Result<(), &'static str> {
        let name = &operation.instance;
        self.failures.get(operation.description).map_or(Ok(()), |error| Err(*error))?;
        if let Some(new) = operation.new.take() {
            let is_free = !self.instances.contains_key(name);
            return is_free
                .then(|| drop(self.instances.insert(name.clone(), new)))
                .ok_or("it already exists");
        }
        let instance = self.instances.get_mut(name).ok_or("Instance not found")?;
        match (operation.description, instance.is_running) {
            ("Starting instance", true) => return Err("The instance is already running"),
            ("Starting instance", false) => instance.start(name, &self.boot, operation.ends),
            ("Stopping instance", _) => instance.is_running = false,
            ("Deleting instance", _) => drop(self.instances.remove(name)),
            _ => {}
        }
        Ok(())
    }
}

/// cloud-init's status in this stage, or after the last.
pub fn cloud_init_status(stage: Option<&str>, errors: &[&str]) -> File {
    let finished = stage.is_none().then_some(9.5);
    let last = json!({"errors": errors, "finished": finished, "recoverable_errors": {"WARNING": ["old"]}});
    File::new(json!({"v1": {"datasource": "NoCloud", "stage": stage, "modules-final": last}}).to_string())
}
