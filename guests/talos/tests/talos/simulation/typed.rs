//! The objects as a [`ControlPlane`] and nothing more, with bugs that can be put between it and the provider.

use std::time::Duration;

use capstan_talos::plane::*;

use super::history::SharedFleet;
use crate::fleet::Fleet;
use crate::world::{GRACE, Management, Report, Seen, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    LetsGoAtOnce,
    TrustsEveryMember,
    TrustsOnlyTheStatus,
    MissesTheNewestMachine,
    TakesStrangersForDead,
    DoesNotRelay,
    ForgetsInfrastructure,
    NeverCountsAsDead,
}

pub struct Typed {
    plane: ControlPlane,
    configs: Vec<String>,
    infrastructure: Vec<String>,
    serial: usize,
    revision: usize,
    fleet: SharedFleet,
    bug: Option<Bug>,
}

impl Typed {
    pub fn new(fleet: SharedFleet, bug: Option<Bug>) -> Self {
        let plane = ControlPlane {
            desired: Ok(Desired { replicas: 1, surge: 1, rolls: true, has_init: false }),
            machines: Vec::new(),
            domains: Vec::new(),
            // As when the endpoint is a name, so that nothing gives the virtual IP away.
            endpoint: None,
            bootstrap: Bootstrap::Unknown,
            is_reported_started: false,
            has_answered: false,
            drafts: Vec::new(),
            next_name: "m0".into(),
            is_next_name_taken: false,
            has_counted: false,
            orphan: None,
            grace: if bug == Some(Bug::NeverCountsAsDead) { Duration::MAX } else { GRACE },
            remediates: false,
            is_releasing: false,
        };
        Self { plane, configs: Vec::new(), infrastructure: Vec::new(), serial: 0, revision: 0, fleet, bug }
    }

    fn machine(&mut self, name: &str) -> &mut Machine {
        self.plane.machines.iter_mut().find(|machine| machine.name == name).unwrap()
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Record(record) => self.plane.bootstrap = record,
            Change::Forget => unreachable!("nothing is released"),
            Change::Count => {
                self.serial += 1;
                self.plane.next_name = format!("m{}", self.serial);
            }
            Change::CreateDraft { name, is_init } => {
                self.configs.push(name.clone());
                self.plane.drafts.push(Draft { name, is_init, fit: Fit::Current });
            }
            Change::CreateInfrastructure(name) if self.infrastructure.contains(&name) => {}
            Change::CreateInfrastructure(name) => self.infrastructure.push(name),
            Change::CreateMachine { name, domain, is_hooked } => {
                let is_init = self.plane.drafts.iter().any(|draft| draft.name == name && draft.is_init);
                self.plane.machines.push(Machine { name, domain, is_hooked, is_init, ..Machine::default() });
            }
            Change::Seal(name) => self.plane.drafts.retain(|draft| draft.name != name),
            Change::DeleteInfrastructure(_) if self.bug == Some(Bug::ForgetsInfrastructure) => {}
            Change::DeleteInfrastructure(name) => self.infrastructure.retain(|other| *other != name),
            Change::DeleteDraft(name) => {
                self.plane.drafts.retain(|draft| draft.name != name);
                self.configs.retain(|other| *other != name);
            }
            Change::DeleteMachine(name) => {
                self.delete(&name);
                self.machine(&name).is_hooked =
                    self.bug != Some(Bug::LetsGoAtOnce) && self.machine(&name).is_hooked;
            }
            Change::Hook(name) => self.machine(&name).is_hooked = true,
            Change::NoteMember(name, id) => self.machine(&name).leaving_member = Some(id),
            Change::Unhook(name) => self.machine(&name).is_hooked = false,
        }
    }

    fn think(&self, fleet: &mut Fleet) -> (Survey, Action) {
        let mut stale = None;
        if self.bug == Some(Bug::MissesTheNewestMachine)
            && self.plane.machines.last().is_some_and(|it| it.addresses.is_empty())
        {
            stale.insert(self.plane.clone()).machines.pop();
        }
        let plane = stale.as_ref().unwrap_or(&self.plane);
        let mut survey = Survey::take(plane, fleet);
        self.distort(&mut survey);
        let mut action = decide(plane, &survey);
        if self.bug == Some(Bug::TrustsOnlyTheStatus) && !plane.is_reported_started && survey.members.is_err()
        {
            for node in &survey.nodes {
                if let Presence::Blank(route) = node.presence {
                    action = Action::Bootstrap(route);
                }
            }
        }
        (survey, action)
    }

    fn distort(&self, survey: &mut Survey) {
        let Some(bug) = self.bug else { return };
        for member in survey.members.iter_mut().flatten() {
            let first_address = member.machine.and_then(|index| self.plane.machines[index].addresses.first());
            match (bug, first_address) {
                (Bug::TrustsEveryMember, Some(&address)) => {
                    member.route = member.route.or(Some(Route::direct(address)))
                }
                (Bug::DoesNotRelay, Some(&address)) => {
                    member.route = member.route.map(|_| Route::direct(address))
                }
                (Bug::TakesStrangersForDead, None) => member.route = None,
                _ => {}
            }
        }
    }
}

