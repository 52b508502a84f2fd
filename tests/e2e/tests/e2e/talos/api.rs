//! Wake-ups and the CRD, which need no node.

use super::*;

/// No timer of the plugin's runs out while a test waits.
async fn start() -> (&'static Api, String, Host) {
    let plane = ControlPlane::shared().await;
    let namespace = plane.api().fresh_namespace().await;
    let settings = json!({"pollSeconds": 3600, "healthSeconds": 3600});
    let host = started(plane.api(), host(plane, &namespace, json!([]), settings).await).await;
    (plane.api(), namespace, host)
}

#[tokio::test]
async fn a_change_to_the_cluster_wakes_its_control_plane() {
    let (api, namespace, _host) = start().await;
    let mut cluster = fixtures::cluster(&namespace, "demo");
    let reference = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": KIND, "name": "demo-cp"});
    cluster["spec"] = json!({"paused": true, "controlPlaneRef": reference});
    cluster["status"] = json!({"phase": "Provisioning"});
    let cluster = api.create(cluster).await;
    let template = template(&cluster, "small");
    let tcp = api.create(control_plane(&cluster, &template, 3)).await;
    expect(api, &tcp, "Paused", "\"Paused").await;

    api.patch(&cluster, json!({"spec": {"paused": false}})).await;
    expect(api, &tcp, "Converged", "has no infrastructure").await;
    api.patch_status(&cluster, json!({"initialization": {"infrastructureProvisioned": true}})).await;
    expect(api, &tcp, "Converged", "has no endpoint").await;
    api.patch(&cluster, json!({"spec": {"controlPlaneEndpoint": {"host": "demo.example", "port": 6443}}}))
        .await;
    expect(api, &tcp, "Converged", "BoxMachineTemplate small: it does not exist").await;
    api.create(template).await;
    expect(api, &tcp, "Converged", "has no IP address").await;
    assert_eq!(api.list(CORE, "Machine", &namespace).await.len(), 1);
}

#[tokio::test]
async fn the_crd_defaults_and_validates_without_a_webhook() {
    let (api, namespace, _host) = start().await;
    let cluster = api.create(fixtures::cluster(&namespace, "demo")).await;
    let mut tcp = control_plane(&cluster, &template(&cluster, "small"), 1);
    tcp["spec"].as_object_mut().unwrap().remove("replicas");
    let tcp = api.create(tcp).await;
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}});
    assert_eq!((&tcp["spec"]["replicas"], &tcp["spec"]["rolloutStrategy"]), (&json!(1), &strategy));

    let surge = |value| json!({"rolloutStrategy": {"rollingUpdate": {"maxSurge": value}}});
    let config = |member: &str, type_| json!({"controlPlaneConfig": {member: {"generateType": type_}}});
    for (spec, cause) in [
        (json!({"replicas": 2}), "odd and positive"),
        (json!({"replicas": -1}), "odd and positive"),
        (json!({"version": "v1.35.0"}), "one minor version"),
        (json!({"version": "v2.33.0"}), "one minor version"),
        (json!({"version": "latest"}), "spec.version"),
        (surge(json!(2)), "0 or 1"),
        (surge(json!("25%")), "0 or 1"),
        (surge(json!(0)), "at least 3 replicas"),
        (json!({"rolloutStrategy": {"type": "Recreate"}}), "OnDelete"),
        (json!({"infrastructureTemplate": {"kind": null}}), "kind: Required"),
        (json!({"controlPlaneConfig": null}), "controlPlaneConfig: Required"),
        (config("controlplane", "worker"), "controlplane or none"),
        (config("init", "worker"), "init or none"),
    ] {
        let error = format!("{:#}", api.try_patch(&tcp, json!({"spec": spec})).await.expect_err(cause));
        assert!(error.contains(cause), "{error}");
    }
    let patches = json!([{"op": "add", "path": "/a", "value": {"b": [1]}}]);
    let valid = json!({
        "replicas": 3, "version": "1.34.0-rc.1", "rolloutStrategy": {"rollingUpdate": {"maxSurge": "0"}},
        "controlPlaneConfig": {"init": {"generateType": "", "hostname": {}}, "controlplane": {"configPatches": patches}},
    });
    let stored = api.patch(&tcp, json!({"spec": valid})).await;
    assert_eq!(stored["spec"]["controlPlaneConfig"]["controlplane"]["configPatches"], patches);
}
