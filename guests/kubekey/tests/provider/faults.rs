//! What goes wrong on a host is named, and is mended once its cause is.

use std::time::Duration;

use capstan_sdk::{Next, code};

use crate::site::*;
use crate::stand_in::key;

const REGISTRY_PASSWORD: &str = "hunter2-for-images";

/// Provisioning is under way on `h0`.
fn under_way() -> Site {
    let mut site = Site::pair();
    site.run_until(|site| site.machine(0).started_jobs() == ["prepare"]);
    site
}

#[test]
fn each_fault_of_the_connection_has_its_reason_on_the_kkinstance_and_its_cause_on_the_kkmachine() {
    for (code, reason, cause) in [
        (code::UNREACHABLE, "HostUnreachable", "cannot be reached"),
        (code::UNAVAILABLE, "ConnectionLost", "dropped"),
        (code::TIMEOUT, "ConnectionTimedOut", "in time"),
        (code::DENIED, "NotGranted", "may not reach"),
    ] {
        let mut site = under_way();
        site.machine(0).fault = Some(code);
        site.run_for(10);
        site.assert_ready_says("KKInstance", "h0", &[reason, cause]);
        site.assert_ready_says("KKMachine", "cp", &["InstanceNotReady", cause]);
        site.machine(0).fault = None;
        assert_eq!(site.converged().machine(0).started_jobs(), PROVISIONING);
    }
}

#[test]
fn a_changed_host_key_is_refused_until_a_person_drops_the_pin() {
    let mut site = under_way();
    assert_eq!(site.get("KKInstance", "h0")["metadata"]["annotations"][annotation::HOST_KEY], key("h0"));
    site.machine(0).key = key("new");
    site.drop_status();
    site.run_for(100);
    site.assert_ready_says("KKInstance", "h0", &["HostKeyChanged"]);
    assert_eq!(site.machine(0).started.len(), 1);

    site.annotate("KKInstance", "h0", annotation::HOST_KEY, Value::Null);
    site.converged().assert_ready_says("KKMachine", "cp", &["True"]);
}

#[test]
fn given_host_keys_leave_nothing_to_first_contact() {
    let mut site = Site::pair();
    site.set_spec("KKCluster", "demo", json!({"nodes": {"auth": {"password": null, "secret": "ssh"}}}));
    site.run_for(1);
    site.assert_ready_says("KKInstance", "h0", &["NoCredential", "Secret ssh does not exist"]);

    let known = |line: String| json!({"password": PASSWORD, "knownHosts": format!("# scanned\n{line}\n")});
    site.put_secret("ssh", known(format!("h0,10.0.0.0 {}", key("other"))));
    site.run_for(1);
    site.assert_ready_says("KKInstance", "h0", &["HostKeyChanged"]);
    site.assert_ready_says("KKInstance", "h1", &["HostKeyUnknown", "10.0.0.1"]);

    site.put_secret("ssh", known(format!("10.0.0.0 {}\n10.0.0.1 {}", key("h0"), key("h1"))));
    site.converge();
    site.assert_ready_says("KKMachine", "worker", &["True"]);
    assert!(!site.passes.iter().flat_map(|pass| &pass.calls).any(|call| call.starts_with("host-key")));
}

#[test]
fn a_wrong_password_is_tried_seldom_and_a_new_one_at_once() {
    let mut site = Site::pair();
    site.machine(0).password = "rotated".into();
    site.run_for(1);
    site.assert_ready_says("KKInstance", "h0", &["AuthenticationFailed"]);
    assert_eq!(site.host.reconcile("KKInstance", "h0").result, Ok(Next::After(Duration::from_secs(30))));

    site.set_spec("KKCluster", "demo", json!({"nodes": {"auth": {"password": "rotated"}}}));
    site.host.settle();
    assert_eq!(site.machine(0).started_jobs(), ["prepare"]);
}

#[test]
fn a_private_key_path_is_never_read() {
    let mut site = Site::pair();
    let auth = json!({"password": null, "privateKeyPath": "/etc/shadow", "privateKey": "its passphrase"});
    site.set_spec("KKCluster", "demo", json!({"nodes": {"auth": auth}}));
    site.run_for(1);
    site.assert_ready_says("KKInstance", "h0", &["NoCredential", "privateKeyPath"]);
    assert!(site.passes.iter().all(|pass| pass.calls.is_empty()));
}

#[test]
fn a_wrong_checksum_installs_nothing() {
    let mut site = Site::pair();
    site.machine(0).download_fault = Some(code::CHECKSUM);
    site.run_for(100);
    site.assert_ready_says("KKInstance", "h0", &["GetBinaryFailed", "kubecni v1.2.0 has the wrong checksum"]);
    assert_eq!(site.machine(0).started_jobs(), ["prepare"]);
    site.machine(0).download_fault = None;
    site.converged().assert_ready_says("KKMachine", "cp", &["True"]);
}

#[test]
fn the_settings_give_the_pace_and_the_limit() {
    let mut site = under_way();
    site.host.set_settings(json!({"waitIntervalSeconds": 2, "waitTimeoutSeconds": 40}));
    assert_eq!(site.host.reconcile("KKInstance", "h0").result, Ok(Next::After(Duration::from_secs(2))));
    site.machine(0).downloads_hang = true;
    site.machine(1).failing = Some(("binaries", "124", ""));
    site.run_for(60);
    site.assert_ready_says("KKInstance", "h0", &["GetBinaryFailed", "did not reach the host within 40 s"]);
    site.assert_ready_says("KKInstance", "h1", &["GetBinaryFailed", "did not end within 40 s"]);
}

