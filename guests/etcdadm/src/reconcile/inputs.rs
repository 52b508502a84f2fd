//! What the data needs from Secrets.

use capstan_capi::{Halt, Step};
use capstan_sdk::{Context, Object, Redacted, Secret};
use capstan_user_data::host_port;

use super::scope::Scope;
use crate::api::{Format, Spec};
use crate::render::{Login, Member};

const REGISTRY_SECRET: &str = "registry-credentials";
const CLIENT_PORT: u16 = 2379;

/// Reads only what the format uses, so that nothing else is waited for.
pub fn member<'a>(cx: &mut Context, scope: &'a Scope, spec: &'a Spec) -> Step<Member<'a>> {
    let mut member = Member {
        spec,
        hostname: scope.machine.name(),
        file_contents: Vec::new(),
        passwords: Vec::new(),
        registry_login: None,
    };
    for file in &spec.files {
        member
            .file_contents
            .push(file.content_from.as_ref().map(|source| source.secret.bytes(cx)).transpose()?);
    }
    match spec.format.unwrap_or_default() {
        Format::CloudConfig => {
            for user in &spec.users {
                let source = user.passwd_from.as_ref().filter(|_| user.passwd.is_none());
                member.passwords.push(source.map(|source| source.secret.text(cx)).transpose()?);
            }
        }
        Format::Bottlerocket if spec.registry_mirror.is_some() => member.registry_login = registry_login(cx)?,
        Format::Bottlerocket => {}
    }
    Ok(member)
}

/// A mirror may well need no login, so a missing Secret or key is not waited for.
fn registry_login(cx: &mut Context) -> Step<Option<Login>> {
    let Some(secret) = cx.get::<Secret>(REGISTRY_SECRET)? else { return Ok(None) };
    Ok(match (text(&secret, "username")?, text(&secret, "password")?) {
        ("", _) | (_, "") => None,
        (username, password) => {
            Some(Login { username: username.into(), password: Redacted::new(password.into()) })
        }
    })
}

pub fn join_address(cx: &mut Context, scope: &Scope) -> Step<String> {
    let name = scope.init_secret_name();
    let wait = |problem| Halt::waiting("WaitingForJoinAddress", format!("Secret {name} {problem}"));
    let secret = cx.get::<Secret>(&name)?.ok_or_else(|| wait("does not exist"))?;
    match (text(&secret, "clientUrls")?.trim(), text(&secret, "address")?.trim()) {
        ("", "") => Err(wait("has neither clientUrls nor address")),
        ("", address) => Ok(format!("https://{}", host_port(address, CLIENT_PORT))),
        (urls, _) => Ok(urls.into()),
    }
}

/// The value of an optional key, or empty.
fn text<'a>(secret: &'a Secret, key: &str) -> Step<&'a str> {
    secret.bytes(key).map_or(Ok(""), |_| capstan_capi::secret_text(secret, key))
}
