//! The Secret that holds a machine's boot data.

use capstan_sdk::{Context, Object, Secret, group_of};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Cluster, Halt, Step};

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

    /// Checks that the name is free, or that this config owns the Secret.
    ///
    /// Owners match by name, since UIDs change in a move or a restore.
    pub fn claim(cx: &mut Context, cluster: &Cluster, config: &impl Object) -> Step<Self> {
        let (kind, name) = (config.kind(), config.name());
        let existing = cx.get::<Secret>(name)?;
        let is_ours = |secret: &Secret| {
            let mut owners = secret.metadata.owner_references.iter();
            owners.any(|owner| owner.is(group_of(config.api_version()), kind) && owner.name == name)
        };
        if existing.as_ref().is_some_and(|secret| !is_ours(secret)) {
            let message =
                format!("Secret {name} exists and this {kind} does not own it; delete or rename one");
            return Err(Halt::invalid("SecretNameTaken", message));
        }
        Ok(Self { empty: cluster.new_secret(name, config), existing })
    }

    /// Stages the Secret with exactly these keys, and returns its name. It needs `Create` and
    /// `Patch` on Secrets.
    pub fn store(self, cx: &mut Context, data: &[(&str, &[u8])]) -> String {
        let secret = data.iter().fold(self.empty, |secret, &(key, value)| secret.with(key, value));
        match &self.existing {
            None => cx.create(&secret),
            Some(existing) => cx.patch(existing, overwrite(existing, &secret)),
        };
        secret.metadata.name
    }
}

fn overwrite(old: &Secret, new: &Secret) -> Value {
    let mut data: Map<_, _> = old.keys().map(|key| (key.to_owned(), Value::Null)).collect();
    if let Value::Object(values) = json!(new)["data"].take() {
        data.extend(values);
    }
    json!({
        "metadata": {"labels": new.metadata.labels, "ownerReferences": new.metadata.owner_references},
        "data": data,
    })
}
