//! One account's reads of one kind, from the store or live. Whatever a reply shows goes into the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use http::Method;

use super::account::Account;
use super::bodies::Bodies;
use super::call::Call;
use super::listing::Listing;
use super::reply::{Page, decode, unreadable};
use super::source::Source;
use crate::model::{Code, Failure, Key, Object, Selector};

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub source: &'a Source,
    pub account: &'a Account,
}

impl View<'_> {
    /// The object as it is watched, which may be its metadata alone.
    pub async fn peek(self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        match self.source.once_synced(|stores| stores.look_up(key)).await? {
            (object, None) => Ok(object),
            (_, Some(_)) => self.fetch(key).await,
        }
    }

    pub async fn get(self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        match self.peek(key).await? {
            Some(object) => self.complete(object).await,
            None => Ok(None),
        }
    }

    /// The whole object, which may turn out to be newer or gone if its body has to be fetched.
    pub async fn complete(self, object: Arc<Object>) -> Result<Option<Arc<Object>>, Failure> {
        let bodies = &self.account.bodies;
        if !object.partial {
            return Ok(Some(object));
        }
        if let Some(body) = bodies.get(&object) {
            return Ok(Some(body));
        }
        let _turn = bodies.turn_to_fetch(&object).await;
        match bodies.get(&object) {
            Some(body) => Ok(Some(body)),
            None => self.fetch(&object.key).await,
        }
    }

    /// A live read of the whole object.
    pub async fn fetch(self, key: &Key) -> Result<Option<Arc<Object>>, Failure> {
        let (known, doubt) = self.source.stores.lock().look_up(key);
        // Boxed: most reads never get here, and every pass would carry a request's state.
        let object = match Box::pin(self.ask_for(key)).await? {
            Some(reply) => Some(self.learn(&reply, Bodies::insert)?),
            None => {
                // Only what was known before the request: anything newer may have been made since.
                known.inspect(|known| self.source.learn_gone(key, &known.uid));
                None
            }
        };
        if let Some(store) = self.source.stores.lock().at(&key.namespace) {
            store.settle(key, doubt);
        }
        Ok(object)
    }

    async fn ask_for(self, key: &Key) -> Result<Option<Bytes>, Failure> {
        let (api, resource) = (&self.account.api, self.source.resource().await?);
        match api.send(Call::object(Method::GET, &resource, key)).await {
            Ok(reply) => Ok(Some(reply)),
            Err(failure) if failure.code == Code::NotFound => Ok(None),
            // A tenant that may only list still needs its list's bodies.
            Err(failure) if failure.code == Code::Forbidden && api.user.is_some() => {
                let call = Call::collection(Method::GET, &resource, &key.namespace);
                let reply =
                    api.send(call.selecting("metadata.name", Some(&key.name))).await.or(Err(failure))?;
                let items = decode::<Page>(&reply)?.items.unwrap_or_default();
                Ok(items.first().map(|item| reply.slice_ref(item.get().as_bytes())))
            }
            Err(failure) => Err(failure),
        }
    }

    /// The objects as they are watched. `None` is all namespaces.
    pub async fn list(
        self,
        namespace: Option<&str>,
        selector: &Selector,
    ) -> Result<Vec<Arc<Object>>, Failure> {
        for key in self.source.once_synced(|stores| stores.doubted(namespace)).await? {
            self.fetch(&key).await?;
        }
        let mut objects = self.source.once_synced(|stores| stores.list(namespace)).await?;
        objects.retain(|object| selector.may_match(object));
        Ok(objects)
    }

    /// Brings the store up to date for one selection, so that [`View::list`] is as good as live.
    pub async fn refresh(self, namespace: Option<&str>, selector: &Selector) -> Result<(), Failure> {
        let listing = Listing {
            resource: &*self.source.resource().await?,
            namespace: namespace.unwrap_or_default(),
            labels: &selector.labels.narrowing(),
            field: ("", None),
            metadata_only: self.source.metadata_only,
        };
        let (_, listed) = listing.fetch(&self.account.api, |_| Ok(())).await?;
        let keys: BTreeSet<Key> = listed.iter().map(|object| object.key.clone()).collect();
        self.source.update(|stores| {
            listed.into_iter().filter_map(|object| stores.learn(object)).collect::<Vec<_>>()
        });
        // The list does not say whether these are gone or have lost their labels.
        for unlisted in
            self.list(namespace, selector).await?.iter().filter(|known| !keys.contains(&known.key))
        {
            self.fetch(&unlisted.key).await?;
        }
        Ok(())
    }

    /// Takes in a reply that holds a whole object.
    pub fn learn(self, reply: &[u8], keep_body: fn(&Bodies, Arc<Object>)) -> Result<Arc<Object>, Failure> {
        let Self { source, account } = self;
        let parts = decode(reply)?;
        let object = Arc::new(Object::build(&source.kind, &parts, false).map_err(unreadable)?);
        // A watch that starts later begins with a list, which will hold this.
        if source.is_started() {
            let mut watched = object.clone();
            if source.metadata_only {
                keep_body(&account.bodies, object.clone());
                watched = source.as_watched(&parts)?;
            }
            source.update(|stores| stores.learn(watched));
            // The reply is good even if it cannot be kept.
            let _ = source.check_memory();
        }
        Ok(object)
    }
}
