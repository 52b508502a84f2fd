//! The boot data as an Ignition config.

use capstan_capi::SUCCESS_MARKER;
use capstan_user_data::ignition::Filesystem;
use capstan_user_data::{File, Ignition, shell};

use super::install::{self, ARTIFACTS_CHECKSUM};
use super::{Error, Node};
use crate::api::{AdditionalUserData, Ntp};

/// On SUSE's images `/opt` is a subvolume, and Ignition can write there only once it is mounted.
const OPT: Filesystem = Filesystem {
    path: "/opt",
    device: "/dev/disk/by-partlabel/p.lxroot",
    format: "btrfs",
    mount_options: &["subvol=/@/opt"],
};

pub(super) fn render(node: &Node, files: &[File]) -> Result<Vec<u8>, Error> {
    let agent = &node.spec.agent_config;
    let mut config = Ignition::default();

    let sshd = File::new("/etc/ssh/sshd_config.d/010-rke2.conf", include_str!("node/sshd.conf"));
    config.add_file(&sshd.permissions("0600"))?;
    files.iter().try_for_each(|file| config.add_file(file))?;
    config.add_file(&File::new("/etc/rke2-install.sh", install_script(node)).permissions("0700"))?;
    config.enable_unit("rke2-install.service", Some(include_str!("node/rke2-install.service")));
    if let Some(settings) = chrony_conf(&agent.ntp)? {
        config.add_file(&File::new("/etc/chrony.conf", settings).permissions("0644"))?;
        config.enable_unit("chronyd.service", None);
    }
    if !agent.additional_user_data.config.contains("variant: flatcar") {
        config.add_filesystem(OPT);
    }
    config.merge(butane(&agent.additional_user_data)?);

    Ok(if node.spec.gzip_user_data { config.render_gzipped() } else { config.render() }?.into())
}

fn install_script(node: &Node) -> String {
    let agent = &node.spec.agent_config;
    let (unit, _) = install::units(node.role);

    let mut lines = vec!["#!/bin/bash".to_owned(), "set -euo pipefail".into()];
    lines.extend(node.spec.pre_commands.iter().cloned());
    if agent.air_gapped && !agent.air_gapped_checksum.is_empty() {
        let checksum = shell::quote(&agent.air_gapped_checksum);
        lines.push(format!("[[ $({ARTIFACTS_CHECKSUM}) == {checksum} ]] || exit 1"));
    }
    lines.extend(install::commands(node));
    lines.extend([
        "setenforce 0".into(),
        format!("restorecon /etc/systemd/system/{unit}"),
        format!("systemctl enable --now {unit}"),
        "mkdir -p /run/cluster-api /etc/cluster-api".into(),
        // The marker in /etc outlasts a reboot, and keeps the unit from running again.
        format!(
            "echo success | tee {SUCCESS_MARKER} /etc/cluster-api/bootstrap-success.complete > /dev/null"
        ),
        "setenforce 1".into(),
    ]);
    lines.extend(node.spec.post_commands.iter().cloned());
    lines.join("\n") + "\n"
}

fn chrony_conf(ntp: &Ntp) -> Result<Option<String>, Error> {
    if ntp.servers.is_empty() || ntp.enabled == Some(false) {
        return Ok(None);
    }
    // chrony has no quoting, so a line break would start another directive.
    if let Some(server) = ntp.servers.iter().find(|server| server.contains(char::is_control)) {
        return Err(Error::NtpServer(server.clone()));
    }
    let servers: String = ntp.servers.iter().map(|server| format!("server {server}\n")).collect();
    Ok(Some(servers + include_str!("node/chrony.conf")))
}

fn butane(additional: &AdditionalUserData) -> Result<Ignition, Error> {
    let config = Ignition::from_butane(&additional.config).map_err(Error::Butane)?;
    match config.warnings().into_iter().next() {
        Some(warning) if additional.strict => Err(Error::ButaneWarning(warning)),
        _ => Ok(config),
    }
}
