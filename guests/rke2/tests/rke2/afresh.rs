//! Finished configs under `capstan diff --ignore-status`.

use capstan_sdk::Next;
use serde_json::{Value, json};

use crate::support::*;

const NOTHING: [&str; 0] = [];
const NODES: [&str; 4] = ["first", "joiner", "worker", "pool"];

/// A node of each role has booted, and a lock was left behind.
fn converged(spec: &Value) -> Demo {
    let mut demo = Demo::new();
    demo.server("first", spec.clone());
    demo.settle();
    let lock = demo.get("ConfigMap", "demo-lock").unwrap();
    demo.mark_initialized();
    demo.set_servers(&["2001:db8::1"]);
    demo.server("joiner", spec.clone());
    demo.worker("worker", spec.clone());
    demo.pool("pool", spec.clone());
    demo.settle();
    for name in ["first", "joiner", "worker"] {
        demo.patch("Machine", name, json!({"spec": {"bootstrap": {"dataSecretName": name}}}));
    }
    demo.put(lock);
    demo
}

#[track_caller]
fn changes(demo: &mut Demo, name: &str) -> Vec<String> {
    let pass = demo.reconcile_afresh(CONFIG, name);
    assert_eq!((pass.result, pass.failed_write), (Ok(Next::Done), None));
    pass.writes
}

fn formats() -> impl Iterator<Item = Value> {
    let labels = ["host={{ ds.meta_data.local_hostname }}", "a={% if true %}b{% endif %}", "c={{"];
    ["cloud-config", "ignition"].into_iter().flat_map(move |format| {
        [false, true].map(
            |gzip| json!({"gzipUserData": gzip, "agentConfig": {"format": format, "nodeLabels": labels}}),
        )
    })
}

#[test]
fn each_role_and_format_is_made_again_byte_for_byte() {
    for spec in formats() {
        let mut demo = converged(&spec);
        for name in NODES {
            assert_eq!(changes(&mut demo, name), NOTHING, "{name}: {spec}");
        }
    }
}

#[test]
fn a_changed_spec_overwrites_the_data_and_nothing_else_even_while_paused() {
    let mut demo = converged(&json!({}));
    demo.patch("Cluster", "demo", json!({"spec": {"paused": true}}));
    for name in NODES {
        demo.patch(CONFIG, name, json!({"spec": {"preRKE2Commands": ["true"]}}));
        assert_eq!(changes(&mut demo, name), [format!("patch Secret {name}")]);
    }
}

#[test]
fn a_joiner_keeps_its_server_until_only_others_are_listed() {
    for spec in formats() {
        let mut demo = converged(&spec);
        for name in ["joiner", "worker", "pool"] {
            for servers in [&["192.0.2.10", "2001:db8::1"][..], &[]] {
                demo.set_servers(servers);
                assert_eq!(changes(&mut demo, name), NOTHING);
            }
            demo.set_servers(&["192.0.2.10"]);
            assert_eq!(changes(&mut demo, name), [format!("patch Secret {name}")]);
        }
    }
}

#[test]
fn the_role_is_told_from_data_in_the_go_controllers_layout() {
    let file = |path: &str, line| format!("-   path: {path}\n    content: |\n      {line}\n      \n");
    let authority = |stem| file(&format!("/var/lib/rancher/rke2/server/tls/{stem}.crt"), "pem");
    let first = [authority("server-ca"), authority("client-ca"), file(CONFIG_YAML, "token: t")].concat();
    for (files, is_first) in [(first, true), (file(CONFIG_YAML, "server: https://192.0.2.10:9345"), false)] {
        let mut demo = converged(&json!({}));
        let value = format!("#cloud-config\n\nwrite_files:\n{files}\n\nruncmd:\n  - 'true'\n");
        demo.patch("Secret", "joiner", json!({"stringData": {"value": value}}));
        let pass = demo.reconcile_afresh(CONFIG, "joiner");
        assert_eq!(pass.writes, ["patch Secret joiner"]);
        assert_eq!(pass.reads.iter().any(|read| read.to_string() == "get Secret demo-ca"), is_first);
    }
}

#[test]
fn data_that_cannot_be_made_again_is_an_error_and_never_looks_unchanged() {
    let mut demo = converged(&json!({}));
    let error = |demo: &mut Demo, name| {
        let pass = demo.reconcile_afresh(CONFIG, name);
        assert_eq!(pass.writes, NOTHING);
        pass.result.unwrap_err().to_string()
    };
    demo.patch("Secret", "joiner", json!({"stringData": {"value": "hunter2"}}));
    assert!(error(&mut demo, "joiner").starts_with("the stored data shows neither"));
    demo.delete("Secret", "demo-cca");
    assert_eq!(error(&mut demo, "first"), "Secret demo-cca does not exist");
    demo.delete("Secret", "demo-token");
    assert_eq!(error(&mut demo, "worker"), "Secret demo-token does not exist");
}
