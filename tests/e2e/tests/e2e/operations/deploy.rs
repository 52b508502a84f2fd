//! `deploy/`, on a real API server. No kubelet runs here, so the test starts the hosts as it would.

#[path = "../../../../../xtask/src/clusterctl.rs"]
mod clusterctl;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use capstan_testbed::{Api, Cli, ControlPlane, Host, HostBuilder, Wasm, eventually, fixtures, plugin_path};
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::manifests::*;
use super::scrape::{Metrics, address_of, get};

const OWN_API: &str = "capstan.dev/v1alpha1";

/// A host with the Deployment's arguments and the ConfigMap's files, on free ports.
fn replica(plane: &ControlPlane, objects: &[Value], plugins: &[&str]) -> HostBuilder {
    let mut host = Host::builder(plane).arg(format!("--leader-elect-resource-namespace={HOME}"));
    let container = &the("Deployment", objects)["spec"]["template"]["spec"]["containers"][0];
    for arg in container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()) {
        host = match arg.split_once('=') {
            Some(("--plugins" | "--log-format", _)) => host,
            Some((flag, _)) if flag.ends_with("-bind-address") => host.arg(format!("{flag}=127.0.0.1:0")),
            _ if arg == "run" => host,
            _ => host.arg(arg),
        };
    }
    plugins.iter().fold(host, |host, plugin| {
        let file = format!("{plugin}.yaml");
        host.plugin(plugin).file(&file, the("ConfigMap", objects)["data"][&file].as_str().unwrap())
    })
}

