//! Tenants, their policies and their Plugins.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::wait::{DEADLINE, Pace};
use crate::{Api, Cli, Wasm, compile_cache, plugin_path};

pub const API_VERSION: &str = "capstan.dev/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Installs a built guest's CRDs, or Capstan's own, as an operator would.
pub async fn install_crds(api: &Api, guest: Option<&str>) {
    let command = guest.map(plugin_path).into_iter().fold(Cli::new("crds"), Cli::arg);
    let printed = command.option("--cache-dir", compile_cache()).text(0).await;
    for crd in serde_saphyr::from_multiple::<Value>(&printed).expect("`capstan crds` prints YAML") {
        api.install_crd(crd).await;
    }
}

/// Selects every [`Tenant`], unless `spec` says otherwise.
pub fn policy(name: &str, mut spec: Value) -> Value {
    if spec["namespaceSelector"].is_null() {
        spec["namespaceSelector"] = json!({"matchLabels": {"tenant": "true"}});
    }
    json!({"apiVersion": API_VERSION, "kind": "PluginPolicy", "metadata": {"name": name}, "spec": spec})
}

pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A ConfigMap's `binaryData`, with the gzipped plugin under `wasm.gz`.
pub fn packed(wasm: &Wasm) -> Value {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(wasm.bytes()).expect("writing to memory");
    json!({"wasm.gz": BASE64_STANDARD.encode(packer.finish().expect("writing to memory"))})
}

/// A namespace that is labelled `tenant: "true"`.
#[derive(Clone)]
pub struct Tenant {
    api: Api,
    pub namespace: String,
}

impl Tenant {
    /// Its `capstan-plugin` gets these RBAC rules, through the Role of the same name.
    pub async fn create(api: &Api, namespace: &str, rules: Value) -> Self {
        let labelled = json!({"name": namespace, "labels": {"tenant": "true"}});
        api.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": labelled})).await;
        let metadata = json!({"namespace": namespace, "name": "capstan-plugin"});
        api.create(json!({"apiVersion": RBAC, "kind": "Role", "metadata": metadata, "rules": rules})).await;
        api.create(json!({
            "apiVersion": RBAC,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "capstan-plugin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "capstan-plugin"}],
        }))
        .await;
        Self { api: api.clone(), namespace: namespace.to_owned() }
    }

    pub async fn set_rules(&self, rules: Value) {
        self.api.patch(&self.named(RBAC, "Role", "capstan-plugin"), json!({"rules": rules})).await;
    }

    pub fn named(&self, api_version: &str, kind: &str, name: &str) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": self.namespace, "name": name}})
    }

    /// Makes a ConfigMap with [`packed`] code, and a Plugin of the same name that runs it.
    pub async fn install(&self, name: &str, code: Value, mut spec: Value) -> Value {
        let mut map = self.named("v1", "ConfigMap", name);
        map["binaryData"] = code;
        self.api.create(map).await;
        spec["source"] = json!({"configMap": {"name": name, "key": "wasm.gz"}});
        let mut plugin = self.named(API_VERSION, "Plugin", name);
        plugin["spec"] = spec;
        self.api.create(plugin).await
    }

    pub async fn replace_code(&self, name: &str, wasm: &Wasm) {
        self.api.patch(&self.named("v1", "ConfigMap", name), json!({"binaryData": packed(wasm)})).await;
    }
}

pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == name)
        .unwrap_or(&Value::Null)
}

/// Waits until the status is for the resource's current spec and satisfies `holds`, and gives it.
pub async fn wait_for_status(api: &Api, plugin: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut pace = Pace::new();
    loop {
        let mut plugin = api.refresh(plugin).await;
        let status = plugin["status"].take();
        if status["observedGeneration"] == plugin["metadata"]["generation"] && holds(&status) {
            return status;
        }
        assert!(pace.next().await, "waited {DEADLINE:?} in vain for {what}; the status is {status:#}");
    }
}

/// Waits until `Ready` has this reason, such as `Serving`, and gives its message.
pub async fn wait_for_reason(api: &Api, plugin: &Value, reason: &str) -> String {
    let status =
        wait_for_status(api, plugin, reason, |status| condition(status, "Ready")["reason"] == reason).await;
    condition(&status, "Ready")["message"].as_str().unwrap_or_default().to_owned()
}
