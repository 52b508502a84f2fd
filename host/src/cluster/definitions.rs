//! What the installed CRDs say: their versions, labels and schemas.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use super::Watch;
use super::account::Account;
use super::reply::decode;
use super::schema::Schema;
use super::view::View;
use crate::model::{Failure, Key, KindInfo, Object, Resource, Selector};

/// The part of a CRD that the host uses.
#[derive(Deserialize)]
pub(super) struct Definition {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Spec {
    names: Names,
    scope: String,
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
    schema: Option<Validation>,
}

#[derive(Deserialize)]
struct Validation {
    #[serde(rename = "openAPIV3Schema")]
    schema: Schema,
}

impl Definition {
    pub fn key(&self) -> Key {
        Key::new("", &self.metadata.name)
    }

    pub fn schema(&self, version: &str) -> Option<&Schema> {
        let version = self.spec.versions.iter().find(|candidate| candidate.name == version)?;
        Some(&version.schema.as_ref()?.schema)
    }

    pub fn info(&self) -> KindInfo {
        let names =
            |wanted: fn(&&Version) -> bool| self.spec.versions.iter().filter(wanted).map(|v| v.name.clone());
        KindInfo {
            resource: self.spec.names.plural.clone(),
            namespaced: self.spec.scope == "Namespaced",
            versions: names(|version| version.served).collect(),
            storage_version: names(|version| version.storage).next().unwrap_or_default(),
            labels: self.metadata.labels.clone().unwrap_or_default(),
        }
    }
}

/// CRDs are watched as metadata; each is fetched and parsed once per version, when first needed.
pub(super) struct Definitions {
    pub crds: Arc<Watch>,
    account: Arc<Account>,
    parsed: Mutex<HashMap<Key, (u64, Arc<Definition>)>>,
}

impl Definitions {
    pub fn new(crds: Arc<Watch>, account: Arc<Account>) -> Self {
        Self { crds, account, parsed: Mutex::default() }
    }

    fn view(&self) -> View<'_> {
        View { source: &self.crds, account: &self.account }
    }

    /// A resource's CRD, if it has one that can be read. Those of workload clusters are not looked at.
    pub async fn of(&self, resource: &Resource) -> Option<Arc<Definition>> {
        let kind = Some(&resource.kind).filter(|kind| kind.cluster.is_none())?;
        self.get(&Key::new("", &format!("{}.{}", resource.plural, kind.group()))).await.ok()?
    }

    pub async fn get(&self, key: &Key) -> Result<Option<Arc<Definition>>, Failure> {
        match self.view().peek(key).await? {
            Some(crd) => self.parse(crd).await,
            None => Ok(None),
        }
    }

    pub async fn find(&self, group: &str, kind: &str) -> Result<Option<Arc<Definition>>, Failure> {
        let mut crds = self.view().list(None, &Selector::default()).await?;
        crds.retain(|crd| crd.key.name.split_once('.').is_some_and(|(_, rest)| rest == group));
        // Metadata does not name the kind, so start with the usual plural and spare the other bodies.
        let usual = format!("{}s.{group}", kind.to_lowercase());
        crds.sort_by_key(|crd| *crd.key.name != usual);
        for crd in crds {
            if let Some(definition) = self.parse(crd).await?.filter(|found| found.spec.names.kind == kind) {
                return Ok(Some(definition));
            }
        }
        Ok(None)
    }

    async fn parse(&self, crd: Arc<Object>) -> Result<Option<Arc<Definition>>, Failure> {
        if let Some((_, known)) =
            self.parsed.lock().get(&crd.key).filter(|(version, _)| *version == crd.version)
        {
            return Ok(Some(known.clone()));
        }
        let Some(crd) = self.view().complete(crd).await? else { return Ok(None) };
        let definition: Arc<Definition> = Arc::new(decode(crd.json().get().as_bytes())?);
        self.parsed.lock().insert(crd.key.clone(), (crd.version, definition.clone()));
        Ok(Some(definition))
    }
}
