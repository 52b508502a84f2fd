//! A consistent list from the API server, page by page.

use std::sync::Arc;

use http::Method;

use super::Api;
use super::call::{Call, METADATA_LIST};
use super::reply::{Page, decode, unreadable};
use crate::model::{Failure, Object, Resource};

/// What a page weighs by itself, so that endless empty ones come to an end too.
const PAGE_WEIGHT: usize = 4 << 10;

pub(super) struct Listing<'a> {
    pub resource: &'a Resource,
    /// Empty for all.
    pub namespace: &'a str,
    pub labels: &'a str,
    /// A field that the server can select by, and its value.
    pub field: (&'a str, Option<&'a str>),
    pub metadata_only: bool,
}

impl Listing<'_> {
    /// Gives the list's resourceVersion too. `weigh` hears of the memory that is taken, and may refuse.
    pub async fn fetch(
        &self,
        api: &Api,
        mut weigh: impl FnMut(usize) -> Result<(), Failure>,
    ) -> Result<(u64, Vec<Arc<Object>>), Failure> {
        let Self { resource, namespace, labels, field: (field, value), metadata_only } = *self;
        // A workload cluster's replies are bounded, in time and in size.
        let page_size = if resource.kind.cluster.is_some() { "100" } else { "500" };
        let (mut objects, mut next) = (Vec::new(), String::new());
        loop {
            let call = Call::collection(Method::GET, resource, namespace)
                .parameter("limit", page_size)
                .parameter("labelSelector", labels)
                .selecting(field, value)
                .parameter("continue", &next);
            let reply = api.send(if metadata_only { call.accept(METADATA_LIST) } else { call }).await?;
            let page: Page = decode(&reply)?;
            for item in page.items.unwrap_or_default() {
                let parts = serde_json::from_str(item.get()).map_err(unreadable)?;
                let object = Object::build(&resource.kind, &parts, metadata_only).map_err(unreadable)?;
                weigh(object.weight())?;
                objects.push(Arc::new(object));
            }
            if page.metadata.next.is_empty() {
                return Ok((page.metadata.version()?, objects));
            }
            weigh(PAGE_WEIGHT)?;
            next = page.metadata.next;
        }
    }
}
