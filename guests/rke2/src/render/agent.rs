//! The settings in `config.yaml` that every node has.

use capstan_user_data::{File, host_port};

use super::install::CIS_SCRIPT;
use super::{ConfigYaml, Error, Node, Reader};
use crate::api::CisProfile;

const SUPERVISOR_PORT: u16 = 9345;
/// The first version that takes the newer CIS profiles.
const NEW_PROFILES_SINCE: (u32, u32) = (1, 25);

pub(super) fn configure(config: &mut ConfigYaml, node: &Node, reader: &mut Reader) -> Result<(), Error> {
    let (agent, servers) = (&node.spec.agent_config, &node.control_plane.server_config);
    config.set("token", node.token);
    if let Some(server) = node.server {
        config.set("server", format!("https://{}", host_port(server, SUPERVISOR_PORT)));
    }

    config.set_live_list("node-label", &agent.node_labels);
    config.set_live_list("node-taint", &agent.node_taints);
    config.set_live_list("kubelet-arg", &agent.kubelet.extra_args);
    config.set_component("kube-proxy", &agent.kube_proxy);
    config.set("kubelet-path", &agent.kubelet_path);
    config.set("data-dir", &agent.data_dir);
    config.set("snapshotter", &agent.snapshotter);
    config.set("container-runtime-endpoint", &agent.container_runtime_endpoint);
    config.set("runtime-image", &agent.runtime_image);
    config.set("system-default-registry", &agent.system_default_registry);
    config.set("protect-kernel-defaults", agent.protect_kernel_defaults);
    config.set("pod-security-admission-config-file", &agent.pod_security_admission_config_file);
    config.set("lb-server-port", agent.load_balancer_port);
    config.set("selinux", agent.selinux);
    config.set("cloud-provider-name", &servers.cloud_provider_name);

    if let Some(profile) = agent.cis_profile {
        if !suits(profile, node.version) {
            return Err(Error::CisProfile { profile: profile.as_str(), version: node.version.into() });
        }
        config.set("profile", profile.as_str());
        config.add_file(File::new(CIS_SCRIPT, include_str!("node/cis.sh")).root("0700"));
    }
    if let Some(reference) = &servers.cloud_provider_config_map {
        let map = reader.config_map("serverConfig.cloudProviderConfigMap", reference)?;
        config.set_file("cloud-provider-config", "cloud-provider-config", "0644", map.bytes("cloud-config")?);
    }
    if let Some(reference) = &agent.image_credential_provider_config_map {
        let map = reader.config_map("agentConfig.imageCredentialProviderConfigMap", reference)?;
        let name = "credential-config.yaml";
        config.set_file("image-credential-provider-config", name, "0644", map.bytes(name)?);
        config.set("image-credential-provider-bin-dir", map.text("credential-provider-binaries")?);
    }
    if let Some(reference) = &agent.resolv_conf {
        let map = reader.config_map("agentConfig.resolvConf", reference)?;
        config.set_file("resolv-conf", "resolv.conf", "0644", map.bytes("resolv.conf")?);
    }
    Ok(())
}

fn suits(profile: CisProfile, version: &str) -> bool {
    let is_new = matches!(profile, CisProfile::Current | CisProfile::V1_23);
    major_minor(version).is_some_and(|version| is_new == (version >= NEW_PROFILES_SINCE))
}

/// The first two numbers of a version such as `v1.33.4+rke2r1`.
fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split(['.', '+', '-']).map(|part| part.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}
