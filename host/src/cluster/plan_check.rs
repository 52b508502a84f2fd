//! Checks a whole plan before any of it is applied.

use serde_json::{Map, Value};

use super::PassClient;
use super::client::Located;
use super::preconditions::Versions;
use crate::model::{Code, FailedWrite, Failure, Kind, Operation, Write};

pub(super) struct Step<'a> {
    pub index: usize,
    pub write: &'a Write,
    pub located: Located,
}

impl PassClient {
    /// Whether a plan would be refused, without applying it.
    pub async fn vet(&self, plan: &[Write]) -> Result<(), FailedWrite> {
        self.check(plan).await.map(drop)
    }

    pub(super) async fn check<'a>(
        &self,
        plan: &'a [Write],
    ) -> Result<(Vec<Step<'a>>, Versions), FailedWrite> {
        let (mut steps, mut versions) = (Vec::new(), Versions::default());
        for (index, write) in plan.iter().enumerate() {
            match self.check_write(write, &steps, &mut versions).await {
                Ok(located) => steps.push(Step { index, write, located }),
                Err(failure) if may_be_left_out(write, failure.code) => {
                    self.log_ignored(&FailedWrite::new(index, write, failure));
                }
                Err(failure) => return Err(FailedWrite::new(index, write, failure)),
            }
        }
        Ok((steps, versions))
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
            Operation::Evict if *located.kind() == Kind::new("v1", "Pod") => {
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
