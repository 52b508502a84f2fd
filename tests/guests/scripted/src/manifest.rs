//! What the guest asks for: enough to use every call, and not everything.

use serde_json::{Value, json};

const GROUP: &str = "test.capstan.dev";

pub fn manifest() -> Value {
    let rule = |group: &str, resources: Value, verbs: Value| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let strict = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    json!({
        "name": "scripted",
        "version": "1.0.0",
        "controllers": [{"name": "script", "apiVersion": format!("{GROUP}/v1"), "kind": "Script"}],
        "access": {"kubernetes": [
            rule(GROUP, json!(["*"]), json!(["*"])),
            rule("", json!(["configmaps", "secrets", "pods", "pods/eviction", "namespaces"]), json!(["*"])),
            rule("", json!(["events"]), json!(["create"])),
        ]},
        "crds": [crd("Script", &open, &open), crd("Note", &open, &strict)],
    })
}

fn crd(kind: &str, spec: &Value, status: &Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
            }],
        },
    })
}
