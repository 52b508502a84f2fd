//! The `ssh` interface.

use super::bindings::ssh::Host;
use super::bindings::types::{Error, Json};
use super::instance::Instance;

impl Host for Instance {
    async fn host_key(&mut self, request: Json) -> wasmtime::Result<Result<Json, Error>> {
        Ok(self.call_outside("host-key", request, Vec::new()).await?.map(|it| it.head.into()))
    }

    async fn run(
        &mut self,
        request: Json,
        stdin: Vec<u8>,
    ) -> wasmtime::Result<Result<(Json, Vec<u8>, Vec<u8>), Error>> {
        let returned = self.call_outside("run", request, stdin).await?;
        Ok(returned.map(|it| (it.head.into(), it.body.0.into(), it.stderr.0.into())))
    }

    async fn put(&mut self, request: Json, content: Vec<u8>) -> wasmtime::Result<Result<(), Error>> {
        Ok(self.call_outside("put", request, content).await?.map(drop))
    }

    async fn download(&mut self, request: Json) -> wasmtime::Result<Result<Json, Error>> {
        Ok(self.call_outside("download", request, Vec::new()).await?.map(|it| it.head.into()))
    }

    async fn put_download(&mut self, request: Json) -> wasmtime::Result<Result<Json, Error>> {
        Ok(self.call_outside("put-download", request, Vec::new()).await?.map(|it| it.head.into()))
    }
}
