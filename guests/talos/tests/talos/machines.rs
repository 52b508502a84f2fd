//! Making Machines, and replacing them.

use capstan_sdk::{Error, code};
use serde_json::{Value, json};

use crate::stage::*;
use crate::world::{Management, Spec};

fn domains(stage: &mut Stage) -> Vec<Value> {
    let mut domains: Vec<_> =
        stage.host().list("Machine").iter().map(|it| it["spec"]["failureDomain"].clone()).collect();
    domains.sort_by_key(Value::to_string);
    domains
}

#[test]
fn a_machine_has_a_clone_of_the_template_and_a_copy_of_the_config() {
    let mut stage = Stage::empty(Spec::of(1));
    let patches = json!([{"op": "add", "path": "/a", "value": {"b": [1, "{{ x }}"]}}]);
    let config = json!({"configPatches": patches, "hostname": {"source": "MachineName"}});
    stage.patch_spec(json!({"version": "1.34.0", "controlPlaneConfig": {"controlplane": config}}));
    stage.converge();
    let (tcp, name) = (stage.tcp(), stage.names()[0].to_owned());
    let infrastructure = name.replace(NAME, "small");
    let host = stage.host();

    let machine = host.get("Machine", &name).unwrap();
    let spec = json!({
        "clusterName": "demo", "version": "v1.34.0",
        "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "TalosConfig", "name": name}},
        "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "BoxMachine", "name": infrastructure},
    });
    assert_eq!(
        (&machine["spec"], &machine["metadata"]["ownerReferences"][0]["controller"]),
        (&spec, &json!(true))
    );

    let config = host.get("TalosConfig", &name).unwrap();
    assert_eq!(config["spec"], tcp["spec"]["controlPlaneConfig"]["controlplane"]);
    assert!(!config.to_string().contains("draft"));

    let clone = host.get("BoxMachine", &infrastructure).unwrap();
    let metadata = &clone["metadata"];
    assert_eq!(clone["spec"], json!({"cores": 2}));
    assert_eq!(
        metadata["labels"],
        json!({"size": "s", "cluster.x-k8s.io/cluster-name": "demo", "cluster.x-k8s.io/control-plane": ""})
    );
    let annotations = json!({
        "note": "n", "cluster.x-k8s.io/cloned-from-name": "small",
        "cluster.x-k8s.io/cloned-from-groupkind": "BoxMachineTemplate.infrastructure.cluster.x-k8s.io",
    });
    assert_eq!(metadata["annotations"], annotations);
    assert_eq!(
        (&metadata["ownerReferences"][0]["name"], metadata["ownerReferences"][0].get("controller")),
        (&json!(NAME), None)
    );
    assert_eq!(
        host.get("BoxMachineTemplate", "small").unwrap()["metadata"]["ownerReferences"][0]["kind"],
        "Cluster"
    );
}

#[test]
fn no_machine_is_added_while_an_earlier_one_has_not_joined() {
    let mut stage = Stage::running(Spec::of(1));
    stage.change(|spec| spec.replicas = 5);
    stage.until(|stage| stage.names().len() == 2);
    let second = stage.names()[0].to_owned();
    stage.kill(&second);
    stage.linger();
    assert_eq!(stage.names().len(), 2);
    assert!(
        stage.cause("Converged").starts_with(&format!("WaitingForEtcd: Machine {second} does not answer"))
    );
}

#[test]
fn a_refused_machine_is_reported_and_its_parts_are_used_again_or_discarded() {
    let mut stage = Stage::running(Spec::of(1));
    stage.change(|spec| spec.replicas = 3);
    stage.step();
    let name = stage.writes("create TalosConfig")[0].replace("create TalosConfig ", "");
    for _ in 0..3 {
        stage.host().fail_write(&format!("create Machine {name}"), Error::new(code::FORBIDDEN, "over quota"));
        stage.step();
    }
    let cause = stage.cause("MachinesCreated");
    assert!(cause.starts_with("MachineGenerationFailed") && cause.ends_with("over quota"), "{cause}");
    assert_eq!((stage.writes("create").len(), stage.management.parts()), (2, 4));

    stage.change(|spec| spec.replicas = 1);
    stage.converge();
    assert_eq!(stage.management.parts(), 2);
}

