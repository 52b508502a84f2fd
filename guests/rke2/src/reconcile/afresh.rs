//! Makes a finished config's data again, for `capstan diff --ignore-status`.
//!
//! The Cluster has moved on since, so only the stored data can tell which server was first.

use capstan_capi::StoredData;
use capstan_sdk::Context;
use capstan_user_data::{Document, yaml};

use super::{Authorities, Error, Scope, Token, checked_data, credentials, secret_keys};
use crate::api::Rke2Config;
use crate::render;

pub fn remake(cx: &mut Context, config: &Rke2Config, stored: StoredData) -> Result<(), Error> {
    let scope = Scope::load(cx, config)?;
    let control_plane = scope.control_plane(cx)?;
    let token = Token::require(cx, &scope)?;
    let mut node = scope.node(&control_plane, &token)?;

    let document = Document::parse(stored.value());
    let earlier = document.as_ref().and_then(joined_server);
    if scope.server().is_some() && earlier.is_none() {
        if !document.as_ref().is_some_and(credentials::has_authorities) {
            return Err(Error::UnknownRole);
        }
        node.authorities = Authorities::read(cx, &scope, &control_plane)?.require_all()?.files();
    } else {
        let servers = &control_plane.status.servers;
        let earlier = earlier.as_ref().filter(|server| servers.is_empty() || servers.contains(server));
        node.server = Some(earlier.or(servers.first()).ok_or(Error::NoServer)?);
    }
    let data = checked_data(cx, &node)?;
    stored.overwrite(cx, &secret_keys(config, &data));
    Ok(())
}

/// The address in the `server` setting, as `availableServerIPs` would list it.
fn joined_server(document: &Document) -> Option<String> {
    let settings = yaml::parse(&document.file(render::CONFIG_YAML)?).ok()?;
    let (host, _port) = settings.text_at("server")?.strip_prefix("https://")?.rsplit_once(':')?;
    Some(host.trim_matches(['[', ']']).into())
}
