use std::sync::Arc;

use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, from_value, json, to_value};

use super::*;

fn key(algorithm: &str, encoding: &str) -> String {
    generate(&from_value(json!({"algorithm": algorithm, "encoding": encoding})).unwrap()).unwrap()
}

fn signed(key: &str, rest: Value) -> Result<String, KeyError> {
    let mut request =
        json!({"key": key, "subject": {"commonName": "ca"}, "notBefore": 1, "notAfter": 4_000_000_000u32});
    json_patch::merge(&mut request, &rest);
    sign(&from_value(request).unwrap())
}

/// The same key as `openssl ecparam -genkey` writes it.
fn as_sec1(pkcs8_key: &str) -> String {
    let der = pem::parse(pkcs8_key).unwrap().into_contents();
    let inner = pkcs8::PrivateKeyInfo::try_from(der.as_slice()).unwrap().private_key;
    pem::encode_many(&[Pem::new("EC PARAMETERS", [6, 1, 0]), Pem::new("EC PRIVATE KEY", inner)])
}

#[test]
fn a_tls_server_accepts_a_client_certificate_from_each_form_of_ca_key() {
    let relabelled = key("ed25519", "pkcs8").replace("PRIVATE KEY", "ED25519 PRIVATE KEY");
    let pkcs1 = key("rsa-2048", "pkcs1");
    assert!(pkcs1.starts_with("-----BEGIN RSA PRIVATE KEY-----\n"));
    for ca_key in [pkcs1, as_sec1(&key("ecdsa-p256", "pkcs8")), key("ecdsa-p384", "pkcs8"), relabelled] {
        let ca =
            signed(&ca_key, json!({"ca": {"pathLength": 0}, "usages": ["certSign"], "serial": "0"})).unwrap();
        let client = json!({
            "issuer": {"certificate": ca, "key": ca_key},
            "subject": {"commonName": "admin"},
            "usages": ["digitalSignature", "clientAuth"],
        });
        let client = signed(&key("ecdsa-p256", "pkcs8"), client).unwrap();

        let der = |certificate: &str| pem::parse(certificate).unwrap().into_contents().into();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(&ca)).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        assert!(verifier.verify_client_cert(&der(&client), &[], UnixTime::now()).is_ok());
    }
}

#[test]
fn inspecting_gives_back_what_was_signed() {
    let subject = json!({"commonName": "ca", "organization": "system:masters"});
    let names = json!({"subject": subject, "serial": "abc", "dnsNames": ["a.example"], "ipAddresses": ["192.0.2.1", "::1"]});
    let facts = inspect(&signed(&key("ed25519", "pkcs8"), names.clone()).unwrap()).unwrap();
    let mut expected =
        json!({"issuer": subject, "notBefore": 1, "notAfter": 4_000_000_000u32, "isCa": false});
    json_patch::merge(&mut expected, &names);
    assert_eq!(to_value(facts).unwrap(), expected);
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let (key, other) = (key("ed25519", "pkcs8"), key("ed25519", "pkcs8"));
    let ca = signed(&key, json!({"ca": {}})).unwrap();
    for (change, cause) in [
        (json!({"key": "hunter2"}), "the key is not PEM"),
        (json!({"key": pem::encode(&Pem::new("PRIVATE KEY", [1, 2, 3]))}), "the key is damaged"),
        (json!({"issuer": {"certificate": ca, "key": other}}), "does not belong"),
        (json!({"notBefore": -99_999_999_999i64}), "notBefore"),
        (json!({"notAfter": i64::MAX}), "notAfter"),
        (json!({"serial": "xyz"}), "serial"),
        (json!({"ipAddresses": ["a.example"]}), "not an IP address"),
        (json!({"dnsNames": ["ü.example"]}), "IA5"),
    ] {
        let error = signed(&key, change).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let pkcs1 = from_value(json!({"algorithm": "ed25519", "encoding": "pkcs1"})).unwrap();
    assert!(matches!(generate(&pkcs1), Err(KeyError::NotRsa)));
}
