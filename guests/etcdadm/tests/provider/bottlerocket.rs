//! The data for Bottlerocket.

use serde_json::{Value, json};

use crate::fixture::*;

fn provisioned(spec: Value) -> Fixture {
    let mut fixture = Fixture::joinable();
    fixture.provision(bottlerocket(spec));
    fixture
}

fn with_image(image: &str) -> Fixture {
    provisioned(json!({"cipherSuites": "A,B", "bottlerocketConfig": {"etcdImage": image}}))
}

#[test]
fn a_bare_spec_gives_only_the_tables_that_are_always_there() {
    let mut settings =
        provisioned(json!({"ntp": {"enabled": true}, "proxy": {}, "registryMirror": {}})).settings("a");
    settings["host-containers"]["kubeadm-bootstrap"]["user-data"] = "…".into();
    let expected = json!({
        "host-containers": {
            "admin": {"enabled": true, "superpowered": true},
            "kubeadm-bootstrap": {"enabled": true, "superpowered": true, "source": "boot", "user-data": "…"},
        },
        "kubernetes": {
            "cluster-domain": "cluster.local",
            "standalone-mode": true,
            "authentication-mode": "tls",
            "server-tls-bootstrap": false,
            "pod-infra-container-image": "pause",
        },
        "network": {"hostname": "a"},
    });
    assert_eq!(settings, expected);
}

#[test]
fn every_optional_table_follows_its_fields() {
    let settings = provisioned(json!({
        "proxy": {"httpsProxy": "http://proxy.example"},
        "ntp": {"enabled": true, "servers": ["time.example"]},
        "registryMirror": {"endpoint": "mirror.example", "caCert": "ca"},
        "certBundles": [{"name": "corp", "data": "pem"}],
        "bottlerocketConfig": {
            "controlImage": "control",
            "customHostContainers": [{"name": "agent", "image": "agent", "superpowered": false, "userData": "aGk="}],
            "customBootstrapContainers": [{"name": "disks", "image": "disks", "mode": "once"}],
            "kernel": {"sysctlSettings": {"vm.swappiness": "0"}},
            "boot": {"bootKernelParameters": {"console": ["tty0"], "quiet": []}},
        },
    }))
    .settings("a");
    let expected = json!({
        "/host-containers/control": {"enabled": true, "superpowered": false, "source": "control"},
        "/host-containers/agent": {"enabled": true, "superpowered": false, "source": "agent", "user-data": "aGk="},
        "/bootstrap-containers": {"disks": {"essential": false, "mode": "once", "source": "disks"}},
        "/network": {"hostname": "a", "https-proxy": "http://proxy.example", "no-proxy": []},
        "/container-registry": {"mirrors": {"public.ecr.aws": ["https://mirror.example"]}},
        "/pki": {"registry-mirror-ca": {"data": "Y2E=", "trusted": true}, "corp": {"data": "cGVt", "trusted": true}},
        "/ntp": {"time-servers": ["time.example"]},
        "/kernel": {"sysctl": {"vm.swappiness": "0"}},
        "/boot": {"reboot-to-reconcile": true, "kernel-parameters": {"console": ["tty0"], "quiet": []}},
    });
    for (pointer, table) in expected.as_object().unwrap() {
        assert_eq!(settings.pointer(pointer), Some(table), "{pointer}");
    }
}

#[test]
fn credentials_are_used_only_when_both_keys_have_values() {
    for (keys, entries) in [
        (json!({"username": "u", "password": "p"}), 2),
        (json!({"username": "u", "password": ""}), 0),
        (json!({"password": "p"}), 0),
    ] {
        let mut fixture = Fixture::joinable();
        fixture.add_secret("registry-credentials", keys);
        fixture.provision(bottlerocket(json!({"registryMirror": {"endpoint": "mirror.example"}})));
        let settings = fixture.settings("a");
        assert_eq!(settings["container-registry"]["credentials"].as_array().map_or(0, Vec::len), entries);
    }
}

