//! A plugin, and the Lease of the controller that it replaces. That Lease is looked for in every
//! namespace, so each test has its own control plane.

use capstan_testbed::Wasm;

use super::*;

fn now() -> String {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S%.6fZ").to_string()
}

fn held_by(holder: &str, seconds: u32) -> Value {
    json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now()}})
}

async fn replacing_host(plane: &ControlPlane) -> HostBuilder {
    let wasm = Wasm::built("scripted").patched("variant:a       ", "variant:replacer").compiled().await;
    Host::builder(plane).file("scripted.wasm", wasm.bytes())
}

async fn setting() -> (ControlPlane, Value) {
    let plane = ControlPlane::start().await;
    plane.api().install_crd(fixtures::open_crd(TEST_API, "Script")).await;
    let metadata = json!({"namespace": "kube-system", "name": "scripted-in-go"});
    let lease =
        with(json!({"apiVersion": LEASE_API, "kind": "Lease", "metadata": metadata}), held_by("go-1", 3600));
    let lease = plane.api().create(lease).await;
    (plane, lease)
}

async fn script(plane: &ControlPlane, name: &str) -> Value {
    let metadata = json!({"namespace": "default", "name": name});
    plane.api().create(json!({"apiVersion": TEST_API, "kind": "Script", "metadata": metadata})).await
}

async fn served(plane: &ControlPlane, script: &Value) {
    eventually("its pass", async || plane.api().refresh(script).await["status"].is_object()).await;
}

#[tokio::test]
async fn a_plugin_waits_until_the_replaced_controller_releases_its_lease_or_lets_it_expire() {
    let (plane, lease) = setting().await;
    let (api, proxy, first) = (plane.api(), Proxy::start(&plane).await, script(&plane, "first").await);
    let host = replacing_host(&plane).await.through(&proxy).start().await;
    let yields_to = async |holder: &str| {
        let reason = format!("{holder} holds the Lease kube-system/scripted-in-go");
        host.wait_for_status("scripted", &reason, |status| status.to_string().contains(&reason)).await;
    };
    yields_to("go-1").await;
    host.wait_for_controller("scripted").await;
    assert_eq!(host.passes("default", "first"), 0);
    api.patch(&lease, held_by("", 1)).await;
    served(&plane, &first).await;

    api.patch(&lease, held_by("go-2", 3600)).await;
    yields_to("go-2").await;
    let second = script(&plane, "second").await;
    yields_to("go-2").await;
    assert!(api.refresh(&second).await["status"].is_null());
    api.patch(&lease, held_by("go-2", 2)).await;
    served(&plane, &second).await;

    let mut asked = proxy.requests();
    asked.retain(|request| request.path.contains("/leases"));
    assert!(
        asked.iter().all(|it| it.query.contains("fieldSelector=metadata.name%3Dscripted-in-go")),
        "{asked:?}"
    );
    assert_eq!(asked.iter().filter(|request| !request.is_watch()).count(), 1, "{asked:?}");
}

#[tokio::test]
async fn a_host_that_may_not_read_leases_warns_once_and_goes_on() {
    let (plane, _lease) = setting().await;
    let rbac = |kind: &str, rest| {
        with(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "old"}}),
            rest,
        )
    };
    let groups = ["", "test.capstan.dev", "apiextensions.k8s.io"];
    let rules = json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]});
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "old"}, "subjects": [{"kind": "User", "name": "old"}]});
    plane.api().create(rbac("ClusterRole", rules)).await;
    plane.api().create(rbac("ClusterRoleBinding", binding)).await;
    let (mut kubeconfig, file) = (kubeconfig_at(plane.kubeconfig()), tempfile::NamedTempFile::new().unwrap());
    kubeconfig["users"][0]["user"]["as"] = json!("old");
    fs::write(&file, kubeconfig.to_string()).unwrap();

    let host = replacing_host(&plane).await.kubeconfig(file.path()).start().await;
    served(&plane, &script(&plane, "s").await).await;
    let mut warnings = host.logs();
    warnings.retain(|line| line.field("level") == "WARN" && line.text.contains("leases"));
    assert!(matches!(&warnings[..], [only] if only.field("lease") == "scripted-in-go"), "{warnings:?}");
}
