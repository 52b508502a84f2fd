//! Which version an object gets.

use std::sync::{Arc, OnceLock};

use aws_lc_rs::digest::{SHA256, digest};

use super::{Policy, Version};
use crate::cluster::PassClient;
use crate::model::{Code, Failure, Kind, LabelSelector, Object};

/// Replaced whole, so a swap is a pointer change and a pass keeps what it began with.
#[derive(Clone)]
pub struct Routing {
    pub stable: Arc<Version>,
    pub trial: Option<Trial>,
    pub policy: Policy,
}

impl Routing {
    /// The kinds that either version reconciles.
    pub(super) fn kinds(&self) -> Vec<Kind> {
        let mut kinds: Vec<_> = self.stable.kinds().collect();
        for kind in self.trial.iter().flat_map(|trial| trial.version.kinds()) {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        kinds
    }
}

/// A candidate that has real objects.
#[derive(Clone)]
pub struct Trial {
    pub version: Arc<Version>,
    pub share: Share,
    /// Whether it may make deletions and outside calls that the stable version would not.
    pub is_trusted: bool,
    /// The pass that sets this ends the trial at once.
    pub setback: Arc<OnceLock<Setback>>,
}

#[derive(Clone, Debug)]
pub enum Setback {
    Held(String),
    Rejected(String),
}

impl Setback {
    pub(super) fn would_overstep(object: &str, deletion: &str) -> Self {
        Self::Held(format!("for {object} it would {deletion}, and the old version would not"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Share {
    All,
    Percent(u8),
    Selector(LabelSelector),
}

impl Trial {
    pub(super) fn is_on(&self) -> bool {
        self.setback.get().is_none()
    }

    /// Decides for the object's whole group.
    pub(super) async fn takes(&self, object: &Object, cluster: &PassClient) -> Result<bool, Failure> {
        let label = self.version.manifest.rollout_label.as_deref();
        let group = label.and_then(|label| Some((label, object.label(label)?)));
        match (&self.share, group) {
            (Share::All, _) => Ok(true),
            (Share::Percent(percent), _) => {
                Ok(percentile(&object.key.namespace, group.map_or(&object.key.name, |(_, value)| value))
                    < *percent)
            }
            (Share::Selector(selector), None) => Ok(selector.matches(object)),
            (Share::Selector(selector), Some((label, value))) => {
                for kind in self.version.kinds() {
                    match cluster.labelled(&kind, LabelSelector::of(label, value)).await {
                        Ok(members) if members.iter().any(|member| selector.matches(member)) => {
                            return Ok(true);
                        }
                        Err(failure) if failure.code != Code::UnknownKind => return Err(failure),
                        _ => {}
                    }
                }
                Ok(false)
            }
        }
    }
}

/// From 0 to 99. It is the same in every release and for every plugin, so the same clusters go first.
fn percentile(namespace: &str, group: &str) -> u8 {
    let digest = digest(&SHA256, format!("{namespace}/{group}").as_bytes());
    digest.as_ref().iter().fold(0, |rest, byte| (rest * 256 + u32::from(*byte)) % 100) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_takes_about_that_many_groups() {
        let taken = (0..5000).filter(|group| percentile("ns", &format!("cluster-{group}")) < 10).count();
        assert!((450..550).contains(&taken), "{taken}");
    }
}
