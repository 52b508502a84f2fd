//! The plugin's own CRDs, on a real API server.

use super::*;

#[tokio::test]
async fn specs_are_stored_as_they_are_given() {
    let site = Site::start(json!({})).await;
    let image = json!({"name": "capi:kubeadm/VERSION", "fingerprint": "", "server": "", "protocol": ""});
    let machine = json!({
        "instanceType": "", "flavor": "c2-m4", "profiles": [], "target": "@fast", "image": image,
        "devices": ["eth0,type=nic,network=a=b,name="], "config": {"limits.cpu": "2"},
    });
    let cluster = json!({
        "secretRef": {"name": "login"}, "controlPlaneEndpoint": {"host": "", "port": 0}, "unprivileged": true,
        "skipCloudProviderNodePatch": true, "loadBalancer": {"oci": {"instanceSpec": {"image": image}}},
    });
    let external = json!({"loadBalancer": {"external": {}}});
    let specs = [
        ("LXCMachine", machine),
        ("LXCMachine", json!({})),
        ("LXCCluster", cluster),
        ("LXCCluster", external),
    ];
    for (index, (kind, spec)) in specs.into_iter().enumerate() {
        let template = json!({"template": {"metadata": {"labels": {"a": "b"}}, "spec": spec}});
        for (kind, spec) in [(kind.to_owned(), spec), (format!("{kind}Template"), template)] {
            assert_eq!(
                site.api.create(site.object(&kind, &format!("n{index}"), spec.clone())).await["spec"],
                spec
            );
        }
    }
}

#[tokio::test]
async fn the_api_server_refuses_a_spec_that_cannot_work() {
    let site = Site::start(json!({})).await;
    for (kind, spec, cause) in [
        ("LXCCluster", json!({}), "loadBalancer: Required"),
        ("LXCCluster", json!({"loadBalancer": {}}), "at least 1"),
        ("LXCCluster", json!({"loadBalancer": {"lxc": {}, "ovn": {}}}), "at most 1"),
        ("LXCMachine", json!({"instanceType": "pod"}), "supported values"),
        ("LXCMachine", json!({"devices": ["eth0,type"]}), "devices[0]"),
        ("LXCMachineTemplate", json!({"template": {"spec": {"devices": ["eth0"]}}}), "devices[0]"),
    ] {
        let error =
            format!("{:#}", site.api.try_create(site.object(kind, "refused", spec)).await.unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn the_api_server_refuses_a_change_that_would_strand_something() {
    let site = Site::start(json!({})).await;
    let refusal = async |object: &Value, spec: Value| {
        format!("{:#}", site.api.try_patch(object, json!({"spec": spec})).await.unwrap_err())
    };

    let machine = site.api.create(site.object("LXCMachine", "w", json!({"providerID": ""}))).await;
    site.api.patch(&machine, json!({"spec": {"providerID": "lxc:///w"}})).await;
    for id in [json!("lxc:///x"), Value::Null] {
        assert!(refusal(&machine, json!({"providerID": id})).await.contains("cannot be changed"));
    }

    let cluster =
        site.api.create(site.object("LXCCluster", "demo", json!({"loadBalancer": {"oci": {}}}))).await;
    let endpoint = json!({"host": "10.0.0.2", "port": 6443});
    site.api
        .patch(
            &cluster,
            json!({"spec": {"loadBalancer": {"oci": null, "lxc": {}}, "controlPlaneEndpoint": endpoint}}),
        )
        .await;
    assert!(
        refusal(&cluster, json!({"loadBalancer": {"lxc": null, "kubeVIP": {}}}))
            .await
            .contains("only to or from external")
    );
    site.api.patch(&cluster, json!({"spec": {"loadBalancer": {"lxc": null, "external": {}}}})).await;
}
