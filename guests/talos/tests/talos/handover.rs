//! Crashes, failed writes, taking over from upstream, and handing back.

use std::time::Duration;

use serde_json::{Value, json};

use crate::mishap::Mishap;
use crate::stage::*;
use crate::world::{Management, Spec};

const KINDS: [&str; 5] = [KIND, "Machine", "TalosConfig", "BoxMachine", "BoxMachineTemplate"];

/// Every object, without what depends on when it was written.
fn state(stage: &mut Stage) -> Value {
    fn strip(value: &mut Value) {
        if let Some(members) = value.as_object_mut() {
            members.retain(|key, _| {
                !matches!(&**key, "uid" | "resourceVersion" | "creationTimestamp" | "lastTransitionTime")
            });
            members.values_mut().for_each(strip);
        } else if let Some(items) = value.as_array_mut() {
            items.iter_mut().for_each(strip);
            items.sort_by_key(|item| item["type"].to_string());
        }
    }
    let secrets: Vec<_> = stage.host().list("Secret").iter().map(name).collect();
    let mut state = json!([KINDS.map(|kind| stage.host().list(kind)), secrets, stage.fleet().members.len()]);
    strip(&mut state);
    state
}

/// Builds one replica and rolls it. The host dies once after `life` writes and calls, or `mishap`
/// befalls the pass of that number.
fn build_and_roll(mut life: Option<usize>, mishap: Option<(usize, Mishap)>) -> Stage {
    let mut stage = Stage::empty(Spec::of(1));
    stage.management.mishap = mishap;
    for revision in [0, 1] {
        stage.change(|spec| spec.revision = revision);
        let has_converged = (0..100).any(|_| {
            let is_at_rest = stage.pass(life);
            life = stage.fleet().life.filter(|&life| life > 0);
            stage.tick();
            is_at_rest && stage.is_converged()
        });
        assert!(has_converged, "stuck at {}", stage.cause("Converged"));
    }
    assert_eq!(stage.fleet().harm, None);
    stage
}

#[test]
fn a_crash_after_each_write_or_call_in_turn_ends_in_the_same_state_and_stays_quiet() {
    let mut undisturbed = build_and_roll(None, None);
    let expected = state(&mut undisturbed);
    // A pass makes its calls before its writes, and only its last calls change anything.
    let (mut lives, mut spent) = (Vec::new(), 0);
    for pass in &undisturbed.management.passes {
        let end = spent + pass.calls.len() + pass.writes.len();
        if !pass.writes.is_empty() {
            lives.extend((spent + pass.calls.len().saturating_sub(1)).max(1)..end);
        }
        spent = end;
    }
    assert!(lives.len() > 50);
    for life in lives {
        assert_ends_in(&expected, build_and_roll(Some(life), None), &format!("a crash at step {life}"));
    }
}

#[test]
fn a_refusal_or_a_lost_reply_at_each_write_in_turn_ends_in_the_same_state_and_stays_quiet() {
    let mut undisturbed = build_and_roll(None, None);
    let expected = state(&mut undisturbed);
    assert!(undisturbed.writes("").len() > 20);
    for (number, pass) in undisturbed.management.passes.iter().enumerate() {
        for mishap in Mishap::failures_of(&pass.writes) {
            let cause = format!("{mishap:?} in pass {number}");
            assert_ends_in(&expected, build_and_roll(None, Some((number, mishap))), &cause);
        }
    }
}

fn assert_ends_in(expected: &Value, mut stage: Stage, cause: &str) {
    assert_eq!(state(&mut stage), *expected, "after {cause}");
    let later = stage.host().run_for(Duration::from_mins(1));
    assert!(later.iter().all(|pass| pass.writes.is_empty()), "after {cause}");
}

#[test]
fn taking_over_changes_no_spec_and_creates_and_deletes_nothing() {
    let mut stage = Stage::empty(Spec::of(3));
    stage.host().install_crd(upstream_crd());
    stage.patch_spec(json!({"controlPlaneConfig": {"init": {"generateType": "", "hostname": {}}}}));
    stage.inherit();
    let owner = json!([{"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "name": "demo"}]);
    stage.host().patch("BoxMachineTemplate", "small", json!({"metadata": {"ownerReferences": owner}}));
    stage.host().put(crate::kubeconfig::made_elsewhere(json!({"token": "t"})));
    let specs = |stage: &mut Stage| {
        KINDS.map(|kind| stage.host().list(kind).iter().map(|it| it["spec"].clone()).collect::<Vec<_>>())
    };
    let before = specs(&mut stage);

    stage.converge();
    stage.linger();
    assert_eq!(specs(&mut stage), before);
    let is_marking =
        |write: &&str| write.starts_with("patch") && (write.contains(" Machine ") || write.ends_with(NAME));
    assert!(stage.writes("").iter().all(is_marking), "{:?}", stage.writes(""));
    assert!(stage.calls("Bootstrap").is_empty() && stage.machines.iter().all(|machine| machine.is_hooked));
}

fn assert_released(stage: &mut Stage) {
    let text = state(stage).to_string();
    for mark in ["capstan", "pre-terminate", "\"UpToDate\"", "EtcdMember", "Converged"] {
        assert!(!text.contains(mark), "{mark} is left in {text}");
    }
    assert_eq!(stage.management.parts(), 2 * stage.machines.len());
    assert!(stage.machines.iter().all(|machine| !machine.is_deleting));
}

#[test]
fn releasing_at_any_point_finishes_what_has_begun_and_leaves_nothing_of_ours() {
    for steps in 0..32 {
        let mut stage = Stage::empty(Spec::of(1));
        stage.host().install_crd(upstream_crd());
        for step in 0..steps {
            stage.change(|spec| spec.revision = usize::from(step >= 12));
            stage.step();
        }
        let (machines, deletes) = (stage.names().len(), stage.writes("delete Machine").len());
        stage.host().set_releasing(true);
        (0..10).for_each(|_| _ = stage.step());
        assert_released(&mut stage);
        assert!(stage.names().len() <= machines && stage.writes("delete Machine").len() == deletes);
        let is_started = stage.fleet().bootstraps == 1;
        assert!(!is_started || (stage.tcp()["status"]["bootstrapped"] == true && stage.fleet().has_quorum()));
    }
}

#[test]
fn releasing_replaces_a_last_member_that_it_holds() {
    let mut stage = Stage::running(Spec::of(1));
    stage.delete("old-0");
    stage.host().set_releasing(true);
    stage.converge();
    assert_released(&mut stage);
}

#[test]
fn after_a_release_machines_delete_without_the_plugin() {
    let mut stage = Stage::running(Spec::of(3));
    stage.host().set_releasing(true);
    stage.converge();
    stage.delete("old-0");
    stage.tick();
    assert_eq!(stage.names(), ["old-1", "old-2"]);
}
