//! OVN balancers whose spec is wrong, or has changed.

use serde_json::json;

use crate::balancer::OVN;
use crate::fixture::*;

fn delete(world: &mut World) {
    world.host.delete("LXCCluster", "demo");
    world.run();
    assert!(world.host.get("LXCCluster", "demo").is_none());
}

fn provisioned() -> World {
    let mut world = World::with_ovn();
    world.daemon().objects.insert("/networks/bridge".into(), json!({"type": "bridge"}));
    world.daemon().objects.insert("/networks/next".into(), json!({"type": "ovn"}));
    world.run();
    assert!(world.daemon().objects.contains_key(OVN));
    world
}

fn balancers(world: &World) -> Vec<String> {
    world.daemon().objects.keys().filter(|path| path.contains("/load-balancers/")).cloned().collect()
}

#[test]
fn a_bridge_is_refused_and_holds_up_no_deletion() {
    let mut world = World::with_ovn();
    world.daemon().objects.insert("/networks/net".into(), json!({"type": "bridge"}));
    world.run();
    assert_eq!(world.says("demo", "Ready"), "False LoadBalancerProvisioningAbortedReason");
    assert_has(world.message("demo", "Ready"), "needs an OVN network, and \"net\" has the type bridge");
    delete(&mut world);
    assert_eq!(world.daemon().changes, NOTHING);
}

#[test]
fn a_balancer_that_the_spec_no_longer_names_goes_with_the_cluster() {
    for change in [
        json!({"loadBalancer": {"ovn": null, "external": {}}}),
        json!({"loadBalancer": {"ovn": {"networkName": "next"}}}),
        json!({"controlPlaneEndpoint": {"host": "fd00::9"}}),
    ] {
        let mut world = provisioned();
        world.patch_cluster(change);
        world.run();
        delete(&mut world);
        assert_eq!(balancers(&world), NOTHING);
    }
}

#[test]
fn the_balancers_of_other_clusters_and_projects_stay() {
    let mut world = provisioned();
    let mut others = Vec::new();
    for (last, key) in
        ["user.cluster-name", "user.cluster-namespace", "user.capstan.project"].iter().enumerate()
    {
        let mut other = world.daemon().objects[OVN].clone();
        assert!(other["config"][key].is_string());
        other["config"][key] = "other".into();
        let path = format!("/networks/next/load-balancers/10.8.8.{last}");
        world.daemon().objects.insert(path.clone(), other);
        others.push(path);
    }
    delete(&mut world);
    assert_eq!(balancers(&world), others);
}

#[test]
fn a_refused_listing_holds_up_no_deletion() {
    for listing in ["GET /networks", "GET /networks/next/load-balancers"] {
        let mut world = provisioned();
        world.daemon().refusals.insert(listing.into(), 403);
        delete(&mut world);
        assert_eq!(balancers(&world), NOTHING);
    }
}
