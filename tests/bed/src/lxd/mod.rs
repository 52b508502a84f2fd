//! A real LXD daemon, in namespaces of its own. It needs root, so it is for system tests.
//!
//! ```text
//!  the test's network                │  the daemon's network: no route out
//!  127.0.0.1:ANY ── forward ─────────┼─▶ any address
//!  127.0.0.1:PORT ◀─ expose ─────────┼── 127.0.0.1:PORT and 10.77.0.1:PORT
//!                                    │  lxd on 127.0.0.1:8443; containers on 10.77.0.0/24
//! ```
//!
//! Keep containers unprivileged: a privileged one can change this machine's sysctls and swap.

mod cgroup;
mod images;
mod relay;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use self::cgroup::Cgroup;
pub use self::images::Image;
pub use self::relay::Relay;
use crate::api::expect;
use crate::process::{Process, Scratch};
use crate::wait::{DEADLINE, Pace};
use crate::{background, eventually, system};

/// Where the daemon serves its API, inside its network.
pub const API_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8443);
/// The containers' network.
pub const SUBNET: &str = "10.77.0.0/24";
/// The address at which containers reach what was [exposed](Lxd::expose).
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

const LOG: &str = "lxd.log";

/// The first process in the new namespaces. The dead proxy stops a download that has no setting.
const INIT: &str = "
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mount --bind resolv.conf /etc/resolv.conf
ip link set lo up
HTTPS_PROXY=http://127.0.0.1:9 lxd &
wait
";

const SETUP: &[&str] = &[
    "config set images.auto_update_interval=0 images.auto_update_cached=false core.https_address=127.0.0.1:8443",
    "config trust add client.crt",
    "storage create default dir",
    "network create br0 ipv4.address=10.77.0.1/24 ipv4.nat=false ipv4.firewall=false ipv6.address=none \
     ipv6.firewall=false raw.dnsmasq=no-resolv",
    "profile device add default root disk path=/ pool=default",
    "profile device add default eth0 nic network=br0 name=eth0",
];

/// The daemon and its containers are killed and removed when this is dropped, and when this process
/// ends in any way.
pub struct Lxd {
    daemon: Process,
    _cgroup: Cgroup,
    scratch: Scratch,
}

/// What a client needs, in PEM.
pub struct Identity {
    pub server_certificate: String,
    pub client_certificate: String,
    pub client_key: String,
}

impl Lxd {
    /// Installs LXD if it is missing, and starts a daemon with no images.
    pub async fn start() -> Self {
        let packages = ["lxd", "lxd-client", "dnsmasq-base", "iproute2", "socat"];
        background::run_blocking(move || system::debian(&packages)).await;
        let mut lxd = expect(Self::spawn());
        expect(lxd.wait_until_ready().await);
        for step in SETUP {
            lxd.lxc(&step.split_whitespace().collect::<Vec<_>>()).await;
        }
        lxd
    }

    /// A client that the daemon trusts.
    pub fn identity(&self) -> Identity {
        let read = |name| fs::read_to_string(self.scratch.path().join(name)).expect("reading a key's file");
        Identity {
            server_certificate: read("lxd/server.crt"),
            client_certificate: read("client.crt"),
            client_key: read("client.key"),
        }
    }

    /// Runs the `lxc` client, which must succeed, and gives what it printed.
    pub async fn lxc(&self, args: &[&str]) -> String {
        let mut command = self.command("lxc");
        command.args(args);
        background::run_blocking(move || system::run(&mut command)).await
    }

    /// Runs a shell script as root in a container. It must succeed.
    pub async fn sh(&self, container: &str, script: &str) -> String {
        self.lxc(&["exec", container, "-n", "--", "sh", "-ec", script]).await
    }

    /// Makes an image available under its [alias](Image::alias). The first use on a machine builds it.
    pub async fn import(&self, image: Image) {
        let archive = background::run_blocking(move || image.archive()).await;
        self.lxc(&["image", "import", &archive.to_string_lossy(), "--alias", image.alias()]).await;
    }

