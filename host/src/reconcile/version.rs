//! One version of a plugin, and the operator's terms for all of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Account;
use crate::access::{Access, Grants, Wants};
use crate::cluster::Mandate;
use crate::model::{Asked, Key, Kind, Limits, Manifest};
use crate::outbound::Network;
use crate::sandbox::{Fault, Guest};
use crate::telemetry::shorten;

/// What makes a version: its code and its settings.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Identity {
    pub digest: String,
    pub settings: Map<String, Value>,
}

/// A compiled plugin. Versions with other settings, and other tenants, share it.
pub struct Code {
    guest: Arc<Guest>,
    manifest: Arc<Manifest>,
    asked: Arc<Asked>,
    imports: Vec<String>,
    described_within: Arc<Limits>,
}

impl Code {
    pub fn new(guest: Guest, manifest: Manifest, described_within: Arc<Limits>) -> Self {
        let (asked, imports) = (manifest.access.clone().into(), guest.imports());
        Self { guest: guest.into(), manifest: manifest.into(), asked, imports, described_within }
    }

    /// Whether a plugin is refused must not depend on who else runs its code.
    pub async fn check_fits(&self, limits: &Arc<Limits>) -> Result<(), Fault> {
        if *limits != self.described_within {
            self.guest.describe(limits).await?;
        }
        Ok(())
    }
}

pub struct Version {
    pub guest: Arc<Guest>,
    pub manifest: Arc<Manifest>,
    pub identity: Identity,
    code: Arc<Code>,
}

#[derive(Clone, Default)]
pub struct Policy {
    pub grants: Arc<Grants>,
    pub limits: Arc<Limits>,
    /// Whether the objects are being handed back to the controller that the plugin replaced.
    pub release: bool,
    /// `None` in a command that runs no host.
    pub network: Option<Arc<Network>>,
    /// `None` for the operator's plugins.
    pub account: Option<Arc<Account>>,
}

impl Policy {
    /// The one namespace that a tenant's plugin serves.
    pub fn namespace(&self) -> Option<&Arc<str>> {
        self.account.as_deref().map(Account::namespace)
    }

    pub fn covers(&self, key: &Key) -> bool {
        self.namespace().is_none_or(|namespace| *namespace == key.namespace)
    }
}

impl Version {
    pub fn new(code: Arc<Code>, identity: Identity) -> Self {
        Self { guest: code.guest.clone(), manifest: code.manifest.clone(), identity, code }
    }

    pub fn wants(&self) -> Wants<'_> {
        Wants { rules: &self.code.asked, imports: &self.code.imports }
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
        let access = Access::new(self.code.asked.clone(), policy.grants.clone());
        Mandate { access, field_manager: format!("capstan-{}", self.manifest.name) }
    }
}
