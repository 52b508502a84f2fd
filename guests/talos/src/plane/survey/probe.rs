//! Asks the nodes.
//!
//! An address of a Machine may be a virtual IP that another node holds by now. So any address will do
//! to get the list of members, but a member is asked only at its own peer address: directly, or through
//! the node that gave the list.

use std::net::IpAddr;

use super::{Member, Node, Presence, Survey};
use crate::plane::identify::identify;
use crate::plane::{ControlPlane, EtcdService, Failure, Listed, Route, Services, Talos};

/// After this many silent addresses no further one is tried on a guess, so that the pass ends in time.
const MAX_SILENT: usize = 8;

struct Probe<'a, T> {
    plane: &'a ControlPlane,
    talos: &'a mut T,
    asked: Vec<(Route, Result<Services, Failure>)>,
    /// The address that gave the list, and the IDs in it.
    entry: Option<(IpAddr, Vec<u64>)>,
    dissenter: Option<IpAddr>,
}

pub fn survey(plane: &ControlPlane, talos: &mut impl Talos) -> Survey {
    let mut probe = Probe { plane, talos, asked: Vec::new(), entry: None, dissenter: None };
    let listed = probe.find_entry();
    let owners = identify(&listed, &plane.machines);
    let is_entry_a_peer =
        listed.iter().flat_map(|member| &member.peers).any(|peer| probe.entry() == Some(*peer));

    let mut nodes = vec![None; plane.machines.len()];
    let mut members = Vec::with_capacity(listed.len());
    for (listed, machine) in listed.into_iter().zip(owners) {
        let (route, sick) = probe.member(&listed, machine, is_entry_a_peer);
        if let Some(machine) = machine {
            let presence = if route.is_some() { Presence::Healthy } else { Presence::Ailing };
            nodes[machine] = Some(Node { presence, sick, has_booted: false });
        }
        let Listed { id, hostname, is_learner, .. } = listed;
        members.push(Member { id, hostname, is_learner, machine, route });
    }
    let nodes = nodes.into_iter().enumerate();
    let mut nodes: Vec<_> =
        nodes.map(|(index, node)| node.unwrap_or_else(|| probe.outsider(index))).collect();
    probe.check_boots(&members, &mut nodes);

    let members = match (probe.entry(), probe.dissenter) {
        (None, _) => Err("no node has an etcd that works".into()),
        (Some(one), Some(other)) => Err(format!("the nodes at {one} and {other} list different members")),
        (Some(_), None) => Ok(members),
    };
    Survey { members, nodes }
}

