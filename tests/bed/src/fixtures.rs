//! Objects for tests, valid under Cluster API's own CRDs too, and ways to look into them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// The `apiVersion` of Cluster, Machine and MachinePool.
pub const CORE: &str = "cluster.x-k8s.io/v1beta2";
/// The `apiVersion` of EtcdadmConfig.
pub const ETCDADM: &str = "bootstrap.cluster.x-k8s.io/v1beta1";
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";

/// A Cluster whose infrastructure is provisioned.
pub fn cluster(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": CORE,
        "kind": "Cluster",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"controlPlaneEndpoint": {"host": format!("api.{name}.example"), "port": 6443}},
        "status": {"initialization": {"infrastructureProvisioned": true}},
    })
}

/// A bootstrap config in `cluster`, with no owner yet.
pub fn config(cluster: &Value, api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": member_of(cluster, name), "spec": spec})
}

/// An EtcdadmConfig for an image that has etcdadm built in.
pub fn etcdadm_config(cluster: &Value, name: &str) -> Value {
    let spec = json!({"etcdadmBuiltin": true, "cloudInitConfig": {"version": "3.5.21"}});
    config(cluster, ETCDADM, "EtcdadmConfig", name, spec)
}

/// A Machine that boots from `config`, and has its name.
pub fn machine(cluster: &Value, config: &Value) -> Value {
    let metadata = member_of(cluster, name(config));
    json!({"apiVersion": CORE, "kind": "Machine", "metadata": metadata, "spec": machine_spec(cluster, config)})
}

/// A MachinePool that boots from `config`, and has its name.
pub fn machine_pool(cluster: &Value, config: &Value) -> Value {
    json!({
        "apiVersion": CORE,
        "kind": "MachinePool",
        "metadata": member_of(cluster, name(config)),
        "spec": {"clusterName": name(cluster), "template": {"spec": machine_spec(cluster, config)}},
    })
}

pub fn secret(namespace: &str, name: &str, string_data: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": string_data})
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace, "name": name}, "data": data})
}

/// A namespaced CRD that keeps any field and has a status subresource. Its plural is the kind and `s`.
pub fn open_crd(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').expect("a CRD has a group");
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// Gives `object` a controller, which must have been created.
pub fn owned_by(mut object: Value, owner: &Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([controller_reference(owner)]);
    object
}

pub fn controller_reference(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name(owner),
        "uid": owner["metadata"]["uid"],
        "controller": true,
    })
}

/// An entry for `status.conditions` that is true.
pub fn true_condition(condition_type: &str) -> Value {
    json!({
        "type": condition_type,
        "status": "True",
        "reason": condition_type,
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    })
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_else(|| panic!("no name in {object}"))
}

/// Empty for a cluster-scoped object.
pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

pub fn condition<'a>(object: &'a Value, condition_type: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == condition_type)
}

pub fn secret_bytes(secret: &Value, key: &str) -> Vec<u8> {
    let encoded = secret["data"][key].as_str().unwrap_or_else(|| panic!("{} has no {key}", name(secret)));
    BASE64_STANDARD.decode(encoded).expect("a Secret's values are base64")
}

pub fn secret_text(secret: &Value, key: &str) -> String {
    String::from_utf8(secret_bytes(secret, key)).expect("the value is text")
}

fn member_of(cluster: &Value, member: &str) -> Value {
    json!({"namespace": namespace(cluster), "name": member, "labels": {CLUSTER_LABEL: name(cluster)}})
}

fn machine_spec(cluster: &Value, config: &Value) -> Value {
    let group = config["apiVersion"].as_str().and_then(|api_version| api_version.split('/').next());
    json!({
        "clusterName": name(cluster),
        "bootstrap": {"configRef": {"apiGroup": group, "kind": config["kind"], "name": name(config)}},
        "infrastructureRef": {
            "apiGroup": "infrastructure.cluster.x-k8s.io",
            "kind": "ExampleMachine",
            "name": name(config),
        },
    })
}
