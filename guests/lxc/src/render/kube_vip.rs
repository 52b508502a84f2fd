//! The static Pod that holds the endpoint's address on one control plane machine at a time.

use std::net::Ipv6Addr;

use serde_json::json;

use super::Blueprint;
use crate::api::KubeVip;
use crate::stop::{Step, invalid};

pub fn add(blueprint: &mut Blueprint, spec: &KubeVip, host: &str, port: u16, is_first: bool) -> Step<()> {
    fn or<'a>(value: &'a str, default: &'a str) -> &'a str {
        if value.is_empty() { default } else { value }
    }
    let path = or(&spec.manifest_path, "/etc/kubernetes/manifests/kube-vip.yaml");
    if !path.starts_with('/') || path.ends_with('/') || path.split('/').any(|part| part == "..") {
        return invalid(format!("kubeVIP.manifestPath {path:?} must be a file's absolute path, without .."));
    }
    // On the first machine, admin.conf has no rights until kubeadm has used the endpoint.
    let kubeadm = if is_first { "/etc/kubernetes/super-admin.conf" } else { "/etc/kubernetes/admin.conf" };
    let environment = [
        ("address", host),
        ("port", &port.to_string()),
        ("vip_interface", &spec.interface),
        ("vip_cidr", if host.parse::<Ipv6Addr>().is_ok() { "128" } else { "32" }),
        ("vip_arp", "true"),
        ("cp_enable", "true"),
        ("cp_namespace", "kube-system"),
        ("svc_enable", "true"),
        ("svc_election", "true"),
        // Machines that the Go provider made compete for these same Leases.
        ("svc_leasename", "plndr-svcs-lock"),
        ("vip_leasename", "plndr-cp-lock"),
        ("vip_leaderelection", "true"),
        ("vip_leaseduration", "15"),
        ("vip_renewdeadline", "10"),
        ("vip_retryperiod", "2"),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "kube-vip", "namespace": "kube-system"},
        "spec": {
            "hostNetwork": true,
            "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["kubernetes"]}],
            "containers": [{
                "name": "kube-vip",
                "image": or(&spec.image, "ghcr.io/kube-vip/kube-vip:v0.6.4"),
                "imagePullPolicy": "IfNotPresent",
                "args": ["manager"],
                "env": environment,
                "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
                "volumeMounts": [{"name": "kubeconfig", "mountPath": "/etc/kubernetes/admin.conf"}],
            }],
            "volumes": [{"name": "kubeconfig", "hostPath": {"path": or(&spec.kubeconfig_path, kubeadm)}}],
        },
    });
    blueprint.add_text(path, &format!("{pod:#}\n"));
    Ok(())
}