impl<T: Talos> Probe<'_, T> {
    fn entry(&self) -> Option<IpAddr> {
        self.entry.as_ref().map(|(address, _)| *address)
    }

    /// The members, by the first node that lists them.
    fn find_entry(&mut self) -> Vec<Listed> {
        let mut candidates = Vec::new();
        for machine in &self.plane.machines {
            let is_unlikely = machine.deletion.is_some() || machine.down_for.is_some();
            for (index, &address) in machine.addresses.iter().enumerate() {
                // Two at a time, so that a dead Machine with many addresses does not use up the tries.
                candidates.push(((self.plane.endpoint == Some(address), index / 2, is_unlikely), address));
            }
        }
        candidates.sort_by_key(|(rank, _)| *rank);
        for (_, address) in candidates {
            if self.guess(address).is_ok_and(|services| services.etcd == EtcdService::Healthy)
                && let Ok(listed) = self.talos.members(Route::direct(address))
            {
                self.entry = Some((address, ids(&listed)));
                return listed;
            }
        }
        Vec::new()
    }

    /// The way to a member if it is a healthy voter, and its node's failing services.
    fn member(
        &mut self,
        member: &Listed,
        machine: Option<usize>,
        is_entry_a_peer: bool,
    ) -> (Option<Route>, Result<Vec<String>, String>) {
        let addresses = machine.map_or(&[][..], |index| &self.plane.machines[index].addresses);
        let own = member.peers.iter().copied().find(|peer| addresses.contains(peer));
        // If the list came by another network, peer addresses are likely out of reach from here.
        let direct = own.filter(|_| is_entry_a_peer).map(Route::direct);
        let relayed = self.entry().zip(own.or(member.peers.first().copied()));
        let relayed =
            relayed.map(|(dial, peer)| Route { dial, relay_to: Some(peer).filter(|&peer| peer != dial) });

        let mut sick = Err(String::new());
        for route in direct.into_iter().chain(relayed) {
            match self.services(route) {
                Ok(services) => {
                    let is_voting = services.etcd == EtcdService::Healthy && !member.is_learner;
                    let is_healthy = is_voting && self.confirms(route);
                    return (is_healthy.then_some(route), Ok(services.sick));
                }
                Err(failure) => sick = Err(failure.cause),
            }
        }
        if member.peers.is_empty() {
            sick = Err("its member's peer URL has no IP address".into());
        }
        (None, sick)
    }

    /// A Machine that no member is known to run on.
    fn outsider(&mut self, index: usize) -> Node {
        let plane = self.plane;
        let is_shared = |address: &IpAddr| {
            plane.machines.iter().filter(|machine| machine.addresses.contains(address)).nth(1).is_some()
        };
        let mut addresses = plane.machines[index].addresses.clone();
        addresses.retain(|address| !is_shared(address));
        addresses.sort_by_key(|address| plane.endpoint == Some(*address));

        let (mut presence, mut sick) = (Presence::Silent, Err("it has no IP address of its own".to_owned()));
        for (tried, address) in addresses.into_iter().enumerate() {
            let route = Route::direct(address);
            let services = match self.guess(address) {
                Ok(services) => services,
                Err(failure) if tried == 0 => {
                    sick = Err(failure.cause);
                    continue;
                }
                Err(_) => continue,
            };
            sick = Ok(services.sick);
            if services.etcd == EtcdService::Healthy {
                // This may be a virtual IP, so the other addresses are worth asking.
                self.confirms(route);
                presence = Presence::Unlisted;
            } else if services.etcd != EtcdService::Absent
                && let Ok(has_data) = self.talos.has_data(route)
            {
                presence = match (has_data, services.etcd) {
                    (true, _) => Presence::Unlisted,
                    (false, EtcdService::Finished) => Presence::Left,
                    (false, _) => Presence::Blank(route),
                };
                break;
            }
        }
        // Without addresses, it could have joined again unrecognised.
        let machine = &plane.machines[index];
        let is_removed = (machine.leaving_member.zip(self.entry.as_ref()))
            .is_some_and(|(id, (_, ids))| !ids.contains(&id));
        if is_removed && !machine.addresses.is_empty() && !presence.has_no_data() {
            presence = Presence::Left;
        }
        Node { presence, sick, has_booted: false }
    }

    /// Each answer takes a whole deadline, so this waits until nothing else stands in a removal's way.
    fn check_boots(&mut self, members: &[Member], nodes: &mut [Node]) {
        let plane = self.plane;
        let is_calm = nodes.iter().all(|node| node.presence == Presence::Healthy)
            && plane.machines.iter().all(|machine| machine.deletion.is_none());
        if !is_calm || !plane.has_surplus() || plane.is_releasing {
            return;
        }
        for (index, route) in members.iter().filter_map(|member| member.machine.zip(member.route)) {
            if !plane.needs_replacing(&plane.machines[index]) {
                nodes[index].has_booted = self.talos.is_booting(route) == Ok(false);
            }
        }
    }

    /// Whether the node's own etcd works now, and has the same members. Talos's check may be stale.
    fn confirms(&mut self, route: Route) -> bool {
        let Some((entry, expected)) = &self.entry else { return false };
        if route == Route::direct(*entry) {
            return true;
        }
        let Ok(listed) = self.talos.members(route) else { return false };
        let agrees = ids(&listed) == *expected;
        if !agrees {
            self.dissenter = Some(route.target());
        }
        agrees
    }

    /// Tries an address that may lead nowhere.
    fn guess(&mut self, address: IpAddr) -> Result<Services, Failure> {
        let route = Route::direct(address);
        let silent =
            self.asked.iter().filter(|(_, answer)| answer.as_ref().is_err_and(|error| error.is_silence));
        if silent.count() >= MAX_SILENT && self.asked.iter().all(|(asked, _)| *asked != route) {
            return Err(Failure { cause: "too many addresses were silent before".into(), is_silence: true });
        }
        self.services(route)
    }

    fn services(&mut self, route: Route) -> Result<Services, Failure> {
        if let Some((_, answer)) = self.asked.iter().find(|(asked, _)| *asked == route) {
            return answer.clone();
        }
        let answer = self.talos.services(route);
        self.asked.push((route, answer.clone()));
        answer
    }
}

fn ids(members: &[Listed]) -> Vec<u64> {
    let mut ids: Vec<_> = members.iter().map(|member| member.id).collect();
    ids.sort_unstable();
    ids
}
