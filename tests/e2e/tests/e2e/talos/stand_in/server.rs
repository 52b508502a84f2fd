//! Talos's machine API, on tonic.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, stream};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::server::Grpc;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;

use super::messages::*;
use super::{Fleet, Node, State};

type Answer = BoxFuture<'static, http::Response<Body>>;

/// Serves at `address`, as whichever node `holder` finds, until the test's runtime ends.
pub fn listen(
    fleet: &Arc<Fleet>,
    address: IpAddr,
    holder: impl Fn(&Fleet) -> Option<Arc<Node>> + Send + Sync + 'static,
) {
    let owner = fleet.clone();
    let holder = Arc::new(move || holder(&owner).filter(|node| node.is_on()));
    let is_held = holder.clone();
    let incoming = TcpIncoming::bind(SocketAddr::new(address, 50000)).unwrap().with_nodelay(Some(true));
    let incoming = incoming.filter(move |_| ready(is_held().is_some()));

    let server = Server::builder().tls_config(fleet.authority.server(address)).unwrap();
    let fleet = fleet.clone();
    let service = Handler(move |request: http::Request<Body>| {
        let relayed = request.headers().get("node").map(|address| address.to_str().unwrap().parse().unwrap());
        let find =
            |address: IpAddr| fleet.nodes().into_iter().find(|node| node.address == address && node.is_on());
        let (node, fleet) = (holder().and_then(|own| relayed.map_or(Some(own), find)), fleet.clone());
        async move {
            Ok::<_, Infallible>(match node {
                Some(node) => dispatch(fleet, node, request).await,
                None => Status::unavailable("connection refused").into_http(),
            })
        }
    });
    tokio::spawn(server.serve_with_incoming(service, incoming));
}

fn dispatch(fleet: Arc<Fleet>, node: Arc<Node>, request: http::Request<Body>) -> Answer {
    let method = request.uri().path().trim_start_matches("/machine.MachineService/").to_owned();
    match &*method {
        "ServiceList" => unary(request, |()| services(node)),
        "EtcdMemberList" => unary(request, |()| members(node)),
        "Bootstrap" => unary(request, move |()| ready(bootstrap(&fleet, &node))),
        "EtcdForfeitLeadership" => unary(request, |()| forfeit(node)),
        "EtcdLeaveCluster" => unary(request, |()| leave(fleet, node)),
        "EtcdRemoveMemberByID" => unary(request, |message| remove(fleet, node, message)),
        "List" => {
            streaming(request, move |message| list(&node, message).map(|found| stream::iter([Ok(found)])))
        }
        "Events" => streaming(request, |message| Ok(events(message))),
        _ => ready(Status::unimplemented(method).into_http()).boxed(),
    }
}

async fn services(node: Arc<Node>) -> Result<ServiceList, Status> {
    let state = match *node.state.lock().unwrap() {
        State::Running { .. } => "Running",
        State::Finished => "Finished",
        _ => "Preparing",
    };
    let is_healthy = state == "Running" && node.etcd.keys("health", "").await.is_ok();
    let service = |id: &str, state: &str, healthy| ServiceInfo {
        id: id.into(),
        state: state.into(),
        health: Some(ServiceHealth { unknown: state != "Running", healthy, last_message: "checked".into() }),
    };
    Ok(ServiceList { services: vec![service("apid", "Running", true), service("etcd", state, is_healthy)] })
}

async fn members(node: Arc<Node>) -> Result<EtcdMembers, Status> {
    let all = node.etcd.members().await?;
    let legacy_members = all.iter().map(|member| member.name.clone()).collect();
    let convert = |it: super::Member| EtcdMember {
        id: it.id,
        hostname: it.name,
        peer_urls: it.peer_urls,
        is_learner: it.is_learner,
    };
    Ok(EtcdMembers { legacy_members, members: all.into_iter().map(convert).collect() })
}

