//! The mock's instances.

use std::collections::BTreeMap;

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub text: String,
    /// In octal, or `symlink`.
    pub mode: String,
}

impl File {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), mode: "0644".into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// The request that made it, with its query under `query`. Its `config` is kept current.
    pub request: Value,
    pub is_running: bool,
    pub addresses: Vec<String>,
    pub files: BTreeMap<String, File>,
    pub metadata: Value,
    pub templates: BTreeMap<String, String>,
    pub started: Option<i64>,
    pub last_command: Value,
    /// haproxy's file as it was when a command last succeeded.
    pub loaded: String,
}

/// The same in every run, whatever the order of starts.
pub fn address_of(name: &str) -> String {
    let hash = name.bytes().fold(0u16, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("10.0.{}.{}", hash / 250 % 250, hash % 250 + 2)
}

impl Instance {
    /// One that someone else made.
    pub fn running(name: &str, cluster: &str, namespace: &str, role: &str) -> Self {
        let config = json!({"user.cluster-name": cluster, "user.cluster-namespace": namespace, "user.cluster-role": role});
        let (request, addresses) = (json!({"config": config}), vec![address_of(name)]);
        Self { request, addresses, is_running: true, started: Some(0), ..Self::default() }
    }

    pub fn text(&self, path: &str) -> &str {
        &self.files.get(path).unwrap_or_else(|| panic!("there is no file {path}")).text
    }

    /// The names and addresses in the `server` lines that haproxy has loaded.
    pub fn servers(&self) -> Vec<String> {
        let servers = self.loaded.lines().filter_map(|line| line.trim().strip_prefix("server "));
        servers.map(|rest| rest.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect()
    }

    pub(super) fn start(&mut self, name: &str, boot: &BTreeMap<String, File>, now: i64) {
        if self.started.replace(now).is_none() {
            for (path, entry) in self.metadata["templates"].as_object().into_iter().flatten() {
                let source = &self.templates[entry["template"].as_str().unwrap()];
                self.files.insert(path.clone(), File::new(source.replace(r#"{{ "{" }}"#, "{")));
            }
            self.files.extend(boot.clone());
            self.addresses = vec![address_of(name)];
            self.request["config"]["volatile.cloud-init.instance-id"] = "first".into();
        }
        self.is_running = true;
    }

    pub(super) fn configure(&mut self, changes: &Value) {
        let config = self.request["config"].as_object_mut().unwrap();
        config.extend(changes.as_object().unwrap().clone());
        config.retain(|_, value| value != "");
        if changes.get("cloud-init.user-data").is_some() {
            config.insert("volatile.cloud-init.instance-id".into(), "another".into());
        }
    }

    pub(super) fn state(&self) -> Value {
        if !self.is_running {
            return json!({"status": "Stopped", "pid": 0, "network": null});
        }
        let entry =
            |address: &str, netmask, scope| json!({"address": address, "netmask": netmask, "scope": scope});
        let mut own = vec![entry("10.0.0.1", "32", "global"), entry("fe80::1", "64", "link")];
        own.extend(self.addresses.iter().map(|address| entry(address, "24", "global")));
        json!({"status": "Running", "pid": 42, "network": {
            "cni0": {"type": "broadcast", "host_name": "", "addresses": [entry("1.0.0.1", "24", "global")]},
            "eth0": {"type": "broadcast", "host_name": "veth1", "addresses": own},
            "lo": {"type": "loopback", "host_name": "", "addresses": [entry("127.0.0.1", "8", "local")]},
        }})
    }

    pub(super) fn summary(&self) -> Value {
        let files: BTreeMap<_, _> =
            self.files.iter().map(|(path, file)| (path, [&file.mode, &file.text])).collect();
        json!([self.request, self.is_running, files, self.metadata, self.templates, self.loaded])
    }
}
