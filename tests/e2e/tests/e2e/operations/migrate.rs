//! `capstan migrate`, with webhooks that have stopped answering.

use std::fs;

use capstan_testbed::fixtures::{self, ETCDADM};
use capstan_testbed::{Api, Cli, ControlPlane, Host, Proxy, eventually, plugin_path};
use serde_json::{Value, json};

use super::manifests::form_an_etcd_cluster;
use super::scrape::exchange;
use super::upstream::*;

/// Sends a step's JSON Patch, as its kubectl command would, and gives the status.
async fn send(proxy: &Proxy, step: &Value) -> u16 {
    let text = |member: &str| step[member].as_str().unwrap_or_default();
    let place = step["namespace"].as_str().map(|it| format!("/namespaces/{it}")).unwrap_or_default();
    let path = format!(
        "/apis/{}/v1{place}/{}/{}/{}",
        text("group"),
        text("resource"),
        text("name"),
        text("subresource")
    );
    let config: Value = serde_json::from_slice(&fs::read(proxy.kubeconfig()).unwrap()).unwrap();
    let (token, body) = (config["users"][0]["user"]["token"].as_str().unwrap(), step["patch"].to_string());
    let request = format!(
        "PATCH {} HTTP/1.1\r\nconnection: close\r\nauthorization: Bearer {token}\r\n\
         content-type: application/json-patch+json\r\ncontent-length: {}\r\n\r\n{body}",
        path.trim_end_matches('/'),
        body.len()
    );
    exchange(proxy.url().trim_start_matches("http://"), &request).await.0
}

fn patches<'a>(report: &'a Value, direction: &str) -> Vec<&'a Value> {
    report["plugins"][0][direction]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["patch"].is_array())
        .collect()
}

/// Each finding as `blocks OBJECT` or `note OBJECT`.
fn findings(report: &Value) -> Vec<String> {
    let show = |it: &Value| {
        format!("{} {}", if it["blocks"] == true { "blocks" } else { "note" }, it["object"].as_str().unwrap())
    };
    report["plugins"][0]["findings"].as_array().unwrap().iter().map(show).collect()
}

async fn wait_until_writes_are(api: &Api, refused: bool) {
    let path = format!("/apis/{ETCDADM}/namespaces/default/etcdadmconfigs?dryRun=All");
    let config = fixtures::etcdadm_config(&fixtures::cluster("default", "demo"), "probe");
    eventually(format!("refused to be {refused}"), async || {
        match api.request(http::Method::POST, &path, Some(&config)).await {
            Ok(_) => !refused,
            Err(error) => refused && format!("{error:#}").contains("failed calling webhook"),
        }
    })
    .await;
}

