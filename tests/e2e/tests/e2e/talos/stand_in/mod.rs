//! A stand-in for Talos nodes. Each has its own loopback address, serves the machine API there over mutual
//! TLS, and runs a real etcd.
//!
//! etcd's own check on changes of membership is off, so only the provider protects the quorum.

mod etcd;
mod messages;
mod pki;
mod server;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use capstan_testbed::{Process, Scratch, etcd_program, free_port};
use tonic::Status;

pub use self::etcd::{Etcd, Member};
pub use self::pki::Authority;

pub struct Fleet {
    nodes: Mutex<Vec<Arc<Node>>>,
    /// The calls that change etcd, as `METHOD MACHINE`.
    changes: Mutex<Vec<String>>,
    /// While set, a node that has left etcd does not say so.
    pub withholds_leave_reply: AtomicBool,
    pub authority: Authority,
    /// The first three bytes of every address. They are random, so that tests can run side by side.
    subnet: [u8; 3],
    client_port: u16,
    peer_port: u16,
    scratch: Scratch,
}

pub struct Node {
    pub machine: String,
    /// What Talos and etcd call it.
    pub hostname: String,
    /// Where etcd listens.
    pub address: IpAddr,
    pub etcd: Etcd,
    state: Mutex<State>,
}

enum State {
    Preparing,
    Running { is_voter: bool, _process: Process },
    Finished,
    Off,
}

impl Node {
    pub fn is_on(&self) -> bool {
        !matches!(*self.state.lock().unwrap(), State::Off)
    }

    pub fn is_voter(&self) -> bool {
        matches!(*self.state.lock().unwrap(), State::Running { is_voter: true, .. })
    }

    /// Kills its etcd. Its addresses stay bound, and refuse every call.
    pub fn power_off(&self) {
        self.set(State::Off);
    }

    fn has_data(&self) -> bool {
        matches!(*self.state.lock().unwrap(), State::Running { .. })
    }

    fn set(&self, new: State) {
        let mut state = self.state.lock().unwrap();
        if !matches!(*state, State::Off) {
            *state = new;
        }
    }

    fn is(&self, member: &Member) -> bool {
        member.peer_urls.iter().any(|url| url.starts_with(&format!("http://{}:", self.address)))
    }
}

impl Fleet {
    pub fn start() -> Arc<Self> {
        let client_port = free_port().unwrap();
        let fleet = Arc::new(Self {
            nodes: Mutex::default(),
            changes: Mutex::default(),
            withholds_leave_reply: AtomicBool::default(),
            authority: Authority::generate(),
            subnet: [127, fastrand::u8(1..255), fastrand::u8(..)],
            client_port,
            peer_port: client_port + 1,
            scratch: Scratch::new().unwrap(),
        });
        server::listen(&fleet, fleet.virtual_ip(), |fleet| fleet.voters().into_iter().next());
        fleet
    }

    pub fn cidr(&self) -> String {
        format!("{}/24", self.address(0))
    }

    /// The oldest voter answers there.
    pub fn virtual_ip(&self) -> IpAddr {
        self.address(250)
    }

    /// A second address of the node, on which etcd does not listen.
    pub fn external_address(&self, node: &Node) -> IpAddr {
        let IpAddr::V4(own) = node.address else { unreachable!() };
        self.address(own.octets()[3] + 100)
    }

    pub fn boot(self: &Arc<Self>, machine: &str, hostname: String) -> Arc<Node> {
        let mut nodes = self.nodes.lock().unwrap();
        let address = self.address(nodes.len() as u8 + 1);
        let etcd = Etcd::at(SocketAddr::new(address, self.client_port));
        let node = Arc::new(Node {
            machine: machine.into(),
            hostname,
            address,
            etcd,
            state: State::Preparing.into(),
        });
        for address in [address, self.external_address(&node)] {
            let machine = machine.to_owned();
            server::listen(self, address, move |fleet| fleet.node(&machine));
        }
        nodes.push(node.clone());
        node
    }

    pub fn node(&self, machine: &str) -> Option<Arc<Node>> {
        self.nodes().into_iter().find(|node| node.machine == machine)
    }

    /// Oldest first.
    pub fn voters(&self) -> Vec<Arc<Node>> {
        self.nodes().into_iter().filter(|node| node.is_voter()).collect()
    }

    pub fn changes(&self) -> Vec<String> {
        self.changes.lock().unwrap().clone()
    }

    /// None without a quorum.
    pub async fn members(&self) -> Option<Vec<Member>> {
        let etcd = self.voters().first()?.etcd.clone();
        etcd.keys("health", "").await.ok()?;
        etcd.members().await.ok()
    }

    /// One try at what a node does unaided: it joins as a learner, and has itself promoted.
    pub async fn join(&self, node: &Node) -> Result<(), Status> {
        let is_joining =
            matches!(*node.state.lock().unwrap(), State::Preparing | State::Running { is_voter: false, .. });
        let Some(peer) = self.voters().pop().filter(|_| is_joining) else { return Ok(()) };
        let members = peer.etcd.members().await?;
        match members.iter().find(|member| node.is(member)) {
            None if node.has_data() => {}
            None => peer.etcd.add_learner(self.peer_url(node)).await?,
            Some(_) if !node.has_data() => {
                let entry = |it: &Member| {
                    format!("{}={}", if node.is(it) { &node.hostname } else { &it.name }, it.peer_urls[0])
                };
                self.run_etcd(node, "existing", &members.iter().map(entry).collect::<Vec<_>>().join(","));
            }
            Some(own) if own.is_learner => peer.etcd.promote(own.id).await?,
            Some(_) => {
                if let State::Running { is_voter, .. } = &mut *node.state.lock().unwrap() {
                    *is_voter = true;
                }
            }
        }
        Ok(())
    }

    fn run_etcd(&self, node: &Node, state: &str, cluster: &str) {
        let (peer, client) = (self.peer_url(node), format!("http://{}:{}", node.address, self.client_port));
        let mut command = Command::new(etcd_program());
        command
            .env_clear()
            .args(["--name", &node.hostname, "--data-dir", &node.machine, "--unsafe-no-fsync", "--pre-vote"])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
            .args(["--initial-cluster", cluster, "--initial-cluster-state", state])
            .args(["--strict-reconfig-check=false", "--enable-grpc-gateway=false"]);
        let process = self.scratch.spawn_logged(&mut command, &format!("{}.log", node.machine)).unwrap();
        node.set(State::Running { is_voter: state == "new", _process: process });
    }

    fn note(&self, method: &str, node: &Node) {
        self.changes.lock().unwrap().push(format!("{method} {}", node.machine));
    }

    fn is_withholding(&self) -> bool {
        self.withholds_leave_reply.load(SeqCst)
    }

    fn nodes(&self) -> Vec<Arc<Node>> {
        self.nodes.lock().unwrap().clone()
    }

    fn peer_url(&self, node: &Node) -> String {
        format!("http://{}:{}", node.address, self.peer_port)
    }

    fn address(&self, last: u8) -> IpAddr {
        let [a, b, c] = self.subnet;
        Ipv4Addr::new(a, b, c, last).into()
    }
}
