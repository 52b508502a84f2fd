//! The `http` interface.

use super::bindings::http::Host;
use super::bindings::types::{Error, Json};
use super::instance::Instance;
use crate::model::Failure;

pub(super) fn denied<T>() -> wasmtime::Result<Result<T, Error>> {
    Ok(Err(Failure::denied("this host makes no outside calls").into()))
}

impl Host for Instance {
    async fn send(&mut self, _: Json, _: Vec<u8>) -> wasmtime::Result<Result<(Json, Vec<u8>), Error>> {
        denied()
    }

    async fn resolve(&mut self, _: Json) -> wasmtime::Result<Result<Json, Error>> {
        denied()
    }
}
