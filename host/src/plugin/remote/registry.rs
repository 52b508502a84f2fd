//! One repository, by the OCI distribution protocol. All that it hands back has had its digest checked.

use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{Method, Request, Response, StatusCode};
use serde_json::Value;
use url::Url;

use super::artifact::{Descriptor, MANIFEST, MANIFEST_TYPES, Manifest};
use super::digest::Digest;
use super::login::Login;
use super::reference::{Reference, malformed};
use super::token::{Challenge, token_in};
use super::{Oci, RemoteError};
use crate::access::Reach;
use crate::outbound::{Fetch, Fetcher};

/// The size up to which the specification asks registries to take manifests.
const LARGEST_DOCUMENT: ByteSize = ByteSize::mib(4);
const FOR_A_DOCUMENT: Duration = Duration::from_secs(30);
pub const FOR_A_PLUGIN: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub enum Intent {
    Pull,
    Push,
}

pub struct Registry<'a> {
    fetcher: &'a Fetcher,
    oci: &'a Oci,
    reference: &'a Reference,
    reach: &'a Reach,
    intent: Intent,
    base: Url,
    login: Option<Login>,
    authorization: Option<String>,
}

struct Call {
    /// What it is about, for errors.
    what: String,
    method: Method,
    url: Url,
    body: Option<(&'static str, Bytes)>,
    most: ByteSize,
}

impl<'a> Registry<'a> {
    pub fn new(
        fetcher: &'a Fetcher,
        oci: &'a Oci,
        reference: &'a Reference,
        reach: &'a Reach,
        intent: Intent,
    ) -> Result<Self, RemoteError> {
        let scheme = if oci.plain_http { "http" } else { "https" };
        let base = Url::parse(&format!("{scheme}://{}/v2/{}/", reference.server(), reference.path))
            .map_err(|error| malformed(&oci.reference, &error.to_string()))?;
        let login = oci.docker_config.as_ref().map_or(Ok(None), |config| Login::find(config, reference))?;
        Ok(Self { fetcher, oci, reference, reach, intent, base, login, authorization: None })
    }

    /// By HEAD where that is enough, since registries do not count it as a pull.
    pub async fn resolve(&mut self, tag: &str) -> Result<Digest, RemoteError> {
        let response = self.send(self.manifest_call(Method::HEAD, tag)).await?;
        let stated = response.headers().get("docker-content-digest");
        match stated.and_then(|digest| Digest::parse(digest.to_str().ok()?)) {
            Some(digest) => Ok(digest),
            None => Ok(self.tagged(tag).await?.0),
        }
    }

    pub async fn tagged(&mut self, tag: &str) -> Result<(Digest, Manifest), RemoteError> {
        let body = self.send(self.manifest_call(Method::GET, tag)).await?.into_body();
        Ok((Digest::of(&body), Manifest::parse(&body)?))
    }

    pub async fn manifest(&mut self, digest: &Digest) -> Result<Manifest, RemoteError> {
        let body = self.send(self.manifest_call(Method::GET, &digest.to_string())).await?.into_body();
        digest.check("the manifest", &body)?;
        Manifest::parse(&body)
    }

    /// An index of what refers to a manifest. A registry may ignore the filter.
    pub async fn referrers(&mut self, digest: &Digest, artifact_type: &str) -> Result<Manifest, RemoteError> {
        let mut call =
            self.call(Method::GET, &format!("referrers/{digest}"), "the list of signatures".into());
        call.url.query_pairs_mut().append_pair("artifactType", artifact_type);
        Manifest::parse(self.send(call).await?.body())
    }

    pub async fn blob(&mut self, blob: &Descriptor, most: ByteSize) -> Result<Vec<u8>, RemoteError> {
        let what = format!("the layer in {}", self.reference.repository());
        if blob.size > most.as_u64() {
            return Err(RemoteError::TooLarge { what, most });
        }
        let call = Call { most, ..self.call(Method::GET, &format!("blobs/{}", blob.digest), what.clone()) };
        let body = self.send(call).await?.into_body();
        blob.digest.check(&what, &body)?;
        Ok(body.into())
    }

    pub async fn put_blob(&mut self, blob: Bytes) -> Result<(), RemoteError> {
        const BINARY: &str = "application/octet-stream";
        let (digest, what) = (Digest::of(&blob), format!("an upload to {}", self.reference.repository()));
        let start = self.call(Method::POST, "blobs/uploads/", what.clone());
        let started = self.send(Call { body: Some((BINARY, Bytes::new())), ..start }).await?;
        let place =
            started.headers().get(LOCATION).and_then(|place| self.base.join(place.to_str().ok()?).ok());
        let mut url =
            place.filter(|url| self.oci.plain_http || url.scheme() == "https").ok_or_else(|| {
                RemoteError::Malformed("the registry named no HTTPS location to upload to".into())
            })?;
        url.query_pairs_mut().append_pair("digest", &digest.to_string());
        let call =
            Call { what, method: Method::PUT, url, body: Some((BINARY, blob)), most: LARGEST_DOCUMENT };
        self.send(call).await.map(drop)
    }

