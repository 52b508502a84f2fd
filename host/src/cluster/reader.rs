//! A pass's reads. Each is authorized first, subscribes second, and reads last.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::PassClient;
use super::api::WORKLOAD_TIMEOUT;
use super::listing::Listing;
use super::place::{Located, Place};
use super::view::View;
use crate::model::{
    Code, Dependency, Failure, Fields, GetQuery, Key, Kind, KindInfo, KindQuery, LabelSelector, ListQuery,
    Object, Resource, SecretKey, Selector, Subject,
};

impl PassClient {
    /// The object that the pass is for. Its changes wake it anyway, so this subscribes to nothing.
    pub async fn own_object(&self, kind: &Kind, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        let located = self.locate(kind, Some(&key.namespace), &key.name).await?;
        self.permit(&located.place, &["get"])?;
        self.authorize_get(&located).await?;
        let Some(object) = located.place.view().get(key).await? else { return Ok(None) };
        self.redactor.learn_object(kind, &object);
        self.trail.lock().is_cleaning_up = object.is_terminating;
        Ok(Some(object))
    }

    /// Whether the grants, and a tenant's RBAC, allow reading any object of a kind. It starts no watch.
    pub async fn may_read(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        verb: &'static str,
    ) -> Result<(), Failure> {
        self.authorize(&self.place(kind, namespace).await?, verb).await
    }

    async fn authorize(&self, place: &Place, verb: &'static str) -> Result<(), Failure> {
        self.permit(place, &[verb])?;
        match self.tenant_at(place) {
            Some(tenant) => Box::pin(tenant.authorize(verb, place.shelf())).await,
            None => Ok(()),
        }
    }

    /// The objects with this label in the pass's namespace. This is the host's read, not the plugin's.
    pub async fn labelled(&self, kind: &Kind, labels: LabelSelector) -> Result<Vec<Arc<Object>>, Failure> {
        let watch = self.plugin.watch(kind, &self.mandate.access)?;
        if let Some(tenant) = &self.plugin.tenant {
            // Its subscription would still tell a tenant of changes.
            match tenant.authorize_reading(tenant.shelf(&*watch.resource().await?)).await {
                Err(failure) if failure.code == Code::Forbidden => return Ok(Vec::new()),
                other => other?,
            }
        }
        self.synced(&watch).await?;
        let selector = Selector { labels, ..Selector::default() };
        let subject = Subject::Selection { namespace: Some(self.home.clone()), selector: selector.clone() };
        let fields = Fields::try_from(vec!["/metadata/labels".to_owned()]).ok();
        (self.subscribe)(Dependency { kind: kind.clone(), subject, fields });
        View { source: &watch, account: self.plugin.account() }.list(Some(&self.home), &selector).await
    }

    pub async fn get(&self, query: &GetQuery) -> Result<Option<Arc<Object>>, Failure> {
        let located = self.locate(&query.kind(), query.namespace.as_deref(), &query.name).await?;
        self.permit(&located.place, &["get"])?;
        if query.live && located.place.connection.is_some() {
            return located.place.view().fetch(&located.key).await;
        }
        self.read(&located, query.fields.clone(), query.live).await
    }

    /// The value of a Secret's key, for the host to use on the plugin's behalf.
    pub async fn credential(&self, named: &SecretKey) -> Result<Option<Vec<u8>>, Failure> {
        value_in(&self.secret(named).await?.1, named)
    }

    pub(super) async fn secret(&self, named: &SecretKey) -> Result<(Located, Arc<Object>), Failure> {
        let located = self.locate(&Kind::secret(), named.namespace.as_deref(), &named.secret).await?;
        self.permit(&located.place, &["get"])?;
        let missing = || Failure::new(Code::NotFound, format!("there is no Secret {}", located.key));
        let secret = self.read(&located, None, false).await?.ok_or_else(missing)?;
        self.redactor.learn_object(located.kind(), &secret);
        Ok((located, secret))
    }

    pub(super) async fn read(
        &self,
        located: &Located,
        fields: Option<Fields>,
        live: bool,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let (view, key) = (located.place.view(), &located.key);
        let sight = self.authorize_get(located).await?;
        // A live read needs the watch too: it is what wakes the pass.
        self.synced(&located.place.watch).await?;
        let dependency = located.dependency(sight, fields);
        let needs_body = dependency.needs_bodies();
        (self.subscribe)(dependency);
        match (live, needs_body) {
            (true, _) => view.fetch(key).await,
            (false, true) => view.get(key).await,
            (false, false) => view.peek(key).await,
        }
    }

    /// What the cache says of the object, or `None` if its kind is not watched or a tenant may not know.
    pub(super) async fn cached(&self, located: &Located, with_body: bool) -> Option<Option<Arc<Object>>> {
        let view = Some(located.place.view()).filter(|view| view.source.is_started())?;
        self.authorize_get(located).await.ok()?;
        if with_body { view.get(&located.key).await } else { view.peek(&located.key).await }.ok()
    }

