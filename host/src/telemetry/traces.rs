//! Sends spans to an OTLP collector, as the standard `OTEL_` variables say. Without them it is off.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Tracer as _, TracerProvider as _};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use tracing::{info, warn};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

/// A collector that is away must not hold up a restart.
const LAST_EXPORT: Duration = Duration::from_secs(2);
const LARGEST_REPLY: u64 = 64 << 10;

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Sends what is left when it is dropped.
pub struct Exporter(SdkTracerProvider);

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(LAST_EXPORT);
    }
}

/// `None` if traces are off, or this one is not sampled.
pub(super) fn start(name: impl FnOnce() -> String) -> Option<Span> {
    Some(TRACER.get()?.start(name())).filter(Span::is_recording)
}

pub fn init() -> anyhow::Result<Option<Exporter>> {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if is_disabled => return Ok(None),
        Some("none") => return Ok(None),
        None if setting("ENDPOINT").is_none() => return Ok(None),
        None | Some("otlp") => {}
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}, and only otlp and none are supported"),
    }
    if let Some(other) = setting("PROTOCOL").filter(|protocol| protocol != "http/protobuf") {
        bail!("the OTLP protocol is {other:?}, and only http/protobuf is supported, usually on port 4318");
    }
    if setting("ENDPOINT").is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
        bail!("the OTLP endpoint must begin with http:// or https://");
    }
    let exporter = SpanExporter::builder().with_http().with_http_client(Sender::new()?).build()?;
    let provider =
        SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
    TRACER.get_or_init(|| provider.tracer("capstan"));
    Ok(Some(Exporter(provider)))
}

fn resource() -> Resource {
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|pairs| pairs.contains("service.name="));
    let name = (!is_named).then(|| KeyValue::new("service.name", "capstan"));
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    Resource::builder().with_attributes(name).with_attribute(version).build()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// It blocks, on the exporter's own thread.
#[derive(Debug)]
struct Sender {
    agent: ureq::Agent,
    /// So that an outage is logged once.
    is_failing: AtomicBool,
}

impl Sender {
    fn new() -> anyhow::Result<Self> {
        let timeout = setting("TIMEOUT").map_or(Ok(10_000), |millis| millis.parse());
        let timeout = timeout.context("the OTLP timeout is not a number of milliseconds")?;
        let roots = match setting("CERTIFICATE") {
            Some(path) => roots_in(&path).with_context(|| format!("cannot use the certificate {path}"))?,
            None => RootCerts::PlatformVerifier,
        };
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(Duration::from_millis(timeout)).filter(|timeout| !timeout.is_zero()))
            .http_status_as_error(false)
            .max_redirects(0);
        Ok(Self { agent: config.build().into(), is_failing: AtomicBool::new(false) })
    }

    fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, ureq::Error> {
        let (head, mut body) = self.agent.run(request.map(Vec::from))?.into_parts();
        Ok(http::Response::from_parts(head, body.with_config().limit(LARGEST_REPLY).read_to_vec()?.into()))
    }
}

fn roots_in(path: &str) -> anyhow::Result<RootCerts> {
    let mut roots = Vec::new();
    for item in parse_pem(&std::fs::read(path)?) {
        if let PemItem::Certificate(certificate) = item? {
            roots.push(certificate);
        }
    }
    anyhow::ensure!(!roots.is_empty(), "it holds no PEM certificate");
    Ok(roots.into())
}

#[async_trait::async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        let reply = self.send(request);
        let error = match &reply {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => Some(format!("the collector answered {}", reply.status())),
            Err(error) => Some(super::chain(error)),
        };
        match (self.is_failing.swap(error.is_some(), Relaxed), error) {
            (false, Some(error)) => warn!(error, "cannot send traces"),
            (true, None) => info!("traces are being sent again"),
            _ => {}
        }
        Ok(reply?)
    }
}
