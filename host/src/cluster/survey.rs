//! Live reads with no cache, for a command that looks at the cluster once.

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::Api;
use super::call::Call;
use super::reply::decode;
use crate::model::{Failure, Kind};

impl Api {
    /// The objects of a kind, in all namespaces, or only those of one name.
    pub async fn survey(&self, kind: &Kind, name: Option<&str>) -> Result<Vec<Value>, Failure> {
        #[derive(Deserialize)]
        struct List {
            metadata: Value,
            items: Vec<Value>,
        }

        let (resource, mut objects, mut place) = (self.discover(kind).await?, Vec::new(), String::new());
        loop {
            let call = Call::collection(Method::GET, &resource, "")
                .selecting("metadata.name", name)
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
