//! Brings a file into the cache, if it has the right SHA-256.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};

use super::Gate;
use super::cache::{Cache, Cached};
use super::deadline::Deadline;
use super::dial::bare;
use super::http::{Client, Outgoing};
use crate::access::Reach;
use crate::model::{Code, Failure};

/// For the response's head, and then for each piece of the body.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq)]
pub(super) struct Source {
    url: String,
    /// In lower case.
    pub sha256: String,
}

impl Source {
    pub fn new(url: &str, sha256: &str) -> Result<Self, Failure> {
        if sha256.len() != 64 || !sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(Failure::invalid("a download's sha256 is 64 hex digits"));
        }
        Ok(Self { url: url.to_owned(), sha256: sha256.to_ascii_lowercase() })
    }

    /// A file in the cache is no way around the grants.
    pub fn check(&self, reach: &Reach) -> Result<(), Failure> {
        let request = self.request()?;
        let (host, port) = request.host_and_port();
        match bare(host).parse::<IpAddr>() {
            Ok(address) => reach.check(bare(host), address, port),
            Err(_) => reach.check_name(host, Some(port)),
        }
    }

    fn request(&self) -> Result<Outgoing, Failure> {
        let mut request = Outgoing::new(Method::GET, &self.url, HeaderMap::new(), Bytes::new())?;
        request.may_use_proxy = true;
        Ok(request)
    }
}

/// One tenant's view of the cache. Knowing a sum must not give it another's file.
pub(super) struct Downloads {
    cache: Arc<Cache>,
    tenant: Option<String>,
    client: Client,
}

impl Downloads {
    pub fn new(cache: Arc<Cache>, tenant: Option<&str>, client: Client) -> Self {
        Self { cache, tenant: tenant.map(str::to_owned), client }
    }

    pub async fn find(&self, source: &Source) -> Result<Option<Cached>, Failure> {
        self.cache.open(&self.name(source)).await
    }

    pub fn forget(&self, source: &Source) {
        self.cache.remove(&self.name(source));
    }

    pub async fn get(
        &self,
        source: &Source,
        progress: &AtomicU64,
        gate: &Gate<'_>,
    ) -> Result<Cached, Failure> {
        let _turn = self.cache.turn(&self.name(source)).await;
        if let Some(cached) = self.find(source).await? {
            return Ok(cached);
        }
        self.fetch(source, progress, gate).await?;
        let evicted = || Failure::unavailable("the download was pushed out of the host's cache at once");
        self.find(source).await?.ok_or_else(evicted)
    }

    async fn fetch(&self, source: &Source, progress: &AtomicU64, gate: &Gate<'_>) -> Result<(), Failure> {
        let request = source.request()?;
        let place = request.place().to_owned();
        let mut reply = self.client.open(request, gate, Deadline::after(PATIENCE)).await?;
        let code = match reply.head.status {
            StatusCode::OK => None,
            StatusCode::NOT_FOUND | StatusCode::GONE => Some(Code::NotFound),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Some(Code::Forbidden),
            StatusCode::TOO_MANY_REQUESTS => Some(Code::Throttled),
            _ => Some(Code::Unavailable),
        };
        if let Some(code) = code {
            return Err(Failure::new(code, format!("cannot download {place}: {}", reply.head.status)));
        }
        self.cache.check_size(reply.length().unwrap_or_default())?;

        let (mut draft, mut sum) = (self.cache.draft().await?, Context::new(&SHA256));
        let stalled =
            |_| Failure::new(Code::Timeout, format!("the download of {place} stalled for {PATIENCE:?}"));
        while let Some(chunk) = tokio::time::timeout(PATIENCE, reply.chunk()).await.map_err(stalled)?? {
            sum.update(&chunk);
            draft.write(&chunk).await?;
            progress.fetch_add(chunk.len() as u64, Relaxed);
        }
        let found = hex::encode(sum.finish());
        if found != source.sha256 {
            let message = format!("{place} has the SHA-256 checksum {found}, and not {}", source.sha256);
            return Err(Failure::new(Code::Checksum, message));
        }
        draft.keep(&self.name(source)).await
    }

    fn name(&self, Source { sha256, .. }: &Source) -> String {
        self.tenant.as_ref().map_or_else(|| sha256.clone(), |tenant| format!("{tenant}_{sha256}"))
    }
}