    pub async fn put_manifest(&mut self, tag: &str, manifest: Bytes) -> Result<Digest, RemoteError> {
        let digest = Digest::of(&manifest);
        self.send(Call { body: Some((MANIFEST, manifest)), ..self.manifest_call(Method::PUT, tag) }).await?;
        Ok(digest)
    }

    fn manifest_call(&self, method: Method, name: &str) -> Call {
        let joint = if name.contains(':') { '@' } else { ':' };
        self.call(method, &format!("manifests/{name}"), format!("{}{joint}{name}", self.reference.path))
    }

    fn call(&self, method: Method, path: &str, what: String) -> Call {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        Call { what, method, url, body: None, most: LARGEST_DOCUMENT }
    }

    /// Logs in when challenged, which is also how an expired token is replaced.
    async fn send(&mut self, call: Call) -> Result<Response<Bytes>, RemoteError> {
        let mut response = self.send_once(&call).await?;
        // A challenge from where a redirect led gets no login.
        if response.status() == StatusCode::UNAUTHORIZED
            && response.extensions().get().is_some_and(|answered| self.is_ours(answered))
            && let Some(challenge) = Challenge::read(response.headers())
            && let Some(authorization) = self.answer(challenge).await?
        {
            self.authorization = Some(authorization);
            response = self.send_once(&call).await?;
        }
        self.succeeded(response, &call.what)
    }

    fn is_ours(&self, url: &Url) -> bool {
        url.origin() == self.base.origin()
    }

    async fn send_once(&self, call: &Call) -> Result<Response<Bytes>, RemoteError> {
        let mut request = Request::builder().method(&call.method).uri(call.url.as_str());
        request = match &call.body {
            Some((kind, body)) => request.header(CONTENT_TYPE, *kind).header(CONTENT_LENGTH, body.len()),
            None => request.header(ACCEPT, MANIFEST_TYPES),
        };
        if let Some(authorization) = self.authorization.as_ref().filter(|_| self.is_ours(&call.url)) {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request
            .body(call.body.clone().map(|(_, body)| body).unwrap_or_default())
            .map_err(|error| RemoteError::Malformed(format!("cannot ask for {}: {error}", call.what)))?;
        let timeout = if call.url.path().contains("/blobs/") { FOR_A_PLUGIN } else { FOR_A_DOCUMENT };
        self.fetch(request, timeout, call.most, &call.what).await
    }

    async fn answer(&self, challenge: Challenge) -> Result<Option<String>, RemoteError> {
        Ok(match (challenge, &self.login) {
            (Challenge::Basic, Some(Login::Basic(pair))) => Some(format!("Basic {pair}")),
            (Challenge::Basic, _) => None,
            (Challenge::Bearer(_), Some(Login::Token(token))) => Some(format!("Bearer {token}")),
            (Challenge::Bearer(service), login) => {
                let actions = match self.intent {
                    Intent::Pull => "pull",
                    Intent::Push => "pull,push",
                };
                let scope = format!("repository:{}:{actions}", self.reference.path);
                let request = service.request(&scope, login.as_ref(), self.oci.plain_http)?;
                let response = self.fetch(request, FOR_A_DOCUMENT, LARGEST_DOCUMENT, "a token").await?;
                Some(format!("Bearer {}", token_in(self.succeeded(response, "a token")?.body())?))
            }
        })
    }

    async fn fetch(
        &self,
        request: Request<Bytes>,
        timeout: Duration,
        most: ByteSize,
        what: &str,
    ) -> Result<Response<Bytes>, RemoteError> {
        let (reach, ca) = (self.reach, self.oci.ca.as_deref());
        let fetched =
            self.fetcher.fetch(Fetch { request, reach, ca, timeout, max_bytes: most.as_u64() }).await;
        fetched.map_err(|failure| RemoteError::of_request(failure, what, most))
    }

    fn succeeded(&self, response: Response<Bytes>, what: &str) -> Result<Response<Bytes>, RemoteError> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // Only the code is taken: a server's free text may repeat what it was sent.
        let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let is_code =
            |code: &&str| code.len() < 32 && code.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
        let code = body["errors"][0]["code"].as_str().filter(is_code);
        let detail = match (status.as_u16(), &self.login) {
            (401 | 403, None) => ": there is no login for this registry".to_owned(),
            (401 | 403, Some(_)) => ": the login is wrong, or lacks the right".to_owned(),
            _ => code.map(|code| format!(" ({code})")).unwrap_or_default(),
        };
        Err(RemoteError::Answer {
            server: self.reference.registry.clone(),
            what: what.to_owned(),
            status,
            detail,
        })
    }
}
