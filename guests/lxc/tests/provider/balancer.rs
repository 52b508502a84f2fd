//! The five kinds of load balancer.

use capstan_sdk::{Error, code};
use serde_json::{Value, json};

use crate::fixture::*;
use crate::mock::{Instance, address_of};

const ABORTED: &str = "False LoadBalancerProvisioningAbortedReason";
pub const OVN: &str = "/networks/net/load-balancers/10.9.9.9";

#[test]
fn haproxy_gives_the_endpoint_and_follows_the_control_plane() {
    let mut world = World::with_haproxy();
    for name in ["cp-0", "cp-1", "w"] {
        world.add(name, json!({}));
    }
    world.run();
    let balancer = world.instance(BALANCER);
    assert_eq!(
        world.object("demo")["spec"]["controlPlaneEndpoint"],
        json!({"host": address_of(BALANCER), "port": 6443})
    );
    assert_eq!(
        [&balancer.request["source"]["alias"], &balancer.request["config"]["user.cluster-role"]],
        ["haproxy", "loadbalancer"]
    );
    assert_eq!(balancer.servers(), servers(&["cp-0", "cp-1"]));
    assert_eq!(balancer.files[HAPROXY_FILE].mode, "0440");
    assert!(!balancer.loaded.contains("admin"));
    assert_eq!(world.object("cp-1")["status"]["loadBalancerConfigured"], true);
    world.assert_quiet();

    world.daemon().instance("cp-1").addresses = vec!["10.1.1.1".into()];
    world.run();
    assert_eq!(world.instance(BALANCER).servers()[1], "cp-1 10.1.1.1:6443");
}

#[test]
fn only_the_clusters_pass_changes_the_balancer_and_a_new_address_wakes_it() {
    let mut world = World::with_haproxy();
    world.run();
    world.add("cp", json!({}));
    world.host.reconcile("LXCCluster", "demo");
    for _ in 0..5 {
        world.host.reconcile("LXCMachine", "cp");
        world.host.advance(std::time::Duration::from_secs(2));
    }
    assert_eq!(world.says("cp", "Ready"), "False WaitingForLoadBalancer");
    assert!(world.instance(BALANCER).servers().is_empty());
    assert!(world.host.is_awake("LXCCluster", "demo"));
}

#[test]
fn a_member_leaves_before_its_instance_is_stopped() {
    let mut world = World::with_haproxy();
    world.launch("cp-0", json!({}));
    world.launch("cp-1", json!({}));
    world.daemon().changes.clear();
    world.host.delete("LXCMachine", "cp-0");
    world.host.reconcile("LXCMachine", "cp-0");
    assert_eq!(world.says("cp-0", "Ready"), "False Deleting");
    assert_eq!(world.daemon().changes, NOTHING);

    world.run();
    assert_eq!(world.instance(BALANCER).servers(), servers(&["cp-1"]));
    assert!(world.host.get("LXCMachine", "cp-0").is_none());
}

#[test]
fn a_restarting_member_or_a_missing_machine_causes_no_reload() {
    let mut world = World::with_haproxy();
    world.launch("cp-0", json!({}));
    world.launch("cp-1", json!({}));
    world.daemon().changes.clear();
    world.daemon().instance("cp-0").is_running = false;
    world.host.delete("Machine", "m-cp-1");
    world.run_for(300);
    assert_eq!(world.daemon().changes, NOTHING);
}

#[test]
fn an_instance_that_cannot_be_asked_about_stays_and_holds_up_no_other() {
    let mut world = World::with_haproxy();
    world.launch("cp-0", json!({}));
    world.daemon().refusals.insert("GET /instances/cp-0/state".into(), 503);
    world.daemon().refusals.insert("GET /instances/cp-1".into(), 500);
    world.add("cp-1", json!({}));
    world.launch("cp-2", json!({}));
    assert_eq!(world.instance(BALANCER).servers(), servers(&["cp-0", "cp-2"]));
}

#[test]
fn a_balancer_that_was_deleted_is_made_and_filled_again() {
    let mut world = World::with_haproxy();
    world.launch("cp", json!({}));
    world.daemon().instances.remove(BALANCER);
    world.run_for(120);
    assert_eq!(world.instance(BALANCER).servers(), servers(&["cp"]));
}

