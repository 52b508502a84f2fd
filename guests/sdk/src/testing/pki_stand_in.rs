//! Stand-ins for keys and certificates: PEM around JSON, with no cryptography.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::text;
use crate::{Error, Result};

const CERTIFICATE: &str = "STAND-IN CERTIFICATE";

pub(super) fn generate_key(request: &Value, random: &[u8]) -> Result<String> {
    let label = match (text(&request["encoding"]), text(&request["algorithm"]).starts_with("rsa")) {
        ("pkcs1", true) => "STAND-IN RSA PRIVATE KEY",
        ("pkcs1", false) => return Err(Error::invalid("only an RSA key can be written as PKCS#1")),
        _ => "STAND-IN PRIVATE KEY",
    };
    Ok(pem(label, &json!({"algorithm": request["algorithm"], "id": hex(random)})))
}

pub(super) fn sign(request: &Value, random: &[u8]) -> Result<String> {
    let issuer = request.get("issuer");
    for signer in [Some(request), issuer].into_iter().flatten() {
        if !text(&signer["key"]).contains("PRIVATE KEY-----") {
            return Err(Error::invalid("the key is not PEM"));
        }
    }
    let issuer = issuer.map(|issuer| inspect(text(&issuer["certificate"]))).transpose()?;
    let mut facts = json!({
        "issuer": issuer.as_ref().unwrap_or(request)["subject"],
        "serial": request["serial"].as_str().map_or_else(|| hex(random), Into::into),
        "isCa": request.get("ca").is_some(),
        // Real certificates of two keys differ even if all else is equal.
        "id": hex(random),
    });
    for member in ["subject", "notBefore", "notAfter", "dnsNames", "ipAddresses"] {
        facts[member] = request[member].clone();
    }
    Ok(pem(CERTIFICATE, &facts))
}

pub(super) fn inspect(certificate: &str) -> Result<Value> {
    let body = certificate.lines().skip_while(|line| !line.contains(CERTIFICATE)).nth(1);
    body.and_then(|body| serde_json::from_slice(&STANDARD.decode(body).ok()?).ok())
        .ok_or_else(|| Error::invalid("the test host reads only its own stand-in certificates"))
}

fn pem(label: &str, body: &Value) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", STANDARD.encode(body.to_string()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
