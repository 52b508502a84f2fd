//! Values that a spec takes from other objects.

use capstan_sdk::{Context, Get, Redacted, Resource, Secret};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Halt, Step};

const WAITING: &str = "WaitingForReference";

/// One key of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key in its data.
    #[schemars(length(min = 1, max = 256))]
    pub key: String,
}

/// An object that the pass needs, from its own namespace unless one is given. Waits for it.
pub fn require<T: Resource>(cx: &mut Context, namespace: Option<&str>, name: &str) -> Step<T> {
    let namespace = namespace.filter(|namespace| !namespace.is_empty());
    cx.get(namespace.into_iter().fold(Get::named(name), Get::in_namespace))?.ok_or_else(|| {
        let place = namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
        Halt::waiting(WAITING, format!("{} {name} does not exist{place}", T::KIND))
    })
}

/// The value of a key that the pass needs. Waits for it.
pub fn secret_bytes<'a>(secret: &'a Secret, key: &str) -> Step<&'a [u8]> {
    let absent = || Halt::waiting(WAITING, format!("Secret {} has no key {key:?}", secret.metadata.name));
    secret.bytes(key).ok_or_else(absent)
}

/// Like [`secret_bytes`], for a value that must be UTF-8.
pub fn secret_text<'a>(secret: &'a Secret, key: &str) -> Step<&'a str> {
    secret_bytes(secret, key)?;
    let text = secret.text(key).map_err(|error| Halt::invalid("InvalidSecret", error.message()))?;
    Ok(text.unwrap_or_default())
}

impl SecretKey {
    /// The value. Waits for the Secret and the key.
    pub fn bytes(&self, cx: &mut Context) -> Step<Redacted<Vec<u8>>> {
        Ok(Redacted::new(secret_bytes(&require(cx, None, &self.name)?, &self.key)?.into()))
    }

    /// The value, which must be UTF-8. Waits for the Secret and the key.
    pub fn text(&self, cx: &mut Context) -> Step<Redacted<String>> {
        Ok(Redacted::new(secret_text(&require(cx, None, &self.name)?, &self.key)?.into()))
    }
}