#[test]
fn a_failed_reload_is_reported_and_repeated_and_holds_a_deletion_only_for_a_while() {
    let mut world = World::with_haproxy();
    world.launch("cp-0", json!({}));
    world.daemon().exit_code = 1;
    world.add("cp-1", json!({}));
    world.host.delete("LXCMachine", "cp-0");
    world.run();
    assert_has(
        world.message("demo", "LoadBalancerAvailable"),
        "haproxy.service in demo-37a8e-lb exited with 1",
    );
    assert_eq!(
        [world.says("cp-0", "Ready"), world.says("cp-1", "Ready")],
        ["False Deleting", "False WaitingForLoadBalancer"]
    );
    world.run_for(90);
    assert!(world.host.get("LXCMachine", "cp-0").is_none());

    world.daemon().exit_code = 0;
    world.run_for(400);
    assert_eq!(world.instance(BALANCER).servers(), servers(&["cp-1"]));
    assert_eq!(world.says("cp-1", "Ready"), "True");
}

#[test]
fn haproxy_listens_at_the_endpoints_port_and_takes_an_instance_spec() {
    let spec = json!({"flavor": "c1-m1", "profiles": ["edge"], "image": {"name": "images:haproxy"}});
    let endpoint = json!({"host": "fd00::9", "port": 443});
    let mut world = World::with(
        "lxd",
        json!({"loadBalancer": {"lxc": {"instanceSpec": spec}}, "controlPlaneEndpoint": endpoint}),
    );
    world.launch("cp", json!({}));
    let Instance { request, loaded, .. } = world.instance(BALANCER);
    assert_has(loaded, "frontend control-plane\n  bind :::443 v4v6\n");
    assert_eq!(
        json!([request["instance_type"], request["profiles"], request["source"]["alias"]]),
        json!(["c1-m1", ["edge"], "haproxy"])
    );
    assert_eq!(world.object("demo")["spec"]["controlPlaneEndpoint"], endpoint);
}

#[test]
fn the_oci_balancer_is_reloaded_by_a_signal() {
    let mut world = World::with("incus", json!({"loadBalancer": {"oci": {}}}));
    world.launch("cp", json!({}));
    let balancer = world.instance(BALANCER);
    assert_eq!(balancer.request["source"]["protocol"], "oci");
    assert_eq!(
        balancer.request["config"]["oci.entrypoint"],
        "/init -W -db -f /usr/local/etc/haproxy/haproxy.cfg"
    );
    assert_eq!([balancer.text("/init"), &balancer.files["/init"].mode], ["/usr/sbin/haproxy", "symlink"]);
    assert_eq!(balancer.files["/usr/local/etc/haproxy/haproxy.cfg"].mode, "0440");
    assert_eq!(balancer.last_command, json!(["kill", "--signal", "SIGUSR2", "1"]));
    assert_eq!(balancer.servers(), servers(&["cp"]));
}

#[test]
fn the_ovn_balancer_follows_the_control_plane() {
    let mut world = World::with_ovn();
    world.launch("cp", json!({}));
    let stored = world.daemon().objects[OVN].clone();
    assert_eq!(
        stored["backends"],
        json!([{"name": "cp", "target_address": address_of("cp"), "target_port": "6443"}])
    );
    assert_eq!(
        stored["ports"],
        json!([{"protocol": "tcp", "listen_port": "6443", "target_backend": ["cp"]}])
    );
    assert_eq!(
        [&stored["config"]["healthcheck.failure_count"], &stored["config"]["user.cluster-name"]],
        ["3", "demo"]
    );
    world.assert_quiet();

    world.host.delete("LXCMachine", "cp");
    world.run();
    assert_eq!(world.daemon().objects[OVN]["backends"], json!([]));
}

#[test]
fn a_network_that_cannot_be_read_for_a_moment_is_no_reason_to_give_up() {
    let mut world = World::with_ovn();
    world.intercept(|request| {
        request.url.ends_with("/networks/net").then(|| Err(Error::new(code::TIMEOUT, "slow")))
    });
    world.run_for(1);
    assert_eq!(world.says("demo", "Ready"), "False LoadBalancerProvisioningFailed");
    world.intercept(|_| None);
    world.run();
    assert_eq!(world.says("demo", "Ready"), "True");
}

#[test]
fn anothers_balancer_is_neither_adopted_nor_deleted() {
    let (ovn, haproxy) = (World::with_ovn(), World::with_haproxy());
    ovn.daemon().objects.insert(
        OVN.into(),
        json!({"config": {"user.cluster-name": "demo", "user.cluster-namespace": "other"}}),
    );
    haproxy
        .daemon()
        .instances
        .insert(BALANCER.into(), Instance::running(BALANCER, "other", "default", "loadbalancer"));
    for mut world in [ovn, haproxy] {
        world.run();
        assert_eq!(world.says("demo", "LoadBalancerAvailable"), ABORTED);
        world.host.delete("LXCCluster", "demo");
        world.run();
        assert!(world.host.get("LXCCluster", "demo").is_none());
        assert_eq!(world.daemon().changes, NOTHING);
    }
}

