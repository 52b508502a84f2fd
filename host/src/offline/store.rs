//! The objects of a stand-in cluster, and what an API server does when one is written.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde_json::{Map, Value, json};
use tracing::warn;

use super::kinds::{Kinds, Served};
use super::schema::conform;
use crate::model::{Key, Kind};

pub const MOST_OBJECTS: usize = 10_000;

/// A kind's qualified name, and a key.
pub type Address = (Arc<str>, Key);

pub struct Refusal {
    pub status: StatusCode,
    pub reason: &'static str,
    pub message: String,
}

pub struct Store {
    pub kinds: Arc<Kinds>,
    objects: BTreeMap<Address, Value>,
    /// The last apply to each object, whose fields the next one may give up.
    applied: HashMap<Address, Value>,
    pub version: u64,
}

/// One object, present or not, at one API version.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub served: &'a Served,
    pub key: &'a Key,
}

impl Place<'_> {
    fn address(self) -> Address {
        (self.served.kind.qualified_name(), self.key.clone())
    }

    fn refusal(self, status: StatusCode, reason: &'static str, words: &str) -> Refusal {
        Refusal { status, reason, message: format!("{} {:?} {words}", self.served.kind.name, self.key.name) }
    }

    fn invalid(self, words: &str) -> Refusal {
        self.refusal(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", &format!("is invalid: {words}"))
    }

    /// `stated` may have `uid` and `resourceVersion`.
    fn check_preconditions(self, stated: &Value, object: &Value) -> Result<(), Refusal> {
        let differs = |name: &&str| stated.get(name).is_some_and(|value| *value != object["metadata"][name]);
        let differing = ["uid", "resourceVersion"].into_iter().find(differs);
        differing.map_or(Ok(()), |name| {
            Err(self.refusal(StatusCode::CONFLICT, "Conflict", &format!("has another {name}")))
        })
    }
}

impl Store {
    pub fn new(kinds: Arc<Kinds>) -> Self {
        Self { kinds, objects: BTreeMap::new(), applied: HashMap::new(), version: 1 }
    }

    /// Takes an object as it is, with its status and its history.
    pub fn seed(&mut self, address: Address, mut object: Value) {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.entry("generation").or_insert(1.into());
            metadata.entry("creationTimestamp").or_insert_with(now);
            if metadata.contains_key("deletionTimestamp") {
                metadata.insert("deletionGracePeriodSeconds".into(), 0.into());
            }
        }
        normalize(&address.1, &mut object);
        self.put(address, object);
    }

    pub fn list(&self, kind: &Kind, namespace: &str) -> Vec<Value> {
        let name = kind.qualified_name();
        let of_kind =
            self.objects.range((name.clone(), Key::new("", ""))..).take_while(|((it, _), _)| *it == name);
        let wanted = of_kind.filter(|((_, key), _)| namespace.is_empty() || *key.namespace == *namespace);
        wanted.map(|(_, object)| at_version(kind, object)).collect()
    }

    pub fn find(&self, kind: &Kind, key: &Key) -> Option<Value> {
        self.objects.get(&(kind.qualified_name(), key.clone())).map(|object| at_version(kind, object))
    }

    pub fn get(&self, place: Place) -> Result<Value, Refusal> {
        let found = self.find(&place.served.kind, place.key);
        found.ok_or_else(|| place.refusal(StatusCode::NOT_FOUND, "NotFound", "not found"))
    }

    pub fn create(&mut self, place: Place, mut object: Value) -> Result<Value, Refusal> {
        if self.get(place).is_ok() {
            return Err(place.refusal(StatusCode::CONFLICT, "AlreadyExists", "already exists"));
        }
        if self.objects.len() >= 2 * MOST_OBJECTS {
            return Err(place.refusal(
                StatusCode::FORBIDDEN,
                "Forbidden",
                "is more than `capstan try` can hold",
            ));
        }
        place.served.check_name(&place.key.name).map_err(|failure| place.invalid(&failure.message))?;
        let uid = uid_for(&place.address(), self.version);
        let fresh = json!({"metadata": {"uid": uid, "generation": 1, "creationTimestamp": now()}});
        keep_what_is_the_servers(place, &fresh, &mut object);
        admit(place, &mut object)?;
        Ok(self.put(place.address(), object))
    }

    pub fn patch(&mut self, place: Place, patch: &Value, is_of_status: bool) -> Result<Value, Refusal> {
        let old = self.get(place)?;
        place.check_preconditions(&patch["metadata"], &old)?;
        let mut new = old.clone();
        if is_of_status {
            json_patch::merge(&mut new, &json!({"status": patch["status"]}));
        } else {
            json_patch::merge(&mut new, patch);
            keep_what_is_the_servers(place, &old, &mut new);
        }
        admit(place, &mut new)?;

        let finalizers =
            |object: &Value| object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if is_terminating(&old) && finalizers(&new).iter().any(|it| !finalizers(&old).contains(it)) {
            return Err(place.invalid("no new finalizers can be added while it is being deleted"));
        }
        if content(place, &new) != content(place, &old) {
            next_generation(&mut new);
        }
        Ok(if new == old { old } else { self.put_or_finish(place, new) })
    }

    /// As the only applier. A list is replaced whole.
    pub fn apply(&mut self, place: Place, object: &Value) -> Result<Value, Refusal> {
        let stored = match self.get(place) {
            Ok(_) => self.patch(place, &giving_up(self.applied.get(&place.address()), object), false)?,
            Err(absent) if object["metadata"].get("uid").is_some() => return Err(absent),
            Err(_) => self.create(place, object.clone())?,
        };
        self.applied.insert(place.address(), object.clone());
        Ok(stored)
    }

    /// Gives the object if finalizers keep it.
    pub fn delete(&mut self, place: Place, preconditions: &Value) -> Result<Option<Value>, Refusal> {
        let mut object = self.get(place)?;
        place.check_preconditions(preconditions, &object)?;
        if !is_terminating(&object) {
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"deletionTimestamp": now(), "deletionGracePeriodSeconds": 0}}),
            );
            next_generation(&mut object);
        }
        self.put_or_finish(place, object);
        Ok(self.get(place).ok())
    }

    fn put_or_finish(&mut self, place: Place, object: Value) -> Value {
        let object = self.put(place.address(), object);
        if is_terminating(&object) && object["metadata"].get("finalizers").is_none() {
            self.objects.remove(&place.address());
            self.applied.remove(&place.address());
        }
        object
    }

    fn put(&mut self, address: Address, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(address, object.clone());
        object
    }
}

