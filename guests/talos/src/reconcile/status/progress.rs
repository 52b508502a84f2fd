//! What came of a pass's action, in words.

use capstan_capi::Halt;
use capstan_sdk::{Context, Resource, code};

use crate::api::TalosConfig;
use crate::plane::{Action, Change, Failure};
use crate::reconcile::kinds::Machine;
use crate::reconcile::parts::CLONING_FAILED;

const PROGRESSING: &str = "Progressing";

/// The reasons that also go into `MachinesCreated`.
pub const CREATION_FAILURES: [&str; 3] = [CLONING_FAILED, CONFIG_FAILED, MACHINE_FAILED];
const CONFIG_FAILED: &str = "BootstrapTemplateCloningFailed";
const MACHINE_FAILED: &str = "MachineGenerationFailed";

pub struct Progress {
    pub changes: Vec<Change>,
    /// Why the control plane is not yet as its spec asks.
    pub halt: Option<Halt>,
    /// The call failed, or the write that is being tried again did.
    pub has_failed: bool,
}

impl Progress {
    pub fn of(cx: &Context, action: &Action, changes: Vec<Change>) -> Self {
        let refusal = refusal(cx).filter(|_| !changes.is_empty());
        let doing = |what: String| Some(Halt::waiting(PROGRESSING, what));
        let halt = match action {
            Action::Rest => None,
            Action::Wait(halt) => Some(halt.clone()),
            Action::Bootstrap(_) => doing("starting etcd".into()),
            Action::Remove { id, .. } => doing(format!("removing member {id:016x} from etcd")),
            Action::Write(changes) => doing(changes.first().map(describe).unwrap_or_default()),
        };
        Self { has_failed: refusal.is_some(), halt: refusal.or(halt), changes }
    }

    pub fn failed(action: &Action, failure: &Failure) -> Self {
        let reason =
            if matches!(action, Action::Bootstrap(_)) { "WaitingForTalosBoot" } else { "EtcdRemovalFailed" };
        Self { changes: Vec::new(), halt: Some(Halt::waiting(reason, &failure.cause)), has_failed: true }
    }
}

/// The last plan's failure, if trying again is unlikely to help.
fn refusal(cx: &Context) -> Option<Halt> {
    let is_lasting =
        |code| [code::DENIED, code::FORBIDDEN, code::INVALID, code::UNKNOWN_KIND].contains(&code);
    let write = cx.failed_write().filter(|write| is_lasting(write.error.code()))?;
    let reason = match (&*write.operation, &*write.kind) {
        ("create", TalosConfig::KIND) => CONFIG_FAILED,
        ("create", Machine::KIND) => MACHINE_FAILED,
        ("create", _) => CLONING_FAILED,
        _ => "WriteFailed",
    };
    Some(Halt::invalid(reason, write.to_string()))
}

fn describe(change: &Change) -> String {
    match change {
        Change::CreateDraft { name, .. } | Change::CreateInfrastructure(name) => {
            format!("creating Machine {name}")
        }
        Change::DeleteMachine(name) | Change::NoteMember(name, _) | Change::Unhook(name) => {
            format!("letting go of Machine {name}")
        }
        Change::DeleteInfrastructure(name) => format!("discarding the parts of Machine {name}"),
        _ => "updating annotations".into(),
    }
}
