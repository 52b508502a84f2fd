//! A recording as a guest's world. Questions are matched by what they ask, not by their order.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::live::LiveWorld;
use super::recording::{Exchange, Recording};
use crate::model::{Code, Failure, Fields, Kind, Redactor, title};
use crate::outbound::call::Call;
use crate::sandbox::{Answer, Ask, Chance, Question, Timed, World};

pub(super) struct Playback {
    recording: Arc<Recording>,
    /// A dry view of the cluster, for this version's grants and for what the recording lacks.
    pub present: Option<Arc<LiveWorld>>,
    redactor: Redactor,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    used: Vec<bool>,
    gaps: Gaps,
    calls: Vec<Exchange>,
}

/// Why a run is not simply the recorded pass again.
#[derive(Clone, Default)]
pub(super) struct Gaps {
    /// The first question that the recording could not answer.
    pub unrecorded: Option<String>,
    /// The first that the cluster could not answer either.
    pub unanswered: Option<String>,
}

impl Playback {
    pub fn new(recording: Arc<Recording>, present: Option<Arc<LiveWorld>>) -> Arc<Self> {
        let redactor = Redactor::default();
        recording.guard(&redactor);
        let progress = Progress { used: vec![false; recording.exchanges.len()], ..Progress::default() };
        Arc::new(Self { recording, present, redactor, progress: Mutex::new(progress) })
    }

    pub fn gaps(&self) -> Gaps {
        self.progress.lock().gaps.clone()
    }

    /// The outside calls that were asked for, and what was said to each.
    pub fn calls(&self) -> Vec<Exchange> {
        self.progress.lock().calls.clone()
    }

    /// Repeats of a question get the recorded answers in turn, and then the last one again.
    fn recorded(&self, question: &Question) -> Option<Answer> {
        let mut progress = self.progress.lock();
        let exchanges = self.recording.exchanges.iter().enumerate();
        let mut fitting = exchanges.filter(|(_, exchange)| self.fits(exchange, question));
        let unused = fitting.clone().find(|(index, _)| !progress.used[*index]);
        // A second key must be another key, and a second call outside may get another answer.
        let may_repeat = !matches!(question.ask, Ask::GenerateKey(_) | Ask::Outside(_));
        let (index, exchange) = unused.or_else(|| fitting.next_back().filter(|_| may_repeat))?;
        progress.used[index] = true;
        Some(exchange.answer.clone())
    }

    fn fits(&self, Exchange { question, answer }: &Exchange, asked: &Question) -> bool {
        let home = self.recording.home();
        let place = |namespace: &Option<String>| {
            namespace.clone().filter(|name| !name.is_empty() && **name != **home)
        };
        let has_enough = |fields: &Option<Fields>| {
            let is_whole =
                !matches!(answer, Answer::Objects(objects) if objects.iter().any(|object| object.0.partial));
            is_whole || fields.as_ref().is_some_and(Fields::only_metadata)
        };
        let is_same = match (&question.ask, &asked.ask) {
            (Ask::Get(old), Ask::Get(new)) => {
                old.name == new.name
                    && (old.kind(), place(&old.namespace)) == (new.kind(), place(&new.namespace))
                    && has_enough(&new.fields)
            }
            (Ask::List(old), Ask::List(new)) => {
                (old.kind(), place(&old.namespace), old.selector())
                    == (new.kind(), place(&new.namespace), new.selector())
                    && has_enough(&new.fields)
            }
            (Ask::Kind(old), Ask::Kind(new)) => old == new,
            (Ask::Acquire(old), Ask::Acquire(new)) => {
                (&old.name, &old.field, &old.holder.name) == (&new.name, &new.field, &new.holder.name)
            }
            (Ask::GenerateKey(old), Ask::GenerateKey(new)) => old == new,
            (Ask::Sign(old), Ask::Sign(new)) => old == new,
            (Ask::Outside(old), Ask::Outside(new)) => {
                old == new && question.body == asked.body && !matches!(answer, Answer::Withheld)
            }
            _ => false,
        };
        // A denial was for the recorded version, and this one may ask for more. All share one network.
        is_same
            && !(self.present.is_some()
                && asked.outside().is_none()
                && matches!(answer, Answer::Error(failure) if failure.code == Code::Denied))
    }

    /// The recording must not hand this version what its own grants would deny it.
    async fn denial(&self, ask: &Ask) -> Option<Failure> {
        let cluster = &self.present.as_ref()?.cluster;
        let permitted = match ask {
            Ask::Get(query) => cluster.may_read(&query.kind(), query.namespace.as_deref(), "get").await,
            Ask::List(query) => cluster.may_read(&query.kind(), query.namespace.as_deref(), "list").await,
            Ask::Acquire(lock) => cluster.may_acquire(lock).await.map(drop),
            Ask::Outside(call) => {
                let (secret, mut permitted) = (Kind::new("v1", "Secret"), Ok(()));
                for named in call.secrets() {
                    permitted =
                        permitted.and(cluster.may_read(&secret, named.namespace.as_deref(), "get").await);
                }
                permitted
            }
            _ => Ok(()),
        };
        permitted.err().filter(|failure| failure.code == Code::Denied)
    }

    /// The recording is all that can answer an outside call.
    async fn replay_call(&self, question: &Arc<Question>, call: &Call) -> Answer {
        let denial = self.denial(&question.ask).await.map(Answer::Error);
        let answer = denial.or_else(|| self.recorded(question)).unwrap_or(Answer::Withheld);
        let Progress { gaps, calls, .. } = &mut *self.progress.lock();
        if matches!(answer, Answer::Withheld) {
            gaps.unrecorded.get_or_insert_with(|| call.title());
            gaps.unanswered.get_or_insert_with(|| call.title());
        }
        calls.push(Exchange { question: question.clone(), answer: answer.clone() });
        answer
    }
}

#[async_trait::async_trait]
impl World for Playback {
    fn chance(&self) -> Chance {
        self.recording.chance
    }

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    async fn ask(&self, question: &Arc<Question>) -> Timed {
        if let Some(call) = question.outside() {
            return (self.replay_call(question, call).await, Duration::ZERO);
        }
        if let Some(answer) =
            self.denial(&question.ask).await.map(Answer::Error).or_else(|| self.recorded(question))
        {
            return (answer, Duration::ZERO);
        }
        let subject = || describe(&question.ask, self.recording.home());
        let timed = match &self.present {
            Some(present) => present.ask(question).await,
            None => (
                Answer::Error(Failure::unavailable(format!("the recording lacks {}", subject()))),
                Duration::ZERO,
            ),
        };
        let gaps = &mut self.progress.lock().gaps;
        gaps.unrecorded.get_or_insert_with(subject);
        if matches!(&timed.0, Answer::Error(failure) if !matches!(failure.code, Code::Denied | Code::Invalid))
        {
            gaps.unanswered.get_or_insert_with(subject);
        }
        timed
    }
}

/// What a question is about, for people.
pub(super) fn describe(ask: &Ask, home: &str) -> String {
    match ask {
        Ask::Get(query) => title(&query.kind, query.namespace.as_deref(), &query.name, home),
        Ask::List(query) => {
            let labels = query.selector().labels.narrowing();
            title(&query.kind, query.namespace.as_deref(), format!("list {labels}").trim_end(), home)
        }
        Ask::Kind(query) => format!("the CRD of {}", query.kind),
        Ask::Acquire(lock) => format!("lock {}", lock.name),
        Ask::GenerateKey(_) => "a new key".to_owned(),
        Ask::Sign(_) => "a new certificate".to_owned(),
        Ask::Outside(call) => call.title(),
    }
}
