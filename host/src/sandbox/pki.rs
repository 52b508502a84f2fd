//! The `pki` interface.

use super::bindings::pki::Host;
use super::bindings::types::{Error, Json};
use super::cpu::measure;
use super::instance::{Instance, refusal};
use super::{Answer, Timed};
use crate::model::Failure;
use crate::outbound::keys::{self, KeyError};

impl Host for Instance {
    async fn generate_key(&mut self, request: Json) -> wasmtime::Result<Result<String, Error>> {
        self.ask_for_pem("generate-key", request).await
    }

    async fn sign(&mut self, request: Json) -> wasmtime::Result<Result<String, Error>> {
        self.ask_for_pem("sign", request).await
    }

    /// This follows from its input alone, so the world is not asked.
    async fn inspect(&mut self, certificate: String) -> wasmtime::Result<Result<Json, Error>> {
        self.enter()?;
        Ok(match keys::inspect(&certificate) {
            Ok(facts) => Ok(serde_json::to_vec(&facts)?),
            Err(error) => Err(Failure::from(error).into()),
        })
    }
}

impl Instance {
    async fn ask_for_pem(&mut self, call: &str, request: Json) -> wasmtime::Result<Result<String, Error>> {
        match self.ask(call, request).await?.1 {
            Answer::Pem(pem) => Ok(Ok(pem)),
            other => refusal(other),
        }
    }
}

/// Does key work where it holds up no other pass.
pub async fn off_thread(work: impl FnOnce() -> Result<String, KeyError> + Send + 'static) -> Timed {
    let unfinished =
        |_| (Err(Failure::invalid("the key or certificate could not be made")), Default::default());
    let (result, time) =
        tokio::task::spawn_blocking(|| measure(|| Ok(work()?))).await.unwrap_or_else(unfinished);
    (result.map_or_else(Answer::Error, Answer::Pem), time)
}
