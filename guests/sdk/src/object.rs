//! Typed and untyped objects, and the targets that writes name.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ObjectMeta, OwnerReference, Result, json};

/// A Rust type for one kind at one version.
///
/// It needs only the fields that the plugin uses, and no `apiVersion` or `kind` field.
pub trait Resource: DeserializeOwned {
    /// Such as `example.com/v1`.
    const API_VERSION: &'static str;
    /// Such as `Widget`.
    const KIND: &'static str;
    /// The name in URLs and RBAC rules, such as `widgets`.
    const PLURAL: &'static str;
    /// JSON Pointers to what reads of this type fetch. Only a change to these wakes the pass.
    /// Empty means the whole object.
    const FIELDS: &'static [&'static str] = &[];

    /// The object's `metadata`.
    fn metadata(&self) -> &ObjectMeta;
}

/// What every [`Resource`] and [`DynamicObject`] can tell about itself.
pub trait Object {
    /// Its `apiVersion`.
    fn api_version(&self) -> &str;

    /// Its `kind`.
    fn kind(&self) -> &str;

    /// Its `metadata`.
    fn meta(&self) -> &ObjectMeta;

    /// Its name.
    fn name(&self) -> &str {
        &self.meta().name
    }

    /// This very object as it was read: a write fails if it has been replaced or changed since.
    fn target(&self) -> Target {
        let meta = self.meta();
        Target::new(self.api_version(), self.kind(), &meta.name)
            .in_namespace(&meta.namespace)
            .with_uid(&meta.uid)
            .at_version(&meta.resource_version)
    }

    /// A reference that makes this object an owner.
    fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version().into(),
            kind: self.kind().into(),
            name: self.name().into(),
            uid: self.meta().uid.clone(),
            ..OwnerReference::default()
        }
    }

    /// A reference that makes this object the controlling owner.
    fn controller_reference(&self) -> OwnerReference {
        OwnerReference { controller: Some(true), ..self.owner_reference() }
    }
}

impl<T: Resource> Object for T {
    fn api_version(&self) -> &str {
        T::API_VERSION
    }

    fn kind(&self) -> &str {
        T::KIND
    }

    fn meta(&self) -> &ObjectMeta {
        self.metadata()
    }
}

/// An object whose kind is known only at run time.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DynamicObject {
    /// Its `apiVersion`.
    pub api_version: String,
    /// Its `kind`.
    pub kind: String,
    /// Its `metadata`.
    pub metadata: ObjectMeta,
    /// Every other member, such as `spec` and `status`.
    #[serde(flatten)]
    pub body: Map<String, Value>,
}

impl DynamicObject {
    /// An object with an empty body.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>, metadata: ObjectMeta) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), metadata, body: Map::new() }
    }

    /// Sets a top-level member, such as `spec`.
    #[must_use]
    pub fn with(mut self, member: impl Into<String>, value: Value) -> Self {
        self.body.insert(member.into(), value);
        self
    }

    /// Reads the part of the body at a JSON Pointer, such as `/status/ready`.
    pub fn field<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>> {
        let path = pointer.strip_prefix('/').unwrap_or(pointer);
        let (member, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        let value = self.body.get(member).and_then(|value| value.pointer(rest));
        let what = || format!("{pointer} of {} {}", self.kind, self.metadata.name);
        value.map_or(Ok(None), |value| Option::deserialize(value).map_err(|e| json::unreadable(&what(), &e)))
    }
}

impl Object for DynamicObject {
    fn api_version(&self) -> &str {
        &self.api_version
    }

    fn kind(&self) -> &str {
        &self.kind
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
}

// It may be a Secret, so the body stays out.
impl fmt::Debug for DynamicObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DynamicObject").field(&self.target()).finish_non_exhaustive()
    }
}

/// The object that a write is aimed at, and the write's preconditions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    api_version: String,
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    resource_version: String,
}

impl Target {
    /// Whatever has this name in the pass's namespace, with no precondition.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: String::new(),
            name: name.into(),
            uid: String::new(),
            resource_version: String::new(),
        }
    }

    /// Like [`Target::new`], for a typed kind.
    pub fn named<T: Resource>(name: impl Into<String>) -> Self {
        Self::new(T::API_VERSION, T::KIND, name)
    }

    /// Aims at another namespace, which needs a grant.
    #[must_use]
    pub fn in_namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Requires this UID.
    #[must_use]
    pub fn with_uid(self, uid: impl Into<String>) -> Self {
        Self { uid: uid.into(), ..self }
    }

    /// Requires this resourceVersion.
    #[must_use]
    pub fn at_version(self, resource_version: impl Into<String>) -> Self {
        Self { resource_version: resource_version.into(), ..self }
    }

    /// Lets the write go ahead even if the object has changed. The UID must still match.
    #[must_use]
    pub fn at_any_version(self) -> Self {
        self.at_version("")
    }
}

impl<T: Object> From<&T> for Target {
    fn from(object: &T) -> Self {
        object.target()
    }
}

impl<T: Object> From<&mut T> for Target {
    fn from(object: &mut T) -> Self {
        object.target()
    }
}
