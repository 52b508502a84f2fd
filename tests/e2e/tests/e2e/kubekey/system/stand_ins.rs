//! Scripts in place of programs that Debian and conda-forge lack, and the jobs that install them.

use capstan_testbed::sha256;

use super::mirror::{CNI, CRICTL, kubernetes};
use super::*;

pub const VERSION: &str = "v1.34.3";

/// It notes how it was called, and is a service that starts.
const DAEMON: &str = "#!/bin/bash
echo \"${0##*/} $* ${K3S_TOKEN-}\" >>/root/calls
systemd-notify --ready
exec sleep infinity
";

/// Its `init` always fails.
const KUBEADM: &str = "#!/bin/sh
echo \"kubeadm $*\" >>/root/calls
[ \"$1\" != init ]
";

impl Lab {
    /// Serves an archive that holds a script at each of these paths, and gives its sum.
    pub async fn publish_archive(&self, container: &str, path: &str, scripts: &[&str]) -> String {
        let names = scripts.join(" ");
        let pack = format!(
            "cd $(mktemp -d)\ncat >script <<'END'\n{DAEMON}END\nfor name in {names}; do install -D script $name; done\n\
             tar -czf /root/archive {names}\nsha256sum </root/archive | head -c 64"
        );
        let sum = self.lxd.sh(container, &pack).await;
        self.publish_from(container, "/root/archive", path).await;
        sum
    }

    pub async fn publish_stand_ins(&self, container: &str) {
        self.publish_archive(container, CNI, &["loopback"]).await;
        self.mirror.publish(&kubernetes(VERSION, "kubeadm"), KUBEADM);
        for program in ["kubelet", "kubectl"] {
            self.mirror.publish(&kubernetes(VERSION, program), format!("{DAEMON}# {program}\n"));
        }
    }
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn docker_and_k3s_are_installed_as_services_and_a_deletion_ends_a_running_job() {
    let lab = Lab::start().await;
    let (site, lxd, address) = (&lab.site, &lab.lxd, lab.launch("n").await);
    lab.publish_stand_ins("n").await;
    lab.publish_archive("n", CRICTL, &["crictl"]).await;
    let docker = "/linux/static/stable/x86_64/docker-20.10.8.tgz";
    let docker = lab.publish_archive("n", docker, &["docker/docker", "docker/dockerd"]).await;
    let shim = "/Mirantis/cri-dockerd/releases/download/v0.2.6/cri-dockerd-0.2.6.amd64.tgz";
    let shim = lab.publish_archive("n", shim, &["cri-dockerd/cri-dockerd"]).await;
    lab.mirror.publish(&format!("/k3s-io/k3s/releases/download/{VERSION}+k3s1/k3s"), DAEMON);

    lab.add_secret("ssh", json!({"password": PASSWORD})).await;
    let mut spec = lab.spec(address, json!([{"name": "n", "address": address}]));
    let sum =
        |id, version, sum| json!({"id": id, "version": version, "arch": "amd64", "checksum": {"value": sum}});
    spec["component"]["overrides"] =
        json!([sum("docker", "20.10.8", docker), sum("cri-dockerd", "0.2.6", shim)]);
    let kk_cluster = site.add_kk_cluster(spec).await;

    lab.add_boot_data("docker", json!([]), json!(["echo $$ >/root/pid; exec sleep infinity"])).await;
    let spec = json!({"roles": ["worker"], "containerManager": {"type": "docker"}});
    let kk_machine = site.add_machine("docker", VERSION, spec).await;
    lab.wait_for_phases("n", &["Bootstrapped", "BinariesReady", "CRIReady"]).await;
    lxd.sh("n", "systemctl is-active docker; systemctl is-active cri-docker; [ -x /usr/local/bin/crictl ]")
        .await;
    let pid = eventually("the job to run", async || {
        lxd.sh("n", "cat /root/pid || true").await.trim().parse::<u32>().ok()
    });
    let pid = pid.await;
    site.api.delete(&kk_machine).await;
    site.wait_until_gone("KKMachine", "docker").await;
    lxd.sh("n", &format!("[ ! -e /proc/{pid} ]\n{NO_JOBS_LEFT}")).await;

    site.api.patch(&kk_cluster, json!({"spec": {"distribution": "k3s"}})).await;
    let install = "INSTALL_K3S_SKIP_DOWNLOAD=true INSTALL_K3S_EXEC='agent' K3S_TOKEN='a $b' /usr/local/bin/k3s-install.sh";
    lab.add_boot_data("k3s", json!([]), json!([install])).await;
    let kk_machine = site.add_worker("k3s").await;
    lab.wait_for_phases("n", &["Bootstrapped", "BinariesReady", "Provisioned"]).await;
    assert!(
        lxd.sh("n", "systemctl is-active k3s-agent; cat /root/calls").await.ends_with("k3s agent a $b\n")
    );
    assert!(lxd.sh("n", "sha256sum /usr/local/bin/k3s").await.starts_with(&sha256(DAEMON.as_bytes())));
    site.api.delete(&kk_machine).await;
    site.wait_until_gone("KKMachine", "k3s").await;
    let left = "systemctl is-active k3s-agent || true; ls /etc/rancher/k3s; ls /usr/local/bin | grep k3s";
    assert_eq!(lxd.sh("n", left).await, "inactive\nk3s-install.sh\n");
}
