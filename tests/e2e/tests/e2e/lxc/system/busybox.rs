//! The life of an instance.

use super::*;

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn machines_become_running_containers_and_are_removed() {
    let real = Real::start(&[Image::Busybox], json!({"nodePatch": false, "pollSeconds": 2})).await;
    let Real { site, lxd, .. } = &real;
    let odd = "a {{ 7 }} {% if %} {# \"<&>\"";
    let cluster = site.lxc_cluster(json!({"kubeVIP": {"interface": odd}})).await;
    let spec = json!({"image": {"name": "busybox"}, "flavor": "c2-m4", "devices": ["eth0,type=nic,network=br0", "eth0,ipv4.address=10.77.0.77"]});
    let machine = site.machine("cp", spec, "#cloud-config\n{}\n").await;

    let ready = site.expect(&machine, "True").await;
    let address = lxd.address("cp").await.unwrap();
    assert_eq!(address, Ipv4Addr::new(10, 77, 0, 77));
    assert_eq!(ready["status"]["addresses"][1], json!({"type": "InternalIP", "address": address}));
    assert_eq!(ready["spec"]["providerID"], "lxc:///cp");
    assert_eq!(fixtures::condition(&ready, "BootstrapSucceeded").unwrap()["status"], "Unknown");
    assert_eq!(real.config("cp", "limits.cpu").await, "2");
    let installer = include_str!("../../../../../../guests/lxc/src/render/node/install-kubeadm.sh");
    assert_eq!(lxd.sh("cp", "cat /opt/cluster-api/install-kubeadm.sh").await, installer);
    let pod: Value =
        serde_json::from_str(&lxd.sh("cp", "cat /etc/kubernetes/manifests/kube-vip.yaml").await).unwrap();
    assert!(
        pod["spec"]["containers"][0]["env"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": "vip_interface", "value": odd}))
    );

    lxd.lxc(&["stop", "--force", "cp"]).await;
    site.expect(&machine, "InstanceStopped").await;
    lxd.lxc(&["start", "cp"]).await;
    site.expect(&machine, "True").await;

    site.remove(&machine).await;
    site.api.delete(&cluster).await;
    eventually("the LXCCluster to go", async || site.is_gone(&cluster).await).await;
    assert!(real.names().await.is_empty());
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn the_daemons_refusals_are_shown_and_anothers_instance_is_left_alone() {
    let real = Real::start(&[Image::Busybox], json!({"nodePatch": false})).await;
    let Real { site, lxd, .. } = &real;
    lxd.launch(
        "taken",
        Image::Busybox,
        &[("user.cluster-name", "demo"), ("user.cluster-namespace", "other")],
    )
    .await;
    site.lxc_cluster(json!({"external": {}})).await;

    let busybox = json!({"name": "busybox"});
    for (name, spec, reason, cause) in [
        ("taken", json!({"image": busybox}), "InstanceProvisioningAborted", "is not this cluster's"),
        ("a.dot", json!({"image": busybox}), "InstanceProvisioningAborted", "POST /1.0/instances: "),
        ("no-image", json!({"image": {"name": "absent"}}), "InstanceProvisioningFailed", "not found"),
        (
            "no-create",
            json!({"image": busybox, "config": {"no.such.key": "1"}}),
            "InstanceProvisioningFailed",
            "no.such.key",
        ),
        (
            "no-start",
            json!({"image": busybox, "config": {"linux.kernel_modules": "no_such_module"}}),
            "InstanceProvisioningFailed",
            "no_such_module",
        ),
    ] {
        let machine = site.machine(name, spec, "#cloud-config\n{}\n").await;
        site.expect(&machine, reason).await;
        site.expect_message(&machine, cause).await;
        site.remove(&machine).await;
    }
    assert_eq!(real.names().await, ["taken"]);
    assert!(lxd.address("taken").await.is_some());
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn a_cluster_profile_is_made_in_the_secrets_project_and_removed() {
    let real = Real::start(&[], json!({"clusterProfile": true})).await;
    let Real { site, lxd, .. } = &real;
    lxd.lxc(&["project", "create", "team", "--config=restricted=true"]).await;
    let secret = site.api.get("v1", "Secret", &site.namespace, "login").await.unwrap();
    site.api.patch(&secret, json!({"stringData": {"project": "team"}})).await;
    let cluster = site.lxc_cluster(json!({"external": {}})).await;
    site.expect(&cluster, "True").await;
    site.api
        .patch(&cluster, json!({"spec": {"skipDefaultKubeadmProfile": false, "unprivileged": false}}))
        .await;
    site.expect(&cluster, "KubeadmProfileCreationAborted").await;

    lxd.lxc(&["project", "set", "team", "restricted=false"]).await;
    site.api.patch(&cluster, json!({"spec": {"unprivileged": true}})).await;
    site.expect(&cluster, "True").await;
    let profile = format!("cluster-api-{}-demo", site.namespace);
    let profiles = async || lxd.lxc(&["query", "/1.0/profiles?project=team"]).await;
    assert!(profiles().await.contains(&profile));

    site.api.delete(&cluster).await;
    eventually("the LXCCluster to go", async || site.is_gone(&cluster).await).await;
    assert!(!profiles().await.contains(&profile));
}
