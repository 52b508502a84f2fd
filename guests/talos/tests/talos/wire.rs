//! Serves the model of nodes to the plugin, as gRPC.

use std::net::SocketAddr;

use capstan_sdk::grpc::testing::{open_stream, received, refusal, reply};
use capstan_sdk::grpc::{Code, Status};
use capstan_sdk::http::{Request, Response};
use capstan_sdk::{Error, Result, code};
use capstan_talos::plane::{EtcdService, Failure, Listed, Route, Talos};
use capstan_talos::talos::messages::*;
use prost::Message;

pub fn serve(talos: &mut impl Talos, request: &Request) -> Result<Response> {
    let (method, message) = received(request);
    let origin: SocketAddr = request.url.split('/').nth(2).unwrap().parse().unwrap();
    assert_eq!(origin.port(), 50000);
    let route =
        Route { dial: origin.ip(), relay_to: request.header_value("node").map(|it| it.parse().unwrap()) };
    match answer(talos, route, method.strip_prefix("machine.MachineService/").unwrap(), &message) {
        Ok(response) => Ok(response),
        Err(failure) if failure.is_silence => Err(Error::new(code::TIMEOUT, failure.cause)),
        Err(failure) => Ok(refusal(&Status::new(Code::Unavailable, failure.cause))),
    }
}

pub fn unary(message: impl Message + Default) -> Response {
    reply(&[Reply { messages: vec![message] }.encode_to_vec()])
}

pub fn service(id: &str, state: &str, healthy: bool) -> Service {
    Service {
        id: id.into(),
        state: state.into(),
        health: Some(Health { unknown: state != "Running", healthy }),
    }
}

fn answer(talos: &mut impl Talos, route: Route, method: &str, message: &[u8]) -> Result<Response, Failure> {
    let done = |()| unary(Done::default());
    Ok(match method {
        "ServiceList" => {
            let etcd = match talos.services(route)?.etcd {
                EtcdService::Healthy => service("etcd", "Running", true),
                EtcdService::Finished => service("etcd", "Finished", false),
                _ => service("etcd", "Preparing", false),
            };
            unary(ServiceList { metadata: None, services: vec![service("apid", "Running", true), etcd] })
        }
        "EtcdMemberList" => unary(MemberList {
            metadata: None,
            members: talos.members(route)?.into_iter().map(member).collect(),
        }),
        "List" if talos.has_data(route)? => reply(&[vec![]]),
        "List" => {
            refusal(&Status::new(Code::Unknown, "lstat /var/lib/etcd/member: no such file or directory"))
        }
        "Events" if talos.is_booting(route)? => open_stream(&[vec![], boot(START)]),
        "Events" => open_stream(&[vec![], boot(START), boot(STOP)]),
        "Bootstrap" => done(talos.bootstrap(route)?),
        "EtcdForfeitLeadership" => done(talos.forfeit_leadership(route)?),
        "EtcdLeaveCluster" => done(talos.leave(route)?),
        "EtcdRemoveMemberByID" => {
            done(talos.remove_member(route, RemoveMemberRequest::decode(message).unwrap().member_id)?)
        }
        _ => panic!("Talos has no call {method}"),
    })
}

fn member(Listed { id, hostname, peers, is_learner }: Listed) -> EtcdMember {
    let peer_urls = peers.iter().map(|peer| format!("https://{peer}:2380")).collect();
    EtcdMember { id, hostname, peer_urls, is_learner }
}

fn boot(action: i32) -> Vec<u8> {
    let value = SequenceEvent { sequence: "boot".into(), action }.encode_to_vec();
    Event { data: Some(Any { type_url: SEQUENCE_EVENT.into(), value }) }.encode_to_vec()
}
