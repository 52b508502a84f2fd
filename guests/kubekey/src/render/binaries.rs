//! The job that installs a distribution's programs.

use super::{Catalog, Job};
use crate::api::Host;
use crate::stop::Work;

pub fn kubernetes(host: &Host, catalog: Catalog, version: &str) -> Work<Job> {
    // A valid host's name and address need no escaping.
    let flags = format!("--node-ip={} --hostname-override={}", host.internal_address, host.name);
    let drop_in =
        format!("{}Environment=\"KUBELET_EXTRA_ARGS={flags}\"\n", include_str!("node/kubeadm.conf"));
    Ok(with_cni(catalog)?
        .install(catalog.kubernetes("kubeadm", version)?)
        .install(catalog.kubernetes("kubelet", version)?)
        .install(catalog.kubernetes("kubectl", version)?)
        .code("ln -sf /usr/local/bin/kubeadm /usr/local/bin/kubelet /usr/bin/")
        .write("/etc/systemd/system/kubelet.service", 0o644, include_str!("node/kubelet.service"))
        .write("/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", 0o644, &drop_in)
        .code("systemctl daemon-reload\nsystemctl enable kubelet"))
}

pub fn k3s(catalog: Catalog, version: &str) -> Work<Job> {
    Ok(with_cni(catalog)?.install(catalog.k3s(version)?).write(
        "/usr/local/bin/k3s-install.sh",
        0o755,
        include_str!("node/k3s-install.sh"),
    ))
}

fn with_cni(catalog: Catalog) -> Work<Job> {
    Ok(Job::new().needs("cni", catalog.cni()?).code(r#"unpack "$cni" /opt/cni/bin"#))
}
