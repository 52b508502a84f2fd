//! Plugins from registries, web servers and ConfigMaps, their signatures, and `capstan push`.

mod config_maps;
mod hub;
mod protocol;
mod system;

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use capstan_testbed::tenancy::{self, Tenant, condition, rule};
use capstan_testbed::{Api, Cli, ControlPlane, Host, Scratch, Wasm, eventually, fixtures};
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use crate::host::stage::{TEST_API, answers_in, step};

const PASSWORD: &str = "correct-horse";

/// A host, and one tenant whose Plugin `scripted` comes from outside.
struct Depot {
    host: Host,
    api: Api,
    plugin: Value,
    tenant: Tenant,
    _plane: ControlPlane,
}

impl Depot {
    /// The tenant may connect to these ports on loopback, and must have code signed by one of the keys.
    async fn new(ports: &[u16], keys: &[String]) -> Self {
        let plane = ControlPlane::start().await;
        let api = plane.api().clone();
        tenancy::install_crds(&api, None).await;
        tenancy::install_crds(&api, Some("scripted")).await;
        let network = json!([{"hosts": ["127.0.0.1"], "ports": ports}]);
        let trust = (!keys.is_empty()).then(|| json!({"keys": keys}));
        api.create(tenancy::policy("teams", json!({"grants": {"network": network}, "trust": trust}))).await;
        let tenant = Tenant::create(&api, "team", json!([rule("*", &["*"], &["*"])])).await;
        let host = Host::builder(&plane).arg("--tenants").start().await;
        Self {
            host,
            api,
            plugin: tenant.named(tenancy::API_VERSION, "Plugin", "scripted"),
            tenant,
            _plane: plane,
        }
    }

    async fn set_source(&self, source: Value) {
        let mut plugin = self.plugin.clone();
        plugin["spec"] = json!({"source": source, "rollout": {"mode": "immediate", "armedFor": "100ms"}});
        if self.api.try_create(plugin).await.is_err() {
            let replace = |name: &str| (name.to_owned(), source[name].clone());
            let mut source = Value::from_iter(["oci", "https", "configMap", "signature", "ca"].map(replace));
            if let Some(oci) = source["oci"].as_object_mut() {
                oci.entry("pullSecret").or_insert(Value::Null);
            }
            self.api.patch(&self.plugin, json!({"spec": {"source": source}})).await;
        }
    }

    async fn add_pull_secret(&self, name: &str, registry: &str, password: &str) {
        let mut secret =
            fixtures::secret("team", name, json!({".dockerconfigjson": logins(registry, password)}));
        secret["type"] = json!("kubernetes.io/dockerconfigjson");
        self.api.create(secret).await;
    }

    /// Waits until the version has the objects, as the last good one.
    async fn expect_serving(&self, wasm: &Wasm) {
        let holds = |status: &Value| {
            status["lastGoodDigest"] == wasm.digest() && condition(status, "Ready")["status"] == "True"
        };
        tenancy::wait_for_status(&self.api, &self.plugin, "the version to serve", holds).await;
    }

    async fn expect_refusal(&self, words: &str) {
        let holds = |status: &Value| {
            let ready = condition(status, "Ready");
            ready["reason"] == "Refused" && ready["message"].as_str().is_some_and(|it| it.contains(words))
        };
        let status = tenancy::wait_for_status(&self.api, &self.plugin, words, holds).await;
        assert!(!status.to_string().contains(PASSWORD), "{status}");
    }

    /// The variant of the scripted guest that takes a new object.
    async fn serving_variant(&self) -> Value {
        let mut script = self.tenant.named(TEST_API, "Script", &format!("script-{}", fastrand::u32(..)));
        script["spec"] = json!({"once": true, "steps": [step("echo", [json!("$variant")])]});
        let script = self.api.create(script).await;
        let status = eventually("a report", async || self.api.refresh(&script).await.get("status").cloned());
        answers_in(&status.await)[0].take()
    }

    fn assert_no_login_was_logged(&self) {
        let log = format!("{:?}", self.host.logs());
        assert!(!log.contains(PASSWORD) && !log.contains(&basic(PASSWORD)));
    }
}

fn variant(name: &str) -> Wasm {
    Wasm::built("scripted").patched("variant:a       ", &format!("variant:{name:8}"))
}

fn gzipped(wasm: &Wasm) -> Vec<u8> {
    BASE64_STANDARD.decode(tenancy::packed(wasm)["wasm.gz"].as_str().unwrap()).unwrap()
}

fn sign(key: &KeyPair, message: &[u8]) -> String {
    BASE64_STANDARD.encode(key.sign(message).unwrap())
}

fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("me:{password}"))
}

/// As `docker login` writes them.
fn logins(registry: &str, password: &str) -> String {
    json!({"auths": {registry: {"auth": basic(password)}}}).to_string()
}

/// A publisher's folder, which is also their home.
struct Desk(Scratch);

impl Desk {
    fn new() -> Self {
        Self(Scratch::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.0.write(name, content).unwrap()
    }

    fn push(&self, content: &[u8], reference: &str) -> Cli {
        Cli::new("push").env("HOME", self.0.path()).arg(self.write("plugin.wasm", content)).arg(reference)
    }
}
