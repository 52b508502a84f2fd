//! A pass's reads. Each subscribes first, and reads second.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::PassClient;
use super::client::Located;
use super::lifecycle::Lifecycle;
use crate::model::{
    Code, Dependency, Failure, Fields, GetQuery, Key, Kind, KindInfo, KindQuery, LabelSelector, ListQuery,
    Object, SecretKey, Selector, Subject,
};

impl PassClient {
    /// The object that the pass is for. Its changes wake it anyway, so this subscribes to nothing.
    pub async fn own_object(&self, kind: &Kind, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        let Located { place, key } = self.locate(kind, Some(&key.namespace), &key.name).await?;
        self.permit(&place, &["get"])?;
        let Some(object) = place.watch.get(&key).await? else { return Ok(None) };
        self.redactor.learn_object(kind, &object);
        self.trail.lock().is_cleaning_up = Lifecycle::of(object.json().get().as_bytes())?.is_terminating();
        Ok(Some(object))
    }

    /// Whether the grants allow a read, without making it.
    pub async fn may_read(&self, kind: &Kind, namespace: Option<&str>, verb: &str) -> Result<(), Failure> {
        self.permit(&self.place(kind, namespace).await?, &[verb])
    }

    /// The objects with this label in the pass's namespace. This is the host's read, not the plugin's.
    pub async fn labelled(&self, kind: &Kind, labels: LabelSelector) -> Result<Vec<Arc<Object>>, Failure> {
        let watch = self.plugin.watch(kind, &self.mandate.access)?;
        self.synced(&watch).await?;
        let selector = Selector { labels, ..Selector::default() };
        let subject = Subject::Selection { namespace: Some(self.home.clone()), selector: selector.clone() };
        let fields = Fields::try_from(vec!["/metadata/labels".to_owned()]).ok();
        (self.subscribe)(Dependency { kind: kind.clone(), subject, fields });
        watch.list(Some(&self.home), &selector).await
    }

    pub async fn get(&self, query: &GetQuery) -> Result<Option<Arc<Object>>, Failure> {
        let located = self.locate(&query.kind(), query.namespace.as_deref(), &query.name).await?;
        self.permit(&located.place, &["get"])?;
        self.read(&located, query.fields.clone(), query.live).await
    }

    /// The value of a Secret's key, for the host to use on the plugin's behalf.
    pub async fn credential(&self, named: &SecretKey) -> Result<Option<Vec<u8>>, Failure> {
        let located =
            self.locate(&Kind::new("v1", "Secret"), named.namespace.as_deref(), &named.secret).await?;
        self.permit(&located.place, &["get"])?;
        let missing = |what: String| Failure::new(Code::NotFound, what);
        let secret = self.read(&located, None, false).await?;
        let secret = secret.ok_or_else(|| missing(format!("there is no Secret {}", located.key)))?;
        self.redactor.learn_object(located.kind(), &secret);
        let value =
            secret.value().and_then(|secret| STANDARD.decode(secret["data"][&named.key].as_str()?).ok());
        match value.filter(|value| !value.is_empty()) {
            None if !named.optional => Err(missing(format!("Secret {} has no {:?}", located.key, named.key))),
            value => Ok(value),
        }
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
        match (live, needs_body) {
            (true, _) => watch.fetch(key).await,
            (false, true) => watch.get(key).await,
            (false, false) => watch.peek(key).await,
        }
    }

    /// Fails rather than fetch more than `most_bytes` of bodies.
    pub async fn list(&self, query: &ListQuery, most_bytes: u64) -> Result<Vec<Arc<Object>>, Failure> {
        let place = self.place(&query.kind(), query.namespace.as_deref()).await?;
        self.permit(&place, &["list"])?;
        let (watch, kind) = (&place.watch, &place.resource.kind);
        self.synced(watch).await?;

        let namespace = Some(place.namespace.clone()).filter(|namespace| &**namespace != "*");
        let selector = query.selector();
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
                objects.push(object);
            }
        }
        Ok(objects)
    }

    pub async fn kind(&self, query: &KindQuery) -> Result<Option<KindInfo>, Failure> {
        self.mandate.access.check_group(&query.group)?;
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
}
