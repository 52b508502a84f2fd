//! What one look at a host shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Survey {
    /// `ID` and `VERSION_ID` of its os-release.
    pub os: (String, String),
    facts: BTreeSet<String>,
    pub(super) files: BTreeSet<String>,
    pub(super) jobs: BTreeMap<String, JobState>,
}

#[derive(Clone, Debug)]
pub(super) enum JobState {
    Running,
    Succeeded,
    Failed(Failure),
}

#[derive(Clone, Debug)]
pub(super) struct Failure {
    /// None if it was killed, as by a reboot.
    pub status: Option<u32>,
    pub age: Duration,
    /// It must not run again.
    pub is_final: bool,
    pub step: String,
}

impl Survey {
    /// Reads the output of `survey.sh`. A login may print other lines.
    pub(super) fn parse(output: &str) -> Self {
        let mut survey = Self::default();
        for line in output.lines() {
            match line.splitn(6, ' ').collect::<Vec<_>>()[..] {
                ["os", id, version] => survey.os = (id.into(), version.into()),
                ["has", fact] => drop(survey.facts.insert(fact.into())),
                ["file", name] => drop(survey.files.insert(name.into())),
                ["running", job] => drop(survey.jobs.insert(job.into(), JobState::Running)),
                ["ended", job, "0", ..] => drop(survey.jobs.insert(job.into(), JobState::Succeeded)),
                ["ended", job, status, age, retry, step] => {
                    let failure = Failure {
                        status: status.parse().ok(),
                        // It is negative if the host's clock was set back.
                        age: age.parse().map_or(Duration::MAX, Duration::from_secs),
                        is_final: retry == "final",
                        step: step.into(),
                    };
                    survey.jobs.insert(job.into(), JobState::Failed(failure));
                }
                _ => {}
            }
        }
        survey
    }

    /// Whether a runtime is running, or a program is in `/usr/local/bin`.
    pub fn has(&self, name: &str) -> bool {
        self.facts.contains(name)
    }

    /// Whether kubeadm or k3s has made it a node of some cluster.
    pub fn is_node(&self) -> bool {
        self.has("kubeadm-node") || self.has("k3s-node")
    }

    /// Whether boot data ran to its end. k3s's is over once it has made the service.
    pub fn has_booted(&self) -> bool {
        self.has("success") || self.has("k3s-node")
    }

    pub fn has_started(&self, job: &str) -> bool {
        self.jobs.contains_key(job)
    }
}
