//! A resource's status.

use jiff::{Timestamp, Unit};
use serde_json::{Value, json};

use crate::plugin::{PluginStatus, Release};
use crate::telemetry::shorten;

/// Why a plugin is not ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    NotAllowed,
    Suspended,
    Refused,
    Rejected,
    Conflict,
    Held,
    Progressing,
    CannotWatch,
    CrdsNotInstalled,
}

pub struct Report {
    pub plugin: PluginStatus,
    pub generation: u64,
    pub policy: Option<String>,
    pub obstacle: Option<(Reason, String)>,
    pub not_granted: Vec<String>,
    /// A right that a pass was refused.
    pub refusal: Option<String>,
    /// `None` leaves what is there.
    pub saved: Option<String>,
}

impl Report {
    /// As a merge patch. `current` is the conditions as they are.
    pub(super) fn status(&self, current: &Value) -> Value {
        let PluginStatus { state, serving, candidate, promote, suspended, shadow, rejected, .. } =
            &self.plugin;
        let candidate_status =
            |it: &Release| json!({"version": it.version, "digest": it.digest, "promote": promote});
        // An armed candidate has every object.
        let in_use = candidate.as_ref().filter(|_| state == "armed").or(serving.as_ref());
        let shadow = shadow.as_ref().filter(|_| candidate.is_some()).map(|it| {
            json!({"equal": it.equal, "different": it.different, "inconclusive": it.inconclusive, "failed": it.failed})
        });
        let mut status = json!({
            "observedGeneration": self.generation,
            "policy": self.policy,
            "state": if suspended.is_some() { "suspended" } else { state },
            "version": in_use.map(|it| &it.version),
            "digest": in_use.map(|it| &it.digest),
            "lastGoodDigest": serving.as_ref().map(|it| &it.digest),
            "candidate": candidate.as_ref().map(candidate_status),
            "shadow": shadow,
            "rejected": Some(rejected).filter(|list| !list.is_empty()),
            "notGranted": Some(&self.not_granted).filter(|list| !list.is_empty()),
            "conditions": self.conditions(current),
        });
        if let Some(saved) = &self.saved {
            status["saved"] = json!(saved);
        }
        status
    }

    fn conditions(&self, current: &Value) -> [Value; 2] {
        let condition = |name: &str, holds: bool, reason: &str, message: &str| {
            let status = if holds { "True" } else { "False" };
            let mut earlier = current.as_array().into_iter().flatten();
            let since = earlier.find(|it| it["type"] == name && it["status"] == status);
            let now = || json!(Timestamp::now().round(Unit::Second).ok());
            json!({
                "type": name,
                "status": status,
                "reason": reason,
                "message": shorten(message, 2048),
                "observedGeneration": self.generation,
                "lastTransitionTime": since.map_or_else(now, |it| it["lastTransitionTime"].clone()),
            })
        };
        let ready = match &self.obstacle {
            Some((reason, message)) => condition("Ready", false, &format!("{reason:?}"), message),
            None => condition("Ready", true, "Serving", ""),
        };
        let granted = match (&self.refusal, self.not_granted.first()) {
            (Some(refusal), _) => condition("Granted", false, "Refused", refusal),
            (_, Some(first)) => condition("Granted", false, "AsksForMore", &format!("not granted: {first}")),
            _ => condition("Granted", true, "Granted", ""),
        };
        [ready, granted]
    }
}
