//! Keeps a random token in a Secret for each Token, and replaces it when its lifetime is over.

#[cfg(test)]
mod tests;

use std::time::Duration;

use capstan_sdk::crd::{Column, Crd};
use capstan_sdk::{
    Context, Controller, Error, Next, Object, ObjectMeta, Plugin, Resource, Result, Secret, Timestamp, Verb,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// On the Secret, so that one write stores both a token and its age.
const ISSUED: &str = "example.com/issued";

/// A random token, under `token` in the Secret of the same name.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Token {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// How long each token lasts.
    #[schemars(range(min = 1))]
    lifetime_seconds: u32,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Status {
    /// When the token will be replaced.
    expires: Option<String>,
}

impl Resource for Token {
    const API_VERSION: &str = "example.com/v1";
    const KIND: &str = "Token";
    const PLURAL: &str = "tokens";

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }
}

capstan_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new("tokens", env!("CARGO_PKG_VERSION"))
        .controller(Controller::new("token", reconcile))
        .crd(|| Crd::of::<Token>().column(Column::string("Expires", ".status.expires")))
        .allow::<Token>(&[Verb::PatchStatus])
        .allow::<Secret>(&[Verb::Get, Verb::Create, Verb::Patch])
}

fn reconcile(cx: &mut Context, token: &mut Token) -> Result<Next> {
    let (now, lifetime) = (cx.now(), Duration::from_secs(token.spec.lifetime_seconds.into()));
    let secret = cx.get::<Secret>(token.name())?;
    if secret.as_ref().is_some_and(|secret| secret.metadata.find_owner("example.com", Token::KIND).is_none())
    {
        return Err(Error::invalid(format!("Secret {} exists, and no Token owns it", token.name())));
    }

    let issued = secret.and_then(|secret| secret.metadata.annotations.get(ISSUED)?.parse::<Timestamp>().ok());
    let expires = match issued.and_then(|issued| issued.checked_add(lifetime).ok()) {
        Some(expires) if now < expires => expires,
        _ => {
            let value: String = cx.random_bytes(32)?.iter().map(|byte| format!("{byte:02x}")).collect();
            let metadata = ObjectMeta::named(token.name()).annotation(ISSUED, now.to_string());
            cx.apply(&Secret::new(metadata.owner(token.controller_reference())).with("token", value));
            now + lifetime
        }
    };
    token.status.expires = Some(format!("{expires:.0}"));
    Ok(Next::After(now.duration_until(expires).unsigned_abs()))
}
