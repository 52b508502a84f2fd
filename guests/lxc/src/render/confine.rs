//! What a spec may ask for under the setting `confine`. These are lists of what is allowed, because
//! the daemons keep adding ways to reach their host.

use super::Devices;
use crate::daemon::Keys;
use crate::stop::{Step, invalid};

const PREFIXES: &[&str] = &["boot.", "cloud-init.", "environment.", "limits.cpu", "limits.memory", "user."];
const KEYS: &[&str] = &["limits.processes", "security.nesting", "security.secureboot"];

pub fn check(config: &Keys, devices: &Devices) -> Step<()> {
    let is_allowed = |key: &str| KEYS.contains(&key) || PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    if let Some(key) = config.keys().find(|key| !is_allowed(key)) {
        return invalid(format!("the operator's setting confine forbids the config key {key:?}"));
    }
    match devices.iter().find(|(_, device)| !is_managed(device)) {
        Some((name, _)) => invalid(format!(
            "the operator's setting confine forbids the device {name:?}: only a nic on a network and a root \
             disk in a pool are allowed"
        )),
        None => Ok(()),
    }
}

fn is_managed(device: &Keys) -> bool {
    let value = |key| device.get(key).map_or("", String::as_str);
    let is_plain = !device.keys().any(|key| key.starts_with("raw."));
    match value("type") {
        "none" => true,
        "nic" => is_plain && !value("network").is_empty(),
        "disk" => is_plain && !value("pool").is_empty() && value("source").is_empty(),
        _ => false,
    }
}