#[test]
fn a_config_that_the_server_alters_makes_no_machine_that_would_roll_for_ever() {
    let mut stage = Stage::running(Spec::of(1));
    stage
        .patch_spec(json!({"controlPlaneConfig": {"controlplane": {"hostname": {"source": "MachineName"}}}}));
    stage.step();
    let draft = stage.writes("create TalosConfig")[0].replace("create TalosConfig ", "");
    stage.host().patch("TalosConfig", &draft, json!({"spec": {"hostname": null}}));
    stage.linger();
    assert!(stage.cause("MachinesCreated").starts_with("BootstrapTemplateCloningFailed"));
    assert_eq!(stage.writes("create").len(), 1);
}

#[test]
fn the_version_the_template_and_the_config_each_start_a_rollout() {
    let mut large = template();
    large["metadata"]["name"] = "large".into();
    for (change, field) in [
        (json!({"version": "v1.35.0"}), "version"),
        (json!({"infrastructureTemplate": {"name": "large"}}), "infrastructureTemplate"),
        (
            json!({"controlPlaneConfig": {"controlplane": {"strategicPatches": ["a: b"]}}}),
            "controlPlaneConfig",
        ),
    ] {
        let mut stage = Stage::running(Spec::of(1));
        stage.host().put(large.clone());
        stage.patch_spec(change);
        stage.step();
        let old = stage.host().get("Machine", "old-0").unwrap();
        assert_eq!(condition(&old, "UpToDate")["message"], format!("{field} has changed"));
        stage.until(|stage| condition(&stage.tcp(), "Converged")["status"] == "True");
        assert_eq!(
            (stage.writes("create Machine").len(), stage.writes("delete")),
            (1, vec!["delete Machine old-0"])
        );
    }
}

#[test]
fn missing_parts_and_a_template_s_content_start_no_rollout() {
    let mut stage = Stage::running(Spec::of(3));
    let host = stage.host();
    host.delete("TalosConfig", "old-0");
    host.delete("BoxMachine", "old-1");
    host.patch("BoxMachine", "old-2", json!({"metadata": {"annotations": null}}));
    host.patch("BoxMachineTemplate", "small", json!({"spec": {"template": {"spec": {"cores": 8}}}}));
    assert!(stage.step());
}

#[test]
fn without_surge_a_machine_goes_before_its_replacement_comes() {
    let mut stage = Stage::running(Spec { surge: 0, ..Spec::of(3) });
    stage.change(|spec| spec.revision += 1);
    stage.until(|stage| {
        assert!((2..=3).contains(&stage.names().len()));
        stage.is_converged()
    });
}

#[test]
fn on_delete_replaces_only_what_a_user_deletes_even_the_only_machine() {
    let mut stage = Stage::running(Spec { rolls: false, ..Spec::of(1) });
    stage.change(|spec| spec.revision += 1);
    stage.linger();
    assert_eq!((stage.names(), &stage.tcp()["status"]["upToDateReplicas"]), (vec!["old-0"], &json!(0)));
    stage.delete("old-0");
    stage.converge();
    assert_eq!(stage.fleet().bootstraps, 1);
}

#[test]
fn machines_spread_over_control_plane_domains_through_every_change() {
    let mut stage = Stage::empty(Spec::of(5));
    let all = ["a", "b", "c", "workers"].map(|name| json!({"name": name, "controlPlane": name != "workers"}));
    stage.host().patch("Cluster", "demo", json!({"status": {"failureDomains": all}}));
    stage.converge();
    assert_eq!(domains(&mut stage), ["a", "a", "b", "b", "c"]);
    stage.change(|spec| spec.replicas = 3);
    stage.converge();
    assert_eq!(domains(&mut stage), ["a", "b", "c"]);
    stage.change(|spec| spec.revision += 1);
    stage.converge();
    assert_eq!(domains(&mut stage), ["a", "b", "c"]);
}

#[test]
fn without_its_template_nothing_is_removed_that_could_not_be_replaced() {
    let mut stage = Stage::running(Spec { surge: 0, ..Spec::of(3) });
    stage.patch_spec(json!({"infrastructureTemplate": {"name": "absent"}}));
    stage.linger();
    let cause = "InfrastructureTemplateCloningFailed: BoxMachineTemplate absent: it does not exist";
    assert_eq!((stage.cause("MachinesCreated"), stage.writes("delete").len()), (cause.into(), 0));
}
