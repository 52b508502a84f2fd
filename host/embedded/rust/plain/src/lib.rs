//! Keeps a ConfigMap with a greeting for each Greeting.

mod api;
#[cfg(test)]
mod tests;

use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{
    Condition, ConfigMap, Context, Controller, Next, Object, ObjectMeta, Plugin, Result, Verb,
};

use crate::api::Greeting;

capstan_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
        .controller(Controller::new("greeting", reconcile))
        .crd(|| Crd::of::<Greeting>().column(Column::string("Message", ".status.message")))
        .allow::<Greeting>(&[Verb::PatchStatus])
        .allow::<ConfigMap>(&[Verb::Get, Verb::Create, Verb::Patch])
}

fn reconcile(cx: &mut Context, greeting: &mut Greeting) -> Result<Next> {
    let name = format!("{}-greeting", greeting.name());
    let message = format!("Hello, {}!", greeting.spec.name);

    // The host remembers this read, and runs the pass again when the ConfigMap changes.
    let found = cx.get::<ConfigMap>(&name)?;
    if found.is_none_or(|map| map.data.get("message") != Some(&message)) {
        let metadata = ObjectMeta::named(name).owner(greeting.controller_reference());
        cx.apply(&ConfigMap::new(metadata).with("message", &message));
    }

    // The status is written last, and only if the writes above succeed.
    greeting.status.message = message;
    greeting.status.conditions.set(Condition::new("Ready", true).reason("Greeted"), cx.now());
    Ok(Next::Done)
}
