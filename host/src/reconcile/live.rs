//! The cluster as it is now, as a guest's world. Every exchange is kept for a recording.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::recording::{Ending, Exchange, Recording};
use super::{Policy, Version};
use crate::cluster::PassClient;
use crate::model::{Controller, FailedWrite, Failure, Limits, Object, Redactor, Request, Shared};
use crate::outbound::keys;
use crate::sandbox::{Answer, Ask, Chance, Fault, Question, Timed, World, off_thread};

pub(super) struct LiveWorld {
    pub cluster: PassClient,
    limits: Arc<Limits>,
    chance: Chance,
    exchanges: Mutex<Vec<Exchange>>,
}

/// What a pass is for.
pub(super) struct Input<'a> {
    pub controller: &'a Controller,
    pub object: Arc<Object>,
    pub failed_write: Option<FailedWrite>,
    pub afresh: bool,
}

impl LiveWorld {
    pub fn new(cluster: PassClient, policy: &Policy) -> Result<Arc<Self>, Failure> {
        let chance = Chance::fresh().ok_or_else(|| Failure::unavailable("the system gave no randomness"))?;
        Ok(Arc::new(Self { cluster, limits: policy.limits.clone(), chance, exchanges: Mutex::default() }))
    }

    /// Runs the guest, but not its plan.
    pub async fn run(self: &Arc<Self>, version: &Version, input: Input<'_>) -> (Recording, Option<Fault>) {
        let request = Request {
            controller: &input.controller.name,
            object: input.object.json(),
            settings: &version.identity.settings,
            failed_write: input.failed_write.as_ref(),
            afresh: input.afresh,
        };
        let (ending, fault) =
            Ending::of(version.guest.reconcile(self.clone(), &request, &self.limits).await, self.redactor());
        let exchanges = std::mem::take(&mut *self.exchanges.lock());
        (Recording::new(version, input, self.chance, exchanges, ending), fault)
    }

    async fn answer(&self, question: &Question) -> Timed {
        let objects = |objects: Vec<Arc<Object>>| Answer::Objects(objects.into_iter().map(Shared).collect());
        let answer = match &question.ask {
            Ask::Get(query) => self.cluster.get(query).await.map(|object| objects(Vec::from_iter(object))),
            Ask::List(query) => self.cluster.list(query, self.limits.read_size.as_u64()).await.map(objects),
            Ask::Kind(query) => self.cluster.kind(query).await.map(Answer::Kind),
            Ask::Acquire(lock) => self.cluster.acquire(lock).await.map(Answer::Lock),
            Ask::GenerateKey(request) => {
                let request = request.clone();
                return off_thread(move || keys::generate(&request)).await;
            }
            Ask::Sign(request) => {
                let request = request.clone();
                return off_thread(move || keys::sign(&request)).await;
            }
        };
        (answer.unwrap_or_else(Answer::Error), Duration::ZERO)
    }
}

#[async_trait::async_trait]
impl World for LiveWorld {
    fn chance(&self) -> Chance {
        self.chance
    }

    fn redactor(&self) -> &Redactor {
        &self.cluster.redactor
    }

    async fn ask(&self, question: &Arc<Question>) -> Timed {
        let (answer, time) = self.answer(question).await;
        self.exchanges.lock().push(Exchange { question: question.clone(), answer: answer.clone() });
        (answer, time)
    }
}
