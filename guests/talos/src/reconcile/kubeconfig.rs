//! The administrator's kubeconfig.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_capi::{Authority, Cluster, Halt, Step};
use capstan_sdk::pki::{Algorithm, CertificateRequest, Encoding, Usage};
use capstan_sdk::{Context, Object, Secret};
use capstan_user_data::yaml::{self, Map};
use capstan_user_data::{Yaml, host_port};
use serde_json::json;

use crate::api::TalosControlPlane;

const KEY: &str = "value";
const LIFETIME: Duration = Duration::from_hours(365 * 24);

pub fn secret_name(cluster: &Cluster) -> String {
    cluster.object_name("kubeconfig")
}

/// Makes it, or renews it at half its lifetime. A write that fails is tried again by the next pass.
pub fn keep(cx: &mut Context, tcp: &TalosControlPlane, cluster: &Cluster) -> Step<()> {
    let name = secret_name(cluster);
    let Some(secret) = cx.get::<Secret>(&name)? else {
        let endpoint = &cluster.spec.control_plane_endpoint;
        let port = u16::try_from(endpoint.port).ok().filter(|&port| port != 0 && !endpoint.host.is_empty());
        let port =
            port.ok_or_else(|| Halt::invalid("InvalidEndpoint", "the Cluster's endpoint is not valid"))?;
        let text = issue(cx, cluster, &format!("https://{}", host_port(&endpoint.host, port)))?;
        cx.create(&cluster.new_secret(&name, tcp).with(KEY, text)).optional();
        return Ok(());
    };
    let unreadable = || {
        Halt::invalid("InvalidSecret", format!("Secret {name} holds no kubeconfig with a current context"))
    };
    let document = yaml::parse(secret.text(KEY)?.unwrap_or_default()).map_err(|_| unreadable())?;
    let (server, certificate) = current(&document).ok_or_else(unreadable)?;
    // One that logs in by other means is its owner's to renew.
    let Some(certificate) = certificate else { return Ok(()) };
    let certificate = STANDARD.decode(certificate).map_err(|_| unreadable())?;
    if cx.inspect(&String::from_utf8_lossy(&certificate))?.not_after < cx.now() + LIFETIME / 2 {
        let text = issue(cx, cluster, server)?;
        cx.patch(&secret, json!({"data": {KEY: STANDARD.encode(text)}})).optional();
    }
    Ok(())
}

fn issue(cx: &mut Context, cluster: &Cluster, server: &str) -> Step<String> {
    let name = cluster.object_name("ca");
    let authority = Authority::read(cx, &name)?
        .ok_or_else(|| Halt::waiting("WaitingForCA", format!("Secret {name} does not exist")))?;
    let authority_key = authority
        .key
        .ok_or_else(|| Halt::invalid("InvalidSecret", format!("Secret {name} has no tls.key")))?;
    let start = cx
        .inspect(&authority.certificate)
        .map_err(|error| error.context(format!("Secret {name}")))?
        .not_before;

    let key = cx.generate_key(Algorithm::Rsa2048, Encoding::Pkcs1)?;
    let request = CertificateRequest::new(&key, start, cx.now() + LIFETIME)
        .issuer(&authority.certificate, &authority_key)
        .common_name("kubernetes-admin")
        .organization("system:masters")
        .usages(&[Usage::DigitalSignature, Usage::KeyEncipherment, Usage::ClientAuth]);
    let certificate = cx.sign(&request)?;

    let (cluster, user) = (cluster.name(), cluster.object_name("admin"));
    let context = format!("{user}@{cluster}");
    let entry = |name: &str, member: &str, pairs: [(&str, &str); 2]| {
        Yaml::list([Map::from_iter([("name", Yaml::from(name)), (member, Map::from_iter(pairs).into())])])
    };
    let [authority, certificate, key] =
        [&authority.certificate, &certificate, key.expose()].map(|pem| STANDARD.encode(pem));
    let document = Map::from_iter([
        ("apiVersion", Yaml::from("v1")),
        ("kind", "Config".into()),
        (
            "clusters",
            entry(cluster, "cluster", [("server", server), ("certificate-authority-data", &authority)]),
        ),
        (
            "users",
            entry(&user, "user", [("client-certificate-data", &certificate), ("client-key-data", &key)]),
        ),
        ("contexts", entry(&context, "context", [("cluster", cluster), ("user", &user)])),
        ("current-context", context.as_str().into()),
    ]);
    Ok(document.render())
}

/// The server of the current context, and its user's certificate.
fn current(document: &Yaml) -> Option<(&str, Option<&str>)> {
    let context = named(document, "context", document.text_at("current-context")?)?;
    let server = named(document, "cluster", context.text_at("cluster")?)?.text_at("server")?;
    let user = named(document, "user", context.text_at("user")?)?;
    Some((server, user.text_at("client-certificate-data")))
}

/// The `user` of the entry of `users` with this name, and so on.
fn named<'a>(document: &'a Yaml, member: &str, name: &str) -> Option<&'a Yaml> {
    let Yaml::Map(document) = document else { return None };
    let Yaml::List(entries) = document.get(&format!("{member}s"))? else { return None };
    match entries.iter().find(|entry| entry.text_at("name") == Some(name))? {
        Yaml::Map(entry) => entry.get(member),
        _ => None,
    }
}
