//! The cluster as it is now, as a guest's world. Every exchange is kept for a recording.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::chaperone::Inquiry;
use super::recording::{Ending, Exchange, Recording};
use super::{Policy, Version};
use crate::access::Reach;
use crate::cluster::PassClient;
use crate::model::{Code, Controller, FailedWrite, Failure, Object, Redactor, Request, Shared};
use crate::outbound::call::{Call, Returned, Secrets};
use crate::outbound::keys;
use crate::sandbox::{Answer, Ask, Chance, Fault, Question, Timed, World, off_thread};

/// Takes the network's place under `capstan try`.
pub trait StandIn: Send + Sync {
    fn answer(&self, call: &Call, body: &[u8], reach: &Reach) -> Result<Returned, Failure>;
}

pub(super) struct LiveWorld {
    /// A transfer shares it, to learn of a suspension after the pass.
    pub cluster: Arc<PassClient>,
    policy: Policy,
    chance: Chance,
    exchanges: Mutex<Vec<Exchange>>,
    chaperone: OnceLock<mpsc::Sender<Inquiry>>,
    /// The pass before its first question. Only a chaperone needs it.
    opening: OnceLock<Recording>,
    pub stand_in: OnceLock<Arc<dyn StandIn>>,
}

/// What a pass is for.
#[derive(Clone)]
pub(super) struct Input<'a> {
    pub controller: &'a Controller,
    pub object: Arc<Object>,
    pub failed_write: Option<FailedWrite>,
    pub afresh: bool,
}

impl LiveWorld {
    pub fn new(cluster: PassClient, policy: &Policy) -> Result<Arc<Self>, Failure> {
        let chance = Chance::fresh().ok_or_else(|| Failure::unavailable("the system gave no randomness"))?;
        let (exchanges, chaperone, opening, stand_in) = Default::default();
        Ok(Arc::new(Self {
            cluster: cluster.into(),
            policy: policy.clone(),
            chance,
            exchanges,
            chaperone,
            opening,
            stand_in,
        }))
    }

    /// From now on, each outside call waits for leave.
    pub fn chaperone(&self) -> mpsc::Receiver<Inquiry> {
        let (sender, inquiries) = mpsc::channel(1);
        let _ = self.chaperone.set(sender);
        inquiries
    }

    /// Runs the guest, but not its plan.
    pub async fn run(self: &Arc<Self>, version: &Version, input: Input<'_>) -> (Recording, Option<Fault>) {
        let request = Request {
            controller: &input.controller.name,
            object: input.object.json(),
            settings: &version.identity.settings,
            failed_write: input.failed_write.as_ref(),
            afresh: input.afresh,
            releasing: self.policy.release,
        };
        let record = |exchanges, ending| {
            Recording::new(version, input.clone(), self.policy.release, self.chance, exchanges, ending)
        };
        if self.chaperone.get().is_some() {
            let _ = self.opening.set(record(Vec::new(), Ending::interrupted()));
        }
        let (ending, fault) = Ending::of(
            version.guest.reconcile(self.clone(), &request, &self.policy.limits).await,
            self.redactor(),
        );
        let exchanges = std::mem::take(&mut *self.exchanges.lock());
        (record(exchanges, ending), fault)
    }

    async fn answer(&self, question: &Arc<Question>) -> Timed {
        let objects = |objects: Vec<Arc<Object>>| Answer::Objects(objects.into_iter().map(Shared).collect());
        let answer = match &question.ask {
            Ask::Get(query) => self.cluster.get(query).await.map(|object| objects(Vec::from_iter(object))),
            Ask::List(query) => {
                self.cluster.list(query, self.policy.limits.read_size.as_u64()).await.map(objects)
            }
            Ask::Kind(query) => self.cluster.kind(query).await.map(Answer::Kind),
            Ask::Acquire(lock) => self.cluster.acquire(lock).await.map(Answer::Lock),
            Ask::Outside(call) => self.call_outside(question, call).await,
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

    async fn call_outside(&self, question: &Arc<Question>, call: &Call) -> Result<Answer, Failure> {
        let mut secrets = Secrets::new();
        for named in call.secrets() {
            secrets.extend(self.cluster.credential(named).await?.map(|value| (named, value)));
        }
        if let Some(stand_in) = self.stand_in.get() {
            return stand_in
                .answer(call, &question.body.0, &self.cluster.begin_outside_call()?)
                .map(Answer::Outside);
        }
        let network = match (self.cluster.begin_outside_call(), &self.policy.network) {
            (Ok(_), Some(network)) => network,
            (Err(failure), _) if failure.code != Code::Denied => return Err(failure),
            // Only a dry pass is denied before its destination is known.
            _ => return Ok(Answer::Withheld),
        };
        self.wait_for_leave(question).await?;
        if call.acts() {
            self.cluster.note_outside_effect();
        }

        // If the pass ends while it waits, its recording must still show that the call was made.
        let unanswered = Answer::Error(Failure::new(Code::Timeout, "the pass ended before the answer came"));
        self.exchanges.lock().push(Exchange { question: question.clone(), answer: unanswered });
        let (cluster, most) = (self.cluster.clone(), self.policy.limits.read_size.as_u64());
        let gate = move || cluster.begin_outside_call();
        let returned = network.call((call, question.body.0.clone()), &secrets, gate, most).await;
        self.exchanges.lock().pop();
        // An error may quote a machine's output, and end up in a condition.
        let scrubbed = |Failure { code, message }| Failure::new(code, self.cluster.redactor.scrub(&message));
        returned.map(Answer::Outside).map_err(scrubbed)
    }

    async fn wait_for_leave(&self, question: &Arc<Question>) -> Result<(), Failure> {
        let (Some(chaperone), Some(opening)) = (self.chaperone.get(), self.opening.get()) else {
            return Ok(());
        };
        let so_far = opening.with(self.exchanges.lock().clone(), Ending::interrupted()).into();
        let (leave, is_given) = oneshot::channel();
        let _ = chaperone.send(Inquiry { question: question.clone(), so_far, leave }).await;
        is_given.await.map_err(|_| Failure::denied("this version is held"))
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
