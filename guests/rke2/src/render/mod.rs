//! Turns a node's description into its boot data. Nothing here writes, and the same input gives
//! the same bytes.

mod agent;
mod cloud_config;
mod config_yaml;
mod error;
mod files;
mod ignition;
mod install;
mod registries;
mod server;
mod sources;

use capstan_user_data::File;

pub use self::error::Error;
pub use self::sources::Sources;
use self::{config_yaml::ConfigYaml, sources::Reader};
use crate::api::{ControlPlaneSpec, Format, Spec};

/// Where RKE2 looks for its settings.
const SETTINGS_DIR: &str = "/etc/rancher/rke2";
pub const CONFIG_YAML: &str = "/etc/rancher/rke2/config.yaml";

/// Everything that a node's boot data depends on, besides what its references point to.
pub struct Node<'a> {
    pub spec: &'a Spec,
    /// The config's namespace.
    pub namespace: &'a str,
    pub control_plane: &'a ControlPlaneSpec,
    pub role: Role<'a>,
    pub version: &'a str,
    pub token: &'a str,
    /// The address of the server to join. The first server has none.
    pub server: Option<&'a str>,
    /// The first server's CA files.
    pub authorities: Vec<File>,
}

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Server(Network<'a>),
    Worker,
}

/// What a server takes from its Cluster.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub endpoint_host: &'a str,
    pub pod_cidrs: &'a [String],
    pub service_cidrs: &'a [String],
}

pub fn boot_data(node: &Node, sources: &mut dyn Sources) -> Result<Vec<u8>, Error> {
    let files = all_files(node, &mut Reader(sources))?;
    match node.spec.agent_config.format {
        Format::CloudConfig => cloud_config::render(node, files),
        Format::Ignition => ignition::render(node, &files),
    }
}

/// In the order of writing: in cloud-config, a user's file can replace an earlier one.
fn all_files(node: &Node, reader: &mut Reader) -> Result<Vec<File>, Error> {
    let mut config = ConfigYaml::default();
    agent::configure(&mut config, node, reader)?;
    if let Role::Server(network) = node.role {
        server::configure(&mut config, &node.control_plane.server_config, network, reader)?;
    }
    let (mut files, config_yaml) = config.finish();

    files.extend(registries::files(&node.spec.private_registries_config, reader)?);
    files.extend(files::from_spec(&node.spec.files, node.namespace, reader)?);
    if let Role::Server(_) = node.role {
        files.extend(files::manifests(&node.control_plane.manifests_config_map_reference, reader)?);
    }
    files.extend(node.authorities.iter().cloned());
    files.push(config_yaml);
    Ok(files)
}
