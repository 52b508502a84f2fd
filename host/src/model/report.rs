//! What comparing passes found.

use serde::{Deserialize, Serialize};

use super::Difference;

const MOST_FINDINGS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Equal,
    /// What could not be assessed is never counted as equal.
    Inconclusive,
    Different,
    Failed,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Finding {
    pub object: String,
    pub result: Judgement,
    pub note: Option<String>,
    pub differences: Vec<Difference>,
}

impl Finding {
    pub fn of(object: String, differences: Vec<Difference>) -> Self {
        let result = if differences.is_empty() { Judgement::Equal } else { Judgement::Different };
        Self { object, result, note: None, differences }
    }

    pub fn judged(self, result: Judgement, note: impl Into<String>) -> Self {
        Self { result, note: Some(note.into()), ..self }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    pub equal: usize,
    pub different: usize,
    pub inconclusive: usize,
    pub failed: usize,
    /// The worst first, and none that are equal.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn add(&mut self, finding: Finding) {
        *match finding.result {
            Judgement::Equal => &mut self.equal,
            Judgement::Different => &mut self.different,
            Judgement::Inconclusive => &mut self.inconclusive,
            Judgement::Failed => &mut self.failed,
        } += 1;
        if finding.result != Judgement::Equal {
            let place = self.findings.partition_point(|other| other.result >= finding.result);
            self.findings.insert(place, finding);
        }
    }

    /// For a report that stays in memory.
    pub fn add_bounded(&mut self, finding: Finding) {
        self.add(finding);
        self.findings.truncate(MOST_FINDINGS);
    }
}
