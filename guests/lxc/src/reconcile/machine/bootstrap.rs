//! Following cloud-init, and taking the bootstrap data back when it is done.

use std::collections::BTreeMap;

use capstan_sdk::{Condition, ConditionStatus, Context, Level, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::INSTANCE;
use super::scope::Scope;
use crate::api::{InstanceType, LxcMachine};
use crate::daemon::{COMPLAINT, Daemon};
use crate::reconcile::report::{During, Outcome, Reporter, Stage};
use crate::render::{USER_DATA, kind};
use crate::stop::{Step, Stop, invalid};

pub const STAGE: Stage = Stage {
    aborted: "BootstrapFailed",
    ..Stage::plain("BootstrapSucceeded", "Bootstrapping", "Bootstrapping")
};

const STATUS: &str = "/var/lib/cloud/data/status.json";
/// How long files may stay unreadable. A virtual machine's are until its agent runs, if it has one.
const PATIENCE_SECONDS: i64 = 300;

const INSTANCE_ID: &str = "volatile.cloud-init.instance-id";
const SAVED_INSTANCE_ID: &str = "user.capstan.instance-id";
const PASSING_INSTANCE_ID: &str = "00000000-0000-4000-8000-000000000000";

enum Verdict {
    Succeeded,
    Unknown(String),
}

pub fn follow(cx: &mut Context, scope: &Scope, object: &mut LxcMachine, report: &Reporter) -> Outcome<()> {
    if !scope.settings.cloud_init_check {
        object.status.progress.conditions.remove(STAGE.condition);
        return Ok(());
    }
    if object.status.progress.conditions.is_true(STAGE.condition) {
        return Ok(());
    }
    match check(cx, &scope.daemon, object).during(&STAGE)? {
        Verdict::Succeeded => {
            if scope.settings.erase_bootstrap_data {
                erase(cx, &scope.daemon, object.name()).during(&STAGE)?;
            }
            report.passed(&mut object.status.progress, &STAGE);
        }
        Verdict::Unknown(cause) => {
            let unknown = Condition::new(STAGE.condition, ConditionStatus::Unknown);
            report.set(
                &mut object.status.progress,
                unknown.reason("BootstrappingUnknownStatus").message(cause),
            );
        }
    }
    Ok(())
}

fn check(cx: &mut Context, daemon: &Daemon, object: &LxcMachine) -> Step<Verdict> {
    let name = object.name();
    let runner =
        if object.spec.instance_type == InstanceType::Kind { kind::SCRIPT } else { "/etc/cloud/cloud.cfg" };
    let read = daemon.read_file(cx, name, STATUS).and_then(|status| match status {
        Some(bytes) => Ok(Some(bytes)),
        None if daemon.read_file(cx, name, runner)?.is_some() => {
            Err(Stop::Booting("cloud-init has not started".into()))
        }
        None => Ok(None),
    });
    let cause = match read {
        Ok(None) => return Ok(Verdict::Unknown("the image has no cloud-init".into())),
        Ok(Some(bytes)) => match serde_json::from_slice::<StatusFile>(&bytes) {
            Ok(file) => return file.judge(name).map(|()| Verdict::Succeeded),
            Err(_) => format!("{STATUS} is not a status of cloud-init's"),
        },
        Err(Stop::Failed(error)) if error.code() == COMPLAINT => error.message().into(),
        Err(stop) => return Err(stop),
    };
    let launched =
        object.status.progress.conditions.get(INSTANCE.condition).and_then(|c| c.last_transition_time);
    match launched.map_or(0, |time| cx.now().as_second() - time.as_second()) {
        ..PATIENCE_SECONDS => Err(Stop::Booting(cause)),
        _ => Ok(Verdict::Unknown(cause)),
    }
}

#[derive(Deserialize)]
struct StatusFile {
    v1: BTreeMap<String, Value>,
}

impl StatusFile {
    /// The errors themselves stay on the machine, since they may quote the bootstrap data.
    fn judge(&self, name: &str) -> Step<()> {
        let has_errors = |stage: &Value| stage["errors"].as_array().is_some_and(|errors| !errors.is_empty());
        if let Some((stage, _)) = self.v1.iter().find(|(_, stage)| has_errors(stage)) {
            return invalid(format!("cloud-init failed in the stage {stage}; see {STATUS} in {name}"));
        }
        // `stage` is null between stages too.
        let is_idle = self.v1.get("stage").is_none_or(Value::is_null);
        match self.v1.get("modules-final").is_some_and(|last| last["finished"].is_number()) && is_idle {
            true => Ok(()),
            false => Err(Stop::Booting("cloud-init is running".into())),
        }
    }
}

/// The data holds the cluster's keys or a join token, and anyone who may see the instance could read it.
///
/// The daemon answers a change to it with a new instance ID, which would make cloud-init set the machine
/// up again at its next boot. So the old ID is noted in the same request, and then put back.
///
/// A restricted project forbids putting it back. So the first request changes the ID too, and is refused whole.
fn erase(cx: &mut Context, daemon: &Daemon, name: &str) -> Step<()> {
    let Some(config) = daemon.instance(cx, name)?.map(|instance| instance.config) else { return Ok(()) };
    let mut saved = config.get(SAVED_INSTANCE_ID);
    if config.contains_key(USER_DATA) {
        let id = saved.or(config.get(INSTANCE_ID));
        let change = match id {
            Some(id) => json!({USER_DATA: "", SAVED_INSTANCE_ID: id, INSTANCE_ID: PASSING_INSTANCE_ID}),
            None => json!({USER_DATA: ""}),
        };
        match daemon.configure(cx, name, change) {
            Ok(()) => saved = id,
            // That must not cost a working machine.
            Err(stop) if is_refusal(&stop) => {
                cx.log(
                    Level::Warn,
                    "the daemon refused to erase the bootstrap data",
                    &[("error", stop.message())],
                );
            }
            Err(stop) => return Err(stop),
        }
    }
    saved.map_or(Ok(()), |id| daemon.configure(cx, name, json!({INSTANCE_ID: id, SAVED_INSTANCE_ID: ""})))
}

/// The daemon reports a project's restriction with the status 500.
fn is_refusal(stop: &Stop) -> bool {
    match stop {
        Stop::Failed(error) => error.code() == COMPLAINT,
        _ => true,
    }
}
