//! Hands a KKInstance back to upstream, which looks for the login in the KKInstance alone.

use capstan_sdk::{Context, Error, Object, ObjectMeta, Result, Secret};
use serde_json::json;

use crate::api::{Auth, KKInstance};

/// Puts a password or key from the inventory in a Secret, and names that in the KKInstance.
pub fn store_login(cx: &mut Context, instance: &KKInstance, auth: &Auth) -> Result<()> {
    let (name, own) = (format!("{}-ssh-login", instance.name()), &instance.spec.host.auth);
    if !auth.has_values() || own.has_values() || own.secret == name {
        return Ok(());
    }
    match cx.get::<Secret>(&name)? {
        Some(found) if found.metadata.owner_references.iter().any(|it| it.uid == instance.metadata.uid) => {}
        Some(_) => return Err(Error::invalid(format!("the login cannot be stored: Secret {name} is taken"))),
        None => {
            let named = if auth.secret.is_empty() { None } else { cx.get::<Secret>(&auth.secret)? };
            let mut secret = Secret::new(ObjectMeta::named(&name).owner(instance.controller_reference()));
            for (key, value) in [("password", auth.password()), ("privateKey", auth.private_key())] {
                if let Some(value) = value.map(str::as_bytes).or_else(|| named.as_ref()?.bytes(key)) {
                    secret = secret.with(key, value);
                }
            }
            cx.create(&secret);
        }
    }
    cx.patch(instance, json!({"spec": {"auth": {"secret": name}}}));
    Ok(())
}
