//! Locks, as ConfigMaps in the in-memory cluster.

use serde_json::{Value, json};

use super::imports::World;
use super::reads::Read;
use super::store::Key;
use super::text;
use crate::{Error, Result, Verb, names};

const DATA_KEY: &str = "lock-information";

impl World {
    pub(super) fn lock_key(&self, lock: &Value) -> Result<Key> {
        let target = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": lock["name"]});
        self.permitted(&target, Verb::Get)?;
        self.permitted(&target, Verb::Create)?;
        self.permitted(&target, Verb::Delete)
    }

    pub(super) fn acquire(&mut self, lock: &Value) -> Result<Value> {
        let key = self.lock_key(lock)?;
        let asker = self.permitted(&lock["holder"], Verb::Get)?;
        self.session.reads.push(Read::object(&self.store, &key, &Value::Null));

        if let Some(existing) = self.store.objects.get(&key) {
            let name =
                holder_of(existing, lock).ok_or_else(|| Error::invalid(format!("{key} names no holder")))?;
            let holder = Key { name, ..asker.clone() };
            if holder == asker {
                return Ok(json!({"acquired": true, "holder": holder.name}));
            }
            self.session.reads.push(Read::object(&self.store, &holder, &json!({"fields": []})));
            if self.store.objects.contains_key(&holder) {
                return Ok(json!({"acquired": false, "holder": holder.name}));
            }
            let marked = self.store.marked_for_deletion(existing);
            self.send("break-lock", &key, marked)?;
        }
        let outcome = self.send("acquire-lock", &key, self.store.admit(&key, config_map(lock)));
        // If no answer came, it may be ours all the same.
        self.session.new_locks.extend(self.store.objects.contains_key(&key).then_some(key));
        outcome?;
        Ok(json!({"acquired": true, "holder": asker.name}))
    }

    pub(super) fn give_back_unused_locks(&mut self) {
        if !self.session.has_sent_plan_write && !self.session.has_crashed() {
            for key in std::mem::take(&mut self.session.new_locks) {
                if !self.store.objects.contains_key(&key) {
                    continue;
                }
                self.store.delete(&key);
                self.session.writes.push(format!("release-lock {key}"));
            }
        }
    }
}

pub(super) fn holder_of(config_map: &Value, lock: &Value) -> Option<String> {
    let information: Value = serde_json::from_str(config_map["data"][DATA_KEY].as_str()?).ok()?;
    information[text(&lock["field"])].as_str().filter(|name| names::check_name(name).is_ok()).map(Into::into)
}

fn config_map(lock: &Value) -> Value {
    let information = json!({text(&lock["field"]): lock["holder"]["name"]});
    let mut metadata = json!({"name": lock["name"]});
    if let Some(labels) = lock.get("labels") {
        metadata["labels"] = labels.clone();
    }
    if let Some(owner) = lock.get("owner") {
        metadata["ownerReferences"] = json!([owner]);
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {DATA_KEY: information.to_string()}})
}
