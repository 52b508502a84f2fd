//! The host dies after each outside call and each write in turn, and each write is refused or loses its reply.

use std::time::Duration;

use capstan_sdk::Timestamp;
use capstan_sdk::testing::Pass;
use serde_json::{Value, json};

use crate::deletion::{assert_all_gone, delete_everything};
use crate::fixture::*;
use crate::mishap::Mishap;
use crate::node::{tainted_node, workload};

/// Long enough for an undisturbed run, and short of the first poll.
const WINDOW: Duration = Duration::from_secs(30);

type Scenario = fn() -> World;

fn haproxy_with_a_profile() -> World {
    let mut world = World::with_haproxy();
    workload(&mut world).put(tainted_node("cp"));
    world.set(json!({"nodePatch": true, "clusterProfile": true}));
    world.add("cp", json!({}));
    world
}

fn kind_on_ovn() -> World {
    let mut world = World::with_ovn();
    world
        .daemon()
        .image
        .insert("/usr/local/bin/entrypoint".into(), crate::mock::File::new(">/etc/resolv.conf"));
    world.add("cp", json!({"instanceType": "kind"}));
    world
}

fn finished(mut world: World) -> World {
    world.run();
    world
}

fn scaling_down() -> World {
    let mut world = finished(haproxy_with_a_profile());
    world.host.delete("LXCMachine", "cp");
    world
}

fn tearing_down(scenario: Scenario) -> World {
    let mut world = finished(scenario());
    delete_everything(&mut world);
    world
}

/// The object whose pass comes next, or none at the window's end.
fn next_due(world: &mut World, end: Timestamp) -> Option<(String, String)> {
    while world.host.now() < end {
        match world.host.due().into_iter().next() {
            Some(object) => return Some(object),
            None => world.host.advance(Duration::from_secs(1)),
        }
    }
    None
}

/// Runs this many passes at most.
fn run_passes(world: &mut World, end: Timestamp, most: usize) -> Vec<Pass> {
    let run = || {
        let (kind, name) = next_due(world, end)?;
        Some(world.host.reconcile(&kind, &name))
    };
    std::iter::from_fn(run).take(most).collect()
}

fn end_state(world: &World) -> Value {
    fn strip(value: &mut Value) {
        if let Some(members) = value.as_object_mut() {
            members.retain(|key, _| !["resourceVersion", "lastTransitionTime"].contains(&key.as_str()));
            members.values_mut().for_each(strip);
        } else if let Some(items) = value.as_array_mut() {
            items.iter_mut().for_each(strip);
            items.sort_by_key(Value::to_string);
        }
    }
    let nodes = world.host.workload("demo-kubeconfig");
    let objects = ["LXCCluster", "LXCMachine", "Secret"].map(|kind| world.host.list(kind));
    let mut objects = json!([objects, nodes.list("Node")]);
    strip(&mut objects);
    json!([objects, world.daemon().state()])
}

/// A world for each mishap that can befall each pass, just after it.
fn disturbed(scenario: Scenario) -> impl Iterator<Item = (String, World)> {
    let mut undisturbed = scenario();
    let end = undisturbed.host.now() + WINDOW;
    let mut points = Vec::new();
    for (number, pass) in run_passes(&mut undisturbed, end, usize::MAX).iter().enumerate() {
        let crashes = (1..=pass.calls.len() + pass.writes.len()).map(Mishap::Crash);
        points.extend(crashes.chain(Mishap::failures_of(&pass.writes)).map(|mishap| (number, mishap)));
    }
    assert!(points.len() > 10, "the scenario does next to nothing");
    points.into_iter().map(move |(pass, mishap)| {
        let mut world = scenario();
        run_passes(&mut world, end, pass);
        let (kind, name) = next_due(&mut world, end).unwrap();
        mishap.befall(&mut world.host, &kind, &name);
        (format!("{mishap:?} in pass {pass}, over {name}"), world)
    })
}

fn assert_every_mishap_is_made_up_for(scenario: Scenario) {
    let undisturbed = finished(scenario());
    for (point, world) in disturbed(scenario) {
        let mut world = finished(world);
        assert_eq!(end_state(&world), end_state(&undisturbed), "after {point}");
        assert_eq!(world.daemon().count("POST /instances"), undisturbed.daemon().count("POST /instances"));
        world.daemon().changes.clear();
        assert_eq!(writes(&world.run()), NOTHING, "after {point}");
        assert_eq!(world.daemon().changes, NOTHING, "after {point}");
    }
}

#[test]
fn provisioning_a_container_behind_haproxy_ends_as_if_undisturbed() {
    assert_eq!(finished(haproxy_with_a_profile()).says("cp", "Ready"), "True");
    assert_every_mishap_is_made_up_for(haproxy_with_a_profile);
}

#[test]
fn provisioning_kind_behind_ovn_ends_as_if_undisturbed() {
    assert_eq!(finished(kind_on_ovn()).says("cp", "Ready"), "True");
    assert_every_mishap_is_made_up_for(kind_on_ovn);
}

#[test]
fn scaling_down_ends_as_if_undisturbed() {
    assert_every_mishap_is_made_up_for(scaling_down);
}

#[test]
fn tearing_down_leaves_nothing() {
    let scenarios: [Scenario; 2] = [|| tearing_down(haproxy_with_a_profile), || tearing_down(kind_on_ovn)];
    for (_, world) in scenarios.into_iter().flat_map(disturbed) {
        assert_all_gone(&finished(world));
    }
}

#[test]
fn deleting_everything_while_the_host_is_down_leaves_no_orphan() {
    for (_, mut world) in disturbed(haproxy_with_a_profile) {
        delete_everything(&mut world);
        world.run();
        assert_eq!(world.daemon().instances.keys().collect::<Vec<_>>(), NOTHING);
        assert!(world.daemon().objects.is_empty());
    }
}
