//! The boot data as a cloud-config.

use capstan_capi::SUCCESS_MARKER;
use capstan_user_data::yaml::{self, Map};
use capstan_user_data::{CloudConfig, Commands, File, Ntp, Text, Yaml, gzip, shell};

use super::install::{self, ARTIFACTS_CHECKSUM};
use super::{Error, Node};
use crate::api::AdditionalUserData;

/// The keys that have fields of their own in the spec.
const RESERVED_KEYS: [&str; 3] = ["write_files", "ntp", "runcmd"];

pub(super) fn render(node: &Node, write_files: Vec<File>) -> Result<Vec<u8>, Error> {
    let agent = &node.spec.agent_config;
    let ntp = Ntp { enabled: agent.ntp.enabled.or(Some(true)), servers: agent.ntp.servers.clone() };
    let config = CloudConfig {
        write_files,
        runcmd: commands(node),
        ntp: Some(ntp).filter(|ntp| !ntp.servers.is_empty()),
        extra: extra_keys(&agent.additional_user_data)?,
        ..CloudConfig::default()
    };
    let text = config.render();
    Ok(if node.spec.gzip_user_data { gzip(text.as_bytes()) } else { text.into() })
}

fn commands(node: &Node) -> Commands {
    let (unit, other_unit) = install::units(node.role);
    let checksum = &node.spec.agent_config.air_gapped_checksum;

    let mut commands = Commands::default();
    commands.extend(node.spec.pre_commands.iter().map(Text::live));
    if !checksum.is_empty() {
        // cloud-init runs these with /bin/sh, which need not know `[[`.
        commands.push(format!(r#"[ "$({ARTIFACTS_CHECKSUM})" = {} ] || exit 1"#, shell::quote(checksum)));
    }
    commands.extend(install::commands(node));
    commands.push(format!("systemctl mask {other_unit} || true"));
    commands.push(format!("systemctl enable {unit}"));
    commands.push(format!("systemctl start {unit}"));
    commands.push("mkdir -p /run/cluster-api");
    commands.push(format!("echo success > {SUCCESS_MARKER}"));
    commands.extend(node.spec.post_commands.iter().map(Text::live));
    commands
}

fn extra_keys(additional: &AdditionalUserData) -> Result<Map, Error> {
    let parse =
        |field: String, text| yaml::parse(text).map_err(|source| Error::AdditionalYaml { field, source });
    let is_free = |key: &str| !RESERVED_KEYS.contains(&key);

    // Upstream writes `config` out anew, but hands the text in `data` to cloud-init as it is.
    let mut keys: Map = match parse("config".into(), &additional.config)?.resolve() {
        Yaml::Null => Map::default(),
        Yaml::Map(map) => map.into_iter().filter(|(key, _)| is_free(key)).collect(),
        _ => return Err(Error::AdditionalNotAMap),
    };
    for (key, value) in additional.data.iter().filter(|(key, _)| is_free(key)) {
        keys.insert(key, parse(format!("data[{key:?}]"), value)?);
    }
    Ok(keys)
}
