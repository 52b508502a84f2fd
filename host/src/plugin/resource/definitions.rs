//! Capstan's own CRDs. docs/tenancy.md describes their fields.

use serde_json::{Value, json};

use crate::access::OWN_GROUP;

pub fn own_crds() -> [Value; 3] {
    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let wide = |name, path| with(column(name, path), json!({"priority": 1}));
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let age = with(column("Age", ".metadata.creationTimestamp"), json!({"type": "date"}));
    let (status_path, reason_path, message_path) = (ready("status"), ready("reason"), ready("message"));
    let served = json!({
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            column("Ready", &status_path),
            column("Reason", &reason_path),
            column("State", ".status.state"),
            column("Version", ".status.version"),
            column("Candidate", ".status.candidate.version"),
            age,
            wide("Digest", ".status.digest"),
            wide("Message", &message_path),
        ],
    });
    let plugin = |about: &str, is_operators| {
        // The names of the copies of its code are made from its own.
        let name = json!({"type": "string", "maxLength": 63});
        let fields = json!({"metadata": object(json!({"name": name})), "spec": spec(is_operators), "status": status()});
        with(served.clone(), schema(about, fields))
    };
    let about_policy =
        "Lets the namespaces that it selects run Plugins. Of several, the first by name applies.";
    let selector = column("Selector", ".spec.namespaceSelector");
    let policy = with(
        schema(about_policy, json!({"spec": policy()})),
        json!({"additionalPrinterColumns": [selector, age]}),
    );
    [
        crd(
            "ClusterPlugin",
            "clusterplugins",
            "Cluster",
            plugin("The operator's plugin, for all namespaces.", true),
        ),
        crd("Plugin", "plugins", "Namespaced", plugin("A tenant's plugin, for its own namespace.", false)),
        crd("PluginPolicy", "pluginpolicies", "Cluster", policy),
    ]
}

fn crd(kind: &str, plural: &str, scope: &str, version: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{OWN_GROUP}")},
        "spec": {
            "group": OWN_GROUP,
            "names": {"kind": kind, "plural": plural, "categories": ["capstan"]},
            "scope": scope,
            "versions": [with(version, json!({"name": "v1alpha1", "served": true, "storage": true}))],
        },
    })
}

fn schema(description: &str, fields: Value) -> Value {
    json!({"schema": {"openAPIV3Schema": about(description, requiring(&["spec"], fields))}})
}

fn spec(is_operators: bool) -> Value {
    let mut grants = ceilings();
    if is_operators {
        let elsewhere = with(rule(), json!({"properties": {"namespaces": texts()}}));
        let elsewhere =
            with(elsewhere, json!({"required": ["namespaces", "apiGroups", "resources", "verbs"]}));
        grants["otherNamespaces"] =
            about("Access outside the namespace of a pass's object.", list(elsewhere));
        grants["clusterScoped"] = about("Access to cluster-scoped kinds.", list(rule()));
    }
    let percent = with(count(), json!({"maximum": 100}));
    let rollout = object(json!({
        "mode": {"type": "string", "enum": ["auto", "shadow", "canary", "immediate"]},
        "canary": object(json!({"percent": percent, "selector": selector()})),
        "promote": about("The value of status.candidate.promote, to let that candidate go on.", matching("^sha256:[0-9a-f]{64}$")),
        "armedFor": about("How long a new version can still be rolled back.", time()),
        "attempt": about("Change it to try rejected versions again.", count()),
    }));
    requiring(
        &["source"],
        json!({
            "source": source(is_operators),
            "grants": about("A ceiling on what the plugin asks for.", object(grants)),
            "limits": about("Bounds on each pass, and on loading.", limits()),
            "settings": about("Handed to the plugin.", json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})),
            "rollout": about("How a new version takes over.", rollout),
            "suspend": about("Stops its writes and outside calls.", flag()),
            "release": about("Hands its objects back to the controller that it replaced.", flag()),
        }),
    )
}

fn source(is_operators: bool) -> Value {
    let named = |more: &[&str]| {
        let namespace = is_operators.then_some("namespace");
        let names: Vec<_> = ["name"].into_iter().chain(more.iter().copied()).chain(namespace).collect();
        requiring(&names, names.iter().map(|name| (*name, text())).collect())
    };
    let oci = json!({
        "reference": about("By tag, which is looked up every five minutes, or by digest.", text()),
        "pullSecret": about("A Secret with a .dockerconfigjson.", named(&[])),
        "plainHttp": flag(),
    });
    let https = json!({"url": matching("^https://"), "sha256": matching("^[0-9a-fA-F]{64}$")});
    let rule = "[has(self.oci), has(self.https), has(self.configMap)].filter(is, is).size() == 1";
    let fields = object(json!({
        "oci": requiring(&["reference"], oci),
        "https": requiring(&["url", "sha256"], https),
        "configMap": about("A key of its binaryData, which may be gzipped.", named(&["key"])),
        "signature": about("What cosign sign-blob made of the file, for https and configMap.", text()),
        "ca": about("PEM certificates to trust beside the system's.", text()),
    }));
    let exactly_one = json!({"rule": rule, "message": "set exactly one of oci, https and configMap"});
    about("Where the code is.", with(fields, json!({"x-kubernetes-validations": [exactly_one]})))
}

