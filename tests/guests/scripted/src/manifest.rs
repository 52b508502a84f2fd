//! What the guest asks for: enough to use every call, and not everything.

use serde_json::{Value, json};

const GROUP: &str = "test.capstan.dev";

/// The variants `wider`, `narrower` and `moved` change the CRDs. `replacer` replaces a Lease, and
/// `greedy` asks for Capstan's own kinds.
pub fn manifest(variant: &str) -> Value {
    let rule = |group: &str, resources: Value, verbs: Value| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let text = json!({"type": "string"});
    let fields = match variant {
        "wider" => json!({"text": text, "colour": text}),
        "narrower" => json!({"colour": text}),
        _ => json!({"text": text}),
    };
    let strict = json!({"type": "object", "properties": fields});
    let version = if variant == "moved" { "v2" } else { "v1" };
    let leases = if variant == "replacer" { json!([{"name": "scripted-in-go"}]) } else { json!([]) };
    let mut rules = vec![
        rule(GROUP, json!(["*"]), json!(["*"])),
        rule("", json!(["configmaps", "secrets", "pods", "pods/eviction", "namespaces"]), json!(["*"])),
        rule("", json!(["events"]), json!(["create"])),
    ];
    rules.extend((variant == "greedy").then(|| rule("capstan.dev", json!(["*"]), json!(["*"]))));
    json!({
        "name": "scripted",
        "version": format!("1.0.0+{variant}"),
        "controllers": [{"name": "script", "apiVersion": format!("{GROUP}/{version}"), "kind": "Script"}],
        "access": {"kubernetes": rules, "workload": [
            rule("", json!(["nodes", "pods", "pods/eviction", "configmaps", "secrets"]), json!(["*"])),
        ]},
        "crds": [crd("Script", version, &open, &open), crd("Note", "v1", &open, &strict)],
        "rolloutLabel": "group",
        "replacesLeases": leases,
    })
}

fn crd(kind: &str, version: &str, spec: &Value, status: &Value) -> Value {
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
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}},
            }],
        },
    })
}
