//! The commands that install RKE2, in both formats.

use capstan_user_data::shell;

use super::{Node, Role};

pub(super) const CIS_SCRIPT: &str = "/opt/rke2-cis-script.sh";
/// Prints the SHA-256 of the air-gap bundle's own list of checksums.
pub(super) const ARTIFACTS_CHECKSUM: &str = "sha256sum /opt/rke2-artifacts/sha256sum*.txt | awk '{print $1}'";

const SERVER_UNIT: &str = "rke2-server.service";
const AGENT_UNIT: &str = "rke2-agent.service";

/// The unit that the node runs, and the one that it must not.
pub(super) fn units(role: Role) -> (&'static str, &'static str) {
    match role {
        Role::Server(_) => (SERVER_UNIT, AGENT_UNIT),
        Role::Worker => (AGENT_UNIT, SERVER_UNIT),
    }
}

pub(super) fn commands(node: &Node) -> Vec<String> {
    let agent = &node.spec.agent_config;
    let (setting, argument) = match node.role {
        Role::Server(_) => ("", " server"),
        Role::Worker => (r#" INSTALL_RKE2_TYPE="agent""#, ""),
    };
    let install = if agent.air_gapped {
        format!("INSTALL_RKE2_ARTIFACT_PATH=/opt/rke2-artifacts{setting} sh /opt/install.sh")
    } else {
        let version = shell::quote(node.version);
        format!("curl -sfL https://get.rke2.io | INSTALL_RKE2_VERSION={version}{setting} sh -s -{argument}")
    };
    [install].into_iter().chain(agent.cis_profile.map(|_| CIS_SCRIPT.into())).collect()
}
