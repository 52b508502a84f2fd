//! Takes an instance one step toward running, or toward gone.
//!
//! Whether a step worked is judged by the instance, never by an operation: those are soon forgotten.

use std::net::IpAddr;

use capstan_sdk::{Context, code};

use crate::daemon::{ABSENT, Daemon, File, Instance, State, Task};
use crate::render::{Blueprint, Edit, Tags};
use crate::stop::{Step, Stop};

const ADDRESS_PATIENCE_SECONDS: i64 = 60;

/// An instance's name, and whose it must be. Names are shared by all who use the daemon's project.
#[derive(Clone)]
pub struct Claim<'a> {
    pub daemon: &'a Daemon,
    pub name: String,
    pub tags: Tags,
}

/// What a blueprint is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Start,
}

impl Claim<'_> {
    /// The instance, unless it is absent or another's.
    pub fn find(&self, cx: &mut Context) -> Step<Option<(Instance, State)>> {
        let own = self.daemon.instance(cx, &self.name)?.filter(|instance| self.tags.mark(&instance.config));
        let Some(instance) = own else { return Ok(None) };
        Ok(self.daemon.state(cx, &self.name)?.map(|state| (instance, state)))
    }

    /// Its addresses, of which there is at least one, once it runs.
    pub fn launch(
        &self,
        cx: &mut Context,
        blueprint: impl FnOnce(&mut Context, Purpose) -> Step<Blueprint>,
    ) -> Step<Vec<IpAddr>> {
        let Self { daemon, name, tags } = self;
        let activity = daemon.activity(cx, name)?;
        activity.ensure_idle()?;
        let Some(instance) = daemon.instance(cx, name)? else {
            activity.ensure_no_failure(Task::Create)?;
            // The Go provider would start a half-made instance without its files.
            if cx.is_releasing() {
                return Err(Stop::Waiting(
                    "Releasing",
                    format!("{name} is left for the next controller to create"),
                ));
            }
            let blueprint = blueprint(cx, Purpose::Create)?;
            self.create(cx, &blueprint)?;
            return Err(Task::Create.under_way(name));
        };
        if !tags.mark(&instance.config) {
            return Err(Stop::Refused(format!("an instance named {name} exists, and is not this cluster's")));
        }
        let state = daemon.state(cx, name)?.ok_or_else(|| Task::Delete.under_way(name))?;
        match state.status.as_str() {
            "Running" => self.addresses(cx, &instance, &state),
            "Stopped" => {
                activity.ensure_no_failure(Task::Start)?;
                let blueprint = blueprint(cx, Purpose::Start)?;
                self.furnish(cx, &blueprint)?;
                daemon.begin_start(cx, name)?;
                Err(Task::Start.under_way(name))
            }
            other => Err(Stop::Setback(format!("instance {name} has the status {other}"))),
        }
    }

    /// Succeeds once there is no such instance of ours, and none is being made.
    pub fn remove(&self, cx: &mut Context) -> Step<()> {
        let Self { daemon, name, .. } = self;
        let activity = daemon.activity(cx, name)?;
        activity.ensure_idle()?;
        let Some((_, state)) = self.find(cx)? else { return Ok(()) };
        let task = if state.pid > 0 || state.is_running() { Task::Stop } else { Task::Delete };
        activity.ensure_no_failure(task)?;
        match task {
            Task::Stop => daemon.begin_stop(cx, name)?,
            _ => daemon.begin_delete(cx, name)?,
        }
        Err(task.under_way(name))
    }

    fn create(&self, cx: &mut Context, blueprint: &Blueprint) -> Step<()> {
        match self.daemon.begin_create(cx, &blueprint.request(&self.name, &self.tags), &blueprint.target) {
            Err(Stop::Failed(error)) if error.code() == ABSENT => match blueprint.image.unknown_prefix() {
                Some(hint) => Err(Stop::Refused(format!("{error}; {hint}"))),
                None => Err(error.into()),
            },
            // The daemon may be at it all the same, and the next pass will see.
            Err(Stop::Failed(error)) if error.code() == code::TIMEOUT => Ok(()),
            outcome => outcome,
        }
    }

    /// Every step is safe to repeat, and all are repeated until a start succeeds.
    fn furnish(&self, cx: &mut Context, blueprint: &Blueprint) -> Step<()> {
        let Self { daemon, name, .. } = self;
        daemon.add_templates(cx, name, &blueprint.templates)?;
        for file in &blueprint.files {
            daemon.write_file(cx, name, file)?;
        }
        for Edit { path, mode, from, to } in &blueprint.edits {
            let content = daemon.read_file(cx, name, path)?.unwrap_or_default();
            if let Some(text) = str::from_utf8(&content).ok().filter(|text| text.contains(from)) {
                daemon.write_file(cx, name, &File::plain(path, *mode, text.replace(from, to)))?;
            }
        }
        Ok(())
    }

    fn addresses(&self, cx: &Context, instance: &Instance, state: &State) -> Step<Vec<IpAddr>> {
        let (name, addresses) = (&self.name, state.addresses());
        let uptime = instance.last_used_at.map_or(0, |start| cx.now().as_second() - start.as_second());
        match addresses.is_empty() {
            false => Ok(addresses),
            true if uptime < ADDRESS_PATIENCE_SECONDS => {
                Err(Stop::Working(format!("{name} has no address yet")))
            }
            true => Err(Stop::Setback(format!("{name} is running, but gets no address; check its network"))),
        }
    }
}
