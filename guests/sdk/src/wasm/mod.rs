//! The real host, behind the contract. Public only for [`export!`](crate::export).

pub mod bindings;
mod outside;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use self::bindings::capstan::plugin::{locks, log, objects, pki, plan, types};
pub use self::bindings::exports::capstan::plugin::controller::Guest;
use crate::plan::Operation;
use crate::{Error, Next, Plugin, Result, Write, code};

/// The `describe` export.
pub fn describe(plugin: &Plugin) -> Vec<u8> {
    bytes(&plugin.manifest())
}

/// The `reconcile` export.
pub fn reconcile(plugin: &Plugin, request: &[u8]) -> Vec<u8> {
    let (result, plan) = plugin.reconcile(Imports, request);
    plan.iter().for_each(stage);
    bytes(&match result {
        Ok(Next::Done) => json!({"outcome": "done"}),
        Ok(Next::After(delay)) => {
            json!({"outcome": "again", "afterMs": millis(delay)})
        }
        Err(error) => json!({"outcome": "error", "code": error.code(), "message": error.message()}),
    })
}

fn stage(write: &Write) {
    let subject = &bytes(&write.subject);
    let mut options = if write.optional { json!({"optional": true}) } else { json!({}) };
    if let Some(cluster) = &write.cluster {
        options["cluster"] = cluster.clone();
    }
    let options = &bytes(&options);
    match &write.operation {
        Operation::Create => plan::create(subject, options),
        Operation::Apply => plan::apply(subject, options),
        Operation::Patch(patch) => plan::patch(subject, &bytes(patch), options),
        Operation::PatchStatus(patch) => plan::patch_status(subject, &bytes(patch), options),
        Operation::Delete => plan::delete(subject, options),
        Operation::Evict => plan::evict(subject, options),
        Operation::AddFinalizer(finalizer) => plan::add_finalizer(subject, finalizer, options),
        Operation::RemoveFinalizer(finalizer) => plan::remove_finalizer(subject, finalizer, options),
        Operation::Event => plan::event(subject),
        Operation::ReleaseLock => plan::release_lock(subject, options),
        Operation::ClearLock => plan::clear_lock(subject, options),
    }
}

fn bytes(value: &Value) -> Vec<u8> {
    // Writing to memory cannot fail, and this is faster than `to_string`.
    serde_json::to_vec(value).unwrap_or_default()
}

fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

fn from_host(error: types::Error) -> Error {
    Error::new(error.code, error.message)
}

/// The linker drops the methods that a plugin never calls, and their imports with them.
pub(crate) struct Imports;

impl Imports {
    pub(crate) fn get(&self, query: &Value) -> Result<Option<Vec<u8>>> {
        objects::get(&bytes(query)).map_err(from_host)
    }

    pub(crate) fn list(&self, query: &Value) -> Result<Vec<Vec<u8>>> {
        objects::list(&bytes(query)).map_err(from_host)
    }

    pub(crate) fn kind(&self, query: &Value) -> Result<Option<Vec<u8>>> {
        objects::kind(&bytes(query)).map_err(from_host)
    }

    pub(crate) fn acquire(&self, lock: &Value) -> Result<Vec<u8>> {
        locks::acquire(&bytes(lock)).map_err(from_host)
    }

    pub(crate) fn generate_key(&self, request: &Value) -> Result<String> {
        pki::generate_key(&bytes(request)).map_err(from_host)
    }

    pub(crate) fn sign(&self, request: &Value) -> Result<String> {
        pki::sign(&bytes(request)).map_err(from_host)
    }

    pub(crate) fn inspect(&self, certificate: &str) -> Result<Vec<u8>> {
        pki::inspect(certificate).map_err(from_host)
    }

    pub(crate) fn log(&self, level: &str, message: &str, fields: &Value) {
        log::write(level, message, &bytes(fields));
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    pub(crate) fn random_bytes(&self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        getrandom::fill(&mut bytes)
            .map_err(|_| Error::new(code::UNAVAILABLE, "the host gave no randomness"))?;
        Ok(bytes)
    }
}
