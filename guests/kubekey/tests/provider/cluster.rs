//! The endpoint, and the rules that upstream keeps in its webhook.

use std::time::Duration;

use capstan_sdk::{Error, Next, code};

use crate::site::*;

#[test]
fn the_endpoint_is_set_once_the_balancers_name_resolves() {
    let mut site = Site::new(1);
    site.set_spec("KKCluster", "demo", json!({"controlPlaneLoadBalancer": {"host": "api.example.com"}}));
    site.set_spec("Cluster", "demo", json!({"clusterNetwork": {"apiServerPort": 8443}}));
    site.host.on_resolve(|_| Err(Error::new(code::UNREACHABLE, "no such name")));
    assert_eq!(site.host.reconcile("KKCluster", "demo").result, Ok(Next::After(Duration::from_secs(15))));
    site.assert_ready_says("KKCluster", "demo", &["WaitForDNSNameResolve: no such name"]);

    site.host.on_resolve(|_| Ok(vec![[192, 0, 2, 1].into()]));
    site.converge();
    let endpoint = json!({"host": "api.example.com", "port": 8443});
    assert_eq!(site.get("KKCluster", "demo")["spec"]["controlPlaneEndpoint"], endpoint);
    site.assert_quiet();

    site.set_spec("KKCluster", "demo", json!({"controlPlaneLoadBalancer": {"host": "10.9.9.9"}}));
    site.converge();
    site.assert_ready_says("KKCluster", "demo", &["InvalidSpec", "immutable"]);
    assert_eq!(site.get("KKCluster", "demo")["spec"]["controlPlaneEndpoint"], endpoint);
}

#[test]
fn what_the_webhook_would_refuse_is_a_condition_and_claims_nothing() {
    let hosts = |hosts: Value| json!({"nodes": {"instances": hosts}});
    for (spec, cause) in [
        (json!({"distribution": "rke"}), "distribution"),
        (json!({"controlPlaneLoadBalancer": null}), "controlPlaneLoadBalancer.host"),
        (json!({"nodes": {"auth": null}}), "needs a secret"),
        (json!({"nodes": {"auth": {"port": 70000}}}), "port"),
        (hosts(json!([{"name": "Upper", "address": "10.0.0.0"}])), "lower case"),
        (hosts(json!([{"name": "a; reboot", "address": "10.0.0.0"}])), "not a host name"),
        (hosts(json!([{"address": "node.example"}])), "not an IP address"),
        (
            hosts(json!([{"name": "a", "address": "10.0.0.0"}, {"name": "a", "address": "10.0.0.1"}])),
            "name a",
        ),
        (
            hosts(json!([{"address": "10.0.0.0"}, {"address": "10.0.0.1", "internalAddress": "10.0.0.0"}])),
            "internalAddress 10.0.0.0",
        ),
    ] {
        let mut site = Site::new(1).converged();
        site.set_spec("KKCluster", "demo", spec);
        site.add_machine("cp", true);
        site.converge();
        site.assert_ready_says("KKCluster", "demo", &["InvalidSpec", cause]);
        site.assert_ready_says("KKMachine", "cp", &[cause]);
        assert!(site.host.list("KKInstance").is_empty());
    }
}

#[test]
fn one_that_is_managed_elsewhere_is_left_alone() {
    let mut site = Site::new(1);
    site.annotate("KKCluster", "demo", "cluster.x-k8s.io/managed-by", "");
    site.assert_quiet();
}
