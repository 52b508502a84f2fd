//! What goes into `config.yaml`.

use serde_json::json;

use crate::support::everything::Everything;
use crate::support::{CONFIG_YAML, CONTROL_PLANE, Demo, Role, reference};

#[test]
fn every_setting_reaches_its_key_and_every_file_its_place() {
    let everything = Everything::new(str::to_owned);
    let data = everything.run("cloud-config").data("node");
    everything.assert_contents(&data);
    assert_eq!(data.paths(), everything.files().map(|(path, ..)| path).collect::<Vec<_>>());
    assert_eq!(data.modes(), everything.files().map(|(path, mode, _)| (path, mode)).collect());
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let [first, second] =
        [(); 2].map(|()| Everything::new(str::to_owned).run("ignition").bytes("node", "value"));
    assert_eq!(first, second);
}

#[test]
fn a_worker_takes_only_the_cloud_provider_from_the_control_plane() {
    let mut demo = Everything::new(str::to_owned).run("cloud-config");
    demo.patch(CONTROL_PLANE, "cp", json!({"spec": {"agentConfig": {"nodeLabels": ["not=mine"]}}}));
    demo.worker("worker", json!({}));
    demo.settle();
    let data = demo.data("worker");
    let expected = json!({
        "token": "token",
        "server": "https://192.0.2.10:9345",
        "cloud-provider-name": "provider",
        "cloud-provider-config": "/etc/rancher/rke2/cloud-provider-config",
    });
    assert_eq!((data.yaml(CONFIG_YAML), data.paths().len()), (expected, 3));
}

#[test]
fn no_list_gets_an_empty_item() {
    let mut demo = Demo::with_node(Role::Joiner, json!({}));
    demo.set_server_config(json!({"cniMultusEnable": true}));
    demo.patch("Cluster", "demo", json!({"spec": {"controlPlaneEndpoint": null}}));
    demo.settle();
    let expected = json!({"token": "the-token", "server": "https://192.0.2.10:9345", "cni": ["multus"]});
    assert_eq!(demo.data("node").yaml(CONFIG_YAML), expected);
}

#[test]
fn optional_keys_of_the_backup_and_the_datastore_may_be_absent() {
    let mut demo = Demo::with_node(Role::Joiner, json!({}));
    demo.secret("store", json!({"endpoint": "mysql://db", "key.pem": "unused without cert.pem"}));
    demo.set_server_config(json!({
        "externalDatastoreSecret": reference("store"),
        "etcd": {"backupConfig": {"s3": {"endpoint": "s3.example", "enforceSslVerify": true}}},
    }));
    demo.settle();
    let expected = json!({
        "token": "the-token", "server": "https://192.0.2.10:9345", "tls-san": ["api.example"],
        "datastore-endpoint": "mysql://db", "etcd-s3": true, "etcd-s3-endpoint": "s3.example",
    });
    assert_eq!(demo.data("node").yaml(CONFIG_YAML), expected);
}

#[test]
fn encryption_without_a_provider_uses_rke2s_default() {
    let mut demo = Demo::with_node(Role::Joiner, json!({}));
    demo.secret("key", json!({"encryptionKey": "key"}));
    demo.set_server_config(json!({"secretsEncryption": {"encryptionKeySecret": reference("key")}}));
    demo.settle();
    let document = demo.data("node").yaml("/var/lib/rancher/rke2/server/cred/encryption-config.json");
    assert_eq!(document["resources"][0]["providers"][0]["aescbc"]["keys"][0]["secret"], "a2V5");
}

#[test]
fn a_cis_profile_must_suit_the_version() {
    for (profile, version, suits) in [
        ("cis", "v1.25.0+rke2r1", true),
        ("cis-1.23", "1.100.12", true),
        ("cis", "v1.24.17+rke2r1", false),
        ("cis-1.6", "v1.24.17+rke2r1", true),
        ("cis-1.5", "v1.25.0+rke2r1", false),
        ("cis", "latest", false),
        ("cis-1.5", "v1", false),
    ] {
        let mut demo = Demo::with_node(Role::Worker, json!({"agentConfig": {"cisProfile": profile}}));
        demo.patch("Machine", "node", json!({"spec": {"version": version}}));
        demo.settle();
        if suits {
            let data = demo.data("node");
            assert_eq!(data.yaml(CONFIG_YAML)["profile"], profile);
            assert_eq!(data.modes()[data.commands()[1]], "0700");
        } else {
            assert!(demo.blocked("node", "InvalidSpec").contains(version));
        }
    }
}
