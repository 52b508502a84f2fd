//! A small kind, and a host whose one controller is a closure.

use capstan_sdk::crd::Crd;
use capstan_sdk::testing::{Pass, TestHost};
use capstan_sdk::{Conditions, Context, Controller, Next, ObjectMeta, Plugin, Resource, Result, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Widget {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spec {
    pub size: i32,
    pub colour: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Status {
    pub note: Option<String>,
    pub conditions: Conditions,
}

impl Resource for Widget {
    const API_VERSION: &'static str = "example.com/v1";
    const KIND: &'static str = "Widget";
    const PLURAL: &'static str = "widgets";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

pub fn widget(name: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": 1}})
}

pub fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": "hunter2"}})
}

/// A plugin that may only read Widgets.
pub fn plugin(reconcile: impl Fn(&mut Context, &mut Widget) -> Result<()> + 'static) -> Plugin {
    let controller = Controller::new("widget", move |cx, widget| reconcile(cx, widget).map(|()| Next::Done));
    Plugin::new("widgets", "1.0.0").controller(controller).crd(Crd::of::<Widget>)
}

/// A host with the Widget `w`, and a plugin that may do anything.
pub fn host(reconcile: impl Fn(&mut Context, &mut Widget) -> Result<()> + 'static) -> TestHost {
    use Verb::*;
    host_for(plugin(reconcile).allow_resource(
        "*",
        "*",
        &[Get, List, Create, Patch, PatchStatus, Delete, Evict],
    ))
}

pub fn host_for(plugin: Plugin) -> TestHost {
    let mut host = TestHost::new(plugin);
    host.put(widget("w"));
    host
}

pub fn run(host: &mut TestHost) -> Pass {
    host.reconcile("Widget", "w")
}

/// What the controller put in `status.note`.
pub fn note(host: &mut TestHost) -> String {
    assert_eq!(run(host).result, Ok(Next::Done));
    host.get_as::<Widget>("w").unwrap().status.note.unwrap()
}
