//! The operator's settings for a plugin.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::crd::schema;
use crate::{Context, Error, Result, json};

impl Context {
    /// The operator's settings, as the type given to [`Plugin::settings`](crate::Plugin::settings).
    pub fn settings<S: DeserializeOwned>(&self) -> Result<S> {
        parse(&self.settings)
    }
}

fn parse<S: DeserializeOwned>(settings: &Value) -> Result<S> {
    S::deserialize(settings).map_err(|error| json::unreadable("the plugin's settings", &error))
}

/// Unknown settings are found by schema, so the type need not remember `deny_unknown_fields`.
pub(crate) fn check<S: DeserializeOwned + JsonSchema>(settings: &Value) -> Result<()> {
    if settings.as_object().is_some_and(|settings| !settings.is_empty()) {
        refuse(&schema::prune(&mut settings.clone(), &schema::structural::<S>()))?;
    }
    parse::<S>(settings).map(drop)
}

pub(crate) fn check_none(settings: &Value) -> Result<()> {
    refuse(&settings.as_object().into_iter().flat_map(|map| map.keys().cloned()).collect::<Vec<_>>())
}

fn refuse(unknown: &[String]) -> Result<()> {
    match unknown {
        [] => Ok(()),
        _ => Err(Error::invalid(format!("this plugin has no setting named {}", unknown.join(", ")))),
    }
}
