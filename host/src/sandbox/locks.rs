//! The `locks` interface.

use super::bindings::locks::Host;
use super::bindings::types::{Error, Json};
use super::fault::parse;
use super::instance::{Instance, spend};

impl Host for Instance {
    async fn acquire(&mut self, lock: Json) -> wasmtime::Result<Result<Json, Error>> {
        let world = self.enter()?;
        spend(&mut self.used.plan, lock.len(), "planSize", self.limits.plan_size)?;
        Ok(match world.acquire(&parse("lock", &lock)?).await {
            Ok(acquisition) => Ok(serde_json::to_vec(&acquisition)?),
            Err(failure) => Err(failure.into()),
        })
    }
}
