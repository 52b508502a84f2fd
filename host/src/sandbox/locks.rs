//! The `locks` interface.

use super::Answer;
use super::bindings::locks::Host;
use super::bindings::types::{Error, Json};
use super::instance::{Instance, refusal};

impl Host for Instance {
    async fn acquire(&mut self, lock: Json) -> wasmtime::Result<Result<Json, Error>> {
        match self.ask("acquire", lock).await?.1 {
            Answer::Lock(acquisition) => Ok(Ok(serde_json::to_vec(&acquisition)?)),
            other => refusal(other),
        }
    }
}
