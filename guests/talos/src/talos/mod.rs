//! Talos's machine API, over gRPC.

mod credentials;
pub mod messages;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use capstan_sdk::grpc::{self, Call, Code};
use capstan_sdk::http::Trust;
use capstan_sdk::{Context, Level, code};
use prost::Message;

pub use self::credentials::Credentials;
use self::messages::*;
use crate::plane::{EtcdService, Failure, Listed, Route, Services, Talos};

const PORT: u16 = 50000;
const ETCD_DATA: &str = "/var/lib/etcd/member";

const QUESTION_TIME: Duration = Duration::from_secs(3);
const CHANGE_TIME: Duration = Duration::from_secs(8);

/// The stream of events never ends, but its history comes at once.
const HISTORY_TIME: Duration = Duration::from_secs(1);

pub struct Client<'a> {
    pub cx: &'a mut Context,
    /// Without them every call fails with this cause.
    pub credentials: &'a Result<Credentials, String>,
}

impl Talos for Client<'_> {
    fn services(&mut self, route: Route) -> Result<Services, Failure> {
        let list: Reply<ServiceList> = self.ask(route, "ServiceList", &(), QUESTION_TIME)?;
        let services = list.only().ok_or_else(|| unreadable("ServiceList"))?.services;
        let etcd =
            services.iter().find(|service| service.id == "etcd").map_or(EtcdService::Absent, etcd_state);
        let is_sick =
            |service: &Service| service.health.as_ref().is_some_and(|it| !it.unknown && !it.healthy);
        Ok(Services { etcd, sick: services.into_iter().filter(is_sick).map(|service| service.id).collect() })
    }

    fn members(&mut self, route: Route) -> Result<Vec<Listed>, Failure> {
        let request = MemberListRequest { query_local: true };
        let list: Reply<MemberList> = self.ask(route, "EtcdMemberList", &request, QUESTION_TIME)?;
        let list = list.only().filter(|list| !list.members.is_empty());
        let listed = |member: EtcdMember| Listed {
            id: member.id,
            hostname: member.hostname,
            peers: member.peer_urls.iter().filter_map(|url| address_in(url)).collect(),
            is_learner: member.is_learner,
        };
        Ok(list.ok_or_else(|| unreadable("EtcdMemberList"))?.members.into_iter().map(listed).collect())
    }

    fn has_data(&mut self, route: Route) -> Result<bool, Failure> {
        let call = self.call(route, "List", &ListRequest { root: ETCD_DATA.into() }, QUESTION_TIME)?;
        match self.cx.call_stream(&call) {
            Ok(stream) if !stream.messages.is_empty() => Ok(true),
            Ok(_) => Err(unreadable("List")),
            // Talos passes on the system's error. No other failure shows that there is no data.
            Err(grpc::Failure::Status(status))
                if status.code == Code::NotFound || status.message.contains("no such file or directory") =>
            {
                Ok(false)
            }
            Err(failure) => Err(self.failed(route, "List", failure)),
        }
    }

    fn is_booting(&mut self, route: Route) -> Result<bool, Failure> {
        let call = self.call(route, "Events", &EventsRequest { tail_events: -1 }, HISTORY_TIME)?;
        let stream = self.cx.call_stream(&call).map_err(|failure| self.failed(route, "Events", failure))?;
        // Even a node with no history sends a greeting.
        let mut is_booting = stream.messages.is_empty();
        for message in &stream.messages {
            let event: Event = decode("Events", message)?;
            let Some(data) = event.data.filter(|data| data.type_url == SEQUENCE_EVENT) else { continue };
            let event: SequenceEvent = decode("Events", &data.value)?;
            if event.sequence == "boot" && matches!(event.action, START | STOP) {
                is_booting = event.action == START;
            }
        }
        Ok(is_booting)
    }

    fn bootstrap(&mut self, route: Route) -> Result<(), Failure> {
        self.change(route, "Bootstrap", &(), Some(Code::AlreadyExists))
    }

    fn forfeit_leadership(&mut self, route: Route) -> Result<(), Failure> {
        self.ask(route, "EtcdForfeitLeadership", &(), QUESTION_TIME)
    }

    fn leave(&mut self, route: Route) -> Result<(), Failure> {
        self.change(route, "EtcdLeaveCluster", &(), None)
    }

    fn remove_member(&mut self, route: Route, id: u64) -> Result<(), Failure> {
        self.change(
            route,
            "EtcdRemoveMemberByID",
            &RemoveMemberRequest { member_id: id },
            Some(Code::NotFound),
        )
    }
}

