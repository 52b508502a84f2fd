//! The cloud-init check, and erasing the bootstrap data.

use capstan_sdk::http::Response;
use serde_json::{Value, json};

use crate::fixture::*;
use crate::mock::{CLOUD_INIT_STATUS, File, cloud_init_status};

fn booted(status: Option<File>) -> World {
    let mut world = World::new("lxd");
    world.daemon().boot = status.map(|file| (CLOUD_INIT_STATUS.into(), file)).into_iter().collect();
    world.add("w", json!({}));
    world.run();
    world
}

fn is_provisioned(world: &World) -> bool {
    world.object("w")["spec"]["providerID"] == "lxc:///w"
}

#[test]
fn a_machine_waits_until_the_last_stage_has_finished() {
    let between = json!({"v1": {"stage": null, "init": {"errors": [], "finished": 2.0}, "modules-final": {"finished": null}}});
    for status in [None, Some(cloud_init_status(Some("init"), &[])), Some(File::new(between.to_string()))] {
        let mut world = booted(status);
        world.run_for(900);
        assert_eq!(
            [world.says("w", "InstanceProvisioned"), world.says("w", "Ready")],
            ["True", "False Bootstrapping"]
        );
        assert!(!is_provisioned(&world));

        world.daemon().instance("w").files.insert(CLOUD_INIT_STATUS.into(), cloud_init_status(None, &[]));
        world.run();
        assert_eq!(world.says("w", "BootstrapSucceeded"), "True");
        assert!(is_provisioned(&world));
    }
}

#[test]
fn an_error_in_any_stage_is_a_failure_that_quotes_nothing() {
    for stage in ["init-local", "init", "modules-config", "modules-final"] {
        let mut world =
            booted(Some(File::new(json!({"v1": {"stage": "x", stage: {"errors": ["s3cret"]}}}).to_string())));
        assert_eq!(world.says("w", "BootstrapSucceeded"), "False BootstrapFailed");
        assert_has(world.message("w", "Ready"), stage);
        assert!(!is_provisioned(&world) && !world.object("w").to_string().contains("s3cret"));
        world.assert_quiet();
    }
}

#[test]
fn an_image_without_cloud_init_is_not_waited_for() {
    let mut world = World::new("lxd");
    world.daemon().image.clear();
    world.daemon().boot.clear();
    assert_eq!(world.launch("w", json!({}))["config"]["cloud-init.user-data"], DATA);
    assert_eq!(world.says("w", "BootstrapSucceeded"), "Unknown BootstrappingUnknownStatus");
}

#[test]
fn an_unreadable_status_passes_only_after_five_minutes() {
    let mut without_agent = World::new("incus");
    without_agent.daemon().refusals.insert("GET /instances/w/files".into(), 503);
    without_agent.add("w", json!({"instanceType": "virtual-machine"}));
    for mut world in [without_agent, booted(Some(File::new("{\"v1\": ")))] {
        world.run_for(200);
        assert_eq!(world.says("w", "Ready"), "False Bootstrapping");
        world.run_for(200);
        assert_eq!(
            [world.says("w", "Ready"), world.says("w", "BootstrapSucceeded")],
            ["True", "Unknown BootstrappingUnknownStatus"]
        );
    }
}

#[test]
fn the_check_can_be_turned_off() {
    let mut world = booted(Some(cloud_init_status(None, &["bad"])));
    world.set(json!({"cloudInitCheck": false}));
    world.host.restart();
    world.run();
    assert_eq!([world.says("w", "Ready"), world.says("w", "BootstrapSucceeded")], ["True", ""]);
}

#[test]
fn the_data_is_erased_after_a_success_and_the_instance_keeps_its_id() {
    let config = World::new("lxd").launch("w", json!({}))["config"].take();
    assert_eq!([&config["cloud-init.user-data"], &config["user.capstan.instance-id"]], [&Value::Null; 2]);
    assert_eq!(config["volatile.cloud-init.instance-id"], "first");
}

#[test]
fn a_restricted_project_keeps_both_the_data_and_the_id() {
    let mut world = World::new("lxd");
    world.daemon().objects.insert("/projects/default".into(), json!({"config": {"restricted": "true"}}));
    let config = world.launch("w", json!({}))["config"].take();
    assert_eq!(
        [&config["cloud-init.user-data"], &config["volatile.cloud-init.instance-id"]],
        [DATA, "first"]
    );
}

#[test]
fn the_id_is_put_back_after_a_failure_or_a_restart_between_the_two_requests() {
    let (mut world, mut patches) = (World::new("lxd"), 0);
    world.intercept(move |request| {
        patches += usize::from(request.method == "PATCH");
        (request.method == "PATCH" && patches > 1)
            .then(|| Ok(Response::new(500).with_json(&json!({"error": "the database is locked"}))))
    });
    world.add("w", json!({}));
    world.run();
    assert_ne!(world.instance("w").request["config"]["volatile.cloud-init.instance-id"], "first");
    assert!(!is_provisioned(&world));

    world.intercept(|_| None);
    world.host.restart();
    world.run();
    let config = world.instance("w").request["config"].take();
    assert_eq!([&config["cloud-init.user-data"], &config["user.capstan.instance-id"]], [&Value::Null; 2]);
    assert_eq!(config["volatile.cloud-init.instance-id"], "first");
    assert!(is_provisioned(&world));
}
