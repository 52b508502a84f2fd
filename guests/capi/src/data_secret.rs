//! The Secret that holds a machine's boot data.

use capstan_sdk::{Context, FailedWrite, Object, ObjectMeta, Resource, Result, Secret, code, group_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Cluster, Halt, Step};

const NAME_TAKEN: &str = "SecretNameTaken";

/// The steps of provisioning that are done. They never turn back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BootstrapInitialization {
    /// The Secret with the boot data exists.
    pub data_secret_created: bool,
}

/// The right to write the Secret that has a bootstrap config's name.
#[derive(Debug)]
pub struct DataSecret {
    empty: Secret,
    /// What an earlier pass stored before it could set the status.
    existing: Option<Secret>,
}

impl DataSecret {
    /// The most that a Secret can hold, in bytes.
    pub const MAX_SIZE: usize = 1 << 20;

    /// Checks that the name is free, or that this config owns the Secret. `reserved` are the suffixes
    /// of the provider's Secrets `CLUSTER-SUFFIX`, which may not exist yet.
    ///
    /// Owners match by name, since UIDs change in a move or a restore.
    pub fn claim(cx: &mut Context, cluster: &Cluster, config: &impl Object, reserved: &[&str]) -> Step<Self> {
        let (kind, name) = (config.kind(), config.name());
        if reserved.iter().any(|suffix| cluster.object_name(suffix) == name) {
            let message = format!("the Cluster needs the name {name} for a Secret of its own");
            return Err(Halt::invalid(NAME_TAKEN, message));
        }
        let existing = cx.get::<Secret>(name)?;
        if existing.as_ref().is_some_and(|secret| !is_owned_by(secret, config)) {
            let message =
                format!("Secret {name} exists and this {kind} does not own it; delete or rename one");
            return Err(Halt::invalid(NAME_TAKEN, message));
        }
        Ok(Self { empty: cluster.new_secret(name, config), existing })
    }

    /// Stages the Secret with exactly these keys, and returns its name. It needs `Create` and
    /// `Patch` on Secrets.
    pub fn store(self, cx: &mut Context, data: &[(&str, &[u8])]) -> String {
        let secret = filled(self.empty, data);
        match &self.existing {
            None => cx.create(&secret),
            Some(existing) => {
                let ObjectMeta { labels, owner_references, .. } = &secret.metadata;
                let metadata = json!({"labels": labels, "ownerReferences": owner_references});
                cx.patch(existing, json!({"metadata": metadata, "data": data_patch(existing, data)}))
            }
        };
        secret.metadata.name
    }
}

/// The data of a finished config, for a pass that is asked to make it [afresh](Context::is_afresh).
#[derive(Debug)]
pub struct StoredData(Secret);

impl StoredData {
    /// None in an ordinary pass, and for a config that has no data yet.
    pub fn to_remake(cx: &mut Context, config: &impl Object) -> Result<Option<Self>> {
        if !cx.is_afresh() || config.meta().is_deleting() {
            return Ok(None);
        }
        Ok(cx.get::<Secret>(config.name())?.filter(|secret| is_owned_by(secret, config)).map(Self))
    }

    /// What the machine booted with.
    pub fn value(&self) -> &[u8] {
        self.0.bytes("value").unwrap_or_default()
    }

    /// Stages exactly these keys and no metadata, so that only the data is compared.
    pub fn overwrite(self, cx: &mut Context, data: &[(&str, &[u8])]) {
        cx.patch(&self.0, json!({"data": data_patch(&self.0, data)}));
    }
}

/// The write to a Secret that stopped the last plan, unless it only lost a race.
///
/// The status is a plan's last write, so a Secret that is refused again and again would hide the
/// cause for ever. Stage a status patch that reports it ahead of the next attempt.
pub fn refused_secret(cx: &Context) -> Option<&FailedWrite> {
    let is_lost_race =
        |write: &FailedWrite| [code::CONFLICT, code::ALREADY_EXISTS].contains(&write.error.code());
    cx.failed_write().filter(|write| write.kind == Secret::KIND && !is_lost_race(write))
}

fn is_owned_by(secret: &Secret, config: &impl Object) -> bool {
    let (group, mut owners) = (group_of(config.api_version()), secret.metadata.owner_references.iter());
    owners.any(|owner| owner.is(group, config.kind()) && owner.name == config.name())
}

fn filled(secret: Secret, data: &[(&str, &[u8])]) -> Secret {
    data.iter().fold(secret, |secret, &(key, value)| secret.with(key, value))
}

/// Sets these keys, and removes all others.
fn data_patch(old: &Secret, data: &[(&str, &[u8])]) -> Map<String, Value> {
    let mut patch: Map<_, _> = old.keys().map(|key| (key.to_owned(), Value::Null)).collect();
    if let Value::Object(values) = json!(filled(Secret::default(), data))["data"].take() {
        patch.extend(values);
    }
    patch
}
