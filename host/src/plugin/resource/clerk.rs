//! Writes a resource's status, and notices when another host has written it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracing::warn;

use super::{Courier, Order, Report};
use crate::model::{Code, Failure};
use crate::plugin::Host;
use crate::plugin::job::Job;

/// A plugin whose passes fail and succeed in turn must not flood the API server.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// The cache may show a state again after later ones were sent.
const REMEMBERED_STATES: usize = 4;

#[derive(Default)]
pub struct Clerk {
    writing: Option<Job<Result<Value, Failure>>>,
    written: Option<Value>,
    next_look: Option<Instant>,
    is_failing: bool,
    /// The last values of `status.saved` that this host has sent.
    own_states: VecDeque<String>,
}

impl Clerk {
    pub fn has_sent(&self, saved: &str) -> bool {
        self.own_states.iter().any(|own| own == saved)
    }

    /// For news that should not wait for the next look.
    pub fn hurry(&mut self) {
        self.next_look.take_if(|_| !self.is_failing);
    }

    pub fn is_due(&mut self, order: &Order, now: Instant) -> bool {
        match Job::collect(&mut self.writing) {
            Some(Ok(status)) => (self.written, self.is_failing) = (Some(status), false),
            Some(Err(failure)) if failure.code.is_lost_race() || failure.code == Code::Suspended => {}
            Some(Err(failure)) => {
                if !std::mem::replace(&mut self.is_failing, true) {
                    warn!(plugin = &*order.id, error = failure.message, "cannot write the status; retrying");
                }
                self.next_look = Some(now + PAUSE_AFTER_FAILURE);
            }
            None => {}
        }
        self.writing.is_none() && self.next_look.is_none_or(|at| now >= at)
    }

    /// It writes only its own news, so that two hosts that share a resource do not take turns for ever.
    pub fn file(&mut self, host: &Host, courier: &Courier, order: &Arc<Order>, report: Report, now: Instant) {
        self.next_look = Some(now + PAUSE);
        let status = report.status(self.written.as_ref().map_or(&order.conditions, |it| &it["conditions"]));
        let was_wiped = order.conditions.is_null() || (order.saved().is_none() && report.saved.is_some());
        if self.written.as_ref() == Some(&status) && !was_wiped {
            return;
        }
        if let Some(saved) = report.saved.filter(|saved| !self.has_sent(saved)) {
            self.own_states.push_front(saved);
            self.own_states.truncate(REMEMBERED_STATES);
        }
        let (kind, object, client) = (order.kind(), &order.object, courier.client.clone());
        let target = json!({
            "apiVersion": *kind.api_version,
            "kind": *kind.name,
            "namespace": *object.key.namespace,
            "name": *object.key.name,
            "uid": object.uid,
            "resourceVersion": object.version.to_string(),
        });
        let write =
            async move { client.write(target, "patch-status", status.clone()).await.map(|()| status) };
        self.writing = Some(Job::spawn(&host.stirred, write));
    }
}
