//! One history.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;

use crate::fleet::{Fleet, Node};
use crate::world::{Management, Quirks, Spec, World};

pub type SharedFleet = Rc<RefCell<Fleet>>;

const STORMY_TICKS: usize = 20;
const MAX_CALM_TICKS: usize = 200;

#[derive(Debug, Default)]
pub struct Tally {
    pub passes: usize,
    pub crashes: usize,
    pub faults: usize,
    pub removals: usize,
}

pub fn run<M: Management>(
    seed: u64,
    build: impl FnOnce(SharedFleet) -> M,
    tally: &mut Tally,
    is_loud: bool,
) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let mut world = begin(&mut rng, build);
    let check = |world: &World<M>, event: &str| {
        let mut fleet = world.fleet();
        if is_loud {
            println!(
                "{event}\n  {:?}\n  {:?}\n  {:?}\n  {:?}",
                world.spec, world.machines, fleet.nodes, fleet.members
            );
        }
        fleet.harm.take().map_or(Ok(()), Err)
    };

    for _ in 0..STORMY_TICKS {
        let fault = strike(&mut world, &mut rng);
        tally.faults += usize::from(fault.is_some());
        check(&world, fault.unwrap_or("no fault"))?;
        for _ in 0..rng.usize(1..=2) {
            let life = (rng.u8(..4) == 0).then(|| rng.usize(..2 * world.machines.len() + 5));
            world.pass(life);
            tally.passes += 1;
            tally.crashes += usize::from(life.is_some() && world.fleet().life == Some(0));
            check(&world, "pass")?;
        }
        world.tick();
    }

    world.sloth = 0;
    world.fleet().loss = 0;
    for _ in 0..MAX_CALM_TICKS {
        mend(&mut world);
        let is_at_rest = world.pass(None);
        tally.passes += 1;
        check(&world, "calm pass")?;
        if is_at_rest && world.is_converged() {
            tally.removals += world.fleet().removals;
            let extra = world.management.parts() - 2 * world.machines.len();
            return if extra == 0 { Ok(()) } else { Err(format!("{extra} objects leaked")) };
        }
        world.tick();
    }
    Err("it did not converge".into())
}

fn begin<M: Management>(rng: &mut Rng, build: impl FnOnce(SharedFleet) -> M) -> World<M> {
    let is_inherited = rng.u8(..3) != 0;
    let mut spec =
        Spec { has_init: !is_inherited && rng.u8(..4) == 0, remediates: rng.bool(), ..Spec::of(1) };
    resize(&mut spec, rng);
    let mut world = World::new(spec, build);
    // With neither its address nor its name, a member cannot be told. Another test has that.
    let blur = rng.u8(..5);
    world.quirks = Quirks {
        lists_virtual_ip: rng.u8(..3) == 0,
        hides_peer_address: blur == 0,
        has_odd_names: blur == 1,
    };
    world.fleet().has_private_peers = rng.u8(..5) == 0;
    world.fleet().rng = rng.fork();
    if is_inherited {
        world.inherit();
    }
    world.fleet().loss = [0, 4, 24][rng.usize(..3)];
    world.sloth = [0, 64, 128][rng.usize(..3)];
    world
}

fn resize(spec: &mut Spec, rng: &mut Rng) {
    spec.replicas = [1, 1, 1, 3, 3, 3, 3, 5][rng.usize(..8)];
    spec.rolls = rng.u8(..5) != 0;
    spec.surge = usize::from(spec.replicas == 1 || !spec.rolls || rng.u8(..3) != 0);
}

fn strike<M: Management>(world: &mut World<M>, rng: &mut Rng) -> Option<&'static str> {
    let roll = rng.u8(..28);
    let victim = rng.choice(world.fleet().nodes.iter()).map(|node| node.name.clone());
    let is_hooked =
        |name: &str| world.machines.iter().any(|machine| machine.name == name && machine.is_hooked);
    Some(match (roll, victim) {
        (0, _) => {
            world.change(|spec| resize(spec, rng));
            "new replicas and strategy"
        }
        (1, _) => {
            world.change(|spec| spec.revision += 1);
            "a new spec"
        }
        (2, _) => {
            world.lose_status();
            "lost status"
        }
        (3 | 4, Some(name)) if is_hooked(&name) => {
            world.delete(&name);
            "a deleted Machine"
        }
        (5, Some(name)) if is_hooked(&name) && can_spare(world, &name) => {
            world.force_delete(&name);
            "a Machine deleted by force"
        }
        (6, Some(name)) if can_spare(world, &name) => {
            world.kill(&name);
            "a dead node"
        }
        (7 | 8, Some(name)) if is_hooked(&name) => {
            world.fleet().node(&name).is_up = false;
            "a reboot"
        }
        (9, _) if rng.u8(..3) == 0 && world.is_converged() => {
            let mut fleet = world.fleet();
            let node = fleet.add("by-hand", false);
            (node.is_foreign, node.is_up) = (true, true);
            let index = fleet.nodes.len() - 1;
            fleet.enrol(index, false);
            "a member added by hand"
        }
        _ => return None,
    })
}

/// A loss that etcd cannot survive, or of the node that may have started it, is for a person to mend.
fn can_spare<M: Management>(world: &World<M>, name: &str) -> bool {
    let fleet = world.fleet();
    let is_held =
        |node: &Node| world.machines.iter().any(|machine| machine.name == node.name && machine.is_hooked);
    let lasts = |node: &Node| node.name != name && !node.is_lost && (!node.may_go || is_held(node));
    fleet.has_majority(lasts)
        && fleet.nodes.iter().any(|node| !node.is_foreign && lasts(node) && fleet.is_voting(node))
}

/// What is left to people: members that they added, and Machines that the provider may not replace.
fn mend<M: Management>(world: &mut World<M>) {
    let mut fleet = world.fleet();
    if let Some(index) = fleet.nodes.iter().position(|node| node.is_foreign) {
        // Beside a member that it cannot place, the provider may refuse to judge one that is abandoned.
        let Fleet { members, nodes, .. } = &mut *fleet;
        members.retain(|member| nodes.iter().any(|node| node.name == member.hostname));
        let member = fleet.members.iter().position(|member| member.hostname == "by-hand");
        let before = fleet.members.clone();
        member.map(|member| fleet.members.remove(member));
        if fleet.nodes[index].is_lost || !fleet.has_quorum() {
            fleet.members = before;
        }
        if fleet.members.iter().all(|member| member.hostname != "by-hand") {
            fleet.nodes.remove(index);
        }
    }
    let is_lost = |name: &str| fleet.nodes.iter().any(|node| node.is_lost && node.name == name);
    let unwanted = world.machines.iter().find(|machine| {
        let is_ours_to_delete =
            (machine.is_outdated && !world.spec.rolls) || (!world.spec.remediates && is_lost(&machine.name));
        machine.is_hooked && !machine.is_deleting && is_ours_to_delete
    });
    let unwanted = unwanted.map(|machine| machine.name.clone());
    drop(fleet);
    if let Some(name) = unwanted {
        world.delete(&name);
    }
}
