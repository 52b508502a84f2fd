//! A network between a host and the API server that a test can observe and break.

mod relay;

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::ControlPlane;
use crate::api::expect;
use crate::background::{self, Task};
use crate::kubeconfig::Endpoint;
use crate::process::Scratch;

/// Forwards plain HTTP on loopback to the real API server. It delays and cuts, but invents no
/// answer other than [`Proxy::throttle`]'s, and adds no credentials.
///
/// To make a resumed watch get a real 410, move history on while the host is cut off:
///
/// ```ignore
/// proxy.refuse_connections();
/// plane.compact_etcd().await;
/// plane.stop_api_server(); // Its watch cache would still have the events.
/// plane.start_api_server().await;
/// proxy.accept_connections();
/// eventually("a 410", async || proxy.expired_watches() > 0).await;
/// ```
pub struct Proxy {
    _server: Task,
    shared: Arc<Shared>,
    url: String,
    kubeconfig: PathBuf,
    _scratch: Scratch,
}

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Null if it had none.
    pub body: Value,
    pub arrived: Instant,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|parameter| matches!(parameter, "watch=true" | "watch=1"))
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

type Filter = Box<dyn FnMut(&Request) -> bool + Send>;

struct Shared {
    upstream: kube::Client,
    switches: watch::Sender<Switches>,
    traffic: Mutex<Traffic>,
}

/// What connections wait on.
#[derive(Default)]
struct Switches {
    refusing: bool,
    /// Counts, so that a connection cannot miss a switch that is soon switched back.
    refusals: u64,
    watch_cuts: u64,
    held_resources: BTreeSet<String>,
    request_releases: u64,
}

#[derive(Default)]
struct Traffic {
    requests: Vec<Request>,
    expired_watches: usize,
    replies_to_drop: Vec<Filter>,
    dropped_replies: usize,
    requests_to_hold: Option<Filter>,
    held_requests: Vec<Request>,
    requests_to_throttle: Vec<(Filter, u32)>,
    watches_to_delay: Option<(Filter, Duration)>,
    open_connections: usize,
}

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Self {
        expect(Self::listen(plane))
    }

    fn listen(plane: &ControlPlane) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let upstream = &plane.local.credentials.endpoint;
        let endpoint = Endpoint { url: url.clone(), ..upstream.clone() };
        let scratch = Scratch::new()?;
        let kubeconfig =
            scratch.write("kubeconfig", endpoint.kubeconfig(&plane.local.credentials.host_token))?;
        let shared = Arc::new(Shared {
            upstream: upstream.client()?,
            switches: watch::Sender::default(),
            traffic: Mutex::default(),
        });
        let _runtime = background::enter();
        let server = Task::spawn(relay::serve(listener.try_into()?, shared.clone()));
        Ok(Self { _server: server, shared, url, kubeconfig, _scratch: scratch })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.traffic().requests.clone()
    }

    /// How many requests there have been, watches aside.
    pub fn request_count(&self) -> usize {
        self.shared.traffic().requests.iter().filter(|request| !request.is_watch()).count()
    }

    /// How many watches the API server has ended with 410 Gone.
    pub fn expired_watches(&self) -> usize {
        self.shared.traffic().expired_watches
    }

    pub fn open_connections(&self) -> usize {
        self.shared.traffic().open_connections
    }

    /// Answers the next request that matches as an overloaded server does: 429, with `Retry-After`.
    pub fn throttle(&self, seconds: u32, filter: impl FnMut(&Request) -> bool + Send + 'static) {
        self.shared.traffic().requests_to_throttle.push((Box::new(filter), seconds));
    }

    /// Delivers the events of each new watch that matches late, and still in order.
    pub fn delay_events(&self, delay: Duration, filter: impl FnMut(&Request) -> bool + Send + 'static) {
        self.shared.traffic().watches_to_delay = Some((Box::new(filter), delay));
    }

    /// Holds back the watch events of a resource, such as `clusters`, so that a cache goes stale.
    pub fn hold_events(&self, resource: &str) {
        self.shared
            .switches
            .send_modify(|switches| drop(switches.held_resources.replace(resource.to_owned())));
    }

    /// Delivers the held events, in order.
    pub fn release_events(&self, resource: &str) {
        self.shared.switches.send_modify(|switches| drop(switches.held_resources.take(resource)));
    }

    /// Breaks the connection of every open watch. Held events are lost.
    pub fn cut_watches(&self) {
        self.shared.switches.send_modify(|switches| switches.watch_cuts += 1);
    }

    /// Closes every connection, and each new one at once, until [`Self::accept_connections`].
    pub fn refuse_connections(&self) {
        self.shared.switches.send_modify(|switches| {
            switches.refusing = true;
            switches.refusals += 1;
        });
    }

    pub fn accept_connections(&self) {
        self.shared.switches.send_modify(|switches| switches.refusing = false);
    }

    /// Forwards the next request that matches, and breaks its connection in place of the reply.
    pub fn drop_reply(&self, filter: impl FnMut(&Request) -> bool + Send + 'static) {
        self.shared.traffic().replies_to_drop.push(Box::new(filter));
    }

    /// How many replies the API server has given that were then dropped.
    pub fn dropped_replies(&self) -> usize {
        self.shared.traffic().dropped_replies
    }

    /// Keeps every request that matches from the API server, to stop a host at a chosen step. A
    /// held request is discarded if its connection closes.
    pub fn hold_requests(&self, filter: impl FnMut(&Request) -> bool + Send + 'static) {
        self.shared.traffic().requests_to_hold = Some(Box::new(filter));
    }

    /// Lets `count` more of the writes that match through, and signals at the last. Later ones are held,
    /// so that a kill falls within the work however slowly the test is scheduled.
    pub fn allow_writes(
        &self,
        count: usize,
        filter: impl Fn(&Request) -> bool + Send + 'static,
    ) -> Arc<Notify> {
        let last_write = Arc::new(Notify::new());
        let (signal, mut seen) = (last_write.clone(), 0);
        self.hold_requests(move |request| {
            if !request.is_write() || !filter(request) {
                return false;
            }
            seen += 1;
            if seen == count {
                signal.notify_one();
            }
            seen > count
        });
        last_write
    }

    /// The requests held since the last release.
    pub fn held_requests(&self) -> Vec<Request> {
        self.shared.traffic().held_requests.clone()
    }

    /// Forwards the held requests, and holds no more.
    pub fn release_requests(&self) {
        let mut traffic = self.shared.traffic();
        traffic.requests_to_hold = None;
        traffic.held_requests.clear();
        self.shared.switches.send_modify(|switches| switches.request_releases += 1);
    }
}

impl Shared {
    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap()
    }

    async fn until(&self, condition: impl FnMut(&Switches) -> bool) {
        self.switches.subscribe().wait_for(condition).await.expect("the sender is in self");
    }
}
