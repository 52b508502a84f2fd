//! A cluster named `demo`, whose member `a` is the Machine `a` and the config `a-config`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_sdk::Secret;
use capstan_sdk::testing::{Pass, TestHost};
use serde_json::{Value, json};

pub const CONFIG: &str = "EtcdadmConfig";
pub const CA: &str = "demo-managed-etcd";
pub const LOCK: &str = "demo-etcd-lock";
const CORE: &str = "cluster.x-k8s.io/v1beta2";

pub struct Fixture {
    pub host: TestHost,
}

impl Fixture {
    /// With a CRD like the Go controller's: the older contract, and none of the newer fields.
    pub fn new() -> Self {
        let mut crd = capstan_etcdadm::plugin().manifest()["crds"][0].take();
        crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta1": "v1alpha3_v1beta1"});
        let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
        crd.pointer_mut(status).unwrap().as_object_mut().unwrap().remove("initialization").unwrap();
        let mut fixture = Self::with_own_crd();
        fixture.host.install_crd(crd);
        fixture
    }

    pub fn with_own_crd() -> Self {
        let mut fixture = Self { host: TestHost::new(capstan_etcdadm::plugin()) };
        fixture.add_cluster("demo");
        fixture
    }

    /// A cluster whose first member is up, at 192.0.2.1.
    pub fn joinable() -> Self {
        let mut fixture = Self::new();
        fixture.add_secret(CA, json!({"tls.crt": "the certificate\n", "tls.key": "the key\n"}));
        fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
        fixture.mark_initialized();
        fixture
    }

    pub fn add_cluster(&mut self, name: &str) {
        self.host.put(json!({"apiVersion": CORE, "kind": "Cluster", "metadata": {"name": name}}));
    }

    pub fn mark_initialized(&mut self) {
        let conditions = json!([{"type": "ManagedEtcdInitialized", "status": "True"}]);
        self.host.patch("Cluster", "demo", json!({"status": {"conditions": conditions}}));
    }

    pub fn add_secret(&mut self, name: &str, data: Value) {
        self.host.put(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        );
    }

    pub fn add_machine(&mut self, name: &str) {
        let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "demo"}});
        self.host.put(json!({"apiVersion": CORE, "kind": "Machine", "metadata": metadata}));
    }

    pub fn add_config(&mut self, member: &str, spec: Value) {
        let owner = json!({"apiVersion": CORE, "kind": "Machine", "name": member});
        self.host.put(json!({
            "apiVersion": "bootstrap.cluster.x-k8s.io/v1beta1",
            "kind": CONFIG,
            "metadata": {"name": config(member), "ownerReferences": [owner]},
            "spec": spec,
        }));
    }

    pub fn add_member(&mut self, name: &str, spec: Value) {
        self.add_machine(name);
        self.add_config(name, spec);
    }

    pub fn reconcile(&mut self, member: &str) -> Pass {
        self.host.reconcile(CONFIG, &config(member))
    }

    /// Adds the member `a`, and runs one pass.
    pub fn provision(&mut self, spec: Value) -> Pass {
        self.add_member("a", spec);
        self.reconcile("a")
    }

    pub fn is_awake(&self, member: &str) -> bool {
        self.host.is_awake(CONFIG, &config(member))
    }

    pub fn status(&self, member: &str) -> Value {
        self.host.get(CONFIG, &config(member)).unwrap()["status"].take()
    }

    /// The reason and message of a `Ready` condition that is `False`.
    pub fn cause(&self, member: &str) -> String {
        let ready = &self.status(member)["conditions"][0];
        assert_eq!((&ready["type"], &ready["status"]), (&json!("Ready"), &json!("False")));
        format!("{}: {}", ready["reason"].as_str().unwrap(), ready["message"].as_str().unwrap())
    }

    pub fn secret_text(&self, name: &str, key: &str) -> Option<String> {
        Some(self.host.get_as::<Secret>(name)?.text(key).unwrap()?.into())
    }

    pub fn data(&self, member: &str) -> Option<String> {
        self.secret_text(&config(member), "value")
    }

    pub fn cloud_config(&self, member: &str) -> Value {
        parse_cloud_config(&self.data(member).unwrap_or_else(|| panic!("{}", self.cause(member))))
    }

    /// Bottlerocket's `settings` table.
    pub fn settings(&self, member: &str) -> Value {
        let data = self.data(member).unwrap_or_else(|| panic!("{}", self.cause(member)));
        toml::from_str::<Value>(&data).unwrap()["settings"].take()
    }

    /// The cloud-config that Bottlerocket's bootstrap container gets.
    pub fn bootstrap_input(&self, member: &str) -> Value {
        parse_cloud_config(&decode(
            &self.settings(member)["host-containers"]["kubeadm-bootstrap"]["user-data"],
        ))
    }

    pub fn lock_holder(&self) -> Option<String> {
        let lock = self.host.get("ConfigMap", LOCK)?;
        let information: Value = serde_json::from_str(lock["data"]["lock-information"].as_str()?).ok()?;
        information["machineName"].as_str().map(Into::into)
    }
}

pub fn config(member: &str) -> String {
    format!("{member}-config")
}

/// A spec that raises no warning.
pub fn builtin() -> Value {
    json!({"etcdadmBuiltin": true})
}

/// A complete Bottlerocket spec, with these members laid over it.
pub fn bottlerocket(mut spec: Value) -> Value {
    spec["format"] = "bottlerocket".into();
    for (field, image) in
        [("etcdImage", "r.example/etcd:v3.5.0"), ("bootstrapImage", "boot"), ("pauseImage", "pause")]
    {
        if spec["bottlerocketConfig"][field].is_null() {
            spec["bottlerocketConfig"][field] = image.into();
        }
    }
    spec
}

pub fn file<'a>(cloud_config: &'a Value, path: &str) -> &'a Value {
    let mut files = cloud_config["write_files"].as_array().unwrap().iter();
    files.find(|file| file["path"] == path).unwrap_or_else(|| panic!("nothing writes {path}"))
}

/// The entry of `runcmd` that runs etcdadm, without what follows its success.
pub fn etcdadm_command(cloud_config: &Value) -> &str {
    let marker = " && echo success > /run/cluster-api/bootstrap-success.complete";
    let mut commands = cloud_config["runcmd"].as_array().unwrap().iter();
    commands.find_map(|command| command.as_str()?.strip_suffix(marker)).unwrap()
}

pub fn reasons(pass: &Pass) -> Vec<&str> {
    assert!(pass.events.iter().all(|event| event.type_ == "Warning"));
    pass.events.iter().map(|event| event.reason.as_str()).collect()
}

pub fn decode(base64: &Value) -> String {
    String::from_utf8(STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

fn parse_cloud_config(text: &str) -> Value {
    assert!(text.starts_with("## template: jinja\n#cloud-config\n"));
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}