async fn assert_pod_is_admitted_as_restricted(api: &Api, objects: &[Value]) {
    let spec = &the("Deployment", objects)["spec"]["template"]["spec"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": HOME, "name": "a"}, "spec": spec});
    api.create(pod.clone()).await;
    pod["metadata"]["name"] = "b".into();
    pod["spec"]["securityContext"]["runAsNonRoot"] = false.into();
    let refusal = format!("{:#}", api.try_create(pod).await.unwrap_err());
    assert!(refusal.contains("violates PodSecurity \"restricted"), "{refusal}");
}

#[tokio::test]
async fn the_roles_are_what_capstan_rbac_prints_for_the_shipped_plugins() {
    let mut rbac = Cli::new("rbac");
    for provider in PROVIDERS {
        Wasm::built(provider).compiled().await;
        rbac = rbac.arg(plugin_path(provider));
    }
    let is_current = documents(&rbac.text(0).await) == read("base/plugin-roles.yaml");
    assert!(is_current, "run: capstan rbac plugins/*.wasm > deploy/base/plugin-roles.yaml");
}

#[tokio::test]
async fn two_replicas_serve_every_plugin_as_the_deployments_account() {
    let (plane, objects) = (ControlPlane::start().await, resources("base"));
    let api = plane.api();
    apply(api, &objects).await;
    assert_pod_is_admitted_as_restricted(api, &objects).await;

    let kubeconfig = kubeconfig_of(&plane, HOME, "capstan").await;
    let start = async || replica(&plane, &objects, &PROVIDERS).kubeconfig(kubeconfig.path()).start().await;
    let leader = start().await;
    Metrics::reaching(&leader, "leader_election_master_status", 1.0).await;
    let standby = start().await;
    assert_eq!(get(&address_of(&standby, "probes").await, "/readyz").await.0, 200);
    assert_eq!(Metrics::of(&standby).await.sum("leader_election_master_status"), Some(0.0));

    for host in [leader, standby] {
        for provider in PROVIDERS {
            host.wait_for_controller(provider).await;
            assert_eq!(host.status(provider).await["problem"], Value::Null);
        }
        form_an_etcd_cluster(api, &api.fresh_namespace().await).await;
        let metrics = Metrics::reaching(&host, "rest_client_requests_total method=DELETE", 1.0).await;
        assert_eq!(metrics.sum("rest_client_requests_total code=403"), None);
        assert!(host.terminate().await.success());
    }
    for action in ["impersonate serviceaccounts capstan-plugin", "update leases.coordination.k8s.io other"] {
        assert!(!may(api, "capstan-system:capstan", HOME, action).await, "{action}");
    }
}

#[tokio::test]
async fn the_tenancy_components_crds_are_the_hosts() {
    let is_current = documents(&Cli::new("crds").text(0).await) == read("tenancy/crds.yaml");
    assert!(is_current, "run: capstan crds > deploy/tenancy/crds.yaml");
}

#[tokio::test]
async fn with_the_tenancy_component_a_tenant_runs_its_plugin_with_the_printed_roles() {
    let plane = ControlPlane::start().await;
    let (api, mut objects) = (plane.api(), [resources("base"), resources("tenancy")].concat());
    // As for a plugin that does not ship with the host.
    objects.retain(|object| !fixtures::name(object).starts_with("capstan:plugin:"));
    let (tenant, wasm) = (api.fresh_namespace().await, Wasm::built("etcdadm").compiled().await);
    let print = |command| Cli::new(command).arg(plugin_path("etcdadm"));
    for command in
        [print("crds"), print("rbac").arg("--cache-only"), print("rbac").option("--namespace", &tenant)]
    {
        objects.extend(documents(&command.text(0).await));
    }
    apply(api, &objects).await;

    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(wasm.bytes()).unwrap();
    let mut code = fixtures::config_map(&tenant, "code", json!({}));
    code["binaryData"] = json!({"p.wasm.gz": BASE64_STANDARD.encode(packed.finish().unwrap())});
    api.create(code).await;
    let create = async |kind: &str, metadata: Value, spec: Value| {
        api.wait_until_served(OWN_API, kind).await;
        api.create(json!({"apiVersion": OWN_API, "kind": kind, "metadata": metadata, "spec": spec})).await
    };
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let policy = json!({"namespaceSelector": {}, "grants": {"kubernetes": everything}});
    create("PluginPolicy", json!({"name": "all"}), policy).await;
    let source = json!({"source": {"configMap": {"name": "code", "key": "p.wasm.gz"}}});
    let plugin = create("Plugin", json!({"namespace": tenant, "name": "members"}), source).await;

    let kubeconfig = kubeconfig_of(&plane, HOME, "capstan").await;
    let host = replica(&plane, &objects, &[]).arg("--tenants").kubeconfig(kubeconfig.path()).start().await;
    eventually("the Plugin to be ready", async || {
        fixtures::condition(&api.refresh(&plugin).await, "Ready").is_some_and(|it| it["status"] == "True")
    })
    .await;
    form_an_etcd_cluster(api, &tenant).await;
    let metrics = Metrics::reaching(&host, "rest_client_requests_total method=DELETE", 1.0).await;
    assert_eq!(metrics.sum("rest_client_requests_total code=403"), None);
    for action in ["impersonate serviceaccounts default", "create secrets"] {
        assert!(!may(api, "capstan-system:capstan", &tenant, action).await, "{action}");
    }
}

#[tokio::test]
async fn the_components_for_clusterctl_are_the_same_objects_and_hold_no_crd() {
    let mut text = clusterctl::components(&deploy().join("base"), &PROVIDERS).unwrap();
    // clusterctl is not run, so its substitution of variables is done here.
    text = text.replace("${CAPSTAN_IMAGE}", &format!("capstan:{}", env!("CARGO_PKG_VERSION")));
    for provider in PROVIDERS {
        let variable = format!("${{CAPSTAN_{}_SPEC:=null}}", provider.to_uppercase());
        assert!(text.contains(&variable), "{variable}");
        text = text.replace(&variable, "{}");
    }
    let objects = documents(&text);
    assert_eq!(objects, resources("base"));
    assert!(!text.contains('$') && objects.iter().all(|object| object["kind"] != "CustomResourceDefinition"));
    assert_eq!(the("Deployment", &objects)["spec"]["template"]["spec"]["containers"][0]["name"], "manager");
}
