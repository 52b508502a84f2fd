//! A plugin: its manifest, and the way into its controllers.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::context::Imports;
use crate::crd::Crd;
use crate::json::decode;
use crate::{ConfigMap, Context, Controller, Error, FailedWrite, Next, Resource, Result, Write};
use crate::{group_of, settings};

/// Something that a plugin asks to do with a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verb {
    /// [`Context::get`].
    Get,
    /// [`Context::list`].
    List,
    /// [`Context::create`], and with `Patch`, [`Context::apply`].
    Create,
    /// [`Context::patch`] and finalizers.
    Patch,
    /// [`Context::patch_status`], and changing the status of the reconciled object.
    PatchStatus,
    /// [`Context::delete`].
    Delete,
    /// [`Context::evict`].
    Evict,
}

impl Verb {
    /// The suffix of the resource, and the verb, as RBAC has them.
    pub(crate) fn rbac(self) -> (&'static str, &'static str) {
        match self {
            Self::Get => ("", "get"),
            Self::List => ("", "list"),
            Self::Create => ("", "create"),
            Self::Patch => ("", "patch"),
            Self::PatchStatus => ("/status", "patch"),
            Self::Delete => ("", "delete"),
            Self::Evict => ("/eviction", "create"),
        }
    }
}

/// Everything that a plugin is. Hand the function that builds it to [`export!`](crate::export).
///
/// That function runs at the start of every pass, so keep it cheap.
#[must_use]
pub struct Plugin {
    name: String,
    version: String,
    description: Option<String>,
    pub(crate) controllers: Vec<Controller>,
    watches: Vec<(&'static str, &'static str)>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) workload_rules: Vec<Rule>,
    pub(crate) crds: Vec<fn() -> Crd>,
    rollout_label: Option<String>,
    replaces_leases: Vec<(Option<String>, String)>,
    check_settings: fn(&Value) -> Result<()>,
}

#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) group: String,
    pub(crate) resource: String,
    pub(crate) verbs: Vec<&'static str>,
}

