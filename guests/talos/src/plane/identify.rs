//! Which Machine each member of etcd runs on.

use super::{Listed, Machine};

/// The surest first. A Machine's `Hostname` address need not be what Talos calls the node.
const CLUES: [fn(&Listed, &Machine) -> bool; 3] = [by_peer_address, by_name, by_short_name];

/// For each member, the index of its Machine. A clue counts only if it fits one Machine, and a Machine
/// gets one member.
pub fn identify(members: &[Listed], machines: &[Machine]) -> Vec<Option<usize>> {
    let mut owners = vec![None; members.len()];
    for clue in CLUES {
        for (index, member) in members.iter().enumerate() {
            if owners[index].is_some() {
                continue;
            }
            let fits = |at: &usize| clue(member, &machines[*at]) && !owners.contains(&Some(*at));
            let mut fitting = (0..machines.len()).filter(fits);
            if let (Some(only), None) = (fitting.next(), fitting.next()) {
                owners[index] = Some(only);
            }
        }
    }
    owners
}

fn by_peer_address(member: &Listed, machine: &Machine) -> bool {
    member.peers.iter().any(|peer| machine.addresses.contains(peer))
}

fn by_name(member: &Listed, machine: &Machine) -> bool {
    machine.hostnames.iter().any(|name| same(name, &member.hostname))
}

fn by_short_name(member: &Listed, machine: &Machine) -> bool {
    machine.hostnames.iter().any(|name| same(short(name), short(&member.hostname)))
}

fn short(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn same(left: &str, right: &str) -> bool {
    !left.is_empty() && left.eq_ignore_ascii_case(right)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(hostname: &str, peer: u8) -> Listed {
        Listed { id: 0, hostname: hostname.into(), peers: vec![[192, 0, 2, peer].into()], is_learner: false }
    }

    fn machine(hostname: &str, address: u8) -> Machine {
        let addresses = vec![[192, 0, 2, address].into()];
        Machine { hostnames: vec![hostname.into()], addresses, ..Machine::default() }
    }

    #[test]
    fn the_peer_address_outranks_a_name() {
        let machines = [machine("a", 1), machine("b", 2)];
        assert_eq!(identify(&[member("b", 1), member("a", 9)], &machines), [Some(0), None]);
    }

    #[test]
    fn names_match_without_case_or_domain_but_never_two_machines() {
        let machines =
            [machine("CP.east", 1), machine("cp.west", 2), machine("x.example", 3), machine("", 4)];
        assert_eq!(
            identify(&[member("cp", 7), member("X", 8), member("", 9)], &machines),
            [None, Some(2), None]
        );
        assert_eq!(identify(&[member("cp.east", 7)], &machines), [Some(0)]);
    }
}