#[test]
fn a_failed_job_is_explained_and_run_again_but_kubeadm_init_never_is() {
    let mut site = Site::pair();
    site.machine(0).failing = Some(("cloud-config", "1", "entry 1 of runcmd (kubeadm init)"));
    site.machine(1).failing = Some(("runtime", "none", ""));
    site.run_for(200);
    site.assert_ready_says("KKInstance", "h1", &["InstallCRIFailed", "interrupted", "the end of the log"]);
    site.assert_ready_says(
        "KKInstance",
        "h0",
        &["RunCloudConfigFailed", "status 1 at entry 1", "never run again"],
    );

    site.machine(1).failing = Some(("cloud-config", "1", "entry 1 of runcmd"));
    site.run_for(120);
    assert!(
        !site.condition("KKInstance", "h1", "Ready").contains("the end of the log"),
        "it may hold a token"
    );
    (0..2).for_each(|index| site.machine(index).failing = None);
    site.drop_status();
    site.converge();
    assert_eq!(site.machine(0).started_jobs(), PROVISIONING);
    site.assert_ready_says("KKMachine", "worker", &["True"]);
}

#[test]
fn unusable_boot_data_is_named_and_not_quoted() {
    let mut site = Site::pair();
    site.put_secret("cp", json!({"value": format!("runcmd: ['{TOKEN}")}));
    site.host.delete("Secret", "worker");
    site.converge();
    site.assert_ready_says("KKInstance", "h0", &["RunCloudConfigFailed", "not valid YAML"]);
    site.assert_ready_says("KKInstance", "h1", &["Secret worker does not exist"]);
    assert_eq!(site.events("FailedGetBootstrapData"), 2);
    assert!(!format!("{:?}{:?}", site.state(), site.passes).contains(TOKEN));
}

#[test]
fn no_credential_lands_in_a_kkinstance_a_kkmachine_an_event_or_a_log() {
    let mut site = Site::pair();
    let registry = json!({"privateRegistry": "r.example", "auth": {"password": REGISTRY_PASSWORD}});
    let auth = json!({"privateKey": "-----BEGIN PRIVATE KEY-----hunter2"});
    site.set_spec("KKCluster", "demo", json!({"registry": registry, "nodes": {"auth": auth}}));
    site.machine(1).password = "another".into();
    site.run_for(100);
    site.assert_ready_says("KKMachine", "cp", &["True"]);
    let seen =
        format!("{:?}{:?}{:?}", site.host.list("KKInstance"), site.host.list("KKMachine"), site.passes);
    assert!(!seen.contains("hunter2") && !seen.contains(TOKEN));
}

#[test]
fn a_host_that_cannot_be_cleaned_keeps_its_kkinstance_until_a_person_gives_up() {
    let mut site = Site::pair().converged();
    site.machine(0).fault = Some(code::UNREACHABLE);
    site.machine(1).failing = Some(("clean", "1", ""));
    ["cp", "worker"].into_iter().for_each(|name| site.host.delete("KKMachine", name));
    site.run_for(100);
    site.assert_ready_says("KKMachine", "cp", &["Deleting", "cannot be reached", annotation::SKIP_CLEANUP]);
    site.assert_ready_says("KKInstance", "h1", &["ClearEnvironmentFailed", annotation::SKIP_CLEANUP]);

    site.annotate("KKMachine", "cp", annotation::SKIP_CLEANUP, "");
    site.annotate("KKInstance", "h1", annotation::SKIP_CLEANUP, "");
    site.converge();
    assert_eq!((site.host.list("KKMachine").len(), site.events("CleanupSkipped")), (0, 2));
}

#[test]
fn a_host_that_was_never_reached_or_is_a_node_already_is_neither_changed_nor_cleaned() {
    let mut site = Site::pair();
    site.machine(0).fault = Some(code::UNREACHABLE);
    site.machine(1).facts.extend(["kubeadm-node", "success"]);
    site.run_for(100);
    site.assert_ready_says("KKInstance", "h1", &["HostInUse"]);
    ["cp", "worker"].into_iter().for_each(|name| site.host.delete("KKMachine", name));
    site.converge();
    assert!(site.host.list("KKMachine").is_empty() && site.machine(1).started.is_empty());
}

#[test]
fn a_host_that_a_stranger_makes_a_node_while_the_claim_stalls_is_neither_adopted_nor_cleaned() {
    let mut site = Site::pair();
    (0..2).for_each(|index| site.machine(index).download_fault = Some(code::CHECKSUM));
    site.run_for(100);
    site.machine(1).facts.extend(["kubeadm-node", "success"]);
    site.run_for(100);
    site.assert_ready_says("KKInstance", "h1", &["HostInUse", "leaves it as it is"]);

    ["cp", "worker"].into_iter().for_each(|name| site.host.delete("KKMachine", name));
    site.converge();
    assert_eq!((site.host.list("KKMachine").len(), site.events("CleanupSkipped")), (0, 1));
    assert_eq!(site.machine(0).started_jobs(), ["prepare", "clean"]);
    assert_eq!(site.machine(1).started_jobs(), ["prepare"]);
}