impl Management for Typed {
    fn pass(&mut self) -> bool {
        let fleet = self.fleet.clone();
        let fleet = &mut *fleet.borrow_mut();
        self.plane.is_next_name_taken = self.configs.contains(&self.plane.next_name);
        let (survey, action) = self.think(fleet);
        let has_started = has_started(&self.plane, &survey);

        // A write may fail, or take effect and seem to fail. Either ends the plan.
        for change in action.perform(fleet).unwrap_or_default() {
            if !fleet.lives() || fleet.rng.u8(..) < fleet.loss {
                return false;
            }
            self.apply(change);
        }
        for index in 0..survey.nodes.len() {
            let timer = &mut self.plane.machines[index].down_for;
            let is_down = survey.is_down(index) == Some(true);
            if is_down != timer.is_some() && fleet.lives() && fleet.rng.u8(..) >= fleet.loss {
                *timer = is_down.then_some(Duration::ZERO);
            }
        }
        if fleet.lives() {
            self.plane.is_reported_started = has_started;
            self.plane.orphan = survey.orphan(&self.plane).map(|&Member { id, .. }| {
                self.plane
                    .orphan
                    .filter(|timed| timed.id == id)
                    .unwrap_or(Orphan { id, down_for: Duration::ZERO })
            });
        }
        action == Action::Rest
    }

    fn advance(&mut self, time: Duration) {
        let age = |timer: Option<&mut Duration>| timer.into_iter().for_each(|timer| *timer += time);
        age(self.plane.orphan.as_mut().map(|orphan| &mut orphan.down_for));
        for machine in &mut self.plane.machines {
            age(machine.down_for.as_mut());
            age(machine.deletion.as_mut().map(|deletion| &mut deletion.age));
        }
    }

    fn set_spec(&mut self, Spec { replicas, surge, rolls, has_init, remediates, revision }: Spec) {
        self.plane.desired = Ok(Desired { replicas, surge, rolls, has_init });
        self.plane.remediates = remediates;
        if std::mem::replace(&mut self.revision, revision) != revision {
            self.plane.machines.iter_mut().for_each(|machine| machine.drift = Some("version"));
            self.plane.drafts.iter_mut().for_each(|draft| draft.fit = Fit::Stale);
        }
    }

    fn machines(&self) -> Vec<Seen> {
        let seen = |machine: &Machine| Seen {
            name: machine.name.clone(),
            is_deleting: machine.deletion.is_some(),
            is_hooked: machine.is_hooked,
            is_init: machine.is_init,
            is_outdated: machine.drift.is_some(),
        };
        self.plane.machines.iter().map(seen).collect()
    }

    fn parts(&self) -> usize {
        self.configs.len() + self.infrastructure.len()
    }

    fn inherit(&mut self, name: &str) {
        self.plane.is_reported_started = true;
        self.plane.machines.push(Machine { name: name.into(), ..Machine::default() });
        self.configs.push(name.into());
        self.infrastructure.push(name.into());
    }

    fn report(&mut self, name: &str, report: &Report) {
        let machine = self.machine(name);
        machine.addresses = report.addresses.into_iter().flatten().collect();
        machine.hostnames = vec![if report.is_well_named { name.into() } else { format!("odd-{name}") }];
        (machine.has_node, machine.is_marked) = (report.has_node, report.is_marked);
        if let Some(deletion) = &mut machine.deletion {
            deletion.is_drained = report.is_drained;
        }
    }

    fn delete(&mut self, name: &str) {
        self.machine(name).deletion.get_or_insert(Deletion { age: Duration::ZERO, is_drained: false });
    }

    fn finish(&mut self, name: &str) {
        self.plane.machines.retain(|machine| machine.name != name);
        self.plane.drafts.retain(|draft| draft.name != name);
        self.configs.retain(|other| other != name);
        self.infrastructure.retain(|other| other != name);
    }

    fn lose_status(&mut self) {
        (self.plane.is_reported_started, self.plane.orphan) = (false, None);
        for machine in &mut self.plane.machines {
            (machine.addresses, machine.hostnames, machine.down_for) = Default::default();
            (machine.has_node, machine.is_marked) = (false, false);
            machine.deletion.iter_mut().for_each(|deletion| deletion.is_drained = false);
        }
    }
}
