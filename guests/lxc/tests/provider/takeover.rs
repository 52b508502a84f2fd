//! Taking over from the Go provider, handing back to it, and being moved.

use serde_json::{Value, json};

use crate::balancer::OVN;
use crate::fixture::*;
use crate::mock::{File, Instance, address_of};

const TIME: &str = "2025-01-01T00:00:00Z";

/// Stands in for upstream's CRDs: their contract label, and the members of their status.
fn install_upstream_crds(world: &mut World, contract: &str) {
    let any = json!({"x-kubernetes-preserve-unknown-fields": true});
    let shape: &[_] = if contract == "v1beta1" { &["ready", "v1beta2"] } else { &["initialization"] };
    let members = shape.iter().chain(&["conditions", "addresses", "loadBalancerConfigured"]);
    let status: serde_json::Map<_, _> = members.map(|member| (member.to_string(), any.clone())).collect();
    for mut crd in capstan_lxc::plugin().manifest()["crds"].as_array().unwrap().clone() {
        crd["metadata"]["labels"] = json!({format!("cluster.x-k8s.io/{contract}"): "v1alpha2"});
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        schema["status"] = json!({"type": "object", "properties": status});
        schema["spec"] = any.clone();
        world.host.install_crd(crd);
    }
}

/// `cp` and the cluster as the Go provider of the v1beta1 contract leaves them.
fn converged(mut world: World) -> World {
    install_upstream_crds(&mut world, "v1beta1");
    world.set(json!({"nodePatch": true}));
    let old = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": TIME});
    let paused = |generation| {
        json!({"conditions": [{
            "type": "Paused", "status": "False", "reason": "NotPaused", "message": "", "lastTransitionTime": TIME,
            "observedGeneration": generation,
        }]})
    };
    let address = address_of("cp");
    world.add("cp", json!({"providerID": "lxc:///cp"}));
    world.patch_cluster(json!({"controlPlaneEndpoint": {"host": "10.9.9.9", "port": 8443}}));
    for (kind, name, own) in
        [("LXCCluster", "demo", "LoadBalancerAvailable"), ("LXCMachine", "cp", "InstanceProvisioned")]
    {
        let finalizer = format!("{}.infrastructure.cluster.x-k8s.io", kind.to_lowercase());
        let generation = world.object(name)["metadata"]["generation"].clone();
        let status =
            json!({"ready": true, "conditions": [old("Ready"), old(own)], "v1beta2": paused(generation)});
        world.host.patch(kind, name, json!({"metadata": {"finalizers": [finalizer]}, "status": status}));
    }
    let addresses = [("Hostname", "cp"), ("InternalIP", &address), ("ExternalIP", &address)];
    let addresses = addresses.map(|(type_, address)| json!({"type": type_, "address": address}));
    world.host.patch(
        "LXCMachine",
        "cp",
        json!({"status": {"addresses": addresses, "loadBalancerConfigured": true}}),
    );

    let mut node = Instance::running("cp", "demo", "default", "control-plane");
    node.request["config"]["cloud-init.user-data"] = DATA.into();
    let mut balancer = Instance::running(BALANCER, "demo", "default", "loadbalancer");
    let config = format!(
        "defaults\n  default-server init-addr none\nbackend b\n  \n  server cp {address}:6443 weight 100 check\n"
    );
    balancer.files.insert(HAPROXY_FILE.into(), File::new(config));
    let backends = json!([{"name": "cp", "target_address": address, "target_port": "6443"}]);
    let ovn = json!({"config": {"user.cluster-name": "demo", "user.cluster-namespace": "default"}, "backends": backends});
    world.daemon().instances.extend([("cp".into(), node), (BALANCER.into(), balancer)]);
    world.daemon().objects.insert(OVN.into(), ovn);
    world
}

fn parts(world: &World, part: &str) -> [Value; 2] {
    ["demo", "cp"].map(|name| world.object(name)[part].take())
}

#[test]
fn taking_over_changes_no_spec_no_status_and_nothing_on_the_daemon() {
    for mut world in [World::with_haproxy(), World::with_ovn()].map(converged) {
        let before = (parts(&world, "spec"), parts(&world, "status"));
        assert_eq!(writes(&world.run_for(600)), ["patch LXCCluster demo", "add-finalizer Secret login"]);
        assert_eq!((parts(&world, "spec"), parts(&world, "status")), before);
        assert_eq!(world.daemon().changes, NOTHING);
    }
}

