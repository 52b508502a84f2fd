//! Fetches a resource's code, checks it against the policy, and keeps a copy for when its source is gone.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytesize::ByteSize;
use futures::future::OptionFuture;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;
use tracing::warn;

use super::client::Client;
use super::copies::COPY_KEY;
use super::source::{Location, Named};
use super::{Order, Provenance, SourceSpec};
use crate::model::{Code, Failure, SecretKey};
use crate::outbound::Fetcher;
use crate::plugin::Host;
use crate::plugin::load::Wasm;
use crate::plugin::remote::{self, Oci, RemoteError};
use crate::plugin::saved::Shelf;
use crate::reconcile::Account;
use crate::telemetry::chain;

pub struct Courier {
    host: Arc<Host>,
    pub(super) client: Client,
    fetcher: Fetcher,
    /// Each fetch holds a whole file. Pulls have their own turns, since a server may stall them.
    reads: Semaphore,
    tenants_pulls: Semaphore,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct FetchError {
    message: String,
    /// Whether the source could not be asked, so that what came from it before still stands.
    pub is_transient: bool,
}

impl From<String> for FetchError {
    fn from(message: String) -> Self {
        Self { message, is_transient: false }
    }
}

impl From<Failure> for FetchError {
    fn from(failure: Failure) -> Self {
        Self { is_transient: failure.code.is_transient(), message: failure.message }
    }
}

impl From<RemoteError> for FetchError {
    fn from(error: RemoteError) -> Self {
        Self { is_transient: error.is_transient(), message: chain(&error) }
    }
}

pub struct Fetched {
    pub wasm: Wasm,
    pub provenance: Provenance,
}

impl Courier {
    pub(super) fn new(host: Arc<Host>, client: Client) -> Self {
        Self {
            host,
            client,
            fetcher: Fetcher::new(),
            reads: Semaphore::new(1),
            tenants_pulls: Semaphore::new(16),
        }
    }
}

/// Fetching for one resource, as it is now.
pub struct Errand {
    pub courier: Arc<Courier>,
    pub order: Arc<Order>,
    pub shelf: Shelf,
    pub most: ByteSize,
}

impl Errand {
    /// What the source holds now. `known` is what it held before, with its digest.
    pub async fn latest(
        &self,
        source: SourceSpec,
        known: Option<(String, Provenance)>,
    ) -> Result<Fetched, FetchError> {
        self.order.trust().check(&source.location)?;
        self.in_turn(self.find_latest(source, known)).await
    }

    async fn find_latest(
        &self,
        source: SourceSpec,
        known: Option<(String, Provenance)>,
    ) -> Result<Fetched, FetchError> {
        // A ConfigMap can change under the same source, and costs little to read.
        let known = known.filter(|_| source.config_map().is_none());
        let kept =
            known.and_then(|(digest, provenance)| Some(Fetched { wasm: self.kept(&digest)?, provenance }));
        if let Some(kept) = kept {
            let now = match self.oci(&source, None).await {
                Ok(Some(oci)) if source.is_tag() => self.resolve(&oci).await.map(Some),
                Ok(_) => return Ok(kept),
                Err(error) => Err(error),
            };
            match now {
                Ok(pinned) if pinned != kept.provenance.pinned => {}
                Ok(_) => return Ok(kept),
                Err(error) => {
                    warn!(plugin = &*self.order.id, error = error.message, "keeping what was pulled before");
                    return Ok(kept);
                }
            }
        }
        self.fetch(Provenance { source, pinned: None }, None).await
    }

    /// A version that has served, on a host that may never have had it.
    pub async fn again(&self, digest: &str, provenance: Provenance) -> Result<Wasm, FetchError> {
        self.order.trust().check(&provenance.source.location)?;
        let find = async {
            match self.kept(digest) {
                Some(wasm) => Ok(wasm),
                None => self.fetch(provenance, Some(digest)).await.map(|fetched| fetched.wasm),
            }
        };
        let wasm = self.in_turn(find).await?;
        if wasm.digest == digest {
            Ok(wasm)
        } else {
            Err(format!("its source now holds {}", wasm.digest).into())
        }
    }

    fn kept(&self, digest: &str) -> Option<Wasm> {
        Some(self.courier.host.library.hold(block_in_place(|| self.shelf.code(digest))?))
    }

    /// Unpacking and hashing are at a tenant's expense, or each edit would be free work for the host.
    async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let account = self.order.tenancy().map(|tenancy| &*tenancy.account);
        let _turn = OptionFuture::from(account.map(|account| account.fetch_turn.lock())).await;
        Account::charge(account, work).await
    }

