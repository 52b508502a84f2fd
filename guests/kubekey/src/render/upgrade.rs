//! The jobs of an upgrade in place. Each program is replaced only by the job that starts it.

use super::{Catalog, Job};
use crate::stop::Work;

/// `is_first` is for the one control plane that upgrades the cluster's own configuration.
pub fn kubeadm(catalog: Catalog, version: &str, is_first: bool) -> Work<Job> {
    let job = Job::new().install(catalog.kubernetes("kubeadm", version)?);
    if !is_first {
        // A host that joined with these errors ignored would fail them now.
        return Ok(job.code("kubeadm upgrade node --ignore-preflight-errors=all"));
    }
    Ok(job.run([
        "kubeadm",
        "upgrade",
        "apply",
        version,
        "--yes",
        "--ignore-preflight-errors=all",
        "--allow-experimental-upgrades",
        "--allow-release-candidate-upgrades",
        "--etcd-upgrade=false",
        "--certificate-renewal=true",
    ]))
}

pub fn kubelet(catalog: Catalog, version: &str) -> Work<Job> {
    Ok(Job::new()
        .install(catalog.kubernetes("kubelet", version)?)
        .install(catalog.kubernetes("kubectl", version)?)
        .code("systemctl daemon-reload\nsystemctl restart kubelet"))
}

pub fn k3s(catalog: Catalog, version: &str, is_server: bool) -> Work<Job> {
    let unit = if is_server { "k3s" } else { "k3s-agent" };
    Ok(Job::new().install(catalog.k3s(version)?).run(["systemctl", "restart", unit]))
}
