//! The server's own copy of Talos's messages, with fields that the provider does not read.

use prost::Message;

#[derive(Message)]
#[prost(skip_debug)]
pub struct Messages<T: Message + Default> {
    #[prost(message, repeated, tag = "1")]
    pub messages: Vec<T>,
}

#[derive(Message)]
pub struct ServiceList {
    #[prost(message, repeated, tag = "2")]
    pub services: Vec<ServiceInfo>,
}

#[derive(Message)]
pub struct ServiceInfo {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub state: String,
    #[prost(message, optional, tag = "4")]
    pub health: Option<ServiceHealth>,
}

#[derive(Message)]
pub struct ServiceHealth {
    #[prost(bool, tag = "1")]
    pub unknown: bool,
    #[prost(bool, tag = "2")]
    pub healthy: bool,
    #[prost(string, tag = "3")]
    pub last_message: String,
}

#[derive(Message)]
pub struct EtcdMembers {
    #[prost(string, repeated, tag = "2")]
    pub legacy_members: Vec<String>,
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
pub struct FileInfo {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "6")]
    pub is_dir: bool,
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
