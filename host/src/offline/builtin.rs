//! The kinds that every cluster has, and the schemas of those that people most often write by hand.

use serde_json::{Value, json};

/// An API version, its namespaced kinds, and its cluster-scoped ones.
pub const KINDS: [(&str, &str, &str); 13] = [
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    ("admissionregistration.k8s.io/v1", "", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("batch/v1", "CronJob Job", ""),
    ("certificates.k8s.io/v1", "", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IngressClass"),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("storage.k8s.io/v1", "", "StorageClass VolumeAttachment"),
];

pub fn of_type(name: &str) -> Value {
    json!({"type": name})
}

pub fn list_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

pub fn map_of(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

pub fn record(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

pub fn open(mut schema: Value) -> Value {
    schema["x-kubernetes-preserve-unknown-fields"] = true.into();
    schema
}

pub fn schema(kind: &str) -> Value {
    let [text, flag] = ["string", "boolean"].map(of_type);
    let (texts, blobs) = (map_of(text.clone()), map_of(json!({"type": "string", "format": "byte"})));
    match kind {
        "ConfigMap" => record(&[], json!({"data": texts, "binaryData": blobs, "immutable": flag})),
        "Secret" => {
            let sort = json!({"type": "string", "default": "Opaque"});
            record(&[], json!({"data": blobs, "stringData": texts, "immutable": flag, "type": sort}))
        }
        // As much as it takes to serve the kind.
        "CustomResourceDefinition" => {
            let names = open(record(&["kind", "plural"], json!({"kind": text, "plural": text})));
            let schema = record(
                &[],
                json!({"openAPIV3Schema": open(record(&[], json!({"properties": open(of_type("object"))})))}),
            );
            let version = json!({"name": text, "served": flag, "storage": flag, "schema": schema});
            let versions = list_of(open(record(&["name", "served", "storage"], version)));
            let scope = json!({"enum": ["Namespaced", "Cluster"]});
            let spec = json!({"group": text, "names": names, "scope": scope, "versions": versions});
            open(record(
                &["spec"],
                json!({"spec": open(record(&["group", "names", "scope", "versions"], spec))}),
            ))
        }
        _ => open(of_type("object")),
    }
}

/// A kind's schema, with what all objects have.
pub fn with_metadata(mut schema: Value) -> Value {
    let [text, flag, integer] = ["string", "boolean", "integer"].map(of_type);
    let owner = json!({
        "apiVersion": text, "kind": text, "name": text, "uid": text, "controller": flag, "blockOwnerDeletion": flag,
    });
    let metadata = json!({
        "name": text, "generateName": text, "namespace": text, "uid": text, "resourceVersion": text, "selfLink": text,
        "generation": integer, "creationTimestamp": text, "deletionTimestamp": text,
        "deletionGracePeriodSeconds": integer,
        "labels": map_of(json!({"type": "string", "maxLength": 63})),
        "annotations": map_of(text.clone()),
        "finalizers": list_of(text.clone()),
        "ownerReferences": list_of(record(&["apiVersion", "kind", "name"], owner)),
        "managedFields": of_type("array"),
    });
    json_patch::merge(
        &mut schema,
        &json!({"properties": {"apiVersion": text, "kind": text, "metadata": null}}),
    );
    schema["properties"]["metadata"] = record(&["name"], metadata);
    schema
}
