//! The `pki` interface.

use super::bindings::pki::Host;
use super::bindings::types::{Error, Json};
use super::cpu::measure;
use super::fault::parse;
use super::instance::Instance;
use super::{Fault, Timed};
use crate::model::Failure;
use crate::outbound::keys::{self, KeyError};

impl Host for Instance {
    async fn generate_key(&mut self, request: Json) -> wasmtime::Result<Result<String, Error>> {
        let world = self.enter()?;
        let key = world.generate_key(parse("key request", &request)?).await;
        Ok(self.pay_for(key)?.inspect(|key| world.redactor().learn(key)))
    }

    async fn sign(&mut self, request: Json) -> wasmtime::Result<Result<String, Error>> {
        let world = self.enter()?;
        let certificate = world.sign(parse("signing request", &request)?).await;
        Ok(self.pay_for(certificate)?)
    }

    async fn inspect(&mut self, certificate: String) -> wasmtime::Result<Result<Json, Error>> {
        self.enter()?;
        Ok(match keys::inspect(&certificate) {
            Ok(facts) => Ok(serde_json::to_vec(&facts)?),
            Err(error) => Err(Failure::from(error).into()),
        })
    }
}

impl Instance {
    fn pay_for<T>(&self, (result, time): Timed<T>) -> Result<Result<T, Error>, Fault> {
        self.cpu.charge(time);
        if self.cpu.used() > self.limits.cpu_time {
            return Err(Fault::limit("cpuTime", self.limits.cpu_time));
        }
        Ok(result.map_err(Error::from))
    }
}

/// Does key work where it holds up no other pass.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, KeyError> + Send + 'static,
) -> Timed<T> {
    match tokio::task::spawn_blocking(|| measure(work)).await {
        Ok((result, time)) => (result.map_err(Failure::from), time),
        Err(_) => (Err(Failure::invalid("the key or certificate could not be made")), Default::default()),
    }
}
