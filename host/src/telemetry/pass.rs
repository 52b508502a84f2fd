//! What one pass adds to the metrics, and its span.
//!
//! The functions here speak of the pass whose task calls them. Outside one, as in a shadow run or
//! `describe`, they do nothing.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use opentelemetry::KeyValue;
use opentelemetry::trace::{Span as _, Status};
use opentelemetry_sdk::trace::Span;

use super::metrics::Controller;
use super::traces;

tokio::task_local!(static CURRENT: RefCell<Observed>);

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    Again,
    Failed,
}

impl Ending {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Done => "success",
            Self::Again => "requeue_after",
            Self::Failed => "error",
        }
    }
}

/// A pass runs several instances during a rollout.
#[derive(Default)]
pub(super) struct Usage {
    pub cpu: Duration,
    pub memory: u64,
    pub denials: u64,
    pub faults: Vec<&'static str>,
}

/// It is counted when it is dropped, and as failed unless [`end`] said otherwise.
pub struct Observed {
    controller: Arc<Controller>,
    began: Instant,
    ending: Ending,
    usage: Usage,
    error: String,
    span: Option<Box<Span>>,
}

impl Observed {
    pub fn begin(controller: Arc<Controller>, namespace: &str, name: &str, cause: &dyn Display) -> Self {
        let span = traces::start(|| format!("reconcile {}", controller.kind)).map(|mut span| {
            span.set_attributes([
                KeyValue::new("capstan.plugin", controller.plugin.clone()),
                KeyValue::new("capstan.object.kind", controller.kind.clone()),
                KeyValue::new("capstan.object.namespace", namespace.to_owned()),
                KeyValue::new("capstan.object.name", name.to_owned()),
                KeyValue::new("capstan.woken_by", cause.to_string()),
            ]);
            Box::new(span)
        });
        let (began, (usage, error)) = (controller.begin_pass(), Default::default());
        Self { controller, began, ending: Ending::Failed, usage, error, span }
    }

    pub fn around<F: Future>(self, pass: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(RefCell::new(self), pass)
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        self.controller.end_pass(self.began, self.ending, &self.usage);
        let Some(span) = &mut self.span else { return };
        span.set_attributes([
            KeyValue::new("capstan.result", self.ending.as_str()),
            KeyValue::new("capstan.cpu_seconds", self.usage.cpu.as_secs_f64()),
            KeyValue::new("capstan.memory_bytes", self.usage.memory as i64),
            KeyValue::new("capstan.denials", self.usage.denials as i64),
        ]);
        if self.ending == Ending::Failed {
            span.set_status(Status::error(std::mem::take(&mut self.error)));
        }
    }
}

fn with(change: impl FnOnce(&mut Observed)) {
    let _ = CURRENT.try_with(|current| change(&mut current.borrow_mut()));
}

pub fn end(ending: Ending) {
    with(|pass| pass.ending = ending);
}

/// An instance has finished, well or not.
pub fn used(cpu: Duration, memory: u64) {
    with(|pass| {
        pass.usage.cpu += cpu;
        pass.usage.memory = pass.usage.memory.max(memory);
    });
}

/// The reason is `trap`, `misuse` or a limit's name.
pub fn fault(reason: &'static str) {
    with(|pass| pass.usage.faults.push(reason));
}

pub fn denied() {
    with(|pass| pass.usage.denials += 1);
}

/// Which version decided, and what came of it. The error must hold no Secret values.
pub fn decided(digest: &str, writes: usize, error: Option<&str>) {
    with(|pass| {
        let Some(span) = &mut pass.span else { return };
        let attributes = vec![
            KeyValue::new("capstan.digest", digest.to_owned()),
            KeyValue::new("capstan.writes", writes as i64),
        ];
        span.add_event("decided", attributes);
        pass.error = error.unwrap_or_default().to_owned();
    });
}

pub(super) fn api_request(method: &Method, status: Option<StatusCode>) {
    with(|pass| {
        let Some(span) = &mut pass.span else { return };
        let status = status.map(|code| KeyValue::new("http.response.status_code", i64::from(code.as_u16())));
        let method = KeyValue::new("http.request.method", method.to_string());
        span.add_event("API request", [method].into_iter().chain(status).collect());
    });
}
