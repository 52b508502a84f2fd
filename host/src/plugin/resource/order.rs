//! What one ClusterPlugin or Plugin asks for, and the terms on which it may have it.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::policy::Terms;
use super::{API_VERSION, SourceSpec, Trust, own_kind};
use crate::access::Reach;
use crate::model::{Kind, Object};
use crate::plugin::document::Spec;
use crate::plugin::precedence::Standing;
use crate::reconcile::Account;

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
    pub status: Value,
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
        let mut value = object.value().unwrap_or_default();
        let mut take = |pointer| value.pointer_mut(pointer).map(Value::take).unwrap_or_default();
        let (mut spec, status) = (take("/spec"), take("/status"));
        let source = spec.as_object_mut().and_then(|spec| spec.remove("source")).unwrap_or_default();
        let created = value["metadata"]["creationTimestamp"].as_str().unwrap_or_default().to_owned();
        let (id, standing) = match &*object.key.namespace {
            "" => (format!("cluster:{}", object.key), Standing::ClusterPlugin(created)),
            _ => (object.key.to_string(), Standing::Plugin(created)),
        };
        Self {
            id: id.into(),
            object,
            standing,
            generation: value["metadata"]["generation"].as_u64().unwrap_or_default(),
            suspend: spec["suspend"] == true,
            document: json!({"apiVersion": API_VERSION, "kind": "ClusterPlugin", "spec": spec}).to_string(),
            source: SourceSpec::deserialize(source)
                .map_err(|error| format!("spec.source needs one of oci, https and configMap: {error}")),
            status,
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
        self.status["saved"].as_str()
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