#[test]
fn a_custom_haproxy_template_is_never_overwritten() {
    let mut world = converged(World::with_haproxy());
    world.patch_cluster(json!({"loadBalancer": {"lxc": {"customHAProxyConfigTemplate": "{{ . }}"}}}));
    world.run();
    assert_eq!(world.says("demo", "Ready"), "True");
    world.add("cp-1", json!({}));
    world.run();
    assert_has(world.message("demo", "Ready"), "customHAProxyConfigTemplate is not supported");
    assert!(!world.daemon().changes.iter().any(|change| change.contains(BALANCER)));
}

#[test]
fn an_instance_that_was_only_created_gets_its_files_before_it_starts() {
    let mut world = World::new("lxd");
    let mut instance = Instance::running("w", "demo", "default", "worker");
    (instance.is_running, instance.started, instance.metadata) = (false, None, json!({}));
    world.daemon().instances.insert("w".into(), instance);
    world.launch("w", json!({}));
    assert!(world.instance("w").files.contains_key("/opt/cluster-api/install-kubeadm.sh"));
    assert_eq!(world.daemon().count("POST /instances"), 0);
}

#[test]
fn the_old_contract_gets_old_conditions_with_a_step_counter() {
    let mut world = World::new("lxd");
    install_upstream_crds(&mut world, "v1beta1");
    world.add("w", json!({}));
    world.host.settle();
    assert_eq!(world.message("w", "Ready"), "0 of 2 completed: creating instance w");
    assert_eq!(world.condition("w", "InstanceProvisioned")["severity"], "Warning");
    world.run();
    let status = world.object("w")["status"].take();
    assert_eq!(
        [&status["ready"], &status["v1beta2"]["conditions"][0]["type"]],
        [&json!(true), &json!("Paused")]
    );
    assert_eq!(
        [world.condition("w", "Ready")["reason"].take(), world.condition("w", "Paused")],
        [Value::Null, Value::Null]
    );
    world.assert_quiet();
}

#[test]
fn the_new_contract_gets_initialization_and_standard_conditions() {
    let mut world = World::new("lxd");
    install_upstream_crds(&mut world, "v1beta2");
    world.launch("w", json!({}));
    for name in ["demo", "w"] {
        let object = world.object(name);
        assert_eq!(object["status"]["initialization"], json!({"provisioned": true}));
        for condition in object["status"]["conditions"].as_array().unwrap() {
            assert!(
                condition["reason"].is_string()
                    && condition["message"].is_string()
                    && condition["severity"].is_null()
            );
        }
        assert_eq!(world.condition(name, "Ready")["observedGeneration"], object["metadata"]["generation"]);
    }
    world.assert_quiet();
}

#[test]
fn losing_all_status_provisions_nothing_twice() {
    for mut world in [World::with_haproxy(), World::with_ovn()] {
        world.launch("cp", json!({}));
        let (spec, addresses) = (parts(&world, "spec"), world.object("cp")["status"]["addresses"].take());
        world.daemon().changes.clear();
        for (kind, name) in [("Cluster", "demo"), ("LXCCluster", "demo"), ("LXCMachine", "cp")] {
            world.host.patch(kind, name, json!({"status": null}));
        }
        world.run();

        assert_eq!(world.daemon().changes, NOTHING);
        assert_eq!(parts(&world, "spec"), spec);
        assert_eq!(parts(&world, "status").map(|status| status["ready"] == true), [true, true]);
        let status = world.object("cp")["status"].take();
        assert_eq!((&status["addresses"], &status["loadBalancerConfigured"]), (&addresses, &json!(true)));
    }
}

#[test]
fn releasing_finishes_what_has_begun_starts_nothing_and_frees_the_secret() {
    let mut world = World::with_haproxy();
    world.launch("old", json!({}));
    world.add("cp", json!({}));
    world.host.settle();
    world.host.set_releasing(true);
    world.host.restart();
    world.add("new", json!({}));
    world.host.delete("LXCMachine", "old");
    world.run();

    assert_eq!([world.says("cp", "Ready"), world.says("new", "Ready")], ["True", "False Releasing"]);
    assert_eq!(world.daemon().instances.keys().collect::<Vec<_>>(), ["cp", BALANCER]);
    assert_eq!(world.instance(BALANCER).servers(), servers(&["cp"]));
    for object in
        ["Secret", "Machine", "LXCCluster", "LXCMachine"].into_iter().flat_map(|kind| world.host.list(kind))
    {
        let mut finalizers = object["metadata"]["finalizers"].as_array().into_iter().flatten();
        assert!(finalizers.all(|name| name.as_str().unwrap().ends_with(".infrastructure.cluster.x-k8s.io")));
    }
    world.assert_quiet();
}
