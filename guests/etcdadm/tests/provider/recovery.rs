//! A whole cluster through mishaps, a move and release mode.

use serde_json::{Value, json};

use crate::disturbed::{Run, at_each_write, move_configs, outline};
use crate::fixture::*;

const MEMBERS: [&str; 3] = ["a", "b", "c"];

fn form(mut fixture: Fixture, run: &mut Run) -> Fixture {
    MEMBERS.iter().for_each(|member| fixture.add_member(member, builtin()));
    run.converge(&mut fixture.host, CONFIG);
    assert_eq!(MEMBERS.iter().filter_map(|member| fixture.data(member)).count(), 1, "{run:#?}");
    fixture.add_secret("demo-etcd-init", json!({"address": "192.0.2.1"}));
    fixture.mark_initialized();
    run.converge(&mut fixture.host, CONFIG);
    fixture
}

/// Any member may turn out to be the first, but each must have the stored CA.
fn end_of(fixture: &Fixture) -> Value {
    let mut commands = MEMBERS.map(|member| {
        let data = fixture.cloud_config(member);
        let stored = fixture.secret_text(CA, "tls.crt").unwrap();
        assert_eq!(file(&data, "/etc/etcd/pki/ca.crt")["content"], stored);
        etcdadm_command(&data).split(' ').nth(1).unwrap().to_owned()
    });
    commands.sort();
    json!({"commands": commands, "objects": outline(&fixture.host, CONFIG)})
}

#[test]
fn a_mishap_at_any_write_ends_as_an_undisturbed_run_does() {
    for start in [Fixture::new, Fixture::with_own_crd] {
        let (end, writes) = at_each_write(|run| end_of(&form(start(), run)));
        assert_eq!(end["commands"], json!(["init", "join", "join"]));
        assert!(writes >= 9, "{writes}");
    }
}

#[test]
fn a_move_restores_every_status_and_makes_nothing_again() {
    for start in [Fixture::new, Fixture::with_own_crd] {
        let mut fixture = form(start(), &mut Run::default());
        let before = (outline(&fixture.host, CONFIG), fixture.host.list("Secret"));
        move_configs(&mut fixture.host, CONFIG);
        Run::default().converge(&mut fixture.host, CONFIG);
        assert_eq!((outline(&fixture.host, CONFIG), fixture.host.list("Secret")), before);
    }
}

#[test]
fn release_mode_finishes_the_cluster_and_leaves_nothing_that_holds_a_deletion() {
    let mut releasing = Fixture::new();
    releasing.host.set_releasing(true);
    let mut fixture = form(releasing, &mut Run::default());
    assert_eq!(end_of(&fixture), end_of(&form(Fixture::new(), &mut Run::default())));
    for (kind, name) in [("Machine", "a"), (CONFIG, "a-config")] {
        fixture.host.delete(kind, name);
        assert_eq!(fixture.host.get(kind, name), None);
    }
}
