//! Each digest is held and compiled once, however many plugins run it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::load::{LoadError, Source, Wasm};
use crate::model::parsed_weight;
use crate::reconcile::{Account, Code, Policy, Version};
use crate::sandbox::{Guest, Sandbox, check_handles_are_bounded};

/// Comparing a tenant's manifest with its grants takes time in proportion to this.
const MOST_ASKED: usize = 1024;
/// A manifest stays in memory for as long as its version does.
const LARGEST_MANIFEST: usize = 2 << 20;
const HEAVIEST_ACCESS: usize = 256 << 10;

pub struct Library {
    sandbox: Arc<Sandbox>,
    bytes: Mutex<HashMap<String, Weak<Vec<u8>>>>,
    compiled: Mutex<HashMap<String, Weak<Code>>>,
}

/// The value that others already hold under this digest, or else this one.
fn share<T>(shelf: &Mutex<HashMap<String, Weak<T>>>, digest: &str, value: Arc<T>) -> Arc<T> {
    let mut shelf = shelf.lock();
    shelf.get(digest).and_then(Weak::upgrade).unwrap_or_else(|| {
        shelf.retain(|_, held| held.strong_count() > 0);
        shelf.insert(digest.to_owned(), Arc::downgrade(&value));
        value
    })
}

fn check_is_small(version: &Version) -> Result<(), LoadError> {
    let whole = serde_json::to_vec(&*version.manifest).unwrap_or_default();
    let access = serde_json::to_vec(&version.manifest.access).unwrap_or_default();
    if whole.len() > LARGEST_MANIFEST {
        Err(LoadError::LargeManifest(ByteSize(LARGEST_MANIFEST as u64)))
    } else if parsed_weight(&access) > HEAVIEST_ACCESS || version.wants().size() > MOST_ASKED {
        Err(LoadError::AsksTooMuch(MOST_ASKED))
    } else {
        Ok(())
    }
}

impl Library {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self { sandbox, bytes: Mutex::default(), compiled: Mutex::default() }
    }

    /// For bytes that may wait long for the compiler.
    pub fn hold(&self, Wasm { bytes, digest }: Wasm) -> Wasm {
        Wasm { bytes: share(&self.bytes, &digest, bytes), digest }
    }

    /// `name` is for the log.
    pub async fn load(
        &self,
        source: &Source,
        name: &str,
        policy: &Policy,
    ) -> Result<Arc<Version>, LoadError> {
        let (Wasm { bytes, digest }, is_tenants) = (&source.wasm, policy.account.is_some());
        let known = async || -> Result<_, LoadError> {
            let Some(code) = self.compiled.lock().get(digest).and_then(Weak::upgrade) else {
                return Ok(None);
            };
            code.check_fits(&policy.limits).await?;
            Ok(Some(code))
        };
        let compile = async {
            if is_tenants {
                check_handles_are_bounded(bytes)?;
            }
            if let Some(code) = known().await? {
                return Ok(code);
            }
            let link = async || -> Result<_, LoadError> {
                Ok(Guest::link(
                    self.sandbox.clone(),
                    &self.sandbox.compile(name, bytes, &policy.limits).await?,
                )?)
            };
            let guest = link().await?;
            if let Some(code) = known().await? {
                return Ok(code);
            }
            let manifest = guest.describe(&policy.limits).await?;
            manifest.check()?;
            // `describe` has paged in code that no pass needs, and a new mapping leaves that on disk.
            Ok::<_, LoadError>(Arc::new(Code::new(link().await?, manifest, policy.limits.clone())))
        };
        let code = share(&self.compiled, digest, Account::charge(policy.account.as_deref(), compile).await?);
        let version = Version::new(code, source.identity());
        if is_tenants {
            check_is_small(&version)?;
        }
        Ok(version.into())
    }
}