impl Client<'_> {
    fn ask<R: Message + Default>(
        &mut self,
        route: Route,
        method: &str,
        request: &impl Message,
        time: Duration,
    ) -> Result<R, Failure> {
        let call = self.call(route, method, request, time)?;
        decode(method, &self.cx.call_unary(&call).map_err(|failure| self.failed(route, method, failure))?)
    }

    /// The status `done_before` is a success too.
    fn change(
        &mut self,
        route: Route,
        method: &str,
        request: &impl Message,
        done_before: Option<Code>,
    ) -> Result<(), Failure> {
        let call = self.call(route, method, request, CHANGE_TIME)?;
        self.cx.log(Level::Info, "changing etcd", &[("call", method), ("node", &route.target().to_string())]);
        match self.cx.call_unary(&call) {
            Ok(reply) => {
                decode::<Reply<Done>>(method, &reply)?.only().map(drop).ok_or_else(|| unreadable(method))
            }
            Err(grpc::Failure::Status(status)) if Some(status.code) == done_before => Ok(()),
            Err(failure) => {
                self.cx.log(Level::Warn, "etcd may not have changed", &[("cause", &failure.to_string())]);
                Err(self.failed(route, method, failure))
            }
        }
    }

    fn call(
        &self,
        route: Route,
        method: &str,
        request: &impl Message,
        time: Duration,
    ) -> Result<Call, Failure> {
        let lacking = |cause: &String| Failure { cause: cause.clone(), is_silence: false };
        let Credentials { authority, certificate, key } = self.credentials.as_ref().map_err(lacking)?.clone();
        let origin = format!("https://{}", SocketAddr::new(route.dial, PORT));
        let call = Call::new(&origin, &format!("machine.MachineService/{method}"), &request.encode_to_vec())
            .trust(Trust::Ca(authority))
            .identity(certificate, key)
            .timeout(time);
        Ok(route.relay_to.into_iter().fold(call, |call, node| call.metadata("node", node.to_string())))
    }

    /// A node's own text may hold ports and times. In a condition, each change would wake another pass.
    fn failed(&mut self, route: Route, method: &str, failure: grpc::Failure) -> Failure {
        let node = route.target().to_string();
        let fields = [("call", method), ("node", &node), ("cause", &failure.to_string())];
        self.cx.log(Level::Debug, "a call to Talos failed", &fields);
        match failure {
            grpc::Failure::Status(status) => {
                Failure { cause: format!("{method} at {node}: {:?}", status.code), is_silence: false }
            }
            grpc::Failure::Transport(error) => match error.code() {
                code @ (code::UNREACHABLE | code::UNAVAILABLE | code::TIMEOUT) => {
                    Failure { cause: format!("{method} at {node}: {code}"), is_silence: true }
                }
                _ => Failure { cause: error.to_string(), is_silence: false },
            },
        }
    }
}

fn etcd_state(service: &Service) -> EtcdService {
    match &*service.state {
        "Running" if service.health.as_ref().is_some_and(|health| health.healthy) => EtcdService::Healthy,
        "Finished" => EtcdService::Finished,
        _ => EtcdService::Unhealthy,
    }
}

fn address_in(url: &str) -> Option<IpAddr> {
    let (_, authority) = url.split_once("://")?;
    authority.trim_end_matches('/').parse::<SocketAddr>().ok().map(|address| address.ip())
}

fn decode<R: Message + Default>(method: &str, bytes: &[u8]) -> Result<R, Failure> {
    R::decode(bytes).map_err(|_| unreadable(method))
}

fn unreadable(method: &str) -> Failure {
    Failure { cause: format!("the reply to {method} is empty, malformed or an error"), is_silence: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_url_gives_its_address() {
        assert_eq!(address_in("https://192.0.2.1:2380"), Some([192, 0, 2, 1].into()));
        assert_eq!(address_in("https://[2001:db8::1]:2380/"), "2001:db8::1".parse().ok());
        assert_eq!(address_in("https://node.example:2380"), None);
    }
}
