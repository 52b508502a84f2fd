//! A model of Talos nodes and their etcd. It refuses nothing for safety's sake, and notes each harm done.

use std::net::IpAddr;

use capstan_talos::plane::{EtcdService, Failure, Listed, Route, Services, Talos};
use fastrand::Rng;

pub const VIRTUAL_IP: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disk {
    Blank,
    Data(u64),
    Wiped,
}

#[derive(Debug)]
pub struct Node {
    /// Its Machine's name. A member that someone added by hand has no Machine.
    pub name: String,
    pub is_foreign: bool,
    pub peer: IpAddr,
    pub external: IpAddr,
    pub disk: Disk,
    pub is_init: bool,
    pub is_up: bool,
    /// It never comes up again.
    pub is_lost: bool,
    pub is_booting: bool,
    /// Its Machine is being deleted.
    pub may_go: bool,
    /// A call to it failed in this pass through no fault of its own.
    pub was_missed: bool,
}

#[derive(Default)]
pub struct Fleet {
    pub nodes: Vec<Node>,
    pub members: Vec<Listed>,
    pub bootstraps: usize,
    pub removals: usize,
    /// Only external addresses can be dialled.
    pub has_private_peers: bool,
    /// How often, in 256, a call or its reply is lost.
    pub loss: u8,
    /// The calls and writes until the host crashes.
    pub life: Option<usize>,
    pub harm: Option<String>,
    pub rng: Rng,
    pub made: u8,
}

impl Fleet {
    pub fn add(&mut self, name: &str, is_init: bool) -> &mut Node {
        self.made += 1;
        self.nodes.push_mut(Node {
            name: name.into(),
            is_foreign: false,
            peer: [198, 51, 100, self.made].into(),
            external: [203, 0, 113, self.made].into(),
            disk: Disk::Blank,
            is_init,
            is_up: false,
            is_lost: false,
            is_booting: false,
            may_go: false,
            was_missed: false,
        })
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.iter_mut().find(|node| node.name == name).unwrap_or_else(|| panic!("no node {name}"))
    }

    pub fn note(&mut self, harm: impl Into<String>) {
        self.harm.get_or_insert(harm.into());
    }

    /// Whether more than half of the voters run on nodes that count.
    pub fn has_majority(&self, counts: impl Fn(&Node) -> bool) -> bool {
        let (mut voters, mut counted) = (0, 0);
        for member in &self.members {
            if !member.is_learner {
                voters += 1;
                counted += usize::from(self.home(member.id).is_some_and(&counts));
            }
        }
        counted > voters / 2
    }

    pub fn has_quorum(&self) -> bool {
        self.has_majority(|node| node.is_up)
    }

    pub fn member_of(&self, node: &Node) -> Option<&Listed> {
        let Disk::Data(id) = node.disk else { return None };
        self.members.iter().find(|member| member.id == id)
    }

    pub fn is_voting(&self, node: &Node) -> bool {
        node.is_up && self.member_of(node).is_some_and(|member| !member.is_learner)
    }

    /// The oldest working voter holds the virtual IP.
    pub fn holder(&self) -> Option<usize> {
        self.nodes.iter().position(|node| self.is_voting(node)).filter(|_| self.has_quorum())
    }

    /// One step of what nodes do unaided. Like etcd, it admits one learner, and none beside a dead member.
    pub fn tick(&mut self) {
        let waiting = self.nodes.iter().position(|node| node.is_up && node.disk == Disk::Blank);
        if let Some(init) = waiting.filter(|&index| self.nodes[index].is_init) {
            return self.start(init);
        }
        let is_whole = || self.members.iter().all(|it| self.home(it.id).is_some_and(|node| node.is_up));
        match self.members.iter().position(|member| member.is_learner) {
            Some(learner) => {
                let is_up = self.home(self.members[learner].id).is_some_and(|node| node.is_up);
                self.members[learner].is_learner = !(is_up && self.has_quorum());
            }
            None => match waiting {
                Some(index) if self.has_quorum() && is_whole() => self.enrol(index, true),
                _ => {}
            },
        }
    }

    pub fn enrol(&mut self, index: usize, is_learner: bool) {
        let (id, node) = (self.rng.u64(1..), &mut self.nodes[index]);
        node.disk = Disk::Data(id);
        self.members.push(Listed { id, hostname: node.name.clone(), peers: vec![node.peer], is_learner });
    }

    /// The infrastructure of a Machine that the provider let go is destroyed.
    pub fn destroy(&mut self, name: &str) {
        let had_quorum = self.has_quorum();
        self.nodes.retain(|node| node.name != name);
        if had_quorum && !self.has_quorum() {
            self.note(format!("lost quorum: Machine {name} was let go"));
        }
    }

