//! From the user's documents to a cluster that holds them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::builtin;
use super::document::Document;
use super::kinds::Kinds;
use super::schema::conform;
use super::store::{Address, MOST_OBJECTS, Store, kind_of, uid_for};
use crate::model::{Key, Kind, check_namespace};

/// Each starts with `FILE:LINE`.
pub type Mistakes = Vec<String>;

/// `crds` count where the documents have none of that name. The kinds in `named` are served in any case.
pub fn cluster_of(
    documents: Vec<Document>,
    crds: &[Value],
    named: Vec<Kind>,
    namespace: &str,
) -> Result<Store, Mistakes> {
    let mut intake = Intake {
        namespace,
        kinds: Kinds::default(),
        found: Vec::new(),
        places: HashMap::new(),
        mistakes: Vec::new(),
    };
    let mut objects = Vec::new();
    documents.into_iter().for_each(|document| intake.unlist(document, &mut objects));
    if let Some(extra) = objects.get(MOST_OBJECTS) {
        return Err(vec![format!("{}: there are more than {MOST_OBJECTS} objects", extra.place(&["kind"]))]);
    }

    let (own_crds, mut objects): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(|it| kind_of(&it.value) == Kind::crd());
    own_crds.into_iter().for_each(|crd| intake.admit(crd));
    crds.iter().for_each(|crd| intake.supply(crd.clone()));
    // An object at another version than the plugin names would reach it unconverted, so that is refused.
    intake.assume(named);
    objects.retain(|object| intake.has_plausible_kind(object));
    intake.assume(objects.iter().map(|object| kind_of(&object.value)).collect());
    objects.into_iter().for_each(|object| intake.admit(object));
    if intake.mistakes.is_empty() { Ok(intake.into_store()) } else { Err(intake.mistakes) }
}

struct Intake<'a> {
    namespace: &'a str,
    kinds: Kinds,
    found: Vec<(Address, Value)>,
    /// Where each object was found.
    places: HashMap<Address, String>,
    mistakes: Mistakes,
}

