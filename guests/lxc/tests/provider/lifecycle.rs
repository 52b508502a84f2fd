//! From an LXCMachine to a running instance, and what is said of it afterwards.

use std::time::Duration;

use capstan_sdk::{Error, Next, code};
use serde_json::json;

use crate::fixture::*;
use crate::mock::{Instance, address_of};

#[test]
fn a_machine_becomes_a_running_instance_with_addresses() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));

    let (machine, address) = (world.object("w"), address_of("w"));
    assert_eq!(machine["spec"]["providerID"], "lxc:///w");
    assert_eq!(machine["metadata"]["finalizers"], json!(["lxcmachine.infrastructure.cluster.x-k8s.io"]));
    let expected = [("Hostname", "w"), ("InternalIP", &address), ("ExternalIP", &address)];
    assert_eq!(
        machine["status"]["addresses"],
        json!(expected.map(|(type_, address)| json!({"type": type_, "address": address})))
    );
    for status in [&machine["status"], &world.object("demo")["status"]] {
        assert_eq!(
            (&status["ready"], &status["initialization"]),
            (&json!(true), &json!({"provisioned": true}))
        );
    }
    assert_eq!(
        world.object("demo")["spec"]["controlPlaneEndpoint"],
        json!({"host": "10.9.9.9", "port": 6443})
    );
    assert!(world.instance("w").is_running);
    world.assert_quiet();
}

#[test]
fn nothing_is_made_before_the_finalizer_is_in_place() {
    let mut world = World::new("lxd");
    world.add("w", json!({}));
    assert!(world.host.reconcile("LXCMachine", "w").writes.contains(&"add-finalizer LXCMachine w".into()));
    assert_eq!(world.daemon().changes, NOTHING);
}

