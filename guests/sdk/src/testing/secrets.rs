//! Secrets that the host reads for a plugin: credentials, and the kubeconfigs of workload clusters.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::imports::World;
use super::reads::Read;
use super::store::Key;
use super::text;
use crate::credential::Source;
use crate::{Credential, Error, Result, Verb, code, names};

impl World {
    /// The credential as text, or none if it is optional and not there.
    pub(super) fn credential(&mut self, credential: &Credential) -> Result<Option<Credential>> {
        let Source::Secret { secret, key, namespace, optional } = &credential.0 else {
            return Ok(Some(credential.clone()));
        };
        let secret = self.secret_key(secret, namespace.as_deref())?;
        self.session.reads.push(Read::object(&self.store, &secret, &Value::Null));
        match self.secret_value(&secret, key)? {
            Some(value) => Ok(Some(Credential::text(String::from_utf8_lossy(&value)))),
            None if *optional => Ok(None),
            None => Err(no_key(&secret, key)),
        }
    }

    /// The Secret that a `cluster` member names, if the pass may read it.
    pub(super) fn kubeconfig_key(&self, cluster: &Value) -> Result<Key> {
        self.secret_key(text(&cluster["secret"]), cluster["namespace"].as_str())
    }

    /// Fails unless the cluster answers. The pass wakes when that changes.
    pub(super) fn connect(&mut self, cluster: &Value) -> Result<()> {
        let (secret, key) = (self.kubeconfig_key(cluster)?, cluster["key"].as_str().unwrap_or("value"));
        let error = match self.secret_value(&secret, key) {
            Ok(Some(_)) if self.store.is_reachable(&secret.path()) => return Ok(()),
            Ok(Some(_)) => Error::new(code::UNAVAILABLE, format!("the cluster of {secret} does not answer")),
            Ok(None) => no_key(&secret, key),
            Err(error) => error,
        };
        let reads = [Read::object(&self.store, &secret, &Value::Null), Read::reach(&self.store, &secret)];
        self.session.reads.extend(reads);
        Err(error)
    }

    fn secret_key(&self, name: &str, namespace: Option<&str>) -> Result<Key> {
        names::check_name(name)?;
        namespace.map(names::check_namespace).transpose()?;
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "name": name, "namespace": namespace});
        self.permitted(&secret, Verb::Get)
    }

    /// None if the key is missing or empty.
    fn secret_value(&self, secret: &Key, key: &str) -> Result<Option<Vec<u8>>> {
        let missing = || Error::new(code::NOT_FOUND, format!("{secret} does not exist"));
        let encoded = text(&self.store.objects.get(secret).ok_or_else(missing)?["data"][key]);
        let value = STANDARD.decode(encoded).unwrap_or_else(|_| panic!("{key} of {secret} is not base64"));
        Ok(Some(value).filter(|value| !value.is_empty()))
    }
}

fn no_key(secret: &Key, key: &str) -> Error {
    Error::new(code::NOT_FOUND, format!("{secret} has no key {key:?}"))
}
