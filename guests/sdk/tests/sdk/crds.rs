//! Schemas in the form that the API server accepts.

#![allow(dead_code, reason = "these types exist for their schemas")]

use std::collections::BTreeMap;

use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{ObjectMeta, Resource};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::widget::Widget;

#[derive(Deserialize, JsonSchema)]
struct Holder<T> {
    metadata: ObjectMeta,
    spec: T,
}

impl<T: DeserializeOwned> Resource for Holder<T> {
    const API_VERSION: &'static str = "example.com/v1";
    const KIND: &'static str = "Holder";
    const PLURAL: &'static str = "holders";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

fn schema<T: DeserializeOwned + JsonSchema>() -> Value {
    Crd::of::<Holder<T>>().to_json()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        .take()
}

#[test]
fn an_optional_enum_with_documented_variants_is_a_plain_string_enum() {
    #[derive(Deserialize, JsonSchema)]
    enum Speed {
        /// Slow.
        Low,
        /// Fast.
        High,
    }
    assert_eq!(schema::<Option<Speed>>(), json!({"type": "string", "enum": ["Low", "High"]}));
}

#[test]
fn the_variants_of_an_enum_become_optional_fields() {
    #[derive(Deserialize, JsonSchema)]
    enum ByMember {
        Url(String),
        Port(u16),
    }
    #[derive(Deserialize, JsonSchema)]
    #[serde(tag = "type")]
    enum ByTag {
        File { path: String },
        Memory,
    }
    let port = json!({"type": "integer", "minimum": 0, "maximum": 65535});
    assert_eq!(
        schema::<ByMember>(),
        json!({"type": "object", "properties": {"Url": {"type": "string"}, "Port": port},
               "oneOf": [{"required": ["Url"]}, {"required": ["Port"]}]})
    );
    assert_eq!(
        schema::<ByTag>(),
        json!({"type": "object", "required": ["type"], "properties": {
            "type": {"type": "string", "enum": ["File", "Memory"]}, "path": {"type": "string"}}})
    );
}

#[test]
fn what_has_no_single_type_uses_the_kubernetes_extensions() {
    #[derive(Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Surge {
        Count(i32),
        Percent(String),
    }
    #[derive(Deserialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }
    let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
    assert_eq!(schema::<Surge>(), json!({"x-kubernetes-int-or-string": true}));
    assert_eq!(schema::<Vec<Value>>(), json!({"type": "array", "items": anything}));
    assert_eq!(
        schema::<BTreeMap<String, Value>>(),
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    );
    assert_eq!(schema::<Tree>()["properties"]["children"]["items"], anything);
}

#[test]
fn rules_and_real_defaults_are_kept_and_zero_defaults_dropped() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self.replicas > 0"}]))]
    struct Spec {
        #[serde(default = "three")]
        replicas: i32,
        #[serde(default)]
        paused: bool,
    }
    fn three() -> i32 {
        3
    }
    let expected = json!({
        "type": "object",
        "properties": {"replicas": {"type": "integer", "format": "int32", "default": 3}, "paused": {"type": "boolean"}},
        "x-kubernetes-validations": [{"rule": "self.replicas > 0"}],
    });
    assert_eq!(schema::<Spec>(), expected);
}

#[test]
fn every_version_has_the_columns_and_subresources_and_only_the_first_is_stored() {
    let crd = Crd::of::<Widget>().also_serve("v1beta1").column(Column::age()).scale(
        ".spec.size",
        ".status.size",
        None,
    );
    let mut versions = crd.to_json()["spec"]["versions"].take();
    assert_eq!((versions[0]["storage"].take(), versions[1]["storage"].take()), (json!(true), json!(false)));
    assert_eq!((versions[0]["name"].take(), versions[1]["name"].take()), (json!("v1"), json!("v1beta1")));
    assert_eq!(versions[0], versions[1]);
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    assert_eq!(versions[0]["subresources"], json!({"status": {}, "scale": scale}));
    assert_eq!(versions[0]["additionalPrinterColumns"][0]["jsonPath"], ".metadata.creationTimestamp");
    assert_eq!(versions[0]["schema"]["openAPIV3Schema"]["properties"]["metadata"], json!({"type": "object"}));
}

#[test]
fn a_version_served_as_another_type_has_that_types_schema_and_is_not_stored() {
    #[derive(Deserialize, JsonSchema)]
    struct OldHolder {
        metadata: ObjectMeta,
        spec: bool,
    }
    impl Resource for OldHolder {
        const API_VERSION: &'static str = "example.com/v1alpha1";
        const KIND: &'static str = "Holder";
        const PLURAL: &'static str = "holders";

        fn metadata(&self) -> &ObjectMeta {
            &self.metadata
        }
    }
    let crd = Crd::of::<Holder<String>>().also_serve_as::<OldHolder>().to_json();
    let summary = |version: &Value| {
        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        json!([version["name"], version["served"], version["storage"], spec["type"]])
    };
    let versions: Value = crd["spec"]["versions"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(versions, json!([["v1", true, true, "string"], ["v1alpha1", true, false, "boolean"]]));
}
