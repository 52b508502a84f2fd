//! The world as a guest sees it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::model::{Acquisition, Failure, GetQuery, KindInfo, KindQuery, ListQuery, Lock, Object, Redactor};
use crate::outbound::keys::{KeyRequest, SignRequest};

/// A result, and the CPU time that the host spent on it for the guest.
pub type Timed<T> = (Result<T, Failure>, Duration);

#[async_trait::async_trait]
pub trait World: Send + Sync {
    /// Asked once per pass.
    fn now(&self) -> SystemTime;

    fn redactor(&self) -> &Redactor;

    async fn get(&self, query: &GetQuery) -> Result<Option<Arc<Object>>, Failure>;

    async fn list(&self, query: &ListQuery) -> Result<Vec<Arc<Object>>, Failure>;

    async fn kind(&self, query: &KindQuery) -> Result<Option<KindInfo>, Failure>;

    async fn acquire(&self, lock: &Lock) -> Result<Acquisition, Failure>;

    async fn generate_key(&self, request: KeyRequest) -> Timed<String>;

    async fn sign(&self, request: SignRequest) -> Timed<String>;
}
