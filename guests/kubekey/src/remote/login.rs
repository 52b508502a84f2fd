//! Credentials and host keys.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capstan_sdk::{Context, Credential, Error, Get, Object, Secret, code, ssh};
use serde_json::json;

use crate::api::{Auth, Host, KKInstance, annotation};
use crate::stop::{Stop, Work};

/// How to log in, and the name of the claim's folder. At first contact it stages both pins instead.
pub fn establish(cx: &mut Context, instance: &KKInstance, auth: &Auth) -> Work<(ssh::Machine, String)> {
    let host = Host { auth: auth.clone(), ..instance.spec.host.clone() };
    host.validate().map_err(Stop::invalid)?;
    let machine = credentials(&host)?;

    let mut pins = json!({});
    let claim = instance.annotation(annotation::CLAIM).filter(|claim| is_folder_name(claim));
    if claim.is_none() {
        pins[annotation::CLAIM] = instance.metadata.uid.as_str().into();
    }
    let mut keys = known_keys(cx, &auth.secret, &machine)?;
    if keys.is_empty() {
        match instance.annotation(annotation::HOST_KEY) {
            Some(key) => keys.push(key.into()),
            None => {
                let key = cx.host_key(&machine.host, machine.port).map_err(disconnected)?;
                pins[annotation::HOST_KEY] = key.into();
            }
        }
    }
    match claim {
        Some(claim) if !keys.is_empty() => Ok((machine.host_keys(keys), claim.into())),
        _ => {
            cx.patch(instance.target(), json!({"metadata": {"annotations": pins}}));
            Err(Stop::Recorded)
        }
    }
}

fn is_folder_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn credentials(Host { address, auth, .. }: &Host) -> Work<ssh::Machine> {
    if !auth.has_credential() {
        let message = "auth needs a secret, a password or a privateKey; a privateKeyPath cannot be read";
        return Err(Stop::Blocked { reason: "NoCredential", message: message.into() });
    }
    let stored = |key| (!auth.secret.is_empty()).then(|| Credential::secret(&auth.secret, key).optional());
    let mut machine = ssh::Machine::new(address, &auth.user).port(auth.port().unwrap_or_default());
    machine.private_key = auth.private_key().map(Credential::text).or_else(|| stored("privateKey"));
    machine.passphrase = stored("passphrase");
    machine.password = auth.password().map(Credential::text).or_else(|| stored("password"));
    let nanoseconds = auth.timeout.and_then(|timeout| u64::try_from(timeout).ok()).filter(|it| *it > 0);
    machine.connect_timeout = nanoseconds.map(|it| Duration::from_nanos(it).max(Duration::from_secs(1)));
    Ok(machine)
}

/// The machine's keys in the Secret's `knownHosts`, or none if it has no such key.
fn known_keys(cx: &mut Context, name: &str, machine: &ssh::Machine) -> Work<Vec<String>> {
    if name.is_empty() {
        return Ok(Vec::new());
    }
    let Some(secret) = cx.get::<Secret>(Get::named(name).fields(&["/data/knownHosts"]))? else {
        let message = format!("Secret {name} does not exist");
        return Err(Stop::Blocked { reason: "NoCredential", message });
    };
    let Some(listing) = secret.text("knownHosts")? else { return Ok(Vec::new()) };
    let wanted = match machine.port {
        22 => machine.host.clone(),
        port => format!("[{}]:{port}", machine.host),
    };
    let key_in = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [hosts, algorithm, key, ..] if BASE64_STANDARD.decode(key).is_ok() => {
            hosts.split(',').any(|host| host == wanted).then(|| format!("{algorithm} {key}"))
        }
        _ => None,
    };
    let keys: Vec<_> = listing.lines().filter_map(key_in).collect();
    if keys.is_empty() {
        let message = format!("knownHosts in Secret {name} has no line for {wanted}, or only a hashed one");
        return Err(Stop::Blocked { reason: "HostKeyUnknown", message });
    }
    Ok(keys)
}

/// Names the cause of a failed SSH call.
pub fn disconnected(error: Error) -> Stop {
    let (reason, cause) = match error.code() {
        code::UNTRUSTED => ("HostKeyChanged", "the host key is not the pinned or given one"),
        code::UNAUTHENTICATED => ("AuthenticationFailed", "the key or the password was refused"),
        code::UNREACHABLE => ("HostUnreachable", "the host cannot be reached"),
        code::UNAVAILABLE => ("ConnectionLost", "the connection was dropped"),
        code::TIMEOUT => ("ConnectionTimedOut", "the host did not answer in time"),
        code::DENIED => ("NotGranted", "the plugin may not reach the host"),
        code::NOT_FOUND | code::INVALID => ("InvalidCredential", "the login cannot be used"),
        _ => return error.into(),
    };
    Stop::Blocked { reason, message: format!("{cause}: {error}") }
}
