//! The `http` interface.

use super::bindings::http::Host;
use super::bindings::types::{Error, Json};
use super::instance::Instance;

impl Host for Instance {
    async fn send(
        &mut self,
        request: Json,
        body: Vec<u8>,
    ) -> wasmtime::Result<Result<(Json, Vec<u8>), Error>> {
        let returned = self.call_outside("send", request, body).await?;
        Ok(returned.map(|it| (it.head.into(), it.body.0.into())))
    }

    async fn resolve(&mut self, request: Json) -> wasmtime::Result<Result<Json, Error>> {
        Ok(self.call_outside("resolve", request, Vec::new()).await?.map(|it| it.head.into()))
    }
}
