//! A client of etcd's gRPC API.

use std::net::SocketAddr;
use std::time::Duration;

use prost::Message;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Etcd(Channel);

#[derive(Clone, Message)]
pub struct Member {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "3")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    pub is_learner: bool,
}

#[derive(Message)]
struct Members {
    #[prost(message, repeated, tag = "2")]
    members: Vec<Member>,
}

#[derive(Message)]
struct NewMember {
    #[prost(string, tag = "1")]
    peer_url: String,
    #[prost(bool, tag = "2")]
    is_learner: bool,
}

#[derive(Message)]
struct Id {
    #[prost(uint64, tag = "1")]
    id: u64,
}

#[derive(Message)]
struct Leader {
    #[prost(uint64, tag = "4")]
    id: u64,
}

/// A put's key and value, or a range's two ends.
#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    second: String,
}

#[derive(Message)]
struct Key {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Message)]
struct Keys {
    #[prost(message, repeated, tag = "2")]
    keys: Vec<Key>,
}

impl Etcd {
    pub fn at(address: SocketAddr) -> Self {
        Self(Endpoint::from_shared(format!("http://{address}")).unwrap().connect_lazy())
    }

    pub async fn members(&self) -> Result<Vec<Member>, Status> {
        self.call("Cluster/MemberList", ()).await.map(|Members { members }| members)
    }

    pub async fn add_learner(&self, peer_url: String) -> Result<(), Status> {
        self.call("Cluster/MemberAdd", NewMember { peer_url, is_learner: true }).await
    }

    pub async fn promote(&self, id: u64) -> Result<(), Status> {
        self.call("Cluster/MemberPromote", Id { id }).await
    }

    pub async fn remove(&self, id: u64) -> Result<(), Status> {
        self.call("Cluster/MemberRemove", Id { id }).await
    }

    pub async fn leader(&self) -> Result<u64, Status> {
        self.call("Maintenance/Status", ()).await.map(|Leader { id }| id)
    }

    pub async fn move_leader(&self, id: u64) -> Result<(), Status> {
        self.call("Maintenance/MoveLeader", Id { id }).await
    }

    pub async fn put(&self, key: &str) -> Result<(), Status> {
        self.call("KV/Put", Pair { key: key.into(), second: String::new() }).await
    }

    /// A read that needs a quorum.
    pub async fn keys(&self, from: &str, to: &str) -> Result<Vec<String>, Status> {
        let Keys { keys } = self.call("KV/Range", Pair { key: from.into(), second: to.into() }).await?;
        Ok(keys.into_iter().map(|found| found.key).collect())
    }

    async fn call<R: Message + Default + 'static>(
        &self,
        method: &str,
        message: impl Message + 'static,
    ) -> Result<R, Status> {
        let mut client = tonic::client::Grpc::new(self.0.clone());
        let mut request = Request::new(message);
        request.metadata_mut().insert("hasleader", "true".parse().unwrap());
        let path = format!("/etcdserverpb.{method}").parse().unwrap();
        let exchange = async {
            client.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
            client.unary(request, path, ProstCodec::default()).await.map(tonic::Response::into_inner)
        };
        tokio::time::timeout(DEADLINE, exchange)
            .await
            .map_err(|_| Status::deadline_exceeded("etcd is slow"))?
    }
}
