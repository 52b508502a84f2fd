//! What an instance is made of.

use std::process::Command;

use capstan_sdk::http::Response;
use serde_json::{Value, json};

use crate::fixture::*;

fn names(map: &Value) -> Vec<&str> {
    map.as_object().unwrap().keys().map(String::as_str).collect()
}

fn source(server: &'static str, image: Value) -> [String; 3] {
    let request = World::new(server).launch("w", json!({"image": image}));
    ["alias", "server", "protocol"].map(|key| request["source"][key].as_str().unwrap().into())
}

#[test]
fn later_config_wins_and_the_tags_win_over_all() {
    let mut world = World::new("incus");
    world.set(json!({"eraseBootstrapData": false}));
    let config = json!({"security.nesting": "false", "limits.cpu": "2", "user.cluster-name": "other", "user.machine-name": "x"});
    let devices = ["kubeadm-host-boot,type=none", "eth0,type=nic", "eth0,network=a=b"];
    let request = world.launch("cp", json!({"config": config, "devices": devices, "flavor": "c2-m4"}));

    for (key, value) in [
        ("cloud-init.user-data", DATA),
        ("security.privileged", "true"),
        ("security.nesting", "false"),
        ("limits.cpu", "2"),
        ("user.cluster-name", "demo"),
        ("user.cluster-namespace", "default"),
        ("user.machine-name", "m-cp"),
        ("user.cluster-role", "control-plane"),
    ] {
        assert_eq!(request["config"][key], value, "{key}");
    }
    let expected = json!({
        "eth0": {"type": "nic", "network": "a=b"},
        "kubeadm-host-boot": {"type": "none"},
        "kubelet-dev-kmsg": {"type": "unix-char", "source": "/dev/kmsg", "path": "/dev/kmsg"},
    });
    assert_eq!(request["devices"], expected);
    assert_eq!(
        [&request["type"], &request["instance_type"], &request["profiles"]],
        [&json!("container"), &json!("c2-m4"), &Value::Null]
    );
}

#[test]
fn node_settings_depend_on_the_daemon_the_cluster_and_the_type() {
    let unprivileged = json!({"unprivileged": true});
    for (server, cluster, type_, keys, devices) in [
        (
            "lxd",
            &json!({}),
            "",
            &["linux.kernel_modules", "raw.lxc", "security.nesting", "security.privileged"][..],
            &["kubeadm-host-boot", "kubelet-dev-kmsg"][..],
        ),
        (
            "lxd",
            &unprivileged,
            "container",
            &["linux.kernel_modules", "security.nesting"],
            &["00-disable-apparmor", "00-disable-snapd", "kubeadm-host-boot"],
        ),
        ("incus", &unprivileged, "container", &["linux.kernel_modules"], &["kubeadm-host-boot"]),
        ("incus", &json!({"skipDefaultKubeadmProfile": true}), "container", &[], &[]),
        ("incus", &json!({}), "virtual-machine", &[], &[]),
    ] {
        let mut world = World::new(server);
        world.patch_cluster(cluster.clone());
        let request = world.launch("w", json!({"instanceType": type_, "profiles": []}));
        let mut config = names(&request["config"]);
        config.retain(|key| !key.starts_with("user.") && !key.starts_with("volatile."));
        assert_eq!((&config[..], &names(&request["devices"])[..]), (keys, devices));
        assert_eq!(request["type"] == "virtual-machine", type_ == "virtual-machine");
        assert_eq!(request["profiles"], json!([]));
    }
}

#[test]
fn the_installer_is_there_at_the_first_start_and_is_valid_shell() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    let instance = world.instance("w");
    let script = instance.text("/opt/cluster-api/install-kubeadm.sh");
    assert_eq!(script, include_str!("../../src/render/node/install-kubeadm.sh"));
    assert!(Command::new("sh").args(["-nc", script]).status().unwrap().success());
    assert_eq!(instance.metadata["architecture"], "x86_64");
}

#[test]
fn a_target_counts_only_on_a_clustered_daemon() {
    for (is_clustered, query) in [(false, json!({})), (true, json!({"target": "@gpu &x=1"}))] {
        let mut world = World::new("incus");
        world.daemon().is_clustered = is_clustered;
        assert_eq!(world.launch("w", json!({"target": "@gpu &x=1"}))["query"], query);
    }
}

#[test]
fn prefixes_choose_each_daemons_servers() {
    let (containers, canonical) = ("https://images.linuxcontainers.org", "https://images.lxd.canonical.com");
    for (server, name, alias, url) in [
        ("incus", "ubuntu:24.04", "ubuntu/24.04/cloud", containers),
        ("lxd", "ubuntu:24.04", "24.04", "https://cloud-images.ubuntu.com/releases/"),
        ("incus", "debian:12", "debian/12/cloud", containers),
        ("lxd", "debian:12", "debian/12/cloud", canonical),
        ("incus", "images:alpine/3", "alpine/3", containers),
        ("lxd", "images:alpine/3", "alpine/3", canonical),
        ("lxd", "capi:kubeadm/VERSION", "kubeadm/v1.34.3", "https://images.linuxcontainers.org/capn/"),
        ("incus", "capi-stg:x", "x", "https://images-stg.capn.open-cloud.xyz/capn/staging/"),
    ] {
        assert_eq!(
            source(server, json!({"name": name, "server": "https://ignored.test"})),
            [alias, url, "simplestreams"]
        );
    }
    let [alias, _, protocol] = source("incus", json!({"name": "kind:VERSION"}));
    assert_eq!([alias, protocol], ["kindest/node:v1.34.3", "oci"]);
}