#[tokio::test]
async fn the_patches_let_the_plugin_take_over_and_their_reverse_restores_everything() {
    let (plane, dead, engine) = (ControlPlane::start().await, ClosedPort::new(), ClosedPort::new());
    let (api, proxy) = (plane.api(), Proxy::start(&plane).await);
    assert_eq!(migrate(&plane).text(0).await, "etcdadm: nothing blocks\n");

    let crd = upgrade(api, &install_old_release(api).await).await;
    convert_by(api, &crd, dead.client_config()).await;
    let own = |name, resource| webhook(name, dead.client_config(), GROUP, resource);
    let mutating = admit_by(api, "Mutating", "go", json!([own("m", "etcdadmconfigs")])).await;
    let validating =
        admit_by(api, "Validating", "go", json!([own("other", "others"), own("v", "etcdadmconfigs")])).await;
    let mut policies = json!([
        webhook("configs", engine.client_config(), GROUP, "etcdadmconfigs"),
        webhook("jobs", engine.client_config(), "batch", "jobs"),
    ]);
    policies[0]["objectSelector"] = json!({"matchLabels": {"audited": "yes"}});
    let policies = admit_by(api, "Validating", "policy-engine", policies).await;
    let (deployment, lease) = controller_in(api, HOME).await;
    wait_until_writes_are(api, true).await;
    let state = async || {
        let mut state = Vec::new();
        for object in [&crd, &mutating, &validating, &policies, &deployment] {
            let object = api.refresh(object).await;
            state.push(json!([object["spec"], object["webhooks"], object["metadata"]["annotations"]]));
        }
        state
    };
    let before = state().await;

    let report = migrate(&plane).env("KUBECONFIG", proxy.kubeconfig()).json(1).await;
    assert!(proxy.requests().iter().all(|request| !request.is_write()));
    let converted = format!("blocks customresourcedefinition/etcdadmconfigs.{GROUP}");
    assert_eq!(
        findings(&report),
        [
            &converted,
            &converted,
            "blocks mutatingwebhookconfiguration/go",
            "blocks validatingwebhookconfiguration/go",
            "blocks validatingwebhookconfiguration/go",
            "note validatingwebhookconfiguration/policy-engine",
            &format!("blocks lease/e949c6e2.cluster.x-k8s.io in {HOME}"),
        ]
    );
    let forward = patches(&report, "forward");
    let conversion =
        forward.iter().find(|step| step["name"] == crd["metadata"]["name"] && step["subresource"].is_null());
    assert_eq!(
        send(&proxy, conversion.unwrap()).await,
        422,
        "objects may still be stored in the old version"
    );
    let way_back = async || migrate(&plane).option("--script", "back").run().await.stdout;
    assert_eq!(way_back().await, "set -e\n");
    for (index, step) in forward.iter().enumerate() {
        assert_eq!(send(&proxy, step).await, 200, "{step}");
        if index == 0 {
            let its_reverse = patches(&report, "back").pop().unwrap()["command"].as_str().unwrap();
            assert_eq!(way_back().await, format!("set -e\n{its_reverse}\n"), "after half a move");
        }
    }
    assert_eq!(api.refresh(&deployment).await["spec"]["replicas"], 0);
    api.patch(&lease, json!({"spec": {"holderIdentity": ""}})).await;

    wait_until_writes_are(api, false).await;
    let _host = Host::builder(&plane).plugin("etcdadm").start().await;
    form_an_etcd_cluster(api, "default").await;
    assert!(api.try_list(OLD, "EtcdadmConfig", "default").await.is_err());

    // The way back is kept in the cluster, so a later run prints it too.
    let later = migrate(&plane).json(0).await;
    assert_eq!((patches(&later, "forward"), patches(&later, "back")), (vec![], patches(&report, "back")));
    for step in patches(&later, "back") {
        assert_eq!(send(&proxy, step).await, 200, "{step}");
    }
    assert_eq!(state().await, before);
    wait_until_writes_are(api, true).await;
}

#[tokio::test]
async fn a_release_that_stores_another_version_gets_no_patches() {
    let (plane, dead) = (ControlPlane::start().await, ClosedPort::new());
    let api = plane.api();
    convert_by(api, &install_old_release(api).await, dead.client_config()).await;
    let (_, lease) = controller_in(api, "elsewhere").await;
    let text = migrate(&plane).text(1).await;
    assert!(text.contains("it stores v1alpha3 and the plugin uses v1beta1"), "{text}");
    assert!(text.contains("so both would act") && !text.contains("kubectl"), "{text}");

    api.patch(&lease, json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})).await;
    assert_eq!(findings(&migrate(&plane).json(1).await).len(), 1);
}

#[tokio::test]
async fn no_cluster_or_no_file_is_trouble_and_not_a_clean_result() {
    assert!(Cli::new("migrate").arg(plugin_path("etcdadm")).text(2).await.is_empty());
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("._etcdadm.wasm"), "what macOS puts beside a file").unwrap();
    assert!(Cli::new("migrate").arg(folder.path()).run().await.stderr.contains("holds no .wasm file"));
    let printed = Cli::new("migrate").run().await;
    assert_eq!(printed.code, 2);
    assert!(printed.stderr.contains("name the plugins' .wasm files"), "{}", printed.stderr);
}
