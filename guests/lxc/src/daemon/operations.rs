//! What the daemon does in the background.

use std::collections::BTreeMap;

use capstan_sdk::Context;
use serde::Deserialize;
use serde_json::{Value, json};

use super::instances::path;
use super::{Daemon, escape, failure, or_default};
use crate::stop::{Step, Stop};

/// Less than the limit on a call.
const COMMAND_SECONDS: u32 = 20;
/// Status codes from here on mean that an operation is over.
const SUCCESS: u16 = 200;

/// The operations that change whether an instance exists or runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Create,
    Start,
    Stop,
    Delete,
}

impl Task {
    const ALL: [Self; 4] = [Self::Create, Self::Start, Self::Stop, Self::Delete];

    /// The API gives an operation's type in no other form.
    fn description(self) -> &'static str {
        match self {
            Self::Create => "Creating instance",
            Self::Start => "Starting instance",
            Self::Stop => "Stopping instance",
            Self::Delete => "Deleting instance",
        }
    }

    pub fn under_way(self, name: &str) -> Stop {
        Stop::Working(format!("{} {name}", self.description().to_lowercase()))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Operation {
    description: String,
    status_code: u16,
    err: String,
    #[serde(deserialize_with = "or_default")]
    resources: BTreeMap<String, Option<Vec<String>>>,
    metadata: Value,
}

/// One instance's operations that are running, or ended a moment ago.
pub struct Activity<'a> {
    name: &'a str,
    operations: Vec<Operation>,
}

impl Activity<'_> {
    /// Stops the pass while any task is running.
    pub fn ensure_idle(&self) -> Step<()> {
        let is_running = |task: &Task| self.of(*task).any(|operation| operation.status_code < SUCCESS);
        Task::ALL.into_iter().find(is_running).map_or(Ok(()), |task| Err(task.under_way(self.name)))
    }

    /// Stops the pass if this task has just failed, so that the cause is shown before another try.
    pub fn ensure_no_failure(&self, task: Task) -> Step<()> {
        let Some(failed) = self.of(task).find(|operation| operation.status_code > SUCCESS) else {
            return Ok(());
        };
        Err(Stop::Setback(format!("{} failed: {}", task.under_way(self.name).message(), failed.err)))
    }

    fn of(&self, task: Task) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(move |operation| operation.description == task.description())
    }
}

impl Daemon {
    /// Ask this before asking for the instance: a create that ends in between is then seen by one.
    pub fn activity<'a>(&self, cx: &mut Context, name: &'a str) -> Step<Activity<'a>> {
        type ByStatus = Option<BTreeMap<String, Vec<Operation>>>;
        let by_status = self.get::<ByStatus>(cx, "/operations?recursion=1")?.flatten().unwrap_or_default();
        let own = format!("/1.0{}", path(name, ""));
        let is_about_it = |operation: &Operation| {
            let mut urls = operation.resources.get("instances").into_iter().flatten().flatten();
            urls.any(|url| url.split('?').next() == Some(&own))
        };
        Ok(Activity { name, operations: by_status.into_values().flatten().filter(is_about_it).collect() })
    }

    /// Runs a short command. Only an exit code of 0 is a success.
    pub fn run(&self, cx: &mut Context, name: &str, command: &[&str]) -> Step<()> {
        let request = json!({"command": command, "wait-for-websocket": false});
        let started = self.call(cx, "POST", &path(name, "/exec"), &request)?;
        let id = escape(started["id"].as_str().unwrap_or_default());
        let ended = self.get::<Operation>(cx, &format!("/operations/{id}/wait?timeout={COMMAND_SECONDS}"))?;
        let cause = match ended.as_ref().map(|ended| (ended.metadata["return"].as_i64(), &ended.err)) {
            Some((Some(0), error)) if error.is_empty() => return Ok(()),
            Some((_, error)) if !error.is_empty() => format!("failed: {error}"),
            Some((Some(code), _)) => format!("exited with {code}"),
            Some((None, _)) => format!("did not end in {COMMAND_SECONDS} s"),
            None => "left no result".into(),
        };
        Err(failure(format!("{} in {name} {cause}", command.join(" "))))
    }
}