fn status() -> Value {
    let condition = json!({
        "type": text(), "status": text(), "reason": text(), "message": text(), "observedGeneration": count(),
        "lastTransitionTime": {"type": "string", "format": "date-time"},
    });
    object(json!({
        "observedGeneration": count(),
        "policy": about("The PluginPolicy that applies.", text()),
        "state": about("stopped, serving, shadow, held, canary, armed or suspended.", text()),
        "version": text(),
        "digest": about("The code that has the objects.", text()),
        "lastGoodDigest": about("The code that a rollback returns to.", text()),
        "candidate": object(json!({"version": text(), "digest": text(), "promote": text()})),
        "shadow": object(json!({"equal": count(), "different": count(), "inconclusive": count(), "failed": count()})),
        "rejected": list(object(json!({"digest": text(), "reason": text()}))),
        "notGranted": about("What it asks for and does not get.", texts()),
        "conditions": list(requiring(&["type", "status"], condition)),
        "saved": about("What a new host needs to go on. It is not for editing.", text()),
    }))
}

fn policy() -> Value {
    let quota = object(json!({
        "plugins": count(),
        "cpuTime": about("In each second.", time()),
        "instances": about("Passes at once.", positive()),
        "apiCalls": about("In each second.", positive()),
        "watches": count(),
        "cacheMemory": size(),
        "compileTime": about("In each hour.", time()),
    }));
    let trust = object(json!({
        "keys": about("Public keys in PEM. If there are any, code must be signed by one.", texts()),
        "sources": about(
            "If set, the only sources allowed: repository and URL prefixes.",
            object(json!({"configMap": flag(), "oci": texts(), "https": texts()})),
        ),
    }));
    requiring(
        &["namespaceSelector"],
        json!({
            "namespaceSelector": selector(),
            "grants": about("A ceiling on each plugin's access. RBAC still applies.", object(ceilings())),
            "limits": about("A ceiling on each plugin's limits.", limits()),
            "quota": about("Each namespace's share of the host.", quota),
            "trust": trust,
        }),
    )
}

fn ceilings() -> Value {
    let port = json!({"type": "integer", "minimum": 1, "maximum": 65535});
    let destination = requiring(&["hosts"], json!({"hosts": texts(), "ports": list(port)}));
    json!({"kubernetes": list(rule()), "workload": list(rule()), "network": list(destination)})
}

fn limits() -> Value {
    object(json!({
        "cpuTime": time(), "wallTime": time(), "memory": size(), "tableElements": count(), "hostCalls": count(),
        "readSize": size(), "planWrites": count(), "planSize": size(), "logSize": size(),
        "concurrentPasses": positive(), "deletions": count(), "deletionWindow": time(), "fileSize": size(),
        "compileTime": time(), "compileMemory": size(),
    }))
}

fn rule() -> Value {
    requiring(
        &["apiGroups", "resources", "verbs"],
        json!({"apiGroups": texts(), "resources": texts(), "verbs": texts()}),
    )
}

fn selector() -> Value {
    let operator = json!({"type": "string", "enum": ["In", "NotIn", "Exists", "DoesNotExist"]});
    let expression =
        requiring(&["key", "operator"], json!({"key": text(), "operator": operator, "values": texts()}));
    object(
        json!({"matchLabels": {"type": "object", "additionalProperties": text()}, "matchExpressions": list(expression)}),
    )
}

fn with(mut schema: Value, more: Value) -> Value {
    json_patch::merge(&mut schema, &more);
    schema
}

fn about(description: &str, schema: Value) -> Value {
    with(schema, json!({"description": description}))
}

fn object(fields: Value) -> Value {
    json!({"type": "object", "properties": fields})
}

fn requiring(names: &[&str], fields: Value) -> Value {
    with(object(fields), json!({"required": names}))
}

fn list(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn text() -> Value {
    json!({"type": "string"})
}

fn texts() -> Value {
    list(text())
}

fn matching(pattern: &str) -> Value {
    json!({"type": "string", "pattern": pattern})
}

fn time() -> Value {
    matching(r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$")
}

fn size() -> Value {
    json!({"x-kubernetes-int-or-string": true, "pattern": r"^[0-9]+(\.[0-9]+)?([kKMGT]i?B?)?$"})
}

fn flag() -> Value {
    json!({"type": "boolean"})
}

fn count() -> Value {
    json!({"type": "integer", "minimum": 0})
}

fn positive() -> Value {
    json!({"type": "integer", "minimum": 1})
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::super::policy::Terms;
    use super::*;
    use crate::plugin::document::Spec;

    /// Serde lists a type's fields when it meets an unknown one.
    fn assert_same_fields<T: DeserializeOwned>(schema: &Value, path: &[&str]) {
        let probe = path.iter().rev().fold(json!({"?": 0}), |inner, name| json!({*name: inner}));
        let error = serde_json::from_value::<T>(probe).err().unwrap().to_string();
        let mut read: Vec<_> = error.split('`').skip(3).step_by(2).collect();
        read.sort_unstable();
        let fields = path.iter().fold(schema, |schema, name| &schema["properties"][name]);
        let stored: Vec<_> =
            fields["properties"].as_object().unwrap().keys().filter(|it| *it != "source").collect();
        assert_eq!(stored, read, "{path:?}");
    }

    #[test]
    fn the_schemas_have_exactly_the_fields_that_the_host_reads() {
        for path in [&[][..], &["grants"], &["limits"], &["rollout"], &["rollout", "canary"]] {
            assert_same_fields::<Spec>(&spec(true), path);
        }
        for path in [&[][..], &["grants"], &["limits"], &["quota"], &["trust"], &["trust", "sources"]] {
            assert_same_fields::<Terms>(&policy(), path);
        }
    }
}
