//! One version of a plugin, and the operator's terms for all of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::access::{Access, Grants};
use crate::cluster::Mandate;
use crate::model::{Asked, Kind, Limits, Manifest};
use crate::outbound::Network;
use crate::sandbox::Guest;
use crate::telemetry::shorten;

/// What makes a version: its code and its settings.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Identity {
    pub digest: String,
    pub settings: Map<String, Value>,
}

pub struct Version {
    pub guest: Guest,
    pub manifest: Manifest,
    pub identity: Identity,
    asked: Arc<Asked>,
}

#[derive(Clone, Default)]
pub struct Policy {
    pub grants: Arc<Grants>,
    pub limits: Arc<Limits>,
    /// Whether the objects are being handed back to the controller that the plugin replaced.
    pub release: bool,
    /// `None` in a command that runs no host.
    pub network: Option<Arc<Network>>,
}

impl Version {
    pub fn new(guest: Guest, manifest: Manifest, identity: Identity) -> Self {
        Self { guest, identity, asked: manifest.access.clone().into(), manifest }
    }

    /// Its own name for its version.
    pub fn label(&self) -> String {
        shorten(&self.manifest.version, 64)
    }

    /// The kinds that it reconciles.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.manifest.controllers.iter().map(|controller| controller.kind())
    }

    pub(super) fn mandate(&self, policy: &Policy) -> Mandate {
        let access = Access::new(self.asked.clone(), policy.grants.clone());
        Mandate { access, field_manager: format!("capstan-{}", self.manifest.name) }
    }
}
