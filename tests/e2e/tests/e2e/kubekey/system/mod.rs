//! The provider against real sshd, sudo and systemd, in unprivileged LXD containers.
//!
//! `capstan` runs inside the LXD daemon's network, which has no route out, and is granted only the
//! containers' subnet. So no provisioning command can reach the machine that runs the tests.

mod faults;
mod kubeadm;
mod mirror;
mod stand_ins;

use std::net::Ipv4Addr;
use std::path::Path;

use capstan_testbed::lxd::{GATEWAY, Image, Lxd, Relay, SUBNET};

use self::mirror::Mirror;
use super::*;

const USER: &str = "ops";
const PASSWORD: &str = "it's $ecret-for-ssh";
const NO_JOBS_LEFT: &str = r#"[ -z "$(ls /var/lib/capstan/kubekey)" ]"#;

struct Lab {
    site: Site,
    mirror: Mirror,
    _relays: [Relay; 2],
    lxd: Lxd,
}

impl Lab {
    async fn start() -> Self {
        let lxd = Lxd::start().await;
        lxd.import(Image::Debian).await;
        let (proxy, mirror) = (Proxy::start(ControlPlane::shared().await).await, Mirror::start().await);
        let proxy_port = proxy.url().trim_end_matches('/').rsplit(':').next().unwrap().parse().unwrap();
        let relays = [lxd.expose(proxy_port).await, lxd.expose(mirror.server.port).await];
        let spec =
            json!({"grants": {"network": [{"hosts": [SUBNET]}]}, "settings": {"waitIntervalSeconds": 2}});
        let site = Site::with(proxy, spec, |host| {
            host.under(lxd.launcher()).env("NO_PROXY", "*").env("no_proxy", "*")
        });
        Self { site: site.await, mirror, _relays: relays, lxd }
    }

    /// A container that lets [`USER`] in with [`PASSWORD`], which sudo asks for too.
    async fn launch(&self, name: &str) -> Ipv4Addr {
        let keys =
            [("security.nesting", "true"), ("cloud-init.user-data", "#cloud-config\nssh_pwauth: true\n")];
        let address = self.lxd.launch(name, Image::Debian, &keys).await;
        let account =
            format!("useradd -m -s /bin/bash -G sudo {USER}\nchpasswd <<'END'\n{USER}:{PASSWORD}\nEND");
        self.lxd.sh(name, &account).await;
        address
    }

    async fn push(&self, container: &str, file: &Path, path: &str) {
        self.lxd
            .lxc(&["file", "push", "-q", "-p", &file.to_string_lossy(), &format!("{container}{path}")])
            .await;
    }

    /// Serves a file that a container has.
    async fn publish_from(&self, container: &str, file: &str, path: &str) {
        let copy = tempfile::NamedTempFile::new().unwrap();
        self.lxd
            .lxc(&["file", "pull", "-q", &format!("{container}{file}"), &copy.path().to_string_lossy()])
            .await;
        self.mirror.publish(path, std::fs::read(copy.path()).unwrap());
    }

    /// A KKCluster's spec, with the login in the Secret `ssh` and every download from the mirror.
    fn spec(&self, balancer: Ipv4Addr, hosts: Value) -> Value {
        json!({
            "controlPlaneLoadBalancer": {"host": balancer},
            "component": {"host": format!("http://{GATEWAY}:{}", self.mirror.server.port)},
            "nodes": {"auth": {"user": USER, "secret": "ssh"}, "instances": hosts},
        })
    }

    async fn add_secret(&self, name: &str, data: Value) -> Value {
        self.site.api.create(fixtures::secret(&self.site.namespace, name, data)).await
    }

    /// JSON is YAML.
    async fn add_boot_data(&self, name: &str, files: Value, commands: Value) {
        let value = format!("## template: jinja\n#cloud-config\nwrite_files: {files}\nruncmd: {commands}\n");
        self.add_secret(name, json!({"value": value})).await;
    }

    /// Each phase has the whole deadline.
    async fn wait_for_phases(&self, instance: &str, phases: &[&str]) {
        for phase in phases {
            self.site.wait_for("KKInstance", instance, &format!("Instance{phase}"), &["True"]).await;
        }
    }

    /// For the jobs that can outlast the usual deadline. A failure shows the container's logs.
    async fn wait_for_job(&self, container: &str, job: &str) {
        let script = format!(
            r#"job='/var/lib/capstan/kubekey/*/jobs/{job}'
            timeout 900 sh -c "until [ -s $job/exit ]; do sleep 1; done" && [ "$(cat $job/exit)" = 0 ] && exit
            tail -n 30 $job/log /var/log/pods/*/*/*.log || true
            journalctl -n 40 -u kubelet -u containerd
            exit 1"#
        );
        self.lxd.sh(container, &script).await;
    }

    async fn assert_nowhere(&self, secrets: &[&str]) {
        let site = &self.site;
        let mut seen: Vec<_> = site.host.logs().into_iter().map(|line| line.text).collect();
        // Everything that the host has ever written: specs, statuses and Events.
        seen.extend(site.proxy.requests().iter().map(|request| request.body.to_string()));
        for secret in secrets {
            assert_eq!(seen.iter().find(|text| text.contains(secret)), None);
        }
    }
}
