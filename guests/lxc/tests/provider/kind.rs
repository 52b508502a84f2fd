//! Nodes from kindest/node images. The script that stands in for cloud-init is really run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use capstan_sdk::http::Response;
use serde_json::json;

use crate::fixture::*;
use crate::mock::{CLOUD_INIT_STATUS, File};

const SCRIPT: &str = "/etc/cluster-api-bootstrap.sh";

/// A started instance whose script has not run.
fn started(data: &str, config: serde_json::Value) -> World {
    let mut world = World::new("incus");
    world.daemon().boot.clear();
    world.daemon().image = [
        ("/usr/local/bin/entrypoint".into(), File::new("echo x >/etc/resolv.conf")),
        ("/kind/manifests/default-cni.yaml".into(), File::new("value: {{ .PodSubnet }}")),
    ]
    .into();
    world.host.patch(
        "Cluster",
        "demo",
        json!({"spec": {"clusterNetwork": {"pods": {"cidrBlocks": ["10.244.0.0/16"]}}}}),
    );
    world.add("w", json!({"instanceType": "kind", "config": config}));
    world.put_data("w", data);
    world.run();
    world
}

/// Runs the script here, and hands its status to the mock.
fn boot(world: &mut World, root: &Path) {
    fs::write(root.join("script"), world.instance("w").text(SCRIPT)).unwrap();
    Command::new("bash").arg("script").arg(root).current_dir(root).status().unwrap();
    let status = fs::read_to_string(root.join(&CLOUD_INIT_STATUS[1..])).unwrap();
    world.daemon().instance("w").files.insert(CLOUD_INIT_STATUS.into(), File::new(status));
    world.run();
}

#[test]
fn the_image_is_adapted_before_its_first_start() {
    let world = started(DATA, json!({}));
    let instance = world.instance("w");
    assert_eq!(instance.request["source"]["alias"], "node");
    assert_eq!(instance.request["config"]["oci.entrypoint"], "/init /sbin/init");
    assert!(instance.request["config"].get("security.nesting").is_none());
    assert_eq!(
        instance.files["/init"],
        File { text: "/usr/local/bin/entrypoint".into(), mode: "symlink".into() }
    );
    assert_eq!(
        instance.files["/usr/local/bin/entrypoint"],
        File { text: "echo x >/etc/local-resolv.conf".into(), mode: "0755".into() }
    );
    assert_eq!(instance.text("/kind/manifests/default-cni.yaml"), "value: 10.244.0.0/16");
    assert_has(
        instance
            .text(instance.text("/etc/systemd/system/multi-user.target.wants/cluster-api-bootstrap.service")),
        SCRIPT,
    );
    assert_eq!(instance.files[SCRIPT].mode, "0600");
    assert_eq!(world.says("w", "Ready"), "False Bootstrapping");
}

#[test]
fn the_script_writes_the_files_and_runs_the_commands() {
    let root = tempfile::tempdir().unwrap();
    let (path, text) = (root.path().join("a b/it's $HOME"), "'$(false)' \"{% x %}\"\nEND\n");
    let config = json!({
        "write_files": [
            {"path": path, "content": text, "permissions": "0640"},
            {"path": path, "content": "bW9yZQ==", "encoding": "base64", "append": true, "permissions": "0640"},
        ],
        "runcmd": ["echo {{ v1.local_hostname }} >name", "cat >/dev/null </dev/null", ["touch", "two words"]],
    });
    let mut world = started(&format!("## template: jinja\n#cloud-config\n{config:#}"), json!({}));
    boot(&mut world, root.path());

    assert_eq!(fs::read_to_string(&path).unwrap(), format!("{text}more"));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_to_string(root.path().join("name")).unwrap(), "w\n");
    assert!(root.path().join("two words").exists());
    assert_eq!(world.says("w", "BootstrapSucceeded"), "True");
}

#[test]
fn a_failing_command_ends_the_script_and_is_reported() {
    let root = tempfile::tempdir().unwrap();
    let mut world = started("#cloud-config\nruncmd: ['false', touch after]\n", json!({}));
    boot(&mut world, root.path());
    assert!(!root.path().join("after").exists());
    assert_eq!(world.says("w", "Ready"), "False BootstrapFailed");
}

#[test]
fn a_failed_kubeadm_is_not_hidden_by_a_later_command() {
    for (kubeadm, verdict) in [("false", "False BootstrapFailed"), ("true", "True")] {
        let root = tempfile::tempdir().unwrap();
        let init = format!("{kubeadm} && echo success > ./run/cluster-api/bootstrap-success.complete");
        let config = json!({"runcmd": ["mkdir -p ./run/cluster-api", init, "true"]});
        let mut world = started(&format!("#cloud-config\n{config:#}"), json!({}));
        boot(&mut world, root.path());
        assert_eq!(world.says("w", "BootstrapSucceeded"), verdict);
    }
}

#[test]
fn other_data_needs_the_real_cloud_init() {
    let data = "#cloud-config\nusers: [{name: s3cret}]\n";
    for (data, cause) in [
        (data, "\"users\""),
        ("#!/bin/sh\ns3cret", "not a cloud-config"),
        ("#cloud-config\n{s3cret", "not a cloud-config"),
    ] {
        let world = started(data, json!({}));
        assert_eq!(world.says("w", "Ready"), "False InstanceProvisioningAborted");
        assert_has(world.message("w", "Ready"), cause);
        assert!(!world.object("w").to_string().contains("s3cret"));
    }
    let key = "user.capn.x-kind-apt-install-cloud-init";
    assert_has(started(data, json!({key: "yes"})).message("w", "Ready"), "must be true or false");
    let instance = started(data, json!({key: "true"})).instance("w");
    assert_has(instance.text("/var/lib/cloud/seed/nocloud-net/user-data"), "cloud-init.user-data");
    assert_has(instance.text(SCRIPT), "apt-get install");
}

#[test]
fn the_default_image_is_refused_only_when_the_registry_has_none() {
    let world = |status| {
        let mut world = World::new("incus");
        world.intercept(move |request| match request.method.as_str() {
            _ if request.url.starts_with(DAEMON) => None,
            "HEAD" if request.header_value("authorization") == Some("Bearer t") => {
                Some(Ok(Response::new(status)))
            }
            _ => Some(Ok(Response::new(200).with_json(&json!({"token": "t"})))),
        });
        world
    };
    let spec = json!({"instanceType": "kind", "image": null});
    assert_has(world(404).refusal("w", spec.clone()), "no default image kindest/node:v1.34.3");
    for status in [200, 429, 503] {
        assert_eq!(world(status).launch("w", spec.clone())["source"]["alias"], "kindest/node:v1.34.3");
    }
}
