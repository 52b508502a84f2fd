//! The plugin's own CRDs do the work of upstream's webhooks.

use super::*;

#[tokio::test]
async fn the_server_fills_in_the_defaults_and_the_plugin_the_endpoint() {
    let site = Site::start().await;
    let spec = site.add_kk_cluster(inventory(1)).await["spec"].take();
    assert_eq!(spec["distribution"], "kubernetes");
    let expected = json!({
        "auth": {"secret": "missing", "user": "root", "port": 22, "timeout": 30_000_000_000_i64},
        "instances": [{"name": "h0", "address": "192.0.2.0", "arch": "amd64", "roles": ["control-plane", "worker"]}],
    });
    assert_eq!(spec["nodes"], expected);

    let kk_cluster = site.wait_for("KKCluster", "demo", "Ready", &["True"]).await;
    assert_eq!(kk_cluster["spec"]["controlPlaneEndpoint"], json!({"host": "192.0.2.200", "port": 6443}));
    assert_eq!(kk_cluster["status"]["initialization"]["provisioned"], true);
}

#[tokio::test]
async fn the_server_refuses_what_upstreams_webhook_does() {
    let site = Site::start().await;
    let kk_cluster = site.api.create(site.object("KKCluster", "rules", inventory(2))).await;
    let hosts = |hosts: Value| json!({"nodes": {"instances": hosts}});
    let pair = |field: &str, value: &str| {
        hosts(json!([{"address": "192.0.2.1", field: value}, {"address": "192.0.2.2", field: value}]))
    };
    for (spec, cause) in [
        (json!({"distribution": "rke"}), "Unsupported value"),
        (json!({"controlPlaneLoadBalancer": null}), "Required value"),
        (json!({"controlPlaneLoadBalancer": {"host": "elsewhere"}}), "immutable"),
        (json!({"nodes": {"auth": {"secret": null}}}), "auth needs"),
        (hosts(json!([{"name": "Upper", "address": "192.0.2.1"}])), "should match"),
        (hosts(json!([{"address": "node.example"}])), "must be an IP address"),
        (hosts(json!([{"address": "192.0.2.1"}, {"address": "192.0.2.1"}])), "Duplicate value"),
        (pair("name", "twin"), "the same name"),
        (pair("internalAddress", "10.0.0.1"), "the same internalAddress"),
    ] {
        let refusal = site.api.try_patch(&kk_cluster, json!({"spec": spec})).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(cause), "{spec}: {refusal:#}");
    }

    // The rules stay within the server's budget where they cost most, and at the largest size.
    for size in [50, 500] {
        let host = |index| {
            let address = format!("2001:db8:aaaa:bbbb:cccc:dddd:eeee:{index}");
            json!({"name": format!("{index:h<63}"), "address": address, "internalAddress": address})
        };
        site.api.patch(&kk_cluster, json!({"spec": hosts((0..size).map(host).collect())})).await;
    }
}

#[tokio::test]
async fn only_the_cluster_template_is_immutable() {
    let site = Site::start().await;
    let template = |kind, spec| site.object(kind, "t", json!({"template": {"spec": spec}}));
    let change = |spec| json!({"spec": {"template": {"spec": spec}}});
    let of_cluster = site.api.create(template("KKClusterTemplate", inventory(1))).await;
    let refusal = site.api.try_patch(&of_cluster, change(json!({"distribution": "k3s"}))).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("immutable"), "{refusal:#}");
    let of_machine = site.api.create(template("KKMachineTemplate", json!({"roles": ["worker"]}))).await;
    site.api.patch(&of_machine, change(json!({"roles": ["master"]}))).await;
}