#[test]
fn an_image_with_no_known_prefix_passes_through_whole() {
    for name in ["kubeadm/v1.34/custom", "mine:v2", "a:b:c"] {
        assert_eq!(source("lxd", json!({"name": name})), [name, "", ""]);
    }
    let oci = |name| source("incus", json!({"name": name, "server": "https://r.test", "protocol": "oci"}));
    assert_eq!(oci("team/node:v1"), ["team/node:v1", "https://r.test", "oci"]);
    assert_eq!(oci("team/node:v1@sha256:ab")[0], "team/node@sha256:ab");
    assert_eq!(oci("team/node@sha256:ab")[0], "team/node@sha256:ab");
    let request = World::new("lxd").launch("w", json!({"image": {"name": null, "fingerprint": "ab12"}}));
    assert_eq!(request["source"]["fingerprint"], "ab12");
}

#[test]
fn a_spec_that_cannot_work_says_why() {
    for (name, spec, cause) in [
        ("w", json!({"devices": ["a,type=nic", "eth0,type"]}), "spec.devices[1] must have the form"),
        ("w", json!({"devices": ["eth0"]}), "spec.devices[0]"),
        ("w", json!({"image": {"name": "kind:v1"}}), "needs Incus"),
        ("w", json!({"image": {"name": "ubunt:24.04"}}), "\"ubunt\" is none of the image prefixes"),
        ("w", json!({"image": {"name": "", "server": "https://r.test"}}), "needs a name or a fingerprint"),
        ("w", json!({"instanceType": "kind"}), "the extension instance_oci"),
        ("w.example", json!({}), "Invalid instance name"),
    ] {
        let mut world = World::new("lxd");
        world.daemon().unknown_images.push("ubunt:24.04".into());
        assert_has(world.refusal(name, spec), cause);
    }
    for (image, cause) in [
        (json!({"name": "k8s/VERSION"}), "a Machine that has a version"),
        (Value::Null, "give the Machine a version"),
    ] {
        let mut world = World::new("lxd");
        world.add("w", json!({"image": image}));
        world.host.patch("Machine", "m-w", json!({"spec": {"version": null}}));
        world.run();
        assert_eq!(world.says("w", "Ready"), "False InstanceProvisioningAborted");
        assert_has(world.message("w", "Ready"), cause);
    }
}

#[test]
fn an_image_that_is_imported_later_is_found() {
    let mut world = World::new("lxd");
    world.daemon().unknown_images.push("node".into());
    world.add("w", json!({}));
    world.run_for(5);
    assert_eq!(world.says("w", "Ready"), "False InstanceProvisioningFailed");
    world.daemon().unknown_images.clear();
    world.run();
    assert_eq!(world.says("w", "Ready"), "True");
}

#[test]
fn a_default_image_is_refused_only_when_its_server_says_that_it_has_none() {
    let stream =
        |aliases| Response::new(200).with_json(&json!({"products": {"a": {"aliases": aliases}, "b": {}}}));
    let world = |answer: Response| {
        let mut world = World::new("lxd");
        world.set(json!({"imageServer": "https://mirror.test/"}));
        world.intercept(move |request| {
            (request.url == "https://mirror.test/streams/v1/images.json").then(|| Ok(answer.clone()))
        });
        world
    };
    assert_has(
        world(stream("kubeadm/v1.34.30")).refusal("w", json!({"image": null})),
        "no default image kubeadm/v1.34.3",
    );
    for answer in [stream("x,kubeadm/v1.34.3"), Response::new(503)] {
        let source = world(answer).launch("w", json!({"image": null}))["source"].take();
        assert_eq!([&source["alias"], &source["server"]], ["kubeadm/v1.34.3", "https://mirror.test/"]);
    }
    World::new("lxd").launch("outside-the-grants", json!({"image": null}));
}

#[test]
fn confined_machines_are_unprivileged_and_cannot_reach_the_host() {
    let confined = || {
        let mut world = World::new("incus");
        world.set(json!({"confine": true}));
        world
    };
    let devices = ["eth0,type=nic,network=a", "root,type=disk,path=/,pool=fast", "x,type=none"];
    let request = confined()
        .launch("w", json!({"config": {"limits.memory": "4GiB", "user.x": "y"}, "devices": devices}));
    assert_eq!([&request["config"]["security.privileged"], &request["config"]["raw.lxc"]], [&Value::Null; 2]);

    for key in [
        "security.privileged",
        "raw.lxc",
        "linux.kernel_modules",
        "limits.kernel.nofile",
        "security.idmap.base",
    ] {
        assert_has(confined().refusal("w", json!({"config": {key: "1"}})), key);
    }
    for device in [
        "d,type=disk,source=/,path=/h",
        "d,type=disk,pool=p,source=v",
        "d,type=nic,parent=eth0",
        "d,type=proxy",
    ] {
        assert_has(confined().refusal("w", json!({"devices": [device]})), "forbids the device \"d\"");
    }
}
