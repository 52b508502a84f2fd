//! Ignition's rules for laying one config on another.

use serde_json::Value;

use super::items;

/// The lists of `storage` that share one set of paths.
pub(super) const NODE_LISTS: [&str; 3] = ["files", "directories", "links"];

pub(super) fn config(parent: &mut Value, child: Value) {
    // A path may change from one kind of node to another, and an argument may change sides.
    evict(parent, &child, "storage", &NODE_LISTS);
    evict(parent, &child, "kernelArguments", &["shouldExist", "shouldNotExist"]);
    merge(parent, child, "");
}

/// What makes two entries of a list the same thing. `None` if the list may repeat itself.
pub(super) fn identity<'a>(list: &str, entry: &'a Value) -> Option<&'a Value> {
    match list {
        "append" | "options" | "mountOptions" => None,
        "files" | "directories" | "links" => Some(&entry["path"]),
        "disks" | "filesystems" => Some(&entry["device"]),
        "partitions" => Some(entry.get("number").unwrap_or(&entry["label"])),
        _ if entry.is_object() => Some(&entry["name"]),
        _ => Some(entry),
    }
}

fn evict(parent: &mut Value, child: &Value, section: &str, lists: &[&str]) {
    for list in lists {
        let Some(Value::Array(entries)) = parent.pointer_mut(&format!("/{section}/{list}")) else { continue };
        for other in lists.iter().filter(|other| *other != list) {
            let rivals = items(&child[section][other]);
            entries
                .retain(|entry| rivals.iter().all(|rival| identity(other, rival) != identity(list, entry)));
        }
    }
}

fn merge(parent: &mut Value, child: Value, name: &str) {
    match (parent, child) {
        (Value::Object(parent), Value::Object(child)) => {
            for (name, value) in child {
                merge(parent.entry(&name).or_insert(Value::Null), value, &name);
            }
        }
        (Value::Array(parent), Value::Array(child)) => {
            // Each entry is matched once, so a repeat within the child stays and is reported.
            let mut unmatched: Vec<usize> = (0..parent.len()).collect();
            for entry in child {
                let id = identity(name, &entry);
                match unmatched.iter().position(|at| id.is_some() && identity(name, &parent[*at]) == id) {
                    Some(found) => merge(&mut parent[unmatched.remove(found)], entry, ""),
                    None => parent.push(entry),
                }
            }
        }
        (parent, child) => *parent = child,
    }
}
