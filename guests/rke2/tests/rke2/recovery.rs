//! A whole cluster through mishaps, a move and release mode.

use serde_json::{Value, json};

use crate::disturbed::{Run, at_each_write, move_configs, outline};
use crate::support::*;

const NODES: [&str; 4] = ["pool", "server-a", "server-b", "worker"];

fn form(mut demo: Demo, run: &mut Run) -> Demo {
    demo.pool("pool", json!({}));
    demo.server("server-a", json!({}));
    demo.server("server-b", json!({}));
    demo.worker("worker", json!({}));
    run.converge(&mut demo, CONFIG);
    assert_eq!(NODES.iter().filter_map(|node| demo.get("Secret", node)).count(), 1, "{run:#?}");
    demo.mark_initialized();
    demo.set_servers(&["192.0.2.10"]);
    run.converge(&mut demo, CONFIG);
    demo
}

/// Either server may turn out to be the first, but it must have the stored CA, and all the stored token.
fn end_of(demo: &Demo) -> Value {
    let mut joins = NODES.map(|node| {
        let (data, ca) = (demo.data(node), "/var/lib/rancher/rke2/server/tls/server-ca.crt");
        let config = data.yaml(CONFIG_YAML);
        assert_eq!(config["token"], demo.text("demo-token", "value"));
        assert!(config["server"].is_string() || data.content(ca) == demo.text("demo-ca", "tls.crt"));
        config["server"].is_string()
    });
    joins.sort();
    let record = demo.get("Secret", "pool").unwrap()["metadata"]["annotations"].take();
    json!({"joins": joins, "pool": record, "objects": outline(demo, CONFIG)})
}

#[test]
fn a_mishap_at_any_write_ends_as_an_undisturbed_run_does() {
    let (end, writes) = at_each_write(|run| end_of(&form(Demo::new(), run)));
    assert_eq!(end["joins"], json!([false, true, true, true]));
    assert!(writes >= 15, "{writes}");
}

#[test]
fn a_move_restores_every_status_and_makes_nothing_again() {
    let mut demo = form(Demo::new(), &mut Run::default());
    let before = (outline(&demo, CONFIG), demo.list("Secret"));
    move_configs(&mut demo, CONFIG);
    demo.patch(CONTROL_PLANE, "cp", json!({"status": null}));
    Run::default().converge(&mut demo, CONFIG);
    assert_eq!((demo.list("Secret"), demo.lock_holder()), (before.1.clone(), None));

    // The other controllers restore their status in their own time.
    demo.set_provisioned(true);
    Run::default().converge(&mut demo, CONFIG);
    demo.mark_initialized();
    demo.set_servers(&["192.0.2.10"]);
    Run::default().converge(&mut demo, CONFIG);
    assert_eq!((outline(&demo, CONFIG), demo.list("Secret")), before);
}

#[test]
fn release_mode_finishes_the_cluster_and_leaves_nothing_that_holds_a_deletion() {
    let mut releasing = Demo::new();
    releasing.set_releasing(true);
    let mut demo = form(releasing, &mut Run::default());
    assert_eq!(end_of(&demo), end_of(&form(Demo::new(), &mut Run::default())));
    for kind in ["Machine", CONFIG] {
        demo.delete(kind, "server-a");
        assert_eq!(demo.get(kind, "server-a"), None);
    }
}
