//! What one ClusterPlugin or Plugin asks for, and the terms on which it may have it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::policy::Terms;
use super::{API_VERSION, SourceSpec, Trust, own_kind};
use crate::access::Reach;
use crate::model::{Kind, Object, parsed_weight};
use crate::plugin::document::Spec;
use crate::plugin::precedence::Standing;
use crate::reconcile::Account;

/// What a tenant may have the host parse and keep. A state holds a spec and up to 18 sets of settings.
const HEAVIEST_SPEC: usize = 128 << 10;
const HEAVIEST_STATE: usize = 24 * HEAVIEST_SPEC;
const HEAVIEST_CONDITIONS: usize = 32 << 10;

/// The parts of a resource, still as text.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: String,
    generation: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status<'a> {
    saved: Option<String>,
    #[serde(borrow)]
    conditions: Option<&'a RawValue>,
}

/// The resource itself.
pub struct Request {
    /// `NAMESPACE/NAME`, or `cluster:NAME`. No file's plugin has such a name.
    pub id: Arc<str>,
    pub object: Arc<Object>,
    pub standing: Standing,
    pub generation: u64,
    /// The spec as a Plugin file, which has no source.
    pub document: String,
    pub suspend: bool,
    pub source: Result<SourceSpec, String>,
    pub conditions: Value,
    saved: Option<String>,
    /// The part of a Plugin that was too large to read.
    pub excess: Option<&'static str>,
}

pub struct Tenancy {
    pub policy: Arc<str>,
    pub terms: Arc<Terms>,
    pub account: Arc<Account>,
}

pub enum Permit {
    Operator,
    Tenant(Tenancy),
    /// Why it may not run at all.
    Barred(String),
}

pub struct Order {
    pub request: Arc<Request>,
    pub permit: Permit,
    /// The resourceVersion of the source's ConfigMap.
    pub revision: Option<u64>,
}

impl std::ops::Deref for Order {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.request
    }
}

impl Request {
    pub fn read(object: Arc<Object>) -> Self {
        let Stored { metadata, spec, status } = serde_json::from_str(object.json().get()).unwrap_or_default();
        let is_over =
            |text: &str, most| !object.key.namespace.is_empty() && parsed_weight(text.as_bytes()) > most;
        let parse = |part: Option<&RawValue>, most| {
            let part = part.filter(|part| !is_over(part.get(), most));
            part.and_then(|part| serde_json::from_str(part.get()).ok()).unwrap_or(Value::Null)
        };
        let (mut spec, conditions) =
            (parse(spec, HEAVIEST_SPEC), parse(status.conditions, HEAVIEST_CONDITIONS));
        let is_state_over = status.saved.as_deref().is_some_and(|saved| is_over(saved, HEAVIEST_STATE));
        let saved = status.saved.filter(|_| !is_state_over);
        let excess = spec.is_null().then_some("spec").or(is_state_over.then_some("status.saved"));
        let source = spec.as_object_mut().and_then(|spec| spec.remove("source")).unwrap_or_default();
        let created = metadata.creation_timestamp;
        let (id, standing) = match &*object.key.namespace {
            "" => (format!("cluster:{}", object.key), Standing::ClusterPlugin(created)),
            _ => (object.key.to_string(), Standing::Plugin(created)),
        };
        Self {
            id: id.into(),
            object,
            standing,
            generation: metadata.generation,
            suspend: spec["suspend"] == true,
            document: json!({"apiVersion": API_VERSION, "kind": "ClusterPlugin", "spec": spec}).to_string(),
            source: SourceSpec::deserialize(source)
                .map_err(|error| format!("spec.source needs one of oci, https and configMap: {error}")),
            conditions,
            saved,
            excess,
        }
    }

    pub fn namespace(&self) -> Option<&Arc<str>> {
        Some(&self.object.key.namespace).filter(|namespace| !namespace.is_empty())
    }

    pub fn kind(&self) -> Kind {
        own_kind(if self.namespace().is_some() { "Plugin" } else { "ClusterPlugin" })
    }

    /// The state that a host has kept in it.
    pub fn saved(&self) -> Option<&str> {
        self.saved.as_deref()
    }
}

impl Order {
    pub fn tenancy(&self) -> Option<&Tenancy> {
        match &self.permit {
            Permit::Tenant(tenancy) => Some(tenancy),
            _ => None,
        }
    }

    pub fn bar(&self) -> Option<&str> {
        match &self.permit {
            Permit::Barred(reason) => Some(reason),
            _ => None,
        }
    }

    /// Whether nothing but its status or metadata is new.
    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        let terms = |order: &Self| order.tenancy().map(|tenancy| Arc::as_ptr(&tenancy.terms));
        (self.generation, self.revision, terms(self)) == (other.generation, other.revision, terms(other))
    }

    pub fn trust(&self) -> Trust {
        self.tenancy().map(|tenancy| tenancy.terms.trust.clone()).unwrap_or_default()
    }

    /// Where its code may be pulled from. The operator has named the place in the resource itself.
    pub fn reach(&self) -> Reach {
        self.tenancy().map_or_else(Reach::anywhere, |tenancy| tenancy.terms.grants.reach())
    }

    /// Cuts a spec down to the policy.
    pub fn confine(&self, mut spec: Spec) -> Spec {
        spec.holds_gains = true;
        if let Some(Tenancy { terms, account, .. }) = self.tenancy() {
            spec.grants.confine(account.namespace().clone(), terms.grants.clone().into());
            spec.capped = spec.limits.cap(&terms.limits);
            spec.account = Some(account.clone());
        }
        spec
    }
}