fn add_rules(rules: &mut Vec<Rule>, group: &str, plural: &str, verbs: &[Verb]) {
    for (suffix, verb) in verbs.iter().map(|verb| verb.rbac()) {
        let resource = [plural, suffix].concat();
        match rules.iter_mut().find(|rule| rule.group == group && rule.resource == resource) {
            Some(rule) if rule.verbs.contains(&verb) => {}
            Some(rule) => rule.verbs.push(verb),
            None => rules.push(Rule { group: group.into(), resource, verbs: vec![verb] }),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    controller: String,
    #[serde(borrow)]
    object: &'a RawValue,
    settings: Value,
    failed_write: Option<FailedWrite>,
    #[serde(default)]
    afresh: bool,
    #[serde(default)]
    releasing: bool,
}

impl Plugin {
    /// A plugin that does nothing yet. Its name is lower-case letters, digits and inner dashes.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: version.into(),
            description: None,
            controllers: Vec::new(),
            watches: Vec::new(),
            rules: Vec::new(),
            workload_rules: Vec::new(),
            crds: Vec::new(),
            rollout_label: None,
            replaces_leases: Vec::new(),
            check_settings: settings::check_none,
        }
    }

    /// Says what it is for, in `capstan inspect`.
    pub fn description(self, text: impl Into<String>) -> Self {
        Self { description: Some(text.into()), ..self }
    }

    /// Adds a controller, and asks to read its kind.
    pub fn controller(mut self, controller: Controller) -> Self {
        let (group, plural) = (group_of(controller.api_version), controller.plural);
        self.controllers.push(controller);
        self.allow_resource(group, plural, &[Verb::Get])
    }

    /// Has the host watch a kind from the start, and not only from its first read.
    pub fn watch<T: Resource>(mut self) -> Self {
        self.watches.push((T::API_VERSION, T::KIND));
        self
    }

    /// Asks for access to a kind.
    pub fn allow<T: Resource>(self, verbs: &[Verb]) -> Self {
        self.allow_resource(group_of(T::API_VERSION), T::PLURAL, verbs)
    }

    /// Asks for access by API group and plural. Either may be `*`.
    pub fn allow_resource(mut self, group: &str, plural: &str, verbs: &[Verb]) -> Self {
        add_rules(&mut self.rules, group, plural, verbs);
        self
    }

    /// Asks for access to a kind in [workload clusters](crate::Workload).
    pub fn allow_in_workload<T: Resource>(self, verbs: &[Verb]) -> Self {
        self.allow_resource_in_workload(group_of(T::API_VERSION), T::PLURAL, verbs)
    }

    /// Asks for access in workload clusters, by API group and plural. Either may be `*`.
    pub fn allow_resource_in_workload(mut self, group: &str, plural: &str, verbs: &[Verb]) -> Self {
        add_rules(&mut self.workload_rules, group, plural, verbs);
        self
    }

    /// Asks to record Events.
    pub fn allow_events(self) -> Self {
        self.allow_resource("", "events", &[Verb::Create])
    }

    /// Asks to use locks that objects of the kind `Holder` hold.
    pub fn allow_locks<Holder: Resource>(self) -> Self {
        self.allow::<ConfigMap>(&[Verb::Get, Verb::Create, Verb::Delete]).allow::<Holder>(&[Verb::Get])
    }

    /// Adds a CRD, which the host installs where it is missing. It is not built during passes.
    pub fn crd(mut self, build: fn() -> Crd) -> Self {
        self.crds.push(build);
        self
    }

    /// Names the label whose value groups objects that should change version together.
    pub fn rollout_label(self, label: impl Into<String>) -> Self {
        Self { rollout_label: Some(label.into()), ..self }
    }

    /// Names the leader Lease of a controller that this plugin replaces.
    pub fn replaces_lease(mut self, namespace: Option<&str>, name: impl Into<String>) -> Self {
        self.replaces_leases.push((namespace.map(Into::into), name.into()));
        self
    }

    /// Declares the type of its settings. A setting that the type lacks fails every pass, as does
    /// any setting if no type is declared.
    pub fn settings<S: DeserializeOwned + JsonSchema>(self) -> Self {
        Self { check_settings: settings::check::<S>, ..self }
    }

    /// The manifest that the host gets.
    pub fn manifest(&self) -> Value {
        let rule = |rule: &Rule| json!({"apiGroups": [rule.group], "resources": [rule.resource], "verbs": rule.verbs});
        let watch = |(api_version, kind): &(_, _)| json!({"apiVersion": api_version, "kind": kind});
        let lease = |(namespace, name): &(Option<String>, String)| match namespace {
            Some(namespace) => json!({"namespace": namespace, "name": name}),
            None => json!({"name": name}),
        };
        let mut manifest = json!({
            "name": self.name,
            "version": self.version,
            "controllers": self.controllers.iter().map(Controller::manifest).collect::<Value>(),
            "watches": self.watches.iter().map(watch).collect::<Value>(),
            "access": {"kubernetes": self.rules.iter().map(rule).collect::<Value>()},
            "crds": self.crds.iter().map(|build| build().to_json()).collect::<Value>(),
            "replacesLeases": self.replaces_leases.iter().map(lease).collect::<Value>(),
        });
        if !self.workload_rules.is_empty() {
            manifest["access"]["workload"] = self.workload_rules.iter().map(rule).collect();
        }
        for (member, text) in [("description", &self.description), ("rolloutLabel", &self.rollout_label)] {
            if let Some(text) = text {
                manifest[member] = text.as_str().into();
            }
        }
        manifest
    }

    /// Runs one pass, and returns its result and its plan.
    pub(crate) fn reconcile(&self, imports: Imports, request: &[u8]) -> (Result<Next>, Vec<Write>) {
        let mut cx = Context {
            imports,
            settings: Value::Null,
            failed_write: None,
            afresh: false,
            releasing: false,
            plan: Vec::new(),
        };
        (self.dispatch(&mut cx, request), cx.plan)
    }

    fn dispatch(&self, cx: &mut Context, request: &[u8]) -> Result<Next> {
        let Request { controller: name, object, settings, failed_write, afresh, releasing } =
            decode("the request", request)?;
        let controller = (self.controllers.iter().find(|controller| controller.name == name))
            .ok_or_else(|| Error::invalid(format!("this plugin has no controller named {name:?}")))?;
        (self.check_settings)(&settings)?;
        (cx.settings, cx.failed_write, cx.afresh, cx.releasing) = (settings, failed_write, afresh, releasing);
        (controller.pass)(cx, object.get().as_bytes())
    }
}
