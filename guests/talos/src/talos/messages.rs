//! The fields that the provider uses of the messages in Talos's `machine.proto`.

use prost::Message;

pub const SEQUENCE_EVENT: &str = "talos/runtime/machine.SequenceEvent";
pub const START: i32 = 1;
pub const STOP: i32 = 2;

/// Every unary reply: a message from each node that was asked.
#[derive(Message)]
#[prost(skip_debug)]
pub struct Reply<T: Message + Default> {
    #[prost(message, repeated, tag = "1")]
    pub messages: Vec<T>,
}

impl<T: Message + Default + FromNode> Reply<T> {
    /// The one node's message, unless it reports a failure.
    pub fn only(self) -> Option<T> {
        let [message] = self.messages.try_into().ok()?;
        message.metadata().is_none_or(|metadata| metadata.error.is_empty()).then_some(message)
    }
}

pub trait FromNode {
    fn metadata(&self) -> Option<&Metadata>;
}

macro_rules! from_node {
    ($($message:ty),*) => {$(
        impl FromNode for $message {
            fn metadata(&self) -> Option<&Metadata> {
                self.metadata.as_ref()
            }
        }
    )*};
}

from_node!(Done, ServiceList, MemberList);

#[derive(Message)]
pub struct Metadata {
    #[prost(string, tag = "2")]
    pub error: String,
}

#[derive(Message)]
pub struct Done {
    #[prost(message, optional, tag = "1")]
    pub metadata: Option<Metadata>,
}

#[derive(Message)]
pub struct ServiceList {
    #[prost(message, optional, tag = "1")]
    pub metadata: Option<Metadata>,
    #[prost(message, repeated, tag = "2")]
    pub services: Vec<Service>,
}

#[derive(Message)]
pub struct Service {
    #[prost(string, tag = "1")]
    pub id: String,
    /// The state of its last event.
    #[prost(string, tag = "2")]
    pub state: String,
    #[prost(message, optional, tag = "4")]
    pub health: Option<Health>,
}

#[derive(Message)]
pub struct Health {
    #[prost(bool, tag = "1")]
    pub unknown: bool,
    #[prost(bool, tag = "2")]
    pub healthy: bool,
}

#[derive(Message)]
pub struct MemberListRequest {
    #[prost(bool, tag = "1")]
    pub query_local: bool,
}

#[derive(Message)]
pub struct MemberList {
    #[prost(message, optional, tag = "1")]
    pub metadata: Option<Metadata>,
    #[prost(message, repeated, tag = "3")]
    pub members: Vec<EtcdMember>,
}

#[derive(Message)]
pub struct EtcdMember {
    #[prost(uint64, tag = "2")]
    pub id: u64,
    #[prost(string, tag = "3")]
    pub hostname: String,
    #[prost(string, repeated, tag = "4")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "6")]
    pub is_learner: bool,
}

#[derive(Message)]
pub struct RemoveMemberRequest {
    #[prost(uint64, tag = "1")]
    pub member_id: u64,
}

#[derive(Message)]
pub struct ListRequest {
    #[prost(string, tag = "1")]
    pub root: String,
}

#[derive(Message)]
pub struct EventsRequest {
    #[prost(int32, tag = "1")]
    pub tail_events: i32,
}

#[derive(Message)]
pub struct Event {
    #[prost(message, optional, tag = "2")]
    pub data: Option<Any>,
}

#[derive(Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Message)]
pub struct SequenceEvent {
    #[prost(string, tag = "1")]
    pub sequence: String,
    #[prost(int32, tag = "2")]
    pub action: i32,
}