    /// Fails rather than fetch more than `most_bytes` of bodies.
    pub async fn list(&self, query: &ListQuery, most_bytes: u64) -> Result<Vec<Arc<Object>>, Failure> {
        let place = self.place(&query.kind(), query.namespace.as_deref()).await?;
        self.authorize(&place, "list").await?;
        if query.live && place.connection.is_some() {
            return Box::pin(list_unwatched(&place, &query.selector(), most_bytes)).await;
        }
        let (watch, view, kind) = (&place.watch, place.view(), &place.resource.kind);
        self.synced(watch).await?;

        let namespace = Some(place.namespace.clone()).filter(|namespace| &**namespace != "*");
        let selector = query.selector();
        let subject = Subject::Selection { namespace: namespace.clone(), selector: selector.clone() };
        let dependency = Dependency { kind: kind.clone(), subject, fields: query.fields.clone() };
        let needs_bodies = watch.metadata_only && dependency.needs_bodies();
        (self.subscribe)(dependency);

        if query.live {
            view.refresh(namespace.as_deref(), &selector).await?;
        }
        let listed = view.list(namespace.as_deref(), &selector).await?;
        if !needs_bodies {
            return Ok(listed);
        }
        let (mut objects, mut bytes) = (Vec::new(), 0);
        for metadata in listed {
            let Some(object) = view.complete(metadata).await? else { continue };
            bytes += object.size() as u64;
            if bytes > most_bytes {
                return Err(too_long(kind));
            }
            if selector.may_match(&object) {
                objects.push(object);
            }
        }
        Ok(objects)
    }

    /// A tenant learns of a CRD only if it may read the kind. That there is none, discovery tells anyone.
    pub async fn kind(&self, query: &KindQuery) -> Result<Option<KindInfo>, Failure> {
        self.mandate.access.check_group(&query.group)?;
        let admit = async |info: KindInfo| {
            if let Some(tenant) = &self.plugin.tenant {
                let kind = Kind::new(&format!("{}/{}", query.group, info.storage_version), &query.kind);
                let resource = Resource { kind, plural: info.resource.clone(), namespaced: info.namespaced };
                Box::pin(tenant.authorize_reading(tenant.shelf(&resource))).await?;
            }
            Ok::<_, Failure>(info)
        };
        let definitions = &self.plugin.cache.definitions;
        self.synced(&definitions.crds).await?;

        // Which CRD to subscribe to is known only after a look. If that changes under us, take them all.
        if let Some(first) = definitions.find(&query.group, &query.kind).await? {
            let info = admit(first.info()).await?;
            (self.subscribe)(Dependency::on_object(&Kind::crd(), &first.key(), None));
            if definitions.get(&first.key()).await?.is_some_and(|again| Arc::ptr_eq(&first, &again)) {
                return Ok(Some(info));
            }
        }
        let subject = Subject::Selection { namespace: None, selector: Selector::default() };
        (self.subscribe)(Dependency { kind: Kind::crd(), subject, fields: None });
        let Some(definition) = definitions.find(&query.group, &query.kind).await? else { return Ok(None) };
        admit(definition.info()).await.map(Some)
    }
}

pub(super) fn value_in(secret: &Object, named: &SecretKey) -> Result<Option<Vec<u8>>, Failure> {
    let value = secret.value().and_then(|secret| STANDARD.decode(secret["data"][&named.key].as_str()?).ok());
    match value.filter(|value| !value.is_empty()) {
        None if !named.optional => {
            Err(Failure::new(Code::NotFound, format!("Secret {} has no {:?}", secret.key, named.key)))
        }
        value => Ok(value),
    }
}

/// A live list in a workload cluster, whose kind may be far too numerous to watch.
async fn list_unwatched(
    place: &Place,
    selector: &Selector,
    most_bytes: u64,
) -> Result<Vec<Arc<Object>>, Failure> {
    let kind = &place.resource.kind;
    let node = selector.fields.text_at("/spec/nodeName").filter(|_| kind.is_like(&Kind::new("v1", "Pod")));
    let listing = Listing {
        resource: &place.resource,
        namespace: place.shelf().namespace,
        labels: &selector.labels.narrowing(),
        field: ("spec.nodeName", node),
        metadata_only: false,
    };
    let mut bytes = 0;
    let weigh = |weight| {
        bytes += weight as u64;
        if bytes > most_bytes { Err(too_long(kind)) } else { Ok(()) }
    };
    let late = |_| Failure::unavailable(format!("the list of {kind} took over {WORKLOAD_TIMEOUT:?}"));
    let list = tokio::time::timeout(WORKLOAD_TIMEOUT, listing.fetch(&place.account.api, weigh));
    let (_, mut objects) = list.await.map_err(late)??;
    objects.retain(|object| selector.may_match(object));
    Ok(objects)
}

fn too_long(kind: &Kind) -> Failure {
    Failure::invalid(format!("the list of {kind} is larger than limits.readSize"))
}
