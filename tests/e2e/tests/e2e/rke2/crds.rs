//! The plugin's own CRDs do the work of upstream's webhooks.

use super::*;

fn template(cluster: &Cluster, name: &str, spec: Value) -> Value {
    fixtures::config(
        &cluster.object,
        BOOTSTRAP,
        "RKE2ConfigTemplate",
        name,
        json!({"template": {"spec": spec}}),
    )
}

#[tokio::test]
async fn the_format_is_the_only_default_in_configs_and_templates() {
    let site = Site::start().await;
    let cluster = site.cluster("demo").await;
    let config = site.api.create(cluster.config("a", json!({"agentConfig": {"airGapped": true}}))).await;
    assert_eq!(config["spec"], json!({"agentConfig": {"airGapped": true, "format": "cloud-config"}}));
    let template = site.api.create(template(&cluster, "a", json!({}))).await;
    assert_eq!(template["spec"]["template"]["spec"], json!({"agentConfig": {"format": "cloud-config"}}));
}

#[tokio::test]
async fn the_api_server_refuses_a_spec_that_cannot_work() {
    let site = Site::start().await;
    let cluster = site.cluster("demo").await;
    let gzipped =
        |format| json!({"agentConfig": {"format": format}, "files": [{"path": "/a", "encoding": "gzip"}]});
    let registry = |config| json!({"privateRegistriesConfig": {"configs": {"a.example": config}}});
    let key = json!({"name": "a", "key": "a"});
    for (spec, cause) in [
        (gzipped("ignition"), "cannot be used with Ignition"),
        (registry(json!({})), "needs authSecret, tls or both"),
        (json!({"agentConfig": {"additionalUserData": {"config": "", "data": {}}}}), "config or data"),
        (
            json!({"files": [{"path": "/a", "contentFrom": {"secret": key, "configMap": key}}]}),
            "secret or configMap",
        ),
        (json!({"files": [{"content": "a"}]}), "path"),
        (json!({"agentConfig": {"format": "shell"}}), "supported values"),
    ] {
        let error = format!("{:#}", site.api.try_create(cluster.config("refused", spec)).await.unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
    site.api.create(cluster.config("gzipped", gzipped("cloud-config"))).await;
    site.api.create(cluster.config("insecure", registry(json!({"tls": {"insecureSkipVerify": true}})))).await;
}
