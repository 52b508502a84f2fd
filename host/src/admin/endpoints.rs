//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_blocking};

use crate::plugin::{PluginStatus, Plugins};
use crate::reconcile::Reconciler;
use crate::telemetry::metrics::{self, Page};

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Listens until it is dropped.
pub struct Endpoints {
    host: Arc<Host>,
    tasks: JoinSet<()>,
}

struct Host {
    plugins: Arc<Plugins>,
    reconciler: Arc<Reconciler>,
    has_started: AtomicBool,
    /// One at a time, so that scrapes cannot crowd out passes.
    turn: Arc<Semaphore>,
}

/// Which paths a port has.
#[derive(Clone, Copy)]
struct Paths {
    probes: bool,
    metrics: bool,
}

impl Endpoints {
    pub fn new(plugins: Arc<Plugins>, reconciler: Arc<Reconciler>) -> Self {
        let (has_started, turn) = (AtomicBool::new(false), Arc::new(Semaphore::new(1)));
        Self { host: Arc::new(Host { plugins, reconciler, has_started, turn }), tasks: JoinSet::new() }
    }

    pub fn serve(&mut self, listener: TcpListener, probes: bool, metrics: bool) {
        let (host, paths) = (self.host.clone(), Paths { probes, metrics });
        self.tasks.spawn(super::http::serve(listener, move |request| host.clone().answer(request, paths)));
    }
}

impl Host {
    async fn answer<B>(self: Arc<Self>, request: Request<B>, paths: Paths) -> Response<Bytes> {
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET is allowed\n");
        }
        match request.uri().path() {
            "/healthz" if paths.probes => reply(StatusCode::OK, TEXT, "ok"),
            "/readyz" if paths.probes => match self.is_ready().await {
                true => reply(StatusCode::OK, TEXT, "ok"),
                false => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "plugins are loading\n"),
            },
            "/metrics" if paths.metrics => match self.in_turn(Self::metrics).await.flatten() {
                Some(text) => reply(StatusCode::OK, METRICS, text),
                None => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "cannot gather the metrics\n"),
            },
            _ => reply(StatusCode::NOT_FOUND, TEXT, "not found\n"),
        }
    }

    /// It stays so: a replica that is not ready is not scraped, just when its metrics are wanted.
    async fn is_ready(self: &Arc<Self>) -> bool {
        if !self.has_started.load(Relaxed)
            && self.in_turn(|host| host.plugins.has_started()).await == Some(true)
        {
            self.has_started.store(true, Relaxed);
        }
        self.has_started.load(Relaxed)
    }

    /// The plugins' lock is held while the disk is read, so it is not taken on a thread that runs passes.
    async fn in_turn<T: Send + 'static>(self: &Arc<Self>, work: fn(&Self) -> T) -> Option<T> {
        let (host, turn) = (self.clone(), self.turn.clone().acquire_owned().await.ok()?);
        spawn_blocking(move || (work(&host), turn).0).await.ok()
    }

    fn metrics(&self) -> Option<String> {
        let mut page = metrics::gather();
        for status in self.plugins.status() {
            write_status(&mut page, &status, self.reconciler.is_connected(&status.name));
        }
        page.into_text().ok()
    }
}

fn write_status(page: &mut Page, status: &PluginStatus, is_connected: bool) {
    let plugin = ("plugin", &*status.name);
    page.gauge("capstan_plugin_state", "1 for the state that `capstan status` shows.")
        .add(&[plugin, ("state", &status.state)], 1);
    for (role, release) in [("serving", &status.serving), ("candidate", &status.candidate)] {
        let Some(release) = release else { continue };
        page.gauge("capstan_plugin_info", "The versions that are loaded.")
            .add(&[("digest", &release.digest), plugin, ("role", role), ("version", &release.version)], 1);
    }
    for (name, help, is_so) in [
        ("capstan_plugin_suspended", "1 while the plugin may not act.", status.suspended.is_some()),
        ("capstan_plugin_problem", "1 while `capstan status` shows a problem.", status.problem.is_some()),
        ("capstan_plugin_connected", "1 while the API server answers for the plugin's kinds.", is_connected),
    ] {
        page.gauge(name, help).add(&[plugin], is_so);
    }
    page.gauge("capstan_plugin_objects", "Objects that the plugin reconciles.")
        .add(&[plugin], status.queue.objects as f64);
    page.gauge("capstan_plugin_failing_objects", "Objects that are backing off after a failed pass.")
        .add(&[plugin], status.queue.backing_off as f64);
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
