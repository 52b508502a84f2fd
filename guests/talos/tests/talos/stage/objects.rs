//! The objects that tests start from.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

pub const KIND: &str = "TalosControlPlane";
pub const NAME: &str = "demo-cp";
pub const KUBECONFIG: &str = "demo-kubeconfig";
pub const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/talos-etcd";
pub const BOOTSTRAP: &str = "talos.capstan.dev/bootstrap";
pub const CORE: &str = "cluster.x-k8s.io/v1beta2";

const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1alpha3";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1";

pub fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().into()
}

/// Null if there is none.
pub fn condition(object: &Value, type_: &str) -> Value {
    let mut all = object["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == type_).cloned().unwrap_or_default()
}

pub fn pem(label: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(body))
}

pub fn cluster() -> Value {
    json!({
        "apiVersion": CORE, "kind": "Cluster", "metadata": {"name": "demo"},
        "spec": {"controlPlaneEndpoint": {"host": "demo.example", "port": 6443}},
        "status": {"initialization": {"infrastructureProvisioned": true}},
    })
}

pub fn control_plane() -> Value {
    json!({
        "apiVersion": CONTROL_PLANE, "kind": KIND,
        "metadata": {"name": NAME, "ownerReferences": [{"apiVersion": CORE, "kind": "Cluster", "name": "demo"}]},
        "spec": {
            "version": "v1.34.0",
            "infrastructureTemplate": {"apiVersion": INFRASTRUCTURE, "kind": "BoxMachineTemplate", "name": "small"},
            "controlPlaneConfig": {"controlplane": {"generateType": "controlplane"}},
        },
    })
}

/// The plugin's CRD as upstream has it: of the old contract, and without the new fields.
pub fn upstream_crd() -> Value {
    let mut crd = capstan_talos::plugin().manifest()["crds"][0].take();
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta1": "v1alpha3"});
    let status =
        &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
    for field in ["availableReplicas", "upToDateReplicas", "updatedReplicas", "versions", "initialization"] {
        status.as_object_mut().unwrap().remove(field).unwrap();
    }
    crd
}

pub fn infrastructure_crd() -> Value {
    json!({
        "metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1"}},
        "spec": {
            "group": "infrastructure.cluster.x-k8s.io", "scope": "Namespaced",
            "names": {"kind": "BoxMachine", "plural": "boxmachines"},
            "versions": [{"name": "v1", "served": true, "storage": true}],
        },
    })
}

pub fn template() -> Value {
    json!({
        "apiVersion": INFRASTRUCTURE, "kind": "BoxMachineTemplate", "metadata": {"name": "small"},
        "spec": {"template": {"metadata": {"labels": {"size": "s"}, "annotations": {"note": "n"}}, "spec": {"cores": 2}}},
    })
}

pub fn talosconfig_text() -> String {
    let [ca, crt, key] = [("CERTIFICATE", "ca"), ("CERTIFICATE", "admin"), ("ED25519 PRIVATE KEY", "secret")]
        .map(|(label, body)| STANDARD.encode(pem(label, body)));
    format!(
        "context: demo\ncontexts:\n  other: {{}}\n  demo:\n    endpoints: []\n    ca: {ca}\n    crt: {crt}\n    key: {key}\n"
    )
}

pub fn talosconfig() -> Value {
    secret("demo-talosconfig", json!({"talosconfig": talosconfig_text()}))
}

/// With a certificate of the test host's own kind.
pub fn authority() -> Value {
    let name = json!({"commonName": "kubernetes"});
    let facts = json!({"subject": name, "issuer": name, "notBefore": 1_700_000_000, "notAfter": 4_000_000_000u32,
                       "serial": "00", "isCa": true, "dnsNames": [], "ipAddresses": []});
    secret(
        "demo-ca",
        json!({"tls.crt": pem("STAND-IN CERTIFICATE", &facts.to_string()), "tls.key": pem("EC PRIVATE KEY", "key")}),
    )
}

pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

pub fn node(name: &str, is_ready: bool) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"node-role.kubernetes.io/control-plane": ""}},
        "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
    })
}

/// A Machine and its parts, as upstream and the core leave them. Go writes empty structs.
pub fn inherited(tcp: &Value, name: &str) -> [Value; 3] {
    let labels = json!({"cluster.x-k8s.io/cluster-name": "demo", "cluster.x-k8s.io/control-plane": ""});
    let owners = json!([{"apiVersion": CORE, "kind": "Machine", "name": name, "controller": true}]);
    let mut config = tcp["spec"]["controlPlaneConfig"]["controlplane"].clone();
    config["hostname"] = json!({});
    let machine = json!({
        "apiVersion": CORE, "kind": "Machine",
        "metadata": {"name": name, "labels": labels, "finalizers": ["core"],
                     "ownerReferences": [{"apiVersion": CONTROL_PLANE, "kind": KIND, "name": NAME, "controller": true}]},
        "spec": {
            "clusterName": "demo", "version": tcp["spec"]["version"],
            "bootstrap": {"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "TalosConfig", "name": name}},
            "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "BoxMachine", "name": name},
        },
    });
    let config = json!({
        "apiVersion": "bootstrap.cluster.x-k8s.io/v1alpha3", "kind": "TalosConfig",
        "metadata": {"name": name, "ownerReferences": owners}, "spec": config,
    });
    let cloned_from = json!({
        "cluster.x-k8s.io/cloned-from-name": "small",
        "cluster.x-k8s.io/cloned-from-groupkind": "BoxMachineTemplate.infrastructure.cluster.x-k8s.io",
    });
    let infrastructure = json!({
        "apiVersion": INFRASTRUCTURE, "kind": "BoxMachine",
        "metadata": {"name": name, "labels": labels, "annotations": cloned_from, "ownerReferences": owners},
    });
    [machine, config, infrastructure]
}