#[test]
fn the_image_is_cut_at_its_tag_and_never_at_a_port_or_a_digest() {
    for image in
        ["r.example:5000/etcd:v3.5.0", "r.example:5000/etcd:3.5.0", "r.example:5000/etcd:v3.5.0@sha256:ab"]
    {
        let command = &with_image(image).bootstrap_input("a")["runcmd"];
        assert_eq!(command, "EtcdadmJoin r.example:5000/etcd 3.5.0 A,B https://192.0.2.1:2379");
    }
    for image in ["etcd", "etcd:", "r.example:5000/etcd", "etcd@sha256:ab"] {
        assert!(with_image(image).cause("a").contains("etcdImage needs a tag"), "{image}");
    }
}

#[test]
fn without_cipher_suites_the_command_still_has_all_its_words() {
    let input = provisioned(json!({})).bootstrap_input("a");
    let words: Vec<_> = input["runcmd"].as_str().unwrap().split(' ').collect();
    assert!(words.len() == 5 && words[3].starts_with("TLS_ECDHE_RSA_"), "{words:?}");
}

#[test]
fn the_first_member_gets_the_init_command_and_the_ca() {
    let mut fixture = Fixture::new();
    assert!(fixture.provision(bottlerocket(json!({"cipherSuites": "A"}))).events.is_empty());
    let input = fixture.bootstrap_input("a");
    assert_eq!(input["runcmd"], "EtcdadmInit r.example/etcd 3.5.0 A");
    let key = file(&input, "/var/lib/etcd/pki/ca.key");
    assert_eq!(
        (&key["permissions"], &key["content"]),
        (&json!("0600"), &json!(fixture.secret_text(CA, "tls.key")))
    );
}

#[test]
fn map_entries_come_out_sorted() {
    let fixture =
        provisioned(json!({"bottlerocketConfig": {"kernel": {"sysctlSettings": {"b.b": "1", "a.a": "2"}}}}));
    assert!(fixture.data("a").unwrap().contains("\"a.a\" = \"2\"\n\"b.b\" = \"1\"\n"));
}

#[test]
fn files_are_decoded_and_given_an_owner_for_the_bootstrap_container() {
    let input = provisioned(json!({"files": [{"path": "/f", "encoding": "base64", "content": "aG\nk="}]}))
        .bootstrap_input("a");
    assert_eq!(file(&input, "/f"), &json!({"path": "/f", "owner": "root:root", "content": "hi"}));
}

#[test]
fn what_bottlerocket_cannot_take_is_refused_by_name() {
    let admin = json!({"name": "admin", "image": "other", "superpowered": true});
    let bundle = json!({"name": "corp", "data": "pem"});
    for (spec, cause) in [
        (json!({"cipherSuites": "A, B"}), "spec.cipherSuites must not hold white space"),
        (json!({"bottlerocketConfig": {"etcdImage": ""}}), "spec.bottlerocketConfig.etcdImage must be set"),
        (
            json!({"bottlerocketConfig": {"customHostContainers": [admin]}}),
            "customHostContainers uses the name \"admin\"",
        ),
        (json!({"certBundles": [bundle, bundle]}), "spec.certBundles uses the name \"corp\""),
        (json!({"files": [{"path": "/f", "append": true}]}), "spec.files[0] sets append"),
        (json!({"files": [{"path": "/f", "encoding": "gzip+base64"}]}), "spec.files[0] has a gzip encoding"),
    ] {
        let fixture = provisioned(spec);
        assert!(fixture.cause("a").contains(cause), "{}", fixture.cause("a"));
    }
}

#[test]
fn fields_for_cloud_init_are_named_in_a_warning_and_not_waited_for() {
    let mut fixture = Fixture::joinable();
    let pass = fixture.provision(bottlerocket(json!({
        "postEtcdadmCommands": ["after"],
        "users": [{"name": "ops", "passwdFrom": {"secret": {"name": "absent", "key": "key"}}}],
    })));
    assert_eq!((reasons(&pass), &fixture.status("a")["ready"]), (vec!["FieldsIgnored"], &json!(true)));
    assert!(["postEtcdadmCommands", "users"].iter().all(|field| pass.events[0].message.contains(field)));
}
