//! `registries.yaml`, and the TLS files that it names.

use capstan_user_data::yaml::Map;
use capstan_user_data::{File, Yaml};

use super::sources::Data;
use super::{Error, Reader, SETTINGS_DIR};
use crate::api::{Mirror, Registries, RegistryTls};

const PRIVATE_KEY: &str = "tls.key";
/// The keys of a TLS Secret, each with the setting that names its file.
const TLS_FILES: [(&str, &str); 3] =
    [("tls.crt", "cert_file"), (PRIVATE_KEY, "key_file"), ("ca.crt", "ca_file")];

pub(super) fn files(registries: &Registries, reader: &mut Reader) -> Result<Vec<File>, Error> {
    let with_files = registries.configs.values().filter_map(|config| config.tls.tls_config_secret.if_set());
    let needs_folders = with_files.count() > 1;

    let (mut files, mut configs) = (Vec::new(), Map::default());
    for (host, config) in &registries.configs {
        if config.auth_secret.if_set().is_none() && config.tls == RegistryTls::default() {
            return Err(Error::EmptyRegistry(host.clone()));
        }
        let field = format!("privateRegistriesConfig.configs[{host:?}]");
        let (mut entry, mut tls) = (Map::default(), Map::default());
        if let Some(reference) = config.auth_secret.if_set() {
            entry.insert("auth", auth(&reader.secret(&format!("{field}.authSecret"), reference)?)?);
        }
        if let Some(reference) = config.tls.tls_config_secret.if_set() {
            let secret = reader.secret(&format!("{field}.tls.tlsConfigSecret"), reference)?;
            let folder = if needs_folders { folder_name(host) + "/" } else { String::new() };
            for (key, setting) in TLS_FILES {
                let Some(content) = secret.get(key) else { continue };
                let file = File::from_bytes(format!("{SETTINGS_DIR}/tls/{folder}{key}"), content);
                tls.insert(setting, &file.path);
                files.push(if key == PRIVATE_KEY { file.permissions("0600") } else { file });
            }
        }
        tls.insert_nonempty("insecure_skip_verify", config.tls.insecure_skip_verify);
        entry.insert_nonempty("tls", tls);
        configs.insert(host, entry);
    }

    let mirrors = registries.mirrors.iter().map(|(name, settings)| (name, mirror(settings))).collect();
    let document = Map::from_iter([("mirrors", mirrors), ("configs", configs)]).render();
    files.push(File::new(format!("{SETTINGS_DIR}/registries.yaml"), document).root("0640"));
    Ok(files)
}

fn mirror(mirror: &Mirror) -> Map {
    let mut map = Map::default();
    map.insert_nonempty("endpoint", Yaml::list(&mirror.endpoint));
    map.insert_nonempty("rewrite", Map::from_iter(&mirror.rewrite));
    map
}

fn auth(secret: &Data) -> Result<Map, Error> {
    let has_password = secret.get("username").is_some() && secret.get("password").is_some();
    let has_token = secret.get("identity-token").is_some();
    if !has_password && !has_token {
        return Err(secret.needs(r#"the keys "username" and "password", or "identity-token""#));
    }
    let mut map = Map::default();
    if has_password {
        map.insert_nonempty("username", secret.text("username")?);
        map.insert_nonempty("password", secret.text("password")?);
    }
    if has_token {
        map.insert_nonempty("identitytoken", secret.text("identity-token")?);
    }
    Ok(map)
}

/// One path element, different for each host, whatever the host's name holds.
fn folder_name(host: &str) -> String {
    let escaped = host.bytes().enumerate().map(|(at, byte)| match byte {
        b'.' if at > 0 => ".".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_:".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    if host.is_empty() { "%".into() } else { escaped.collect() }
}