    async fn fetch(&self, provenance: Provenance, digest: Option<&str>) -> Result<Fetched, FetchError> {
        let (Courier { fetcher, reads, tenants_pulls, host, .. }, order) = (&*self.courier, &self.order);
        let (Provenance { source, mut pinned }, reach) = (provenance, order.reach());
        let _turn = match source.config_map() {
            Some(_) => reads.acquire().await.ok(),
            None if order.tenancy().is_some() => tenants_pulls.acquire().await.ok(),
            None => None,
        };
        let wasm = match (&source.location, self.oci(&source, pinned.take()).await?) {
            (_, Some(oci)) => {
                let pulled = remote::pull(fetcher, &oci, &reach, self.most, &order.trust().keys()?).await?;
                pinned = Some(pulled.pinned);
                block_in_place(|| Wasm::new(pulled.wasm))
            }
            (Location::Https { url, sha256 }, _) => {
                let ca = source.ca.as_deref().map(str::as_bytes);
                self.open(&source, &remote::get(fetcher, url, sha256, ca, &reach, self.most).await?)?
            }
            (Location::ConfigMap { map, key }, _) => self.read_config_map(&source, map, key, digest).await?,
            (Location::Oci { .. }, None) => return Err("source.oci is incomplete".to_owned().into()),
        };
        if source.config_map().is_none()
            && let Err(error) = block_in_place(|| self.shelf.keep_trusted(&wasm, &order.trust()))
        {
            warn!(
                plugin = &*order.id,
                error = error.to_string(),
                "cannot save a version for after a restart"
            );
        }
        Ok(Fetched { wasm: host.library.hold(wasm), provenance: Provenance { source, pinned } })
    }

    async fn resolve(&self, oci: &Oci) -> Result<String, FetchError> {
        Ok(remote::resolve(&self.courier.fetcher, oci, &self.order.reach()).await?)
    }

    async fn oci(&self, source: &SourceSpec, pinned: Option<String>) -> Result<Option<Oci>, FetchError> {
        let Location::Oci { reference, pull_secret, plain_http } = &source.location else { return Ok(None) };
        // A status can be edited, so what it pins must be in the repository that was checked.
        let repository = |reference: &str| remote::repository(reference).ok();
        let pinned = pinned.filter(|pinned| repository(pinned) == repository(reference));
        let docker_config = match pull_secret {
            Some(secret) => self.pull_secret(secret).await?,
            None => None,
        };
        Ok(Some(Oci {
            reference: pinned.unwrap_or_else(|| reference.clone()),
            plain_http: *plain_http,
            ca: source.ca.clone().map(String::into_bytes),
            docker_config,
        }))
    }

    /// A tenant's is read as its ServiceAccount, or a Plugin could use any login in its namespace.
    async fn pull_secret(&self, secret: &Named) -> Result<Option<Vec<u8>>, Failure> {
        let tenant = self.order.tenancy().map(|tenancy| tenancy.account.tenant.clone());
        let client = Client::new(&self.courier.host.reconciler.cache, tenant);
        let key = SecretKey {
            secret: secret.name.clone(),
            key: ".dockerconfigjson".into(),
            namespace: None,
            optional: false,
        };
        client.within(secret.namespace_from(&self.order.object.key.namespace)).credential(&key).await
    }

    /// Checks the signature of a file as it is stored, and unpacks it.
    fn open(&self, source: &SourceSpec, stored: &[u8]) -> Result<Wasm, FetchError> {
        let keys = self.order.trust().keys()?;
        block_in_place(|| {
            if !keys.is_empty() {
                let unsigned =
                    || "the PluginPolicy requires a signature, and source.signature is empty".to_owned();
                remote::verify_blob(stored, source.signature.as_deref().ok_or_else(unsigned)?, &keys)?;
            }
            Ok(Wasm::new(remote::unpack(stored.to_vec(), self.most)?))
        })
    }

    async fn read_config_map(
        &self,
        source: &SourceSpec,
        map: &Named,
        key: &str,
        digest: Option<&str>,
    ) -> Result<Wasm, FetchError> {
        let namespace = map.namespace_from(&self.order.object.key.namespace);
        let read = async |name: &str, key: &str| -> Result<Vec<u8>, FetchError> {
            let object = self.courier.client.get("ConfigMap", namespace, name, Value::Null).await?;
            let object = object.ok_or_else(|| format!("there is no ConfigMap {namespace}/{name}"))?;
            let bytes = object.value().and_then(|it| STANDARD.decode(it["binaryData"][key].as_str()?).ok());
            Ok(bytes.ok_or_else(|| format!("the ConfigMap {namespace}/{name} has no binaryData {key:?}"))?)
        };
        let stored = match digest {
            Some(digest) => match read(&self.copy_name(source, digest), COPY_KEY).await {
                Err(error) if !error.is_transient => read(&map.name, key).await?,
                copy => copy?,
            },
            None => read(&map.name, key).await?,
        };
        let wasm = self.open(source, &stored)?;
        match self.copy(namespace, &self.copy_name(source, &wasm.digest), &stored).await {
            // A standby leaves it to the leader.
            Err(failure) if matches!(failure.code, Code::AlreadyExists | Code::Suspended) => {}
            Err(failure) if failure.code.is_transient() => return Err(failure.into()),
            Err(failure) => {
                warn!(plugin = &*self.order.id, error = failure.message, "cannot keep a copy of the code")
            }
            Ok(()) => {}
        }
        Ok(wasm)
    }
}