#[test]
fn a_balancer_that_cannot_work_says_why() {
    let ovn = json!({"ovn": {"networkName": "net"}});
    for (server, balancer, host, port, cause) in [
        ("incus", json!({"external": {}}), "", 0, "needs spec.controlPlaneEndpoint.host"),
        ("incus", json!({"kubeVIP": {}}), "", 0, "needs spec.controlPlaneEndpoint.host"),
        ("incus", json!({"ovn": {}}), "10.9.9.9", 0, "needs a networkName"),
        ("incus", ovn.clone(), "api.test", 0, "an IP address"),
        ("incus", ovn.clone(), "10.9.9.9", 0, "no network named \"net\""),
        ("lxd", ovn, "10.9.9.9", 0, "the extension network_load_balancer"),
        ("lxd", json!({"oci": {}}), "", 0, "the extension instance_oci"),
        ("lxd", json!({"lxc": {}, "external": {}}), "", 0, "exactly one"),
        ("lxd", json!({"lxc": {}}), "", 70000, "not a TCP port"),
    ] {
        let mut world = World::with(
            server,
            json!({"loadBalancer": balancer, "controlPlaneEndpoint": {"host": host, "port": port}}),
        );
        world.run();
        assert_eq!(world.says("demo", "LoadBalancerAvailable"), ABORTED);
        assert_has(world.message("demo", "Ready"), cause);
        assert_eq!(world.daemon().changes, NOTHING);
    }
}

#[test]
fn kube_vip_is_a_static_pod_on_each_control_plane_machine_and_its_text_stays_text() {
    let odd = "eth0\"\n  hostPID: true # {{ 7 }} {% x %}";
    let endpoint = json!({"host": "10.9.9.9", "port": 6443});
    let mut world = World::with(
        "lxd",
        json!({"loadBalancer": {"kubeVIP": {"interface": odd}}, "controlPlaneEndpoint": endpoint}),
    );
    let pod = |world: &mut World, name, path| {
        world.launch(name, json!({}));
        world
            .instance(name)
            .files
            .get(path)
            .map(|file| serde_json::from_str::<Value>(&file.text).unwrap()["spec"].take())
    };
    let usual = "/etc/kubernetes/manifests/kube-vip.yaml";

    let first = pod(&mut world, "cp-0", usual).unwrap();
    let environment = first["containers"][0]["env"].as_array().unwrap();
    for (name, value) in [("vip_interface", odd), ("address", "10.9.9.9"), ("vip_cidr", "32")] {
        assert!(environment.contains(&json!({"name": name, "value": value})), "{name}");
    }
    assert!(!world.instance("cp-0").templates["kube-vip.yaml.tpl"].contains("{%"));
    assert_eq!(first["volumes"][0]["hostPath"]["path"], "/etc/kubernetes/super-admin.conf");
    assert_eq!(pod(&mut world, "w", usual), None);

    world.host.patch(
        "Cluster",
        "demo",
        json!({"status": {"initialization": {"controlPlaneInitialized": true}}}),
    );
    world.patch_cluster(
        json!({"loadBalancer": {"kubeVIP": {"manifestPath": "/pods/vip.yaml", "image": "mine"}}}),
    );
    let second = pod(&mut world, "cp-1", "/pods/vip.yaml").unwrap();
    assert_eq!(
        [&second["volumes"][0]["hostPath"]["path"], &second["containers"][0]["image"]],
        ["/etc/kubernetes/admin.conf", "mine"]
    );

    world.patch_cluster(json!({"loadBalancer": {"kubeVIP": {"manifestPath": "/../vip.yaml"}}}));
    assert_has(world.refusal("cp-2", json!({})), "manifestPath");
}

#[test]
fn a_cluster_that_someone_else_manages_is_left_alone() {
    let mut world = World::with_haproxy();
    world.host.patch(
        "LXCCluster",
        "demo",
        json!({"metadata": {"annotations": {"cluster.x-k8s.io/managed-by": ""}}}),
    );
    assert_eq!(writes(&world.run()), NOTHING);
    world.launch("cp", json!({}));
    assert_eq!(world.daemon().instances.len(), 1);
}
