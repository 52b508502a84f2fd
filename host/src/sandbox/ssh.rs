//! The `ssh` interface.

use super::bindings::ssh::Host;
use super::bindings::types::{Error, Json};
use super::http::denied;
use super::instance::Instance;

impl Host for Instance {
    async fn host_key(&mut self, _: Json) -> wasmtime::Result<Result<Json, Error>> {
        denied()
    }

    async fn run(
        &mut self,
        _: Json,
        _: Vec<u8>,
    ) -> wasmtime::Result<Result<(Json, Vec<u8>, Vec<u8>), Error>> {
        denied()
    }

    async fn put(&mut self, _: Json, _: Vec<u8>) -> wasmtime::Result<Result<(), Error>> {
        denied()
    }

    async fn download(&mut self, _: Json) -> wasmtime::Result<Result<Json, Error>> {
        denied()
    }

    async fn put_download(&mut self, _: Json) -> wasmtime::Result<Result<Json, Error>> {
        denied()
    }
}
