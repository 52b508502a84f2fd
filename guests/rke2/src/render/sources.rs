//! The Secrets and ConfigMaps that a spec points to.

use std::collections::BTreeMap;

use capstan_sdk::{ConfigMap, Context, Get, Secret};

use super::Error;
use crate::api::Reference;

/// Looks up an object by namespace and name.
pub trait Sources {
    fn secret(&mut self, namespace: &str, name: &str) -> capstan_sdk::Result<Option<Secret>>;
    fn config_map(&mut self, namespace: &str, name: &str) -> capstan_sdk::Result<Option<ConfigMap>>;
}

impl Sources for Context {
    fn secret(&mut self, namespace: &str, name: &str) -> capstan_sdk::Result<Option<Secret>> {
        self.get(Get::named(name).in_namespace(namespace))
    }

    fn config_map(&mut self, namespace: &str, name: &str) -> capstan_sdk::Result<Option<ConfigMap>> {
        self.get(Get::named(name).in_namespace(namespace))
    }
}

/// Follows references. Each error names the `field` that held the reference.
pub(super) struct Reader<'a>(pub &'a mut dyn Sources);

impl Reader<'_> {
    pub fn secret(&mut self, field: &str, reference: &Reference) -> Result<Data, Error> {
        read(field, "Secret", reference, |namespace, name| {
            Ok(self.0.secret(namespace, name)?.map(|secret| {
                secret.keys().map(|key| (key.into(), secret.bytes(key).unwrap_or_default().into())).collect()
            }))
        })
    }

    pub fn config_map(&mut self, field: &str, reference: &Reference) -> Result<Data, Error> {
        read(field, "ConfigMap", reference, |namespace, name| {
            let map = self.0.config_map(namespace, name)?;
            Ok(map.map(|map| map.data.into_iter().map(|(key, value)| (key, value.into())).collect()))
        })
    }
}

type Values = BTreeMap<String, Vec<u8>>;

fn read(
    field: &str,
    kind: &str,
    Reference { namespace, name, .. }: &Reference,
    get: impl FnOnce(&str, &str) -> capstan_sdk::Result<Option<Values>>,
) -> Result<Data, Error> {
    let (field, object) = (field.to_owned(), format!("{kind} {namespace}/{name}"));
    if namespace.is_empty() || name.is_empty() {
        return Err(Error::IncompleteReference { field });
    }
    match get(namespace, name) {
        Ok(Some(values)) => Ok(Data { field, object, values }),
        Ok(None) => Err(Error::NotFound { field, object }),
        Err(source) => Err(Error::Read { field, source }),
    }
}

/// The keys of one Secret or ConfigMap.
pub(super) struct Data {
    field: String,
    object: String,
    values: Values,
}

impl Data {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_slice()))
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.values.get(key).map(Vec::as_slice)
    }

    pub fn bytes(&self, key: &str) -> Result<&[u8], Error> {
        self.get(key).ok_or_else(|| self.needs(format!("the key {key:?}")))
    }

    pub fn text(&self, key: &str) -> Result<&str, Error> {
        str::from_utf8(self.bytes(key)?).map_err(|_| Error::NotText {
            field: self.field.clone(),
            object: self.object.clone(),
            key: key.into(),
        })
    }

    pub fn needs(&self, keys: impl Into<String>) -> Error {
        Error::MissingKey { field: self.field.clone(), object: self.object.clone(), keys: keys.into() }
    }
}
