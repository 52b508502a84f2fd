//! A cluster's own profile of node settings, as the Go provider made it up to v0.5.

use capstan_sdk::{Context, Object};
use serde::Deserialize;
use serde_json::json;

use crate::api::LxcCluster;
use crate::daemon::{Daemon, Keys, escape};
use crate::render::Tags;
use crate::render::node::NodeSettings;
use crate::settings::Settings;
use crate::stop::{Step, Stop};

/// A profile or a project.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    config: Option<Keys>,
    used_by: Option<Vec<String>>,
}

pub fn name(cluster: &LxcCluster) -> String {
    format!("cluster-api-{}-{}", cluster.metadata.namespace, cluster.name())
}

pub fn node_settings(
    cx: &mut Context,
    daemon: &Daemon,
    cluster: &LxcCluster,
    settings: &Settings,
) -> Step<NodeSettings> {
    let is_privileged = !cluster.spec.unprivileged && !settings.confine;
    Ok(NodeSettings::new(is_privileged, &daemon.server(cx)?.environment.server))
}

pub fn ensure(
    cx: &mut Context,
    daemon: &Daemon,
    cluster: &LxcCluster,
    tags: &Tags,
    settings: &Settings,
) -> Step<()> {
    let name = name(cluster);
    match daemon.get::<Stored>(cx, &path(&name))? {
        // Dashes make the name ambiguous.
        Some(stored) if is_foreign(&stored, tags) => {
            return Err(Stop::Refused(format!("a profile named {name} exists, and is another cluster's")));
        }
        Some(_) => return Ok(()),
        None => {}
    }
    let NodeSettings { mut config, devices } = node_settings(cx, daemon, cluster, settings)?;
    if config.contains_key("security.privileged") && forbids_privilege(cx, daemon)? {
        return Err(Stop::Refused(
            "the daemon's project forbids privileged containers; set spec.unprivileged".into(),
        ));
    }
    config.extend(tags.keys());
    daemon
        .call(cx, "POST", "/profiles", &json!({"name": name, "config": config, "devices": devices}))
        .map(drop)
}

/// The cluster's machines are gone by now, so a profile that is still in use serves someone else.
pub fn remove(cx: &mut Context, daemon: &Daemon, cluster: &LxcCluster, tags: &Tags) -> Step<()> {
    let path = path(&name(cluster));
    match daemon.get::<Stored>(cx, &path)? {
        Some(stored) if !is_foreign(&stored, tags) && stored.used_by.as_ref().is_none_or(Vec::is_empty) => {
            daemon.delete(cx, &path)
        }
        _ => Ok(()),
    }
}

fn forbids_privilege(cx: &mut Context, daemon: &Daemon) -> Step<bool> {
    let project = daemon.get::<Stored>(cx, &format!("/projects/{}", escape(daemon.project())))?;
    let config = project.and_then(|project| project.config).unwrap_or_default();
    let has = |key, wanted| config.get(key).is_some_and(|value| value == wanted);
    Ok(has("restricted", "true") && !has("restricted.containers.privilege", "allow"))
}

fn is_foreign(stored: &Stored, tags: &Tags) -> bool {
    stored.config.as_ref().is_some_and(|config| tags.contradict(config))
}

fn path(name: &str) -> String {
    format!("/profiles/{}", escape(name))
}
