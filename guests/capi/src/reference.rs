//! References that name a group and a kind, but no version.

use capstan_sdk::{Context, DynamicObject, Get, Resource, group_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Contract, Halt, Step};

/// Another object in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Its API group.
    pub api_group: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
}

impl Reference {
    /// Whether it refers to a `T`.
    pub fn is<T: Resource>(&self) -> bool {
        self.kind == T::KIND && self.api_group == group_of(T::API_VERSION)
    }

    /// The contract of the kind and the `apiVersion` to read it at. Waits for its CRD.
    pub fn resolve(&self, cx: &mut Context) -> Step<(Contract, String)> {
        let Self { api_group, kind, .. } = self;
        let Some(info) = cx.kind(api_group, kind)? else {
            return Err(Halt::waiting("WaitingForKind", format!("no CRD defines {kind}.{api_group}")));
        };
        match Contract::declared(&info) {
            Some((contract, version)) => Ok((contract, format!("{api_group}/{version}"))),
            None => Err(Halt::invalid(
                "NoContract",
                format!("the CRD of {kind}.{api_group} lacks the label {}", Contract::V1Beta2.label()),
            )),
        }
    }

    /// The object, or none if it does not exist. With `fields`, only those JSON Pointers are read.
    pub fn get(&self, cx: &mut Context, fields: Option<&[&str]>) -> Step<Option<DynamicObject>> {
        let (_, api_version) = self.resolve(cx)?;
        let query = fields.into_iter().fold(Get::named(&self.name), Get::fields);
        Ok(cx.get_dynamic(&api_version, &self.kind, query)?)
    }
}
