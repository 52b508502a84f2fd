//! Sends one write, and puts its outcome in the cache before anything can read on.

use std::sync::Arc;

use bytes::Bytes;
use http::Method;
use serde_json::{Map, Value, json};
use tracing::debug;

use super::PassClient;
use super::bodies::Bodies;
use super::call::Call;
use super::lifecycle::Lifecycle;
use super::place::Located;
use super::preconditions::Preconditions;
use crate::model::{Code, Failure, Object, Stamp};

impl PassClient {
    pub(super) async fn create(
        &self,
        located: &Located,
        object: &Map<String, Value>,
    ) -> Result<Arc<Object>, Failure> {
        let call = Call::collection(Method::POST, &located.place.resource, &located.key.namespace);
        self.store(located, call.json(&Preconditions::default().added_to(object))).await
    }

    /// Sends a write whose reply is the object.
    pub(super) async fn store(&self, located: &Located, call: Call) -> Result<Arc<Object>, Failure> {
        let reply = self.send(located, call.parameter("fieldManager", &self.mandate.field_manager)).await?;
        self.record(located, &reply)
    }

    /// Deletes exactly this object, which the cache must have seen. Returns it if finalizers or a
    /// grace period keep it for now.
    pub(super) async fn remove(
        &self,
        located: &Located,
        object: &Object,
        version: Option<&str>,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let preconditions = Preconditions { uid: Some(&object.uid), version };
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions.json()});
        let call = Call::object(Method::DELETE, &located.place.resource, &located.key).json(&options);
        match self.send(located, call).await {
            Ok(reply) if Lifecycle::of(&reply)?.is_terminating() => {
                return self.record(located, &reply).map(Some);
            }
            Err(failure) if failure.code != Code::NotFound => return Err(failure),
            _ => self.record_gone(located, &object.uid),
        }
        Ok(None)
    }

    /// After no answer or a lost race, the next read of the object is a live one.
    pub(super) async fn send(&self, located: &Located, call: Call) -> Result<Bytes, Failure> {
        /// A guard, because a pass that runs out of time is dropped in the middle of a request.
        struct Doubt<'a>(Option<&'a Located>);
        impl Drop for Doubt<'_> {
            fn drop(&mut self) {
                self.0.inspect(|located| located.place.watch.doubt(&located.key));
            }
        }

        self.begin_write()?;
        let mut doubt = Doubt(Some(located));
        let reply = located.place.account.api.send(call).await;
        let code = reply.as_ref().err().map(|failure| failure.code);
        debug!(
            kind = &*located.kind().name,
            name = &*located.key.name,
            error = code.map(Code::as_str),
            "sent a write"
        );
        // A refusal that agrees with the cache leaves no trace there, or any name would take up room.
        let is_news = |code: Code| match code {
            Code::NotFound => located.place.watch.known(&located.key).is_some(),
            _ => code == Code::Unavailable || code.is_lost_race(),
        };
        if !code.is_some_and(is_news) {
            doubt.0 = None;
        }
        if code.is_none_or(is_news) {
            match &located.place.connection {
                Some(connection) => connection.doubt_other_versions(located.kind(), &located.key),
                None => self.plugin.cache.doubt_other_versions(located.kind(), &located.key),
            }
        }
        reply
    }

    fn record(&self, located: &Located, reply: &[u8]) -> Result<Arc<Object>, Failure> {
        let object = located
            .place
            .view()
            .learn(reply, Bodies::insert_written)
            .inspect_err(|_| located.place.watch.doubt(&located.key))?;
        self.stamp(located, Some(object.version));
        if object.is_terminating && Lifecycle::of(object.json().get().as_bytes())?.is_finished() {
            self.record_gone(located, &object.uid);
        }
        Ok(object)
    }

    fn record_gone(&self, located: &Located, uid: &str) {
        located.place.watch.learn_gone(&located.key, uid);
        self.stamp(located, None);
    }

    fn stamp(&self, located: &Located, version: Option<u64>) {
        let stamp = Stamp { kind: located.kind().clone(), key: located.key.clone(), version };
        self.trail.lock().footprint.writes.push(stamp);
    }
}
