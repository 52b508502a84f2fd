//! Turns what a guest names into a place in a cluster. Every kind and name is checked here, and every
//! access: against the grants, and for a tenant's cached reads against RBAC too.

use std::sync::Arc;

use super::account::Account;
use super::tenant::{Shelf, Sight};
use super::view::View;
use super::workload::Connection;
use super::{PassClient, Tenant, Watch};
use crate::access::Action;
use crate::model::{Dependency, Failure, Fields, Key, Kind, Resource, Subject, check_name, check_namespace};

/// A kind in one namespace, which is empty for a cluster-scoped kind and `*` for all.
pub(super) struct Place {
    pub watch: Arc<Watch>,
    pub resource: Arc<Resource>,
    pub namespace: Arc<str>,
    /// Whose requests they are.
    pub account: Arc<Account>,
    /// `None` in the management cluster.
    pub connection: Option<Arc<Connection>>,
}

impl Place {
    pub fn view(&self) -> View<'_> {
        View { source: &self.watch, account: &self.account }
    }

    pub fn shelf(&self) -> Shelf<'_> {
        let namespace = if &*self.namespace == "*" { "" } else { &self.namespace };
        Shelf { group: self.resource.kind.group(), resource: &self.resource.plural, namespace }
    }
}

/// One object, present or not.
pub(super) struct Located {
    pub place: Place,
    pub key: Key,
}

impl Located {
    pub fn kind(&self) -> &Kind {
        &self.place.resource.kind
    }

    pub fn identity(&self) -> (Kind, Key) {
        (self.kind().clone(), self.key.clone())
    }

    pub fn dependency(&self, sight: Sight, fields: Option<Fields>) -> Dependency {
        let subject = match sight {
            Sight::EveryObject => Subject::Object(self.key.clone()),
            Sight::OneObject => Subject::Only(self.key.clone()),
        };
        Dependency { kind: self.kind().clone(), subject, fields }
    }
}

impl PassClient {
    /// Waits for a kind to be ready for something. If it is not, its arrival will wake the pass.
    async fn once_available<T, F>(&self, watch: &Watch, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        if let Ok(value) = attempt().await {
            return Ok(value);
        }
        (self.subscribe)(Dependency::on_availability(&watch.kind));
        attempt().await
    }

    pub(super) async fn synced(&self, watch: &Watch) -> Result<(), Failure> {
        self.once_available(watch, || watch.synced()).await
    }

    pub(super) async fn place(&self, kind: &Kind, namespace: Option<&str>) -> Result<Place, Failure> {
        let (watch, account, connection) = match &kind.cluster {
            None => (self.plugin.watch(kind, &self.mandate.access)?, self.plugin.account().clone(), None),
            Some(workload) => {
                self.mandate.access.check_workload_group(kind.group())?;
                let connection = self.connect(workload).await?;
                (connection.watch(kind)?, connection.account.clone(), Some(connection))
            }
        };
        let resource = self.once_available(&watch, || watch.resource()).await?;
        let namespace = match namespace.filter(|namespace| !namespace.is_empty()) {
            _ if !resource.namespaced => {
                return Ok(Place { watch, resource, namespace: "".into(), account, connection });
            }
            Some(namespace) => namespace.into(),
            None if self.home.is_empty() || connection.is_some() => {
                return Err(Failure::invalid(format!("{kind} needs a namespace")));
            }
            None => self.home.clone(),
        };
        if &*namespace != "*" {
            check_namespace(&namespace)?;
        }
        if !watch.shared.covers(&namespace) {
            return Err(Failure::denied(format!(
                "namespace {namespace} is outside the host's --namespace {}",
                watch.shared.namespaces.join(",")
            )));
        }
        Ok(Place { watch, resource, namespace, account, connection })
    }

    pub(super) async fn locate(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Located, Failure> {
        check_name(name)?;
        let place = self.place(kind, namespace).await?;
        if place.resource.namespaced {
            check_namespace(&place.namespace)?;
        }
        Ok(Located { key: Key { namespace: place.namespace.clone(), name: name.into() }, place })
    }

    pub(super) fn permit(&self, place: &Place, verbs: &[&str]) -> Result<(), Failure> {
        let group = place.resource.kind.group();
        verbs.iter().try_for_each(|verb| self.permit_on(place, verb, group, &place.resource.plural))
    }

    /// Checks access to something else in the same place, such as a subresource.
    pub(super) fn permit_on(
        &self,
        place: &Place,
        verb: &str,
        group: &str,
        resource: &str,
    ) -> Result<(), Failure> {
        let action = Action { verb, group, resource, namespace: &place.namespace };
        match place.connection {
            Some(_) => self.mandate.access.check_workload(action),
            None => self.mandate.access.check(action, &self.home),
        }
    }

    /// Whose rights stand between the pass and this place's cache. A workload cluster's was filled
    /// with the rights of a kubeconfig that the pass has read.
    pub(super) fn tenant_at(&self, place: &Place) -> Option<&Tenant> {
        self.plugin.tenant.as_deref().filter(|_| place.connection.is_none())
    }

    /// Comes before any look at the cache, any subscription, and the start of any watch.
    pub(super) async fn authorize_get(&self, Located { place, key }: &Located) -> Result<Sight, Failure> {
        match self.tenant_at(place) {
            Some(tenant) => Box::pin(tenant.authorize_get(place.shelf(), key)).await,
            None => Ok(Sight::EveryObject),
        }
    }
}
