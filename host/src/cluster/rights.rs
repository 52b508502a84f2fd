//! What a tenant's ServiceAccount may read, as the API server last said.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Api;
use super::call::Call;
use super::reply::decode;
use crate::model::Failure;

/// How long a revoked right goes on working, at most.
const ALLOWED_FOR: Duration = Duration::from_secs(30);
const REFUSED_FOR: Duration = Duration::from_secs(3);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// An empty namespace or name is all of them.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Right {
    pub verb: &'static str,
    pub group: String,
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

/// Whether it is allowed, and until when that holds. Locked while asking, so that passes ask once.
type Verdict = tokio::sync::Mutex<Option<(bool, Instant)>>;

pub(super) struct Rights(Mutex<LruCache<Right, Arc<Verdict>>>);

impl Default for Rights {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }
}

impl Rights {
    pub async fn allow(&self, api: &Api, right: &Right) -> Result<bool, Failure> {
        self.remembered_or(right, review(api, right)).await
    }

    async fn remembered_or(
        &self,
        right: &Right,
        review: impl Future<Output = Result<bool, Failure>>,
    ) -> Result<bool, Failure> {
        let verdict = self.0.lock().get_or_insert_ref(right, Arc::default).clone();
        let mut verdict = verdict.lock().await;
        let asked = Instant::now();
        if let Some((is_allowed, _)) = verdict.filter(|(_, until)| asked < *until) {
            return Ok(is_allowed);
        }
        let is_allowed = Box::pin(review).await?;
        *verdict = Some((is_allowed, asked + if is_allowed { ALLOWED_FOR } else { REFUSED_FOR }));
        Ok(is_allowed)
    }
}

async fn review(api: &Api, right: &Right) -> Result<bool, Failure> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": right},
    });
    let call = Call::new(Method::POST, REVIEWS.to_owned()).json(&review).even_on_standby();
    Ok(decode::<Value>(&api.send(call).await?)?["status"]["allowed"] == true)
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_right_lasts_thirty_seconds_from_the_question_and_a_refusal_three() {
        let (group, resource, namespace, name) = Default::default();
        let (rights, right) = (Rights::default(), Right { verb: "get", group, resource, namespace, name });
        let ask = async |answer| {
            let slow_review = async {
                sleep(Duration::from_secs(1)).await;
                Ok(answer)
            };
            rights.remembered_or(&right, slow_review).await.unwrap()
        };
        assert_eq!(tokio::join!(biased; ask(true), ask(false)), (true, true));
        advance(Duration::from_secs(28)).await;
        assert!(ask(false).await);
        advance(Duration::from_secs(1)).await;
        assert!(!ask(false).await && !ask(true).await);
        advance(Duration::from_secs(2)).await;
        assert!(ask(true).await);
    }
}