    /// Spends one call or write, and tells whether the host lived to make it.
    pub fn lives(&mut self) -> bool {
        let lives = self.life != Some(0);
        self.life = self.life.map(|life| life.saturating_sub(1));
        lives
    }

    fn home(&self, id: u64) -> Option<&Node> {
        self.nodes.iter().find(|node| matches!(node.disk, Disk::Data(own) if own == id))
    }

    fn start(&mut self, index: usize) {
        self.bootstraps += 1;
        if self.bootstraps > 1 {
            self.note("a second bootstrap");
        }
        self.enrol(index, false);
    }

    fn remove(&mut self, id: u64) {
        if let Some(node) = self.home(id).filter(|node| node.is_up && !node.may_go)
            && !(node.is_foreign && node.was_missed)
        {
            self.note(format!("a live member was removed: {}", node.name));
        }
        self.removals += 1;
        self.members.retain(|member| member.id != id);
        if !self.has_quorum() {
            self.note("lost quorum: a member was removed");
        }
    }

    fn reach(&mut self, route: Route) -> Result<usize, Failure> {
        let find = |address, is_outside: bool| match address {
            VIRTUAL_IP => self.holder(),
            _ => self.nodes.iter().position(|node| {
                node.is_up
                    && if node.peer == address {
                        !(is_outside && self.has_private_peers)
                    } else {
                        node.external == address
                    }
            }),
        };
        let dialled = find(route.dial, true);
        let target = route.relay_to.map_or(dialled, |address| find(address, false));
        let is_lost = !self.lives() || self.rng.u8(..) < self.loss;
        match (dialled, target) {
            (Some(_), Some(target)) if !is_lost => return Ok(target),
            (_, Some(target)) => self.nodes[target].was_missed = true,
            _ => {}
        }
        Err(Failure { cause: "no answer".into(), is_silence: is_lost || dialled.is_none() })
    }

    fn reach_etcd(&mut self, route: Route) -> Result<usize, Failure> {
        let index = self.reach(route)?;
        let works = self.is_voting(&self.nodes[index]) && self.has_quorum();
        works
            .then_some(index)
            .ok_or_else(|| Failure { cause: "etcd has no leader".into(), is_silence: false })
    }

    fn reply(&mut self) -> Result<(), Failure> {
        let arrives = self.rng.u8(..) >= self.loss.saturating_mul(4);
        arrives.then_some(()).ok_or_else(|| Failure { cause: "no reply".into(), is_silence: true })
    }
}

impl Talos for Fleet {
    fn services(&mut self, route: Route) -> Result<Services, Failure> {
        let index = self.reach(route)?;
        // Talos checks health now and then, so it may miss that quorum is gone.
        let etcd = match self.nodes[index].disk {
            Disk::Wiped => EtcdService::Finished,
            _ if self.is_voting(&self.nodes[index]) => EtcdService::Healthy,
            _ => EtcdService::Unhealthy,
        };
        Ok(Services { etcd, sick: Vec::new() })
    }

    fn members(&mut self, route: Route) -> Result<Vec<Listed>, Failure> {
        self.reach_etcd(route).map(|_| self.members.clone())
    }

    fn has_data(&mut self, route: Route) -> Result<bool, Failure> {
        self.reach(route).map(|index| matches!(self.nodes[index].disk, Disk::Data(_)))
    }

    fn is_booting(&mut self, route: Route) -> Result<bool, Failure> {
        self.reach(route).map(|index| self.nodes[index].is_booting)
    }

    fn bootstrap(&mut self, route: Route) -> Result<(), Failure> {
        let index = self.reach(route)?;
        if !matches!(self.nodes[index].disk, Disk::Data(_)) {
            self.start(index);
        }
        self.reply()
    }

    fn forfeit_leadership(&mut self, route: Route) -> Result<(), Failure> {
        self.reach_etcd(route).map(drop)
    }

    fn leave(&mut self, route: Route) -> Result<(), Failure> {
        let index = self.reach_etcd(route)?;
        if let Disk::Data(id) = self.nodes[index].disk {
            self.remove(id);
        }
        // A call that is cut off may leave the data behind.
        self.reply()?;
        self.nodes[index].disk = Disk::Wiped;
        self.reply()
    }

    fn remove_member(&mut self, route: Route, id: u64) -> Result<(), Failure> {
        self.reach_etcd(route)?;
        if self.members.iter().any(|member| member.id == id) {
            self.remove(id);
        }
        self.reply()
    }
}
