//! A pass's reads. Each subscribes first, and reads second.

use std::sync::Arc;

use super::PassClient;
use super::client::Located;
use crate::model::{
    Dependency, Failure, Fields, GetQuery, Key, Kind, KindInfo, KindQuery, ListQuery, Object, Selector,
    Subject,
};

impl PassClient {
    /// The object that the pass is for. Its changes wake it anyway, so this subscribes to nothing.
    pub async fn own_object(&self, kind: &Kind, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        let Located { place, key } = self.locate(kind, Some(&key.namespace), &key.name).await?;
        self.permit(&place, &["get"])?;
        Ok(place.watch.get(&key).await?.inspect(|object| self.guard_values(kind, object)))
    }

    pub async fn get(&self, query: &GetQuery) -> Result<Option<Arc<Object>>, Failure> {
        let kind = Kind::new(&query.api_version, &query.kind);
        let located = self.locate(&kind, query.namespace.as_deref(), &query.name).await?;
        self.permit(&located.place, &["get"])?;
        self.read(&located, query.fields.clone(), query.live).await
    }

    pub(super) async fn read(
        &self,
        located: &Located,
        fields: Option<Fields>,
        live: bool,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let (watch, key) = (&located.place.watch, &located.key);
        // A live read needs the watch too: it is what wakes the pass.
        self.synced(watch).await?;
        let dependency = Dependency::on_object(located.kind(), key, fields);
        let needs_body = dependency.needs_bodies();
        (self.subscribe)(dependency);
        let object = match (live, needs_body) {
            (true, _) => watch.fetch(key).await?,
            (false, true) => watch.get(key).await?,
            (false, false) => watch.peek(key).await?,
        };
        Ok(object.inspect(|object| self.guard_values(located.kind(), object)))
    }

    /// Fails rather than fetch more than `most_bytes` of bodies.
    pub async fn list(&self, query: &ListQuery, most_bytes: u64) -> Result<Vec<Arc<Object>>, Failure> {
        let place =
            self.place(&Kind::new(&query.api_version, &query.kind), query.namespace.as_deref()).await?;
        self.permit(&place, &["list"])?;
        let (watch, kind) = (&place.watch, &place.resource.kind);
        self.synced(watch).await?;

        let namespace = Some(place.namespace.clone()).filter(|namespace| &**namespace != "*");
        let selector = Selector {
            labels: query.label_selector.clone().unwrap_or_default(),
            fields: query.field_selector.clone().unwrap_or_default(),
        };
        let subject = Subject::Selection { namespace: namespace.clone(), selector: selector.clone() };
        let dependency = Dependency { kind: kind.clone(), subject, fields: query.fields.clone() };
        let needs_bodies = watch.metadata_only && dependency.needs_bodies();
        (self.subscribe)(dependency);

        if query.live {
            watch.refresh(namespace.as_deref(), &selector).await?;
        }
        let listed = watch.list(namespace.as_deref(), &selector).await?;
        if !needs_bodies {
            return Ok(listed);
        }
        let (mut objects, mut bytes) = (Vec::new(), 0);
        for metadata in listed {
            let Some(object) = watch.complete(metadata).await? else { continue };
            bytes += object.size() as u64;
            if bytes > most_bytes {
                return Err(Failure::invalid(format!("the list of {kind} is larger than limits.readSize")));
            }
            if selector.may_match(&object) {
                self.guard_values(kind, &object);
                objects.push(object);
            }
        }
        Ok(objects)
    }

    pub async fn kind(&self, query: &KindQuery) -> Result<Option<KindInfo>, Failure> {
        self.plugin.access.check_group(&query.group)?;
        let definitions = &self.plugin.cache.definitions;
        self.synced(&definitions.crds).await?;

        // Which CRD to subscribe to is known only after a look. If that changes under us, take them all.
        if let Some(first) = definitions.find(&query.group, &query.kind).await? {
            (self.subscribe)(Dependency::on_object(&Kind::crd(), &first.key(), None));
            if definitions.get(&first.key()).await?.is_some_and(|again| Arc::ptr_eq(&first, &again)) {
                return Ok(Some(first.info()));
            }
        }
        let subject = Subject::Selection { namespace: None, selector: Selector::default() };
        (self.subscribe)(Dependency { kind: Kind::crd(), subject, fields: None });
        Ok(definitions.find(&query.group, &query.kind).await?.map(|definition| definition.info()))
    }

    fn guard_values(&self, kind: &Kind, object: &Object) {
        if kind.is_secret()
            && let Some(secret) = object.value()
        {
            self.redactor.learn_secret(secret.get("data"), None);
        }
    }
}
