//! The jobs that concern the operating system: preparing it, its packages, and cleaning it.

use super::{Catalog, Job};
use crate::api::{Host, InstanceSpec, Nodes, Repository};
use crate::stop::{Stop, Work};

const MODULES: &str = "br_netfilter\noverlay\nip_vs\nip_vs_rr\nip_vs_wrr\nip_vs_sh\nnf_conntrack\n";

const SYSCTLS: &str = "\
net.ipv4.ip_forward = 1
net.bridge.bridge-nf-call-arptables = 1
net.bridge.bridge-nf-call-ip6tables = 1
net.bridge.bridge-nf-call-iptables = 1
net.ipv4.ip_local_reserved_ports = 30000-32767
vm.max_map_count = 262144
vm.swappiness = 1
fs.inotify.max_user_instances = 524288
kernel.pid_max = 65535
";

pub fn prepare(host: &Host, cluster: &str, inventory: &Nodes) -> Job {
    let line = |host: Host| format!("{} {name}.{cluster} {name}\n", host.internal_address, name = host.name);
    let hosts: String = inventory.hosts().filter(|host| host.validate().is_ok()).map(line).collect();
    Job::new()
        .write("/etc/modules-load.d/kubekey.conf", 0o644, MODULES)
        // Its name sorts after 99-sysctl.conf, which is /etc/sysctl.conf.
        .write("/etc/sysctl.d/99-z-kubekey.conf", 0o644, SYSCTLS)
        .set("name", &host.name)
        .set("hosts", &hosts)
        .code(include_str!("node/prepare.sh"))
}

pub fn packages(repository: &Repository, catalog: Catalog, os: &str, os_version: &str) -> Work<Job> {
    if let Some(option) = repository.packages.iter().find(|package| package.starts_with('-')) {
        return Err(Stop::invalid(format!("{option:?} in repository.packages is not a package")));
    }
    let job = match repository.iso.as_str() {
        "none" => Job::new().set("iso", ""),
        name => Job::new().needs("iso", catalog.iso(name, os, os_version)?),
    };
    Ok(job
        .set("update", &repository.update.to_string())
        .run(["set", "--"].into_iter().chain(repository.packages.iter().map(String::as_str)))
        .code(include_str!("node/packages.sh")))
}

pub fn clean(spec: &InstanceSpec) -> Job {
    Job::new()
        .set("socket", &spec.container_manager.with_defaults().cri_socket)
        .code(include_str!("node/clean.sh"))
}
