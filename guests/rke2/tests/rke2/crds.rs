//! The CRDs that the plugin brings. The end-to-end tests put them on a real API server.

use serde_json::{Value, json};

fn crds() -> [Value; 2] {
    serde_json::from_value(capstan_rke2::plugin().manifest()["crds"].take()).unwrap()
}

fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
}

#[test]
fn both_kinds_declare_the_v1beta2_contract() {
    for (crd, kind) in crds().iter().zip(["RKE2Config", "RKE2ConfigTemplate"]) {
        assert_eq!(crd["spec"]["names"]["kind"], kind);
        assert_eq!(crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"], "v1beta2");
    }
}

#[test]
fn a_template_has_a_configs_fields_and_defaults_but_not_its_rules() {
    let [config, template] = crds();
    let (spec, pattern) = (&schema(&config)["spec"], &schema(&template)["spec"]["properties"]["template"]);
    assert_eq!(spec["properties"], pattern["properties"]["spec"]["properties"]);
    assert_eq!(spec["properties"]["agentConfig"]["default"], json!({"format": "cloud-config"}));
    assert!(spec["x-kubernetes-validations"].is_array());
    assert_eq!(pattern["properties"]["spec"].get("x-kubernetes-validations"), None);
}