fn bootstrap(fleet: &Fleet, node: &Node) -> Result<(), Status> {
    if node.has_data() {
        return Err(Status::already_exists("the node has etcd data"));
    }
    fleet.note("Bootstrap", node);
    fleet.run_etcd(node, "new", &format!("{}={}", node.hostname, fleet.peer_url(node)));
    Ok(())
}

async fn forfeit(node: Arc<Node>) -> Result<(), Status> {
    let (own, others): (Vec<_>, Vec<_>) = node.etcd.members().await?.into_iter().partition(|it| node.is(it));
    let successor = others.first().ok_or_else(|| Status::unknown("there is no other member"))?;
    let leader = node.etcd.leader().await?;
    if own.iter().any(|own| own.id == leader) {
        node.etcd.move_leader(successor.id).await?;
    }
    Ok(())
}

async fn leave(fleet: Arc<Fleet>, node: Arc<Node>) -> Result<(), Status> {
    let peer = fleet.voters().into_iter().find(|peer| peer.address != node.address).unwrap_or(node.clone());
    if let Some(own) = peer.etcd.members().await?.iter().find(|member| node.is(member)) {
        peer.etcd.remove(own.id).await?;
    }
    node.set(State::Finished);
    fleet.note("Leave", &node);
    while fleet.is_withholding() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

async fn remove(fleet: Arc<Fleet>, node: Arc<Node>, request: RemoveMemberRequest) -> Result<(), Status> {
    let members = node.etcd.members().await?;
    let member = members.iter().find(|member| member.id == request.member_id);
    let member = member.ok_or_else(|| Status::not_found("no such member"))?;
    fleet.note("Remove", fleet.nodes().iter().find(|node| node.is(member)).unwrap());
    node.etcd.remove(member.id).await
}

fn list(node: &Node, ListRequest { root }: ListRequest) -> Result<FileInfo, Status> {
    if root != "/var/lib/etcd/member" || !node.has_data() {
        return Err(Status::new(Code::Unknown, format!("lstat {root}: no such file or directory")));
    }
    Ok(FileInfo { name: root, is_dir: true })
}

/// A greeting and a finished boot, and then silence.
fn events(request: EventsRequest) -> impl Stream<Item = Result<Event, Status>> {
    let boot = |action| {
        let value = SequenceEvent { sequence: "boot".into(), action }.encode_to_vec();
        Event { data: Some(Any { type_url: "talos/runtime/machine.SequenceEvent".into(), value }) }
    };
    let history =
        [Event::default(), boot(1), boot(2)].into_iter().take(if request.tail_events == -1 { 3 } else { 1 });
    stream::iter(history.map(Ok)).chain(stream::pending())
}

fn unary<Q, A, F>(request: http::Request<Body>, answer: impl FnOnce(Q) -> F + Send + 'static) -> Answer
where
    Q: Message + Default + 'static,
    A: Message + Default + 'static,
    F: Future<Output = Result<A, Status>> + Send + 'static,
{
    let mut answer = Some(answer);
    let handler = Handler(move |request: Request<Q>| {
        let wrap = |message| Response::new(Messages { messages: vec![message] });
        answer.take().unwrap()(request.into_inner()).map_ok(wrap)
    });
    async move { Grpc::new(ProstCodec::<Messages<A>, Q>::default()).unary(handler, request).await }.boxed()
}

fn streaming<Q, A, S>(
    request: http::Request<Body>,
    answer: impl Fn(Q) -> Result<S, Status> + Send + 'static,
) -> Answer
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    S: Stream<Item = Result<A, Status>> + Send + 'static,
{
    let handler = Handler(move |request: Request<Q>| ready(answer(request.into_inner()).map(Response::new)));
    async move { Grpc::new(ProstCodec::<A, Q>::default()).server_streaming(handler, request).await }.boxed()
}

/// A closure as a service.
#[derive(Clone)]
struct Handler<C>(C);

impl<C: FnMut(Q) -> F, F: Future<Output = Result<A, E>>, Q, A, E> Service<Q> for Handler<C> {
    type Response = A;
    type Error = E;
    type Future = F;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), E>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Q) -> F {
        self.0(request)
    }
}
