//! Data for Bottlerocket: TOML settings, with a cloud-config inside for the bootstrap container.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_capi::Authority;
use capstan_user_data::{CloudConfig, Commands};
use serde_json::{Map, Value, json};

use super::files::{authority_files, with_user_files};
use super::{Action, Error, MIRRORED_REGISTRY, Member, to_toml};
use crate::api::{BottlerocketConfig, Spec};

/// The bootstrap container counts its words, so it cannot be given no cipher suites.
const DEFAULT_CIPHER_SUITES: &str =
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384";

type Table = Map<String, Value>;

pub fn render(member: &Member, authority: &Authority, action: Action) -> Result<String, Error> {
    let spec = member.spec;
    let config = spec.bottlerocket_config.as_ref().ok_or(Error::Missing("spec.bottlerocketConfig"))?;
    let bootstrap_input = CloudConfig {
        write_files: with_user_files(authority_files("/var/lib/etcd/pki", authority), member)?,
        runcmd: Commands::One(command(spec, config, action)?.into()),
        ..CloudConfig::default()
    };
    let tables = [
        ("host-containers", host_containers(spec, config, &bootstrap_input.render())?.into()),
        ("bootstrap-containers", bootstrap_containers(config)?.into()),
        ("kubernetes", kubernetes(config)),
        ("network", network(member)),
        ("container-registry", container_registry(member)),
        ("pki", pki(spec)?.into()),
        ("ntp", ntp(spec)),
        ("kernel", kernel(config)),
        ("boot", boot(config)),
    ];
    let has_keys = |table: &Value| table.as_object().is_some_and(|table| !table.is_empty());
    to_toml(&json!({"settings": tables.into_iter().filter(|(_, table)| has_keys(table)).collect::<Value>()}))
}

/// The bootstrap container splits this at white space, and no shell sees it.
fn command(spec: &Spec, config: &BottlerocketConfig, action: Action) -> Result<String, Error> {
    let (repository, version) =
        split_image(one_word("spec.bottlerocketConfig.etcdImage", &config.etcd_image)?)?;
    let suites = if spec.cipher_suites.is_empty() { DEFAULT_CIPHER_SUITES } else { &spec.cipher_suites };
    let suites = one_word("spec.cipherSuites", suites)?;
    Ok(match action {
        Action::Init => ["EtcdadmInit", repository, version, suites].join(" "),
        Action::Join { address } => {
            ["EtcdadmJoin", repository, version, suites, one_word("the join address", address)?].join(" ")
        }
    })
}

fn one_word<'a>(field: &'static str, text: &'a str) -> Result<&'a str, Error> {
    match text {
        "" => Err(Error::Missing(field)),
        _ if text.contains(char::is_whitespace) => Err(Error::NotOneWord(field)),
        _ => Ok(text),
    }
}

/// The repository and the version of `repository:tag[@digest]`.
fn split_image(image: &str) -> Result<(&str, &str), Error> {
    let name = image.split_once('@').map_or(image, |(name, _digest)| name);
    let (repository, tag) = name.rsplit_once(':').ok_or(Error::UntaggedImage)?;
    let version = tag.strip_prefix('v').unwrap_or(tag);
    // A slash after the colon makes it a registry's port.
    if repository.is_empty() || version.is_empty() || tag.contains('/') {
        return Err(Error::UntaggedImage);
    }
    Ok((repository, version))
}

fn host_containers(spec: &Spec, config: &BottlerocketConfig, bootstrap_input: &str) -> Result<Table, Error> {
    let container = |superpowered: bool, image: &str, user_data: &str| {
        with_source(json!({"enabled": true, "superpowered": superpowered}), image, user_data)
    };
    let keys: Vec<_> = spec.users.iter().flat_map(|user| &user.ssh_authorized_keys).collect();
    let admin_input =
        (!keys.is_empty()).then(|| STANDARD.encode(json!({"ssh": {"authorized-keys": keys}}).to_string()));

    let mut containers = vec![
        ("admin", container(true, &config.admin_image, &admin_input.unwrap_or_default())),
        ("kubeadm-bootstrap", container(true, &config.bootstrap_image, &STANDARD.encode(bootstrap_input))),
    ];
    if !config.control_image.is_empty() {
        containers.push(("control", container(false, &config.control_image, "")));
    }
    for custom in &config.custom_host_containers {
        containers.push((&custom.name, container(custom.superpowered, &custom.image, &custom.user_data)));
    }
    by_name("spec.bottlerocketConfig.customHostContainers", containers)
}

