//! All that happens around the provider: the core, the infrastructure, the nodes and the clock.

use std::cell::{RefCell, RefMut};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use crate::fleet::{Fleet, VIRTUAL_IP};

pub const TICK: Duration = Duration::from_secs(10);
pub const GRACE: Duration = Duration::from_secs(40);

/// The provider and the objects that it works on.
pub trait Management {
    /// One pass. It returns whether the provider found nothing to do or to wait for.
    fn pass(&mut self) -> bool;
    fn advance(&mut self, time: Duration);
    fn set_spec(&mut self, spec: Spec);
    fn machines(&self) -> Vec<Seen>;
    /// How many TalosConfigs and infrastructure objects there are.
    fn parts(&self) -> usize;
    /// A Machine as upstream leaves it.
    fn inherit(&mut self, name: &str);
    fn report(&mut self, machine: &str, report: &Report);
    fn delete(&mut self, machine: &str);
    /// Removes a Machine and its parts.
    fn finish(&mut self, machine: &str);
    fn lose_status(&mut self);
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub replicas: usize,
    pub surge: usize,
    pub rolls: bool,
    pub has_init: bool,
    pub remediates: bool,
    /// Each step outdates every Machine.
    pub revision: usize,
}

impl Spec {
    pub fn of(replicas: usize) -> Self {
        Self { replicas, surge: 1, rolls: true, has_init: false, remediates: false, revision: 0 }
    }
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub name: String,
    pub is_deleting: bool,
    pub is_hooked: bool,
    pub is_init: bool,
    pub is_outdated: bool,
}

/// What the core writes into a Machine's status.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    pub addresses: [Option<IpAddr>; 3],
    /// Its names are the node's own.
    pub is_well_named: bool,
    pub has_node: bool,
    pub is_marked: bool,
    pub is_drained: bool,
}

/// How the infrastructure describes its machines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// A Machine keeps listing the virtual IP, and lists it first, once it has held it.
    pub lists_virtual_ip: bool,
    pub hides_peer_address: bool,
    pub has_odd_names: bool,
}

pub struct World<M> {
    pub management: M,
    fleet: Rc<RefCell<Fleet>>,
    pub spec: Spec,
    pub quirks: Quirks,
    /// How often, in 256, the core or a node takes another tick over its next step.
    pub sloth: u8,
    /// A MachineHealthCheck marks the Machines whose node is lost.
    pub checks_health: bool,
    /// The Machines as the last pass left them.
    pub machines: Vec<Seen>,
    reports: Vec<(String, Report)>,
}

impl<M: Management> World<M> {
    pub fn new(spec: Spec, build: impl FnOnce(Rc<RefCell<Fleet>>) -> M) -> Self {
        let fleet = Rc::new(RefCell::new(Fleet::default()));
        let mut management = build(fleet.clone());
        management.set_spec(spec);
        let (machines, reports) = Default::default();
        Self {
            management,
            fleet,
            spec,
            quirks: Quirks::default(),
            sloth: 0,
            checks_health: true,
            machines,
            reports,
        }
    }

    pub fn fleet(&self) -> RefMut<'_, Fleet> {
        self.fleet.borrow_mut()
    }

    /// Starts from a cluster that upstream has built.
    pub fn inherit(&mut self) {
        for index in 0..self.spec.replicas {
            let name = format!("old-{index}");
            self.management.inherit(&name);
            let mut fleet = self.fleet();
            fleet.add(&name, false).is_up = true;
            fleet.enrol(index, false);
            fleet.bootstraps = 1;
        }
        self.look();
        self.play_core();
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Spec)) {
        change(&mut self.spec);
        self.management.set_spec(self.spec);
    }

    pub fn delete(&mut self, machine: &str) {
        self.management.delete(machine);
        self.look();
    }

    /// Someone strips the Machine's finalizer and hook, and its node goes at once.
    pub fn force_delete(&mut self, machine: &str) {
        self.fleet().nodes.retain(|node| node.name != machine);
        self.management.finish(machine);
        self.look();
    }

    pub fn kill(&self, name: &str) {
        let mut fleet = self.fleet();
        let node = fleet.node(name);
        (node.is_up, node.is_lost) = (false, true);
    }

    pub fn lose_status(&mut self) {
        self.management.lose_status();
        self.reports.clear();
    }

    /// One pass, which may be the host's last after `life` calls and writes.
    pub fn pass(&mut self, life: Option<usize>) -> bool {
        self.fleet().life = life;
        self.fleet().nodes.iter_mut().for_each(|node| node.was_missed = false);
        let before = self.machines.len();
        let is_at_rest = self.management.pass();
        self.look();
        if self.machines.len() > before.max(self.spec.replicas + self.spec.surge) {
            self.fleet().note("a Machine was created beyond replicas + maxSurge");
        }
        is_at_rest
    }

    /// Lets everything but the provider take a step.
    pub fn tick(&mut self) {
        self.management.advance(TICK);
        self.fleet().tick();
        self.play_core();
    }

    /// Whether there is nothing left for anyone to do.
    pub fn is_converged(&self) -> bool {
        let fleet = self.fleet();
        let is_fine = |machine: &Seen| !machine.is_deleting && !machine.is_outdated;
        [self.machines.len(), fleet.members.len(), fleet.nodes.len()] == [self.spec.replicas; 3]
            && self.machines.iter().all(is_fine)
            && fleet.nodes.iter().all(|node| fleet.is_voting(node))
    }

    fn look(&mut self) {
        self.machines = self.management.machines();
        let mut fleet = self.fleet.borrow_mut();
        for machine in &self.machines {
            match fleet.nodes.iter_mut().find(|node| node.name == machine.name) {
                Some(node) => node.may_go = machine.is_deleting,
                None => drop(fleet.add(&machine.name, machine.is_init)),
            }
        }
    }

    fn play_core(&mut self) {
        let mut fleet = self.fleet.borrow_mut();
        let mut has_finished = false;
        for machine in &self.machines {
            if fleet.rng.u8(..) < self.sloth {
                continue;
            }
            let name = &machine.name;
            if machine.is_deleting && !machine.is_hooked {
                fleet.destroy(name);
                self.management.finish(name);
                has_finished = true;
                continue;
            }
            let index = fleet.nodes.iter().position(|node| node.name == *name).unwrap();
            let node = &mut fleet.nodes[index];
            node.is_booting = !node.is_up;
            node.is_up = !node.is_lost;

            let known = self.reports.iter().position(|(known, _)| known == name);
            let old = known.map(|known| self.reports[known].1).unwrap_or_default();
            let (node, quirks) = (&fleet.nodes[index], self.quirks);
            let holds = quirks.lists_virtual_ip && fleet.holder() == Some(index);
            let report = Report {
                addresses: [
                    old.addresses[0].or(holds.then_some(VIRTUAL_IP)),
                    Some(node.peer).filter(|_| !quirks.hides_peer_address),
                    Some(node.external),
                ],
                is_well_named: !quirks.has_odd_names,
                has_node: old.has_node || (fleet.is_voting(node) && fleet.has_quorum()),
                is_marked: node.is_lost && self.checks_health,
                is_drained: machine.is_deleting,
            };
            if report != old {
                self.management.report(name, &report);
                known.map(|known| self.reports.swap_remove(known));
                self.reports.push((name.clone(), report));
            }
        }
        drop(fleet);
        if has_finished {
            self.look();
        }
    }
}
