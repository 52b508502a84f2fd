//! The settings in `config.yaml` that only servers have.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capstan_user_data::{File, Text, Yaml};
use serde_json::json;

use super::{ConfigYaml, Error, Network, Reader};
use crate::api::{Etcd, Reference, S3, SecretsEncryption, ServerConfig};

const ENCRYPTION_CONFIG: &str = "/var/lib/rancher/rke2/server/cred/encryption-config.json";
/// What RKE2 assumes when `secrets-encryption-provider` is not set.
const DEFAULT_ENCRYPTION: &str = "aescbc";

pub(super) fn configure(
    config: &mut ConfigYaml,
    server: &ServerConfig,
    network: Network,
    reader: &mut Reader,
) -> Result<(), Error> {
    networking(config, server, network);
    components(config, server);
    etcd(config, &server.etcd);
    config.set("embedded-registry", server.embedded_registry);
    config.set("supervisor-metrics", server.supervisor_metrics);

    if let Some(reference) = &server.audit_policy_secret {
        let (secret, name) =
            (reader.secret("serverConfig.auditPolicySecret", reference)?, "audit-policy.yaml");
        config.set_file("audit-policy-file", name, "0644", secret.bytes(name)?);
    }
    if let Some(store) = &server.etcd.backup_config.s3 {
        s3(config, store, reader)?;
    }
    if let Some(reference) = &server.external_datastore_secret {
        datastore(config, reference, reader)?;
    }
    if let Some(settings) = &server.secrets_encryption {
        encryption(config, settings, reader)?;
    }
    Ok(())
}

fn networking(config: &mut ConfigYaml, server: &ServerConfig, network: Network) {
    config.set("cluster-cidr", network.pod_cidrs.join(","));
    config.set("service-cidr", network.service_cidrs.join(","));
    config.set("cluster-dns", &server.cluster_dns);
    config.set("cluster-domain", &server.cluster_domain);
    config.set("service-node-port-range", &server.service_node_port_range);
    config.set("advertise-address", Text::live(&server.advertise_address));
    config.set("bind-address", Text::live(&server.bind_address));

    let names = server.tls_san.iter().map(Text::live).chain([network.endpoint_host.into()]);
    config.set("tls-san", Yaml::list(names.filter(|name| !name.as_str().is_empty())));
    let multus = server.cni_multus_enable.then_some("multus");
    let plugins = multus.into_iter().chain([server.cni.as_str()]);
    config.set("cni", Yaml::list(plugins.filter(|plugin| !plugin.is_empty())));
}

fn components(config: &mut ConfigYaml, server: &ServerConfig) {
    config.set_component("kube-apiserver", &server.kube_api_server);
    config.set_component("kube-scheduler", &server.kube_scheduler);
    config.set_component("kube-controller-manager", &server.kube_controller_manager);
    config.set_env_and_mounts("cloud-controller-manager", &server.cloud_controller_manager);

    let disabled = &server.disable_components;
    let is_disabled = |name: &str| disabled.kubernetes_components.iter().any(|listed| listed == name);
    config.set("disable", Yaml::list(&disabled.plugin_components));
    config.set("disable-kube-proxy", is_disabled("kubeProxy"));
    config.set("disable-scheduler", is_disabled("scheduler"));
    config.set("disable-cloud-controller", is_disabled("cloudController"));
}

fn etcd(config: &mut ConfigYaml, etcd: &Etcd) {
    let backup = &etcd.backup_config;
    config.set_component("etcd", &etcd.custom_config);
    config.set("etcd-expose-metrics", etcd.expose_metrics);
    config.set_even_if_false("etcd-disable-snapshots", backup.disable_automatic_snapshots);
    config.set("etcd-snapshot-dir", &backup.directory);
    config.set("etcd-snapshot-name", &backup.snapshot_name);
    config.set("etcd-snapshot-retention", &backup.retention);
    config.set("etcd-snapshot-schedule-cron", &backup.schedule_cron);
}

fn s3(config: &mut ConfigYaml, s3: &S3, reader: &mut Reader) -> Result<(), Error> {
    config.set("etcd-s3", true);
    config.set("etcd-s3-endpoint", &s3.endpoint);
    config.set("etcd-s3-bucket", &s3.bucket);
    config.set("etcd-s3-region", &s3.region);
    config.set("etcd-s3-folder", &s3.folder);
    config.set("etcd-s3-skip-ssl-verify", !s3.enforce_ssl_verify);
    if let Some(reference) = &s3.s3_credential_secret {
        let secret = reader.secret("serverConfig.etcd.backupConfig.s3.s3CredentialSecret", reference)?;
        config.set("etcd-s3-access-key", secret.text("aws_access_key_id")?);
        config.set("etcd-s3-secret-key", secret.text("aws_secret_access_key")?);
    }
    if let Some(reference) = &s3.endpoint_ca_secret {
        let secret = reader.secret("serverConfig.etcd.backupConfig.s3.endpointCAsecret", reference)?;
        config.set_file("etcd-s3-endpoint-ca", "etcd-s3-ca.crt", "0640", secret.bytes("ca.pem")?);
    }
    Ok(())
}

fn datastore(config: &mut ConfigYaml, reference: &Reference, reader: &mut Reader) -> Result<(), Error> {
    let secret = reader.secret("serverConfig.externalDatastoreSecret", reference)?;
    config.set("datastore-endpoint", secret.text("endpoint")?);
    if let Some(authority) = secret.get("ca.pem") {
        config.set_file("datastore-cafile", "datastore-ca.crt", "0640", authority);
    }
    if let Some(certificate) = secret.get("cert.pem") {
        config.set_file("datastore-certfile", "datastore-cert.crt", "0640", certificate);
        config.set_file("datastore-keyfile", "datastore-key.crt", "0640", secret.bytes("key.pem")?);
    }
    Ok(())
}

fn encryption(
    config: &mut ConfigYaml,
    settings: &SecretsEncryption,
    reader: &mut Reader,
) -> Result<(), Error> {
    let secret = reader
        .secret("serverConfig.secretsEncryption.encryptionKeySecret", &settings.encryption_key_secret)?;
    let key = BASE64_STANDARD.encode(secret.bytes("encryptionKey")?);
    let provider = if settings.provider.is_empty() { DEFAULT_ENCRYPTION } else { &settings.provider };
    let document = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{
            "resources": ["secrets"],
            "providers": [{provider: {"keys": [{"name": "enckey", "secret": key}]}}, {"identity": {}}],
        }],
    });
    config.set("secrets-encryption-provider", &settings.provider);
    config.add_file(File::new(ENCRYPTION_CONFIG, format!("{document}\n")).root("0400"));
    Ok(())
}
