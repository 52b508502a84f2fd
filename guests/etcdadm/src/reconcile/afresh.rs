//! Makes a finished config's data again, for `capstan diff --ignore-status`.
//!
//! The Cluster has moved on since, so only the stored data can tell which role the member had.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_capi::{Authority, Halt, SUCCESS_MARKER, Step, StoredData};
use capstan_sdk::Context;
use capstan_user_data::Document;

use super::{Scope, inputs, no_authority, render};
use crate::api::EtcdadmConfig;
use crate::render::Action;

pub fn remake(cx: &mut Context, config: &EtcdadmConfig, stored: StoredData) -> Step<()> {
    let scope = Scope::load(cx, config)?;
    let member = inputs::member(cx, &scope, &config.spec)?;
    let authority = Authority::read(cx, &scope.authority_name())?.ok_or_else(|| no_authority(&scope))?;

    let document = cloud_config(stored.value());
    let commands = document.as_ref().map(Document::commands).unwrap_or_default();
    let data = match commands.into_iter().find_map(action) {
        Some(Action::Init) => render(&member, &authority, Action::Init)?,
        Some(Action::Join { address }) => {
            render(&member, &authority, Action::Join { address: &address_to_join(cx, &scope, address)? })?
        }
        None => return Err(Halt::invalid("InvalidSecret", "the stored data runs no etcdadm init or join")),
    };
    stored.overwrite(cx, &[("value", data.as_bytes())]);
    Ok(())
}

/// The earlier address, unless the cluster is now reached only at others.
fn address_to_join(cx: &mut Context, scope: &Scope, earlier: &str) -> Step<String> {
    let is_among = |urls: &str| earlier.split(',').any(|url| urls.split(',').any(|listed| listed == url));
    match inputs::join_address(cx, scope) {
        Ok(present) if !is_among(&present) => Ok(present),
        Ok(_) | Err(Halt::Waiting { .. }) => Ok(earlier.into()),
        Err(halt) => Err(halt),
    }
}

/// The data itself, or what Bottlerocket's settings hand to the bootstrap container.
fn cloud_config(data: &[u8]) -> Option<Document> {
    let Ok(document) = toml::from_slice::<serde_json::Value>(data) else { return Document::parse(data) };
    let input = document["settings"]["host-containers"]["kubeadm-bootstrap"]["user-data"].as_str()?;
    Document::parse(&STANDARD.decode(input).ok()?)
}

/// A user's own commands may run etcdadm too, but only the provider's writes the success marker.
fn action(command: &str) -> Option<Action<'_>> {
    let words: Vec<_> = command.split_whitespace().collect();
    match words[..] {
        ["EtcdadmInit", ..] | ["etcdadm", "init", .., SUCCESS_MARKER] => Some(Action::Init),
        ["EtcdadmJoin", .., address] | ["etcdadm", "join", address, .., SUCCESS_MARKER] => {
            Some(Action::Join { address: address.trim_matches('\'') })
        }
        _ => None,
    }
}