    /// Starts a container of an imported image with these instance keys, and gives its address.
    /// It waits for cloud-init to end, if the image has it.
    pub async fn launch(&self, name: &str, image: Image, config: &[(&str, &str)]) -> Ipv4Addr {
        let keys: Vec<_> = config.iter().map(|(key, value)| format!("--config={key}={value}")).collect();
        let mut args = vec!["launch", image.alias(), name];
        args.extend(keys.iter().map(String::as_str));
        self.lxc(&args).await;
        let address = eventually(format!("an address for {name}"), async || self.address(name).await).await;
        if image == Image::Debian {
            self.sh(name, "until [ -e /run/cloud-init/result.json ]; do sleep 0.5; done").await;
        }
        address
    }

    /// Every instance, with its `config` and `state`.
    pub async fn instances(&self) -> Vec<Value> {
        serde_json::from_str(&self.lxc(&["query", "/1.0/instances?recursion=2"]).await).expect("a JSON list")
    }

    pub async fn address(&self, container: &str) -> Option<Ipv4Addr> {
        let instances = self.instances().await;
        let instance = instances.iter().find(|instance| instance["name"] == container)?;
        let addresses = instance["state"]["network"]["eth0"]["addresses"].as_array()?;
        addresses.iter().find_map(|entry| entry["address"].as_str()?.parse().ok())
    }

    /// A port on the test's loopback that leads to an address in the daemon's network.
    pub async fn forward(&self, target: impl Into<SocketAddr>) -> Relay {
        expect(Relay::inward(self.launcher(), target.into()).await)
    }

    /// Makes a server on the test's loopback answer in the daemon's network too, at the same port,
    /// on 127.0.0.1 and on [`GATEWAY`].
    pub async fn expose(&self, port: u16) -> Relay {
        expect(Relay::outward(self.launcher(), port).await)
    }

    /// The words to put before a command so that it runs in the daemon's network.
    pub fn launcher(&self) -> Vec<OsString> {
        vec!["nsenter".into(), format!("--net=/proc/{}/ns/net", self.daemon.id()).into()]
    }

    /// A program, such as `lxc`, set up to find this daemon.
    pub fn command(&self, program: &str) -> Command {
        client_command(&self.scratch, program)
    }

    fn spawn() -> Result<Self> {
        let scratch = Scratch::new()?;
        // A container's root is another user here, and must get to its files.
        fs::set_permissions(scratch.path(), Permissions::from_mode(0o711))?;
        fs::create_dir(scratch.path().join("lxd"))?;
        scratch.write("resolv.conf", "nameserver 127.0.0.1\n")?;
        let client = rcgen::generate_simple_self_signed(["capstan-testbed".to_owned()])?;
        scratch.write("client.crt", client.cert.pem())?;
        let key = scratch.write("client.key", client.signing_key.serialize_pem())?;
        fs::set_permissions(key, Permissions::from_mode(0o600))?;

        let cgroup = Cgroup::new(&scratch)?;
        let isolate = r#"echo $$ >"$1/cgroup.procs"
            exec unshare --net --mount --pid --cgroup --fork --kill-child --mount-proc sh -ec "$2""#;
        let mut command = client_command(&scratch, "sh");
        command.args(["-ec", isolate, "capstan-testbed"]).arg(cgroup.path()).arg(INIT);
        Ok(Self { daemon: scratch.spawn_logged(&mut command, LOG)?, _cgroup: cgroup, scratch })
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let mut pace = Pace::new();
        while !self.scratch.path().join("lxd/unix.socket").exists() {
            if let Some(status) = self.daemon.exit_status() {
                bail!("lxd ended ({status}):\n{}", self.scratch.log_tail(LOG));
            }
            ensure!(pace.next().await, "lxd did not start in {DEADLINE:?}:\n{}", self.scratch.log_tail(LOG));
        }
        let mut command = self.command("lxd");
        command.args(["waitready", "--timeout", &DEADLINE.as_secs().to_string()]);
        background::run_blocking(move || system::run(&mut command)).await;
        Ok(())
    }
}

fn client_command(scratch: &Scratch, program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(scratch.path())
        .env("LXD_DIR", scratch.path().join("lxd"))
        .env("LXD_CONF", scratch.path().join("conf"));
    command
}
