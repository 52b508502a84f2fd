//! The real world, as a guest sees it.

use std::sync::Arc;
use std::time::SystemTime;

use crate::cluster::PassClient;
use crate::model::{Acquisition, Failure, GetQuery, KindInfo, KindQuery, ListQuery, Lock, Object, Redactor};
use crate::outbound::keys::{self, KeyRequest, SignRequest};
use crate::sandbox::{Timed, World, off_thread};

pub struct LiveWorld {
    pub cluster: PassClient,
    pub read_limit: u64,
}

#[async_trait::async_trait]
impl World for LiveWorld {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }

    fn redactor(&self) -> &Redactor {
        &self.cluster.redactor
    }

    async fn get(&self, query: &GetQuery) -> Result<Option<Arc<Object>>, Failure> {
        self.cluster.get(query).await
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Arc<Object>>, Failure> {
        self.cluster.list(query, self.read_limit).await
    }

    async fn kind(&self, query: &KindQuery) -> Result<Option<KindInfo>, Failure> {
        self.cluster.kind(query).await
    }

    async fn acquire(&self, lock: &Lock) -> Result<Acquisition, Failure> {
        self.cluster.acquire(lock).await
    }

    async fn generate_key(&self, request: KeyRequest) -> Timed<String> {
        off_thread(move || keys::generate(&request)).await
    }

    async fn sign(&self, request: SignRequest) -> Timed<String> {
        off_thread(move || keys::sign(&request)).await
    }
}
