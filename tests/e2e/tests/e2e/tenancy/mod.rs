//! Plugins, ClusterPlugins and PluginPolicies.

mod claims;
mod escapes;
mod policy;
mod rollouts;

use std::path::PathBuf;

use capstan_testbed::tenancy::{self, Tenant, packed, rule};
use capstan_testbed::{Api, ControlPlane, Host, Proxy, Wasm, eventually};
use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::host::stage::{TEST_API, answers_in, lagging_proxy, step};

/// A control plane, and a host that has only the rights that tenancy needs.
struct Estate {
    host: Host,
    api: Api,
    kubeconfig: PathBuf,
    _folder: TempDir,
    _proxy: Proxy,
    plane: ControlPlane,
}

impl Estate {
    async fn new() -> Self {
        let plane = ControlPlane::start().await;
        let (api, folder) = (plane.api().clone(), tempfile::tempdir().unwrap());
        tenancy::install_crds(&api, None).await;
        tenancy::install_crds(&api, Some("scripted")).await;
        let mut impersonation = rule("", &["serviceaccounts"], &["impersonate"]);
        impersonation["resourceNames"] = json!(["capstan-plugin"]);
        let rules = json!([
            impersonation,
            rule("apiextensions.k8s.io", &["customresourcedefinitions"], &["get", "list", "watch"]),
            rule("capstan.dev", &["*"], &["get", "list", "watch"]),
            rule("capstan.dev", &["plugins/status", "clusterplugins/status"], &["patch"]),
            rule("", &["namespaces", "secrets"], &["get", "list", "watch"]),
            rule("", &["configmaps"], &["get", "list", "watch", "create", "delete"]),
            rule("test.capstan.dev", &["*"], &["list", "watch"]),
        ]);
        bind_cluster_wide(&api, "default", "capstan", rules).await;

        let account = json!({"namespace": "default", "name": "capstan"});
        api.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})).await;
        let path = "/api/v1/namespaces/default/serviceaccounts/capstan/token";
        let token = api.request(Method::POST, path, Some(&json!({"spec": {}}))).await.unwrap();
        let (mut config, proxy) = (admin_kubeconfig(&plane), lagging_proxy(&plane).await);
        config["clusters"][0]["cluster"] = json!({"server": proxy.url()});
        config["users"][0]["user"] = json!({"token": token["status"]["token"]});
        let kubeconfig = folder.path().join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let host = Host::builder(&plane).kubeconfig(&kubeconfig).arg("--tenants").start().await;
        Self { host, api, kubeconfig, _folder: folder, _proxy: proxy, plane }
    }

    /// Another host with empty folders, as in a new Pod.
    async fn replace_host(&mut self) {
        self.host.kill();
        self.host.wait_for_exit().await;
        self.host = Host::builder(&self.plane).kubeconfig(&self.kubeconfig).arg("--tenants").start().await;
    }

    async fn allow(&self, spec: Value) -> Value {
        self.api.create(tenancy::policy("teams", spec)).await
    }

    /// A tenant whose account may do anything in its namespace, and its Plugin `scripted`.
    async fn tenant(&self, namespace: &str, wasm: &Wasm, spec: Value) -> (Tenant, Value) {
        let tenant = Tenant::create(&self.api, namespace, json!([rule("*", &["*"], &["*"])])).await;
        let plugin = tenant.install("scripted", packed(wasm), spec).await;
        (tenant, plugin)
    }

    async fn reason(&self, plugin: &Value, reason: &str) -> String {
        tenancy::wait_for_reason(&self.api, plugin, reason).await
    }

    async fn status(&self, plugin: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        tenancy::wait_for_status(&self.api, plugin, what, holds).await
    }

    async fn script(&self, tenant: &Tenant, spec: Value) -> Value {
        let mut script = tenant.named(TEST_API, "Script", &format!("script-{}", fastrand::u32(..)));
        script["spec"] = spec;
        self.api.create(script).await
    }

    /// Runs the steps in one pass, and gives the Script's status.
    async fn run(&self, tenant: &Tenant, steps: Value) -> Value {
        let script = self.script(tenant, json!({"once": true, "steps": steps})).await;
        eventually("a report", async || self.api.refresh(&script).await.get("status").cloned()).await
    }

    async fn answers(&self, tenant: &Tenant, steps: Value) -> Value {
        answers_in(&self.run(tenant, steps).await)
    }

    /// The variant of the scripted guest that takes a new object in this namespace.
    async fn serving_variant(&self, tenant: &Tenant) -> Value {
        self.answers(tenant, json!([step("echo", [json!("$variant")])])).await[0].clone()
    }
}

fn variant(name: &str) -> Wasm {
    Wasm::built("scripted").patched("variant:a       ", &format!("variant:{name:8}"))
}

fn admin_kubeconfig(plane: &ControlPlane) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap()
}

async fn bind_cluster_wide(api: &Api, namespace: &str, account: &str, rules: Value) {
    let (group, name) = ("rbac.authorization.k8s.io", format!("test-{}", fastrand::u32(..)));
    let (version, metadata) = (format!("{group}/v1"), json!({"name": name}));
    api.create(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}))
        .await;
    api.create(json!({
        "apiVersion": version,
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": account}],
    }))
    .await;
}
