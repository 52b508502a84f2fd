//! Live reads with no cache, for a command that looks at the cluster once.

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::Api;
use super::api::{Call, decode};
use crate::model::{Failure, Kind};

impl Api {
    /// The objects of a kind, in all namespaces, that a field selector such as `metadata.name=a` picks.
    pub async fn survey(&self, kind: &Kind, field_selector: &str) -> Result<Vec<Value>, Failure> {
        #[derive(Deserialize)]
        struct List {
            metadata: Value,
            items: Vec<Value>,
        }

        let (resource, mut objects, mut place) = (self.discover(kind).await?, Vec::new(), String::new());
        loop {
            let call = Call::collection(Method::GET, &resource, "")
                .parameter("fieldSelector", field_selector)
                .parameter("limit", "50")
                .parameter("continue", &place);
            let list: List = decode(&self.send(call).await?)?;
            objects.extend(list.items);
            match list.metadata["continue"].as_str().filter(|next| !next.is_empty()) {
                Some(next) => place = next.to_owned(),
                None => return Ok(objects),
            }
        }
    }
}
