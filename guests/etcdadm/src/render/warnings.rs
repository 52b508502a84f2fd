//! What a user should know about the data that a spec makes.

use capstan_sdk::Event;

use super::cloud_config::uses_default_install;
use crate::api::{Format, Spec, User};

pub fn warnings(spec: &Spec) -> Vec<Event> {
    let mut warnings = Vec::new();
    let fields = match spec.format.unwrap_or_default() {
        Format::CloudConfig => {
            warnings.extend(unsafe_defaults(spec));
            unused_by_cloud_config(spec)
        }
        Format::Bottlerocket => unused_by_bottlerocket(spec),
    };
    let unused: Vec<_> = fields.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect();
    if !unused.is_empty() {
        warnings.push(Event::warning(
            "FieldsIgnored",
            format!("The boot data leaves out: {}", unused.join("; ")),
        ));
    }
    warnings
}

fn unsafe_defaults(spec: &Spec) -> impl Iterator<Item = Event> {
    let download = uses_default_install(spec).then(|| {
        Event::warning(
            "UnverifiedDownload",
            "The machine downloads etcdadm from a personal repository and runs it unverified; \
             set etcdadmBuiltin or etcdadmInstallCommands",
        )
    });
    let mirror = spec.registry_mirror.as_ref().filter(|mirror| mirror.ca_cert.is_empty()).map(|_| {
        Event::warning(
            "InsecureRegistryMirror",
            "The machine does not verify the registry mirror's certificate; set registryMirror.caCert",
        )
    });
    download.into_iter().chain(mirror)
}

fn unused_by_cloud_config(spec: &Spec) -> Vec<(&'static str, bool)> {
    vec![
        ("bottlerocketConfig (Bottlerocket only)", spec.bottlerocket_config.is_some()),
        ("certBundles (Bottlerocket only)", !spec.cert_bundles.is_empty()),
        (
            "etcdadmInstallCommands (etcdadmBuiltin is true)",
            spec.etcdadm_builtin && !spec.etcdadm_install_commands.is_empty(),
        ),
        (
            "passwdFrom (passwd is set)",
            spec.users.iter().any(|user| user.passwd.is_some() && user.passwd_from.is_some()),
        ),
    ]
}

fn unused_by_bottlerocket(spec: &Spec) -> Vec<(&'static str, bool)> {
    let proxy = spec.proxy.clone().unwrap_or_default();
    let ntp = spec.ntp.clone().unwrap_or_default();
    vec![
        ("cloudInitConfig (cloud-config only)", spec.cloud_init_config.is_some()),
        ("etcdadmInstallCommands (cloud-config only)", !spec.etcdadm_install_commands.is_empty()),
        ("preEtcdadmCommands (cloud-config only)", !spec.pre_etcdadm_commands.is_empty()),
        ("postEtcdadmCommands (cloud-config only)", !spec.post_etcdadm_commands.is_empty()),
        (
            "all of users but sshAuthorizedKeys (cloud-config only)",
            spec.users.iter().any(describes_an_account),
        ),
        ("proxy.httpProxy (cloud-config only)", !proxy.http_proxy.is_empty()),
        ("proxy.noProxy (httpsProxy is not set)", proxy.https_proxy.is_empty() && !proxy.no_proxy.is_empty()),
        ("ntp.servers (ntp.enabled is not true)", ntp.enabled != Some(true) && !ntp.servers.is_empty()),
        (
            "the digest of etcdImage (etcdadm pulls by tag)",
            spec.bottlerocket_config.as_ref().is_some_and(|config| config.etcd_image.contains('@')),
        ),
    ]
}

fn describes_an_account(user: &User) -> bool {
    let texts = [&user.gecos, &user.groups, &user.home_dir, &user.primary_group, &user.shell, &user.sudo];
    texts.iter().any(|text| text.is_some())
        || user.inactive.or(user.lock_password).is_some()
        || user.passwd.is_some()
        || user.passwd_from.is_some()
}
