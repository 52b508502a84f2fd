//! Two providers in one host.

use capstan_testbed::fixtures::controller_reference;

use super::*;
use crate::lxc::daemon::MockDaemon;
use crate::lxc::{INFRASTRUCTURE as LXC, plugin_file};

#[tokio::test]
async fn machines_get_lxc_machines_from_a_template_and_the_lxc_plugin_provisions_them() {
    let (plane, daemon) = (ControlPlane::shared().await, MockDaemon::start().await);
    let (api, namespace) = (plane.api(), plane.api().fresh_namespace().await);
    let both = host(plane, &namespace, json!([]), json!({})).await;
    let host = started(
        api,
        both.plugin("lxc")
            .file("lxc.yaml", plugin_file(json!({"nodePatch": false, "cloudInitCheck": false}))),
    )
    .await;
    host.wait_for_controller("lxc").await;
    for kind in ["LXCCluster", "LXCMachine", "LXCMachineTemplate"] {
        api.wait_until_served(LXC, kind).await;
    }

    api.create(fixtures::secret(&namespace, "login", daemon.identity())).await;
    let mut cluster = fixtures::cluster(&namespace, "demo");
    cluster["spec"]["infrastructureRef"] =
        json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "LXCCluster", "name": "demo"});
    let cluster = api.create(cluster).await;
    let spec = json!({
        "secretRef": {"name": "login"}, "loadBalancer": {"external": {}}, "skipDefaultKubeadmProfile": true,
        "controlPlaneEndpoint": cluster["spec"]["controlPlaneEndpoint"],
    });
    api.create(owned_by(fixtures::config(&cluster, LXC, "LXCCluster", "demo", spec), &cluster)).await;
    let content = json!({"template": {"spec": {"image": {"name": "busybox"}}}});
    let template = api.create(fixtures::config(&cluster, LXC, "LXCMachineTemplate", "talos", content)).await;
    let tcp = api.create(control_plane(&cluster, &template, 1)).await;

    let machine = eventually("a Machine", async || api.list(CORE, "Machine", &namespace).await.pop()).await;
    let reference = &machine["spec"]["infrastructureRef"];
    assert_eq!(reference["kind"], "LXCMachine");
    let clone = api.get(LXC, "LXCMachine", &namespace, reference["name"].as_str().unwrap()).await.unwrap();
    assert_eq!(clone["spec"]["image"]["name"], "busybox");

    // What the core and the bootstrap provider would do.
    api.patch(&clone, json!({"metadata": {"ownerReferences": [controller_reference(&machine)]}})).await;
    api.create(fixtures::secret(&namespace, "data", json!({"value": "version: v1alpha1\n"}))).await;
    api.patch(&machine, json!({"spec": {"bootstrap": {"dataSecretName": "data"}}})).await;
    eventually("the LXCMachine to be provisioned", async || {
        api.refresh(&clone).await["status"]["initialization"]["provisioned"] == true
    })
    .await;
    assert_eq!(daemon.mock().instances.keys().collect::<Vec<_>>(), [name(&clone)]);
    assert_eq!(api.refresh(&tcp).await["status"]["upToDateReplicas"], 1);
}
