//! Data for machines that run cloud-init.

use capstan_capi::{Authority, SUCCESS_MARKER};
use capstan_sdk::Redacted;
use capstan_user_data::{CloudConfig, Commands, File, Ntp, Text, User, shell};
use serde_json::json;

use super::files::{authority_files, with_user_files};
use super::{Action, Error, MIRRORED_REGISTRY, Member, to_toml};
use crate::api::{self, Proxy, RegistryMirror, Spec};

const DEFAULT_INSTALL_COMMANDS: [&str; 3] = [
    "curl -OL https://github.com/mrajashree/etcdadm-bootstrap-provider/releases/download/v0.0.0/etcdadm",
    "chmod +x etcdadm",
    "mv etcdadm /usr/local/bin/etcdadm",
];
const RESTART_CONTAINERD: [&str; 2] = ["sudo systemctl daemon-reload", "sudo systemctl restart containerd"];
const MIRROR_SETTINGS: &str = "/etc/containerd/config_append.toml";

pub fn render(member: &Member, authority: &Authority, action: Action) -> Result<String, Error> {
    let spec = member.spec;
    let mut files = authority_files("/etc/etcd/pki", authority);
    files.extend(spec.proxy.as_ref().map(proxy_file));
    if let Some(mirror) = &spec.registry_mirror {
        files.extend(mirror_files(mirror)?);
    }
    let config = CloudConfig {
        write_files: with_user_files(files, member)?,
        runcmd: commands(spec, action),
        ntp: spec.ntp.as_ref().map(|ntp| Ntp { enabled: ntp.enabled, servers: ntp.servers.clone() }),
        users: spec.users.iter().zip(&member.passwords).map(user).collect(),
        ..CloudConfig::default()
    };
    Ok(config.render())
}

pub fn uses_default_install(spec: &Spec) -> bool {
    !spec.etcdadm_builtin && spec.etcdadm_install_commands.is_empty()
}

fn commands(spec: &Spec, action: Action) -> Commands {
    let mut commands = Commands::default();
    commands.extend(spec.pre_etcdadm_commands.iter().map(Text::live));
    if uses_default_install(spec) {
        commands.extend(DEFAULT_INSTALL_COMMANDS);
    } else if !spec.etcdadm_builtin {
        commands.extend(spec.etcdadm_install_commands.iter().map(Text::live));
    }
    commands.push("systemctl stop kubelet");
    if spec.proxy.is_some() {
        commands.extend(RESTART_CONTAINERD);
    }
    if spec.registry_mirror.is_some() {
        commands.push(format!("cat {MIRROR_SETTINGS} >> /etc/containerd/config.toml"));
        commands.extend(RESTART_CONTAINERD);
    }
    commands.push(format!("{} && echo success > {SUCCESS_MARKER}", etcdadm(spec, action)));
    commands.extend(spec.post_etcdadm_commands.iter().map(Text::live));
    commands
}

fn etcdadm(spec: &Spec, action: Action) -> String {
    let mut words = match action {
        Action::Init => vec!["etcdadm", "init"],
        Action::Join { address } => vec!["etcdadm", "join", address],
    };
    let install = spec.cloud_init_config.clone().unwrap_or_default();
    let flags = [
        ["--init-system", "systemd"],
        ["--version", &install.version],
        ["--release-url", &install.etcd_release_url],
        ["--install-dir", &install.install_dir],
        ["--cipher-suites", &spec.cipher_suites],
    ];
    words.extend(flags.into_iter().filter(|[_, value]| !value.is_empty()).flatten());
    shell::join(words)
}

fn user((user, referenced_password): (&api::User, &Option<Redacted<String>>)) -> User {
    User {
        name: user.name.clone(),
        passwd: user.passwd.as_ref().or(referenced_password.as_ref()).map(|hash| hash.expose().clone()),
        gecos: user.gecos.clone(),
        groups: user.groups.clone(),
        homedir: user.home_dir.clone(),
        inactive: user.inactive,
        lock_passwd: user.lock_password,
        shell: user.shell.clone(),
        primary_group: user.primary_group.clone(),
        sudo: user.sudo.clone(),
        ssh_authorized_keys: user.ssh_authorized_keys.clone(),
    }
}

fn proxy_file(proxy: &Proxy) -> File {
    let no_proxy = proxy.no_proxy.join(",");
    let variables =
        [("HTTP_PROXY", &proxy.http_proxy), ("HTTPS_PROXY", &proxy.https_proxy), ("NO_PROXY", &no_proxy)];
    let lines =
        variables.map(|(name, value)| format!("Environment=\"{name}={}\"\n", escape_for_systemd(value)));
    File::new(
        "/etc/systemd/system/containerd.service.d/http-proxy.conf",
        format!("[Service]\n{}", lines.concat()),
    )
    .owner("root:root")
}

/// Between quotes, systemd reads C escapes and expands `%` specifiers. No URL holds `%%`, so that is
/// taken as escaped already, which the Go controller required.
fn escape_for_systemd(value: &str) -> String {
    let escape = |character: char| match character {
        '%' => "%%".into(),
        '"' | '\\' => format!("\\{character}"),
        _ if character.is_ascii_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    };
    value.replace("%%", "%").chars().map(escape).collect()
}

fn mirror_files(RegistryMirror { endpoint, ca_cert }: &RegistryMirror) -> Result<[File; 2], Error> {
    if endpoint.is_empty() {
        return Err(Error::Missing("spec.registryMirror.endpoint"));
    }
    let ca_file = format!("/etc/containerd/certs.d/{endpoint}/ca.crt");
    let tls =
        if ca_cert.is_empty() { json!({"insecure_skip_verify": true}) } else { json!({"ca_file": ca_file}) };
    let registry = json!({
        "mirrors": {MIRRORED_REGISTRY: {"endpoint": [format!("https://{endpoint}")]}},
        "configs": {endpoint: {"tls": tls}},
    });
    let settings = to_toml(&json!({"plugins": {"io.containerd.grpc.v1.cri": {"registry": registry}}}))?;
    // This is appended to a file whose last line may not be ended.
    let settings = format!("\n{settings}");
    Ok([File::new(ca_file, ca_cert), File::new(MIRROR_SETTINGS, settings)]
        .map(|file| file.owner("root:root")))
}
