//! A node from a kindest/node image. It has no cloud-init, so a boot unit runs the bootstrap data.

mod script;

use super::{Blueprint, Edit};
use crate::daemon::{File, is_true};
use crate::stop::{Step, invalid};

/// Only root can read it. Its being there also tells that a status file will follow.
pub const SCRIPT: &str = "/etc/cluster-api-bootstrap.sh";

const WANTS_CLOUD_INIT: &str = "user.capn.x-kind-apt-install-cloud-init";
const ENTRYPOINT: &str = "/usr/local/bin/entrypoint";
const UNIT: &str = "/etc/systemd/system/cluster-api-bootstrap.service";
const SEED: &str = "/var/lib/cloud/seed/nocloud-net";

pub fn adapt(blueprint: &mut Blueprint, name: &str, bootstrap_data: &str, pods: Option<&str>) -> Step<()> {
    let script = match blueprint.config.get(WANTS_CLOUD_INIT).map_or(Some(false), |text| is_true(text)) {
        Some(false) => script::from_cloud_config(bootstrap_data, name)?,
        Some(true) => {
            let seed = [
                ("meta-data", "instance-id: {{ instance.name }}\nlocal-hostname: {{ instance.name }}\n"),
                ("user-data", r#"{{ config_get("cloud-init.user-data", "") }}"#),
            ];
            blueprint.templates.extend(seed.map(|(file, source)| (format!("{SEED}/{file}"), source.into())));
            script::install_cloud_init()
        }
        None => return invalid(format!("the config key {WANTS_CLOUD_INIT} must be true or false")),
    };
    blueprint.files.extend([
        File::link("/init", ENTRYPOINT),
        File::plain(SCRIPT, 0o600, script),
        File::plain(UNIT, 0o644, include_str!("bootstrap.service")),
        File::link("/etc/systemd/system/multi-user.target.wants/cluster-api-bootstrap.service", UNIT),
    ]);
    // The daemon provides that file, and the entrypoint fails if it cannot overwrite it.
    let to = ">/etc/local-resolv.conf".into();
    blueprint.edits.push(Edit { path: ENTRYPOINT, mode: 0o755, from: ">/etc/resolv.conf", to });
    if let Some(pods) = pods {
        if !pods.chars().all(|c| c.is_ascii_hexdigit() || ".:/".contains(c)) {
            return invalid(format!("the Cluster's pod network {pods:?} is not a CIDR block"));
        }
        let path = "/kind/manifests/default-cni.yaml";
        blueprint.edits.push(Edit { path, mode: 0o644, from: "{{ .PodSubnet }}", to: pods.into() });
    }
    Ok(())
}