fn bootstrap_containers(config: &BottlerocketConfig) -> Result<Table, Error> {
    let containers = config.custom_bootstrap_containers.iter().map(|custom| {
        let table = json!({"essential": custom.essential, "mode": custom.mode});
        (custom.name.as_str(), with_source(table, &custom.image, &custom.user_data))
    });
    by_name("spec.bottlerocketConfig.customBootstrapContainers", containers)
}

fn with_source(mut container: Value, image: &str, user_data: &str) -> Value {
    for (key, value) in [("source", image), ("user-data", user_data)] {
        if !value.is_empty() {
            container[key] = value.into();
        }
    }
    container
}

fn kubernetes(config: &BottlerocketConfig) -> Value {
    json!({
        "cluster-domain": "cluster.local",
        "standalone-mode": true,
        "authentication-mode": "tls",
        "server-tls-bootstrap": false,
        "pod-infra-container-image": config.pause_image,
    })
}

fn network(member: &Member) -> Value {
    let mut table = json!({"hostname": member.hostname});
    if let Some(proxy) = member.spec.proxy.as_ref().filter(|proxy| !proxy.https_proxy.is_empty()) {
        table["https-proxy"] = json!(proxy.https_proxy);
        table["no-proxy"] = json!(proxy.no_proxy);
    }
    table
}

fn container_registry(member: &Member) -> Value {
    let mut table = json!({});
    let Some(mirror) = &member.spec.registry_mirror else { return table };
    if !mirror.endpoint.is_empty() {
        table["mirrors"] = json!({MIRRORED_REGISTRY: [format!("https://{}", mirror.endpoint)]});
    }
    if let Some(login) = &member.registry_login {
        let entry =
            |registry| json!({"registry": registry, "username": login.username, "password": login.password});
        table["credentials"] = json!([entry(MIRRORED_REGISTRY), entry(&mirror.endpoint)]);
    }
    table
}

fn pki(spec: &Spec) -> Result<Table, Error> {
    let mirror_ca = spec.registry_mirror.iter().filter(|mirror| !mirror.ca_cert.is_empty());
    let bundles = (mirror_ca.map(|mirror| ("registry-mirror-ca", &mirror.ca_cert)))
        .chain(spec.cert_bundles.iter().map(|bundle| (bundle.name.as_str(), &bundle.data)))
        .map(|(name, pem)| (name, json!({"data": STANDARD.encode(pem), "trusted": true})));
    by_name("spec.certBundles", bundles)
}

fn ntp(spec: &Spec) -> Value {
    let ntp = spec.ntp.as_ref().filter(|ntp| ntp.enabled == Some(true) && !ntp.servers.is_empty());
    ntp.map(|ntp| json!({"time-servers": ntp.servers})).unwrap_or_default()
}

fn kernel(config: &BottlerocketConfig) -> Value {
    let settings = &config.kernel.sysctl_settings;
    if settings.is_empty() { Value::Null } else { json!({"sysctl": settings}) }
}

fn boot(config: &BottlerocketConfig) -> Value {
    let parameters = &config.boot.boot_kernel_parameters;
    if parameters.is_empty() {
        return Value::Null;
    }
    json!({"reboot-to-reconcile": true, "kernel-parameters": parameters})
}

/// A table of tables, in which no entry silently replaces another.
fn by_name<'a>(
    field: &'static str,
    entries: impl IntoIterator<Item = (&'a str, Value)>,
) -> Result<Table, Error> {
    let mut table = Table::new();
    for (name, entry) in entries {
        if table.insert(name.into(), entry).is_some() {
            return Err(Error::NameTaken { field, name: name.into() });
        }
    }
    Ok(table)
}
