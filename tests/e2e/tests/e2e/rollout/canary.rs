//! A candidate that takes a share of the objects, whole groups at a time.

use std::collections::BTreeSet;

use super::*;

const GROUPS: usize = 30;

fn canary(share: Value) -> Value {
    json!({"mode": "canary", "canary": share})
}

/// The groups that variant `b` has, of probes named `GROUP-MEMBER`. None may be split.
async fn taken_groups(fleet: &Fleet) -> BTreeSet<String> {
    let census = fleet.census().await;
    let groups_of = |wanted: &str| -> BTreeSet<String> {
        let probes = census.iter().filter(|(_, variant)| *variant == wanted);
        probes.map(|(probe, _)| probe.split('-').next().unwrap().to_owned()).collect()
    };
    assert!(groups_of("a").is_disjoint(&groups_of("b")), "a group is split: {census:#?}");
    groups_of("b")
}

#[tokio::test]
async fn a_percentage_takes_whole_groups_keeps_them_over_a_restart_and_only_adds_to_them() {
    let mut fleet = Fleet::with_rollout(canary(json!({"percent": 0}))).await;
    for group in (0..GROUPS).map(|index| format!("g{index}")) {
        for member in 0..2 {
            fleet.api.create(fleet.probe(&format!("{group}-{member}"), json!({"group": group}), &[])).await;
        }
    }
    let (b, _) = fleet.roll_out("b", "canary").await;
    assert_eq!(taken_groups(&fleet).await, BTreeSet::new());

    // The hash takes in the namespace, which is random. By chance, half of 30 groups is none or all
    // of them once in 500 million runs.
    fleet.suspend_and_resume(json!({"rollout": canary(json!({"percent": 50}))})).await;
    let half = taken_groups(&fleet).await;
    assert!((1..GROUPS).contains(&half.len()), "{half:?}");

    fleet.host.restart().await;
    fleet.wait_for("canary", &b).await;
    assert_eq!(taken_groups(&fleet).await, half);

    fleet.suspend_and_resume(json!({"rollout": canary(json!({"percent": 70}))})).await;
    assert!(taken_groups(&fleet).await.is_superset(&half));
    fleet.suspend_and_resume(json!({"rollout": canary(json!({"percent": 100}))})).await;
    assert_eq!(taken_groups(&fleet).await.len(), GROUPS);
    assert_eq!(fleet.status().await["state"], "canary", "only a promotion ends it");
}

#[tokio::test]
async fn a_selector_takes_every_group_with_a_match_and_promotion_takes_the_rest() {
    let expression = json!({"key": "tier", "operator": "In", "values": ["test", "staging"]});
    let rollout =
        canary(json!({"selector": {"matchLabels": {"early": "yes"}, "matchExpressions": [expression]}}));
    let fleet = Fleet::with_rollout(rollout.clone()).await;
    for (name, labels) in [
        ("one-matching", json!({"group": "one", "early": "yes", "tier": "test"})),
        ("one-plain", json!({"group": "one"})),
        ("two-early", json!({"group": "two", "early": "yes", "tier": "production"})),
        ("two-staging", json!({"group": "two", "tier": "staging"})),
        ("loner", json!({})),
    ] {
        fleet.api.create(fleet.probe(name, labels, &[])).await;
    }
    let (b, _) = fleet.roll_out("b", "canary").await;
    assert_eq!(Vec::from_iter(taken_groups(&fleet).await), ["one"]);

    fleet
        .suspend_and_resume(
            json!({"rollout": with(rollout.clone(), json!({"promote": variant("c").await.digest()}))}),
        )
        .await;
    assert_eq!(fleet.status().await["state"], "canary", "another digest promotes nothing");

    fleet.configure(json!({"rollout": with(rollout, json!({"promote": b.digest()}))}));
    fleet.wait_for("armed", &b).await;
    assert_eq!(Vec::from_iter(taken_groups(&fleet).await), ["loner", "one", "two"]);
}

#[tokio::test]
async fn a_canary_that_traps_gives_its_groups_back() {
    let fleet = Fleet::with_rollout(canary(json!({"selector": {"matchLabels": {"group": "one"}}}))).await;
    for group in ["one", "two"] {
        fleet.api.create(fleet.probe(group, json!({"group": group}), &[])).await;
    }
    let (b, _) = fleet.roll_out("b", "canary").await;
    assert_eq!(Vec::from_iter(taken_groups(&fleet).await), ["one"]);

    fleet.api.create(fleet.probe("one-fatal", json!({"group": "one"}), &[only("b", trap("a bug"))])).await;
    fleet.host.wait_for_rejection(PLUGIN, &b).await;
    assert_eq!(taken_groups(&fleet).await, BTreeSet::new());
}

#[tokio::test]
async fn a_canary_that_starts_to_delete_is_held() {
    let fleet = Fleet::with_rollout(canary(json!({"percent": 100}))).await;
    let (b, _) = fleet.roll_out("b", "canary").await;
    fleet.settle().await;
    let steps = json!([only("b", step("delete", [config_map(TICK)])), echo("$variant")]);
    assert_eq!(fleet.answers_to("destroyer", steps).await[1], "a");
    fleet.wait_for("held", &b).await;
    assert!(fleet.stored_map(TICK).await.is_some());
}
