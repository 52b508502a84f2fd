//! The setting `clusterProfile`.

use serde_json::json;

use crate::fixture::*;

const PROFILE: &str = "/profiles/cluster-api-default-demo";

fn world() -> World {
    let mut world = World::new("lxd");
    world.set(json!({"clusterProfile": true}));
    world
}

#[test]
fn containers_get_their_node_settings_from_the_clusters_profile() {
    let mut world = world();
    let request = world.launch("w", json!({}));
    assert_eq!(request["profiles"], json!(["default", "cluster-api-default-demo"]));
    assert!(request["config"].get("security.privileged").is_none());
    assert_eq!(
        world.launch("own", json!({"profiles": ["a"]}))["profiles"],
        json!(["a", "cluster-api-default-demo"])
    );
    assert!(world.launch("vm", json!({"instanceType": "virtual-machine"}))["profiles"].is_null());
    assert_eq!(world.daemon().objects[PROFILE]["config"]["security.privileged"], "true");
    assert_eq!(world.says("demo", "KubeadmProfileAvailable"), "True");
    world.assert_quiet();
}

#[test]
fn a_skipped_profile_is_not_made_and_holds_nothing_up() {
    let mut world = world();
    world.patch_cluster(json!({"skipDefaultKubeadmProfile": true}));
    assert!(world.launch("w", json!({}))["profiles"].is_null());
    assert_eq!(
        [world.says("demo", "KubeadmProfileAvailable"), world.says("demo", "Ready")],
        ["False KubeadmProfileDisabled", "True"]
    );
    assert!(world.daemon().objects.is_empty());
}

#[test]
fn a_project_that_forbids_privilege_is_told_from_other_failures() {
    let mut world = world();
    world.daemon().objects.insert("/projects/default".into(), json!({"config": {"restricted": "true"}}));
    world.daemon().refusals.insert("POST /profiles".into(), 500);
    world.run();
    assert_eq!(world.says("demo", "Ready"), "False KubeadmProfileCreationAborted");
    world.patch_cluster(json!({"unprivileged": true}));
    world.run();
    assert_eq!(world.says("demo", "Ready"), "False KubeadmProfileCreationFailed");
}

#[test]
fn a_profile_goes_with_its_cluster_unless_it_serves_another() {
    for (profile, stays) in [
        (json!({"config": {}, "used_by": []}), false),
        (json!({"config": {}, "used_by": ["/1.0/instances/other"]}), true),
        (json!({"config": {"user.cluster-name": "other"}}), true),
    ] {
        let mut world = World::new("lxd");
        world.daemon().objects.insert(PROFILE.into(), profile);
        world.run();
        world.host.delete("LXCCluster", "demo");
        world.run();
        assert!(world.host.get("LXCCluster", "demo").is_none());
        assert_eq!(world.daemon().objects.contains_key(PROFILE), stays);
    }
}

#[test]
fn a_confined_machine_does_not_get_a_profile_that_was_made_before() {
    let mut world = world();
    world.run();
    assert_eq!(world.daemon().objects[PROFILE]["config"]["security.privileged"], "true");
    world.set(json!({"clusterProfile": true, "confine": true}));
    world.host.restart();
    let request = world.launch("w", json!({}));
    assert!(request["profiles"].is_null() && request["config"].get("security.privileged").is_none());
    assert_eq!(request["config"]["security.nesting"], "true");
    assert_eq!(world.says("demo", "KubeadmProfileAvailable"), "False KubeadmProfileDisabled");
}
