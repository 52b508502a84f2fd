//! Checks a whole plan before any of it is applied.

use serde_json::{Map, Value};

use super::PassClient;
use super::place::Located;
use super::preconditions::Versions;
use crate::model::{Code, FailedWrite, Failure, Kind, Operation, Write};

pub(super) struct Step<'a> {
    pub index: usize,
    pub write: &'a Write,
    pub located: Located,
}

pub(super) struct Checked<'a> {
    pub steps: Vec<Step<'a>>,
    pub versions: Versions,
    /// The write after the steps, if its workload cluster cannot be used now.
    pub obstacle: Option<FailedWrite>,
}

impl PassClient {
    /// Whether a plan would be refused, without applying it.
    pub async fn vet(&self, plan: &[Write]) -> Result<(), FailedWrite> {
        self.check(plan).await.map(drop)
    }

    pub(super) async fn check<'a>(&self, plan: &'a [Write]) -> Result<Checked<'a>, FailedWrite> {
        let (mut steps, mut versions, mut obstacle) = (Vec::new(), Versions::default(), None);
        for (index, write) in plan.iter().enumerate() {
            let failed = |failure| FailedWrite::new(index, write, failure);
            if let Some(failure) = self.obstacle_to(write).await {
                if write.optional {
                    self.log_ignored(&failed(failure));
                } else {
                    obstacle.get_or_insert(failed(failure));
                }
                continue;
            }
            match self.check_write(write, &steps, &mut versions).await {
                Ok(located) => steps.push(Step { index, write, located }),
                Err(failure) if may_be_left_out(write, failure.code) => self.log_ignored(&failed(failure)),
                Err(failure) => return Err(failed(failure)),
            }
        }
        steps.retain(|step| obstacle.as_ref().is_none_or(|obstacle| step.index < obstacle.index));
        Ok(Checked { steps, versions, obstacle })
    }

    /// A workload cluster that is away, or its broken kubeconfig, is no mistake in the plan. It fails
    /// the write in its turn, so that an earlier one can still report on the object.
    async fn obstacle_to(&self, Write { target, .. }: &Write) -> Option<Failure> {
        let (workload, kind) = (target.cluster.as_ref()?, target.kind());
        self.mandate.access.check_workload_group(kind.group()).ok()?;
        let failure = match self.connect(workload).await {
            Ok(_) => self.place(&kind, Some("*")).await.err().filter(|failure| failure.code != Code::Invalid),
            Err(failure) => Some(failure),
        };
        failure.filter(|failure| failure.code != Code::Denied)
    }

    async fn check_write(
        &self,
        write: &Write,
        earlier: &[Step<'_>],
        versions: &mut Versions,
    ) -> Result<Located, Failure> {
        let target = &write.target;
        let located = self.locate(&target.kind(), target.namespace.as_deref(), &target.name).await?;
        self.permit_operation(&located, &write.operation)?;

        if !matches!(write.operation, Operation::Event(_) | Operation::Create(_))
            && let Some(stated) = target.resource_version.as_ref().filter(|stated| !stated.is_empty())
            && !versions.state(&located, stated)
        {
            return Err(Failure::new(Code::Conflict, "the object changed between two reads of this pass"));
        }
        if let Operation::Patch(patch) | Operation::PatchStatus(patch) = &write.operation {
            let creates_it = |step: &Step| {
                matches!(step.write.operation, Operation::Create(_))
                    && !step.write.optional
                    && step.located.identity() == located.identity()
            };
            if holds_list(patch) && versions.required(&located).is_none() && !earlier.iter().any(creates_it) {
                return Err(Failure::invalid("a merge patch that replaces a list needs a resourceVersion"));
            }
        }
        Ok(located)
    }

    fn permit_operation(&self, located: &Located, operation: &Operation) -> Result<(), Failure> {
        let place = &located.place;
        let on_subresource = |verb, subresource| {
            self.permit_on(
                place,
                verb,
                located.kind().group(),
                &format!("{}/{subresource}", place.resource.plural),
            )
        };
        match operation {
            Operation::Create(_) => self.permit(place, &["create"]),
            Operation::Apply(_) => self.permit(place, &["create", "patch"]),
            Operation::Patch(_) | Operation::AddFinalizer(_) | Operation::RemoveFinalizer(_) => {
                self.permit(place, &["patch"])
            }
            Operation::PatchStatus(_) => on_subresource("patch", "status"),
            Operation::Delete => self.permit(place, &["delete"]),
            Operation::Evict if located.kind().is_like(&Kind::new("v1", "Pod")) => {
                on_subresource("create", "eviction")
            }
            Operation::Evict => Err(Failure::invalid("only a Pod can be evicted")),
            Operation::Event(_) => self.permit_on(place, "create", "", "events"),
            Operation::ReleaseLock(_) | Operation::ClearLock => self.permit_lock(located),
        }
    }
}

/// A mistake in a plan refuses all of it, unless it is only in an Event. A denial always does.
fn may_be_left_out(write: &Write, code: Code) -> bool {
    write.optional
        && code != Code::Denied
        && (code != Code::Invalid || matches!(write.operation, Operation::Event(_)))
}

fn holds_list(patch: &Map<String, Value>) -> bool {
    patch.values().any(|value| value.is_array() || value.as_object().is_some_and(holds_list))
}
