//! Plain types that every other layer shares. Nothing here does I/O.

mod address;
mod credential;
mod difference;
mod failure;
mod fields;
mod limits;
mod lock;
mod manifest;
mod object;
mod pass;
mod plan;
mod query;
mod quota;
mod read_set;
mod redactor;
mod report;
mod selector;
mod weight;

pub use address::{Key, Kind, Resource, check_name, check_namespace, title};
pub use credential::SecretKey;
pub use difference::{Difference, differences};
pub use failure::{Code, Failure};
pub use fields::Fields;
pub use limits::{Limits, duration};
pub use lock::{Acquisition, Lock};
pub use manifest::{Asked, Controller, Lease, Manifest, ManifestError, Rule};
pub use object::{Object, Shared};
pub use pass::{FailedWrite, Outcome, Request};
pub use plan::{Event, EventType, Operation, Options, Plan, Target, Write};
pub use query::{GetQuery, KindInfo, KindQuery, ListQuery};
pub use quota::Quota;
pub use read_set::{Change, Delta, Dependency, Footprint, Probe, Stamp, Subject};
pub use redactor::Redactor;
pub use report::{Finding, Judgement, Report};
pub use selector::{LabelSelector, Selector};
pub use weight::parsed_weight;