pub fn kind_of(object: &Value) -> Kind {
    Kind::new(object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default())
}

/// The same in every run, so that outputs can be compared.
pub fn uid_for((kind, key): &Address, birth: u64) -> String {
    let hex = hex::encode(digest(&SHA256, format!("{kind} {key} {birth}").as_bytes()));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..32])
}

fn now() -> Value {
    jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into()
}

fn at_version(kind: &Kind, object: &Value) -> Value {
    let mut object = object.clone();
    object["apiVersion"] = (*kind.api_version).into();
    object
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

fn next_generation(object: &mut Value) {
    object["metadata"]["generation"] =
        object["metadata"]["generation"].as_u64().unwrap_or(0).saturating_add(1).into();
}

/// What a generation counts the changes of.
fn content<'a>(place: Place, object: &'a Value) -> Vec<(&'a String, &'a Value)> {
    let counts = |name: &str| name != "metadata" && !(name == "status" && place.served.has_status);
    object.as_object().into_iter().flatten().filter(|(name, _)| counts(name)).collect()
}

fn keep_what_is_the_servers(place: Place, old: &Value, new: &mut Value) {
    let kept = [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ];
    let mut metadata: Value = kept.into_iter().map(|name| (name, old["metadata"][name].clone())).collect();
    metadata["name"] = (*place.key.name).into();
    let Kind { api_version, name, .. } = &place.served.kind;
    json_patch::merge(new, &json!({"apiVersion": **api_version, "kind": **name, "metadata": metadata}));
    if let Some(members) = new.as_object_mut().filter(|_| place.served.has_status) {
        members.remove("status");
        members.extend(old.get("status").map(|status| ("status".to_owned(), status.clone())));
    }
}

fn admit(place: Place, object: &mut Value) -> Result<(), Refusal> {
    let flaws = conform(&place.served.schema, object);
    let (dropped, wrong): (Vec<_>, Vec<_>) = flaws.into_iter().partition(|flaw| flaw.is_unknown);
    for flaw in dropped {
        warn!("{} {} loses a field: {}", place.served.kind.name, place.key, flaw.words);
    }
    if !wrong.is_empty() {
        return Err(place.invalid(&wrong.into_iter().map(|flaw| flaw.words).collect::<Vec<_>>().join("; ")));
    }
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    if owners.any(|owner| owner["uid"].as_str().is_none_or(str::is_empty)) {
        return Err(place.invalid("metadata.ownerReferences needs a uid in each entry"));
    }
    normalize(place.key, object);
    Ok(())
}

fn normalize(key: &Key, object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.insert("namespace".into(), (*key.namespace).into());
        metadata.retain(|_, value| *value != "" && *value != json!([]) && *value != json!({}));
    }
    if kind_of(object).is_secret() {
        let members = |name: &str| {
            object[name].as_object().into_iter().flatten().filter_map(|(key, it)| Some((key, it.as_str()?)))
        };
        let encoded = members("data").map(|(key, text)| (key, text.replace(['\r', '\n'], "")));
        let data: Value = encoded
            .chain(members("stringData").map(|(key, text)| (key, BASE64_STANDARD.encode(text))))
            .collect();
        json_patch::merge(
            object,
            &json!({"stringData": null, "data": Some(data).filter(|data| *data != json!({}))}),
        );
    }
}

/// `next` as a merge patch, which also removes what only `last` had.
fn giving_up(last: Option<&Value>, next: &Value) -> Value {
    let Some((last, next)) = last.and_then(Value::as_object).zip(next.as_object()) else {
        return next.clone();
    };
    let given_up = last
        .iter()
        .filter(|(name, _)| !next.contains_key(*name) && !matches!(name.as_str(), "uid" | "resourceVersion"));
    let emptied = |value: &Value| {
        if value.is_object() { giving_up(Some(value), &Map::new().into()) } else { Value::Null }
    };
    let kept = next.iter().map(|(name, value)| (name, giving_up(last.get(name), value)));
    given_up.map(|(name, value)| (name, emptied(value))).chain(kept).collect()
}