impl Intake<'_> {
    fn refuse(&mut self, document: &Document, path: &[impl AsRef<str>], words: impl AsRef<str>) {
        self.mistakes.push(document.mistake(path, words.as_ref()));
    }

    /// Opens lists, and keeps what has an API version and a kind.
    fn unlist(&mut self, mut document: Document, objects: &mut Vec<Document>) {
        if document.value.is_array() {
            return document.into_items().into_iter().for_each(|item| self.unlist(item, objects));
        }
        let Kind { api_version, name, .. } = kind_of(&document.value);
        let is_list = |kind: &&str| kind.is_empty() || document.value.get("items").is_some();
        if let Some(item_kind) = name.strip_suffix("List").filter(is_list) {
            let items = document.take("items");
            if !items.value.is_array() && !items.value.is_null() {
                return self.refuse(&items, &[""], "items must be a list");
            }
            if items.value.is_null() && !self.conforms(&list_schema(), &mut document) {
                return;
            }
            for mut item in items.into_items() {
                // The API server's own lists name the kind once, for all.
                if let Some(members) = item.value.as_object_mut().filter(|_| !item_kind.is_empty()) {
                    members.entry("apiVersion").or_insert((*api_version).into());
                    members.entry("kind").or_insert(item_kind.into());
                }
                self.unlist(item, objects);
            }
        } else if self.conforms(&head_schema(), &mut document) {
            objects.push(document);
        }
    }

    fn conforms(&mut self, schema: &Value, document: &mut Document) -> bool {
        document.conform(schema).map_err(|mistakes| self.mistakes.extend(mistakes)).is_ok()
    }

    /// A kind with no CRD is taken on trust, unless it looks like a mistake.
    fn has_plausible_kind(&mut self, document: &Document) -> bool {
        let kind = kind_of(&document.value);
        let versions = self.kinds.versions_of(&kind).join(", ");
        let (field, words) = if self.kinds.get(&kind).is_some() {
            return true;
        } else if let Err(failure) = kind.check() {
            let has_valid_version = Kind::new(&kind.api_version, "A").check().is_ok();
            (if has_valid_version { "kind" } else { "apiVersion" }, failure.message)
        } else if !versions.is_empty() {
            ("apiVersion", format!("{} is served as {versions}, not as {}", kind.name, kind.api_version))
        } else if let Some(name) = self.kinds.lookalike(&kind) {
            (
                "kind",
                format!(
                    "{kind} is an unknown kind; the nearest valid name is {name}. If it is meant, add its CRD"
                ),
            )
        } else if kind.group().is_empty() {
            ("apiVersion", format!("{kind} is an unknown kind; its apiVersion may lack the group"))
        } else {
            return true;
        };
        self.refuse(document, &[field], words);
        false
    }

    fn admit(&mut self, mut document: Document) {
        let kind = kind_of(&document.value);
        let Some(served) = self.kinds.get(&kind) else { return };
        let namespaced = served.namespaced;
        if let Err(mistakes) = document.conform(&served.schema) {
            return self.mistakes.extend(mistakes);
        }
        let metadata = &document.value["metadata"];
        let stated = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = if namespaced { stated.unwrap_or(self.namespace) } else { "" };
        let key = Key::new(namespace, metadata["name"].as_str().unwrap_or_default());
        if let Err(failure) = served.check_name(&key.name) {
            return self.refuse(&document, &["metadata", "name"], failure.message);
        }
        if namespaced && let Err(failure) = check_namespace(&key.namespace) {
            return self.refuse(&document, &["metadata", "namespace"], failure.message);
        }
        let address = (kind.qualified_name(), key.clone());
        if let Some(first) = self.places.insert(address.clone(), document.place(&["metadata", "name"])) {
            return self.refuse(
                &document,
                &["metadata", "name"],
                format!("{} {key} is also at {first}", kind.name),
            );
        }
        self.keep(address, document.value);
    }

    fn assume(&mut self, kinds: Vec<Kind>) {
        self.kinds.assumed_crds(kinds).into_iter().for_each(|crd| self.supply(crd));
    }

    /// A CRD that is not the user's.
    fn supply(&mut self, mut crd: Value) {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let address = (Kind::crd().qualified_name(), Key::new("", &name));
        if self.places.contains_key(&address) {
            return;
        }
        match conform(&builtin::with_metadata(builtin::schema(&Kind::crd().name)), &mut crd).first() {
            Some(flaw) => self.mistakes.push(format!("the plugin's CRD {name}: {}", flaw.words)),
            None => self.keep(address, crd),
        }
    }

    fn keep(&mut self, address: Address, object: Value) {
        if kind_of(&object) == Kind::crd() {
            self.kinds.define(&object);
        }
        self.found.push((address, object));
    }

    /// Gives owner references the UIDs that they leave out.
    fn into_store(self) -> Store {
        let uid = |(address, object): &(Address, Value)| {
            let stated = object["metadata"]["uid"].as_str().filter(|uid| !uid.is_empty());
            (address.clone(), stated.map_or_else(|| uid_for(address, 0), str::to_owned))
        };
        let uids: HashMap<_, _> = self.found.iter().map(uid).collect();
        let mut store = Store::new(Arc::new(self.kinds));
        for (address, mut object) in self.found {
            let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
            for owner in
                owners.into_iter().flatten().filter(|it| it["uid"].as_str().is_none_or(str::is_empty))
            {
                let (kind, name) =
                    (kind_of(owner).qualified_name(), owner["name"].as_str().unwrap_or_default());
                let [near, far] =
                    [&*address.1.namespace, ""].map(|namespace| (kind.clone(), Key::new(namespace, name)));
                owner["uid"] =
                    uids.get(&near).or(uids.get(&far)).cloned().unwrap_or_else(|| uid_for(&near, 0)).into();
            }
            object["metadata"]["uid"] = uids.get(&address).cloned().into();
            store.seed(address, object);
        }
        store
    }
}

fn head_schema() -> Value {
    let [text, map] = ["string", "object"].map(builtin::of_type);
    let head = json!({"apiVersion": text, "kind": text, "metadata": builtin::open(map)});
    builtin::open(builtin::record(&["apiVersion", "kind", "metadata"], head))
}

fn list_schema() -> Value {
    builtin::record(&[], json!({"apiVersion": true, "kind": true, "metadata": true, "items": true}))
}