#[test]
fn each_wait_has_its_reason_and_is_ended_by_a_read() {
    let mut world = World::new("lxd");
    world.add("w", json!({}));
    world.add("cp", json!({}));
    let initialization = |steps| json!({"status": {"initialization": steps}});
    let data = |name: Option<&str>| json!({"spec": {"bootstrap": {"dataSecretName": name}}});
    world.host.patch("Cluster", "demo", initialization(json!({"infrastructureProvisioned": false})));
    world.host.patch("Machine", "m-w", data(None));
    world.host.patch("Machine", "m-cp", data(None));
    let after = |world: &mut World, kind, name, patch| {
        world.host.patch(kind, name, patch);
        world.host.settle();
        world.says("w", "InstanceProvisioned")
    };

    assert_eq!(after(&mut world, "Cluster", "demo", json!({})), "False WaitingForClusterInfrastructure");
    let provisioned = initialization(json!({"infrastructureProvisioned": true}));
    assert_eq!(after(&mut world, "Cluster", "demo", provisioned), "False WaitingForControlPlaneAvailable");
    assert_eq!(world.says("cp", "InstanceProvisioned"), "False WaitingForBootstrapData");
    let initialized =
        json!({"status": {"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]}});
    assert_eq!(after(&mut world, "Cluster", "demo", initialized), "False WaitingForBootstrapData");
    assert_eq!(after(&mut world, "Machine", "m-w", data(Some("later"))), "False WaitingForReference");
    world.put_data("later", DATA);
    world.host.settle();
    assert_eq!(world.says("w", "Ready"), "False CreatingInstance");
}

#[test]
fn an_lxc_cluster_wakes_its_machines_and_a_clusters_conditions_do_not() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.host.patch(
        "Cluster",
        "demo",
        json!({"status": {"conditions": [{"type": "Available", "status": "True"}]}}),
    );
    assert!(!world.host.is_awake("LXCMachine", "w") && !world.host.is_awake("LXCCluster", "demo"));
    world.patch_cluster(json!({"unprivileged": true}));
    assert!(world.host.is_awake("LXCMachine", "w"));
}

#[test]
fn a_paused_cluster_is_left_alone_even_when_deleting() {
    let mut world = World::with_haproxy();
    world.launch("w", json!({}));
    world.host.patch("Cluster", "demo", json!({"spec": {"paused": true}}));
    world.host.delete("LXCMachine", "w");
    assert!(world.run().iter().all(|pass| pass.calls.is_empty()));
    assert_eq!([world.says("w", "Paused"), world.says("demo", "Paused")], ["True", "True"]);

    world.host.patch("Cluster", "demo", json!({"spec": {"paused": false}}));
    world.run();
    assert_eq!(world.says("demo", "Paused"), "False NotPaused");
    assert!(world.host.get("LXCMachine", "w").is_none());
}

#[test]
fn a_slow_create_is_followed_and_its_condition_is_the_machines() {
    let mut world = World::new("lxd");
    world.daemon().seconds = 900;
    world.add("w", json!({}));
    let passes = world.run_for(600);
    assert!(
        passes
            .iter()
            .all(|pass| pass.result.is_ok() && !pass.calls.iter().any(|call| call.ends_with("/wait")))
    );
    assert_eq!(world.says("w", "InstanceProvisioned"), "False CreatingInstance");
    assert_eq!([world.says("demo", "InstanceProvisioned"), world.says("demo", "Ready")], ["", "True"]);

    world.daemon().seconds = 1;
    world.run_for(400);
    assert_eq!(world.says("w", "Ready"), "True");
    assert_eq!(world.daemon().count("POST /instances"), 1);
}

#[test]
fn another_task_on_that_name_is_not_taken_for_the_create() {
    let mut world = World::new("lxd");
    world.daemon().seconds = 900;
    world.daemon().begin("Executing command", "w", None);
    world.daemon().begin("Creating instance", "w2", None);
    world.daemon().seconds = 1;
    world.launch("w", json!({}));
}

#[test]
fn a_failed_operation_is_shown_and_tried_again_at_a_slow_pace() {
    for task in ["Creating instance", "Starting instance"] {
        let mut world = World::new("lxd");
        world.daemon().failures.insert(task, "no space left");
        world.add("w", json!({}));
        world.run_for(20);
        assert_eq!(world.says("w", "Ready"), "False InstanceProvisioningFailed");
        assert_has(world.message("w", "Ready"), "instance w failed: no space left");
        world.run_for(100);
        let daemon = world.daemon();
        assert!(
            daemon.count("POST /instances") + daemon.count("PUT /instances/w/state") <= 5,
            "{:?}",
            daemon.changes
        );
        drop(daemon);

        world.daemon().failures.clear();
        world.run();
        assert_eq!(world.says("w", "Ready"), "True");
    }
}

#[test]
fn an_operation_that_vanished_is_no_success() {
    let mut world = World::new("lxd");
    world.daemon().failures.insert("Creating instance", "lost");
    world.add("w", json!({}));
    world.host.settle();
    world.host.advance(Duration::from_secs(30));
    world.daemon().failures.clear();
    assert!(world.daemon().instances.is_empty());

    world.host.reconcile("LXCMachine", "w");
    assert_eq!(world.says("w", "Ready"), "False CreatingInstance");
    assert_eq!(world.daemon().count("POST /instances"), 2);
}

#[test]
fn an_instance_without_an_address_is_reported_after_a_minute() {
    let mut world = World::new("lxd");
    world.add("w", json!({}));
    world.run_for(3);
    world.daemon().instance("w").addresses.clear();
    world.run_for(30);
    assert_eq!(world.says("w", "Ready"), "False CreatingInstance");
    world.run();
    assert_has(world.message("w", "Ready"), "gets no address");
}

#[test]
fn anothers_instance_of_that_name_is_neither_adopted_nor_deleted() {
    let mut untagged = Instance::running("w", "", "", "");
    untagged.request["config"] = json!({});
    let tagged = [
        ("other", "default", "worker"),
        ("demo", "elsewhere", "worker"),
        ("demo", "default", "loadbalancer"),
    ];
    for foreign in tagged
        .map(|(cluster, namespace, role)| Instance::running("w", cluster, namespace, role))
        .into_iter()
        .chain([untagged])
    {
        let mut world = World::new("lxd");
        world.daemon().instances.insert("w".into(), foreign);
        world.add("w", json!({}));
        world.run();
        assert_eq!(world.says("w", "Ready"), "False InstanceProvisioningAborted");
        assert_has(world.message("w", "Ready"), "is not this cluster's");

        world.host.delete("LXCMachine", "w");
        world.run();
        assert!(world.host.get("LXCMachine", "w").is_none());
        assert_eq!(world.daemon().changes, NOTHING);
    }
}

#[test]
fn a_stopped_or_lost_instance_is_noticed_and_never_brought_back() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.daemon().changes.clear();
    let ready = |world: &mut World| {
        world.run();
        (world.says("w", "Ready"), world.object("w")["status"]["ready"] == true)
    };

    world.daemon().instance("w").is_running = false;
    assert_eq!(ready(&mut world), ("False InstanceStopped".into(), false));
    world.daemon().instance("w").is_running = true;
    assert_eq!(ready(&mut world), ("True".into(), true));
    world.daemon().instances.clear();
    assert_eq!(ready(&mut world), ("False InstanceDeleted".into(), false));
    assert_eq!(world.object("w")["status"]["initialization"]["provisioned"], true);
    assert_eq!(world.daemon().changes, NOTHING);
}

#[test]
fn a_daemon_that_is_away_leaves_ready_machines_ready() {
    let away = [
        Err(Error::new(code::UNREACHABLE, "no route")),
        Ok(capstan_sdk::http::Response::new(404).with_body("<html>")),
    ];
    for answer in away {
        let mut world = World::with_haproxy();
        world.launch("w", json!({}));
        world.intercept(move |_| Some(answer.clone()));
        world.run();
        for name in ["w", "demo"] {
            assert_eq!(
                [world.says(name, "Ready"), world.says(name, "ObservationSucceeded")],
                ["True", "False ObservationFailed"]
            );
        }

        world.intercept(|_| None);
        world.run_for(300);
        assert_eq!(
            [world.says("w", "ObservationSucceeded"), world.says("demo", "ObservationSucceeded")],
            ["", ""]
        );
    }
}

#[test]
fn the_pace_of_polling_is_a_setting() {
    let mut world = World::new("lxd");
    world.launch("w", json!({}));
    world.set(json!({"pollSeconds": 7}));
    assert_eq!(world.host.reconcile("LXCMachine", "w").result, Ok(Next::After(Duration::from_secs(7))));
    world.set(json!({"pollSeconds": 0}));
    assert!(world.host.reconcile("LXCMachine", "w").result.is_err());
}
