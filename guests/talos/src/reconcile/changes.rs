//! From a [`Change`] to a write.

use capstan_capi::Step;
use capstan_sdk::{Context, Level, Object, Target};
use serde_json::{Value, json};

use super::scope::Scope;
use super::{marks, parts};
use crate::api::TalosControlPlane;
use crate::plane::Change;

pub fn stage(cx: &mut Context, tcp: &TalosControlPlane, scope: &Scope, change: &Change) -> Step<()> {
    // The core keeps changing these, so their UID is the only precondition.
    let machine = |name| scope.machine(name).map(|machine| machine.target().at_any_version());
    let draft = |name| scope.drafts.iter().find(|draft| draft.name() == name);
    match change {
        // With the resourceVersion, so that two hosts cannot choose two Machines.
        Change::Record(record) => {
            annotate(cx, tcp, json!({marks::BOOTSTRAP: marks::write_bootstrap(record)}))
        }
        Change::Forget => annotate(cx, tcp, json!({marks::BOOTSTRAP: null, marks::SERIAL: null})),
        Change::Count => {
            annotate(cx, tcp, json!({marks::SERIAL: parts::serial(tcp).wrapping_add(1).to_string()}))
        }
        Change::CreateDraft { name, is_init } => {
            cx.create(&parts::new_draft(tcp, &scope.cluster, name, *is_init));
        }
        Change::CreateInfrastructure(name) => parts::create_infrastructure(cx, tcp, scope, name)?,
        Change::CreateMachine { name, domain, is_hooked } => {
            cx.log(Level::Info, "creating a Machine", &[("machine", name)]);
            cx.create(&parts::new_machine(tcp, &scope.cluster, name, domain.as_deref(), *is_hooked));
        }
        Change::Seal(name) => {
            if let Some(draft) = draft(name) {
                let gone = json!({marks::DRAFT: null});
                cx.patch(
                    draft.target().at_any_version(),
                    json!({"metadata": {"labels": gone, "annotations": gone}}),
                );
            }
        }
        Change::DeleteInfrastructure(name) => {
            draft(name).map(|draft| parts::delete_infrastructure(cx, tcp, draft)).transpose()?;
        }
        Change::DeleteDraft(name) => {
            if let Some(draft) = draft(name) {
                cx.delete(draft);
            }
        }
        Change::DeleteMachine(name) => {
            if let Some(machine) = machine(name) {
                cx.log(Level::Info, "deleting a Machine", &[("machine", name)]);
                cx.delete(machine);
            }
        }
        Change::Hook(name) => set_hook(cx, machine(name), Some(String::new())),
        Change::NoteMember(name, id) => set_hook(cx, machine(name), Some(format!("{id:016x}"))),
        Change::Unhook(name) => set_hook(cx, machine(name), None),
    }
    Ok(())
}

fn set_hook(cx: &mut Context, machine: Option<Target>, value: Option<String>) {
    if let Some(machine) = machine {
        annotate(cx, machine, json!({marks::HOOK: value}));
    }
}

pub fn annotate(cx: &mut Context, target: impl Into<Target>, annotations: Value) {
    cx.patch(target, json!({"metadata": {"annotations": annotations}}));
}
