//! Tokens, blob stores and lying servers, against the stand-in [`Hub`].

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use capstan_testbed::{digest_of, sha256};

use super::hub::Hub;
use super::*;

fn push(hub: &Hub, desk: &Desk, wasm: &Wasm, tag: &str) -> Cli {
    let reference = format!("{}/team/scripted:{tag}", hub.registry());
    desk.push(wasm.bytes(), &reference).option("--ca-file", desk.write("ca.pem", &hub.ca))
}

/// Gives the manifest's digest.
async fn publish(hub: &Hub, wasm: &Wasm, tag: &str) -> String {
    let desk = Desk::new();
    desk.write(".docker/config.json", logins(&hub.registry(), PASSWORD));
    push(hub, &desk, wasm, tag).text(0).await.trim().split_once('@').unwrap().1.to_owned()
}

fn source(hub: &Hub, version: &str, secret: &str) -> Value {
    let reference = format!("{}/team/scripted{version}", hub.registry());
    json!({"oci": {"reference": reference, "pullSecret": {"name": secret}}, "ca": hub.ca})
}

#[tokio::test]
async fn a_login_reaches_only_the_token_service_and_every_digest_is_checked() {
    let (hub, good, next) = (Hub::start().await, variant("a"), variant("b"));
    let (first, second) = (publish(&hub, &good, "1").await, publish(&hub, &next, "2").await);
    let ([registry, tokens, store], depot) = (hub.ports(), Depot::new(&hub.ports(), &[]).await);
    depot.add_pull_secret("login", &hub.registry(), PASSWORD).await;
    depot.set_source(source(&hub, ":1", "login")).await;
    depot.expect_serving(&good).await;

    hub.state.lock().unwrap().store_challenges = true;
    depot.set_source(source(&hub, ":2", "login")).await;
    depot.expect_refusal("401 Unauthorized for the layer").await;
    let mut sent = BTreeSet::from_iter(hub.state.lock().unwrap().logins.clone());
    sent.retain(|(_, login)| !login.is_empty());
    let expected = [(registry, "Bearer a-token".to_owned()), (tokens, format!("Basic {}", basic(PASSWORD)))];
    assert_eq!(sent, expected.into());

    let layer = format!("/v2/team/scripted/blobs/{}", next.digest());
    hub.put(&layer, variant("c").bytes().to_vec());
    hub.state.lock().unwrap().store_challenges = false;
    depot.set_source(source(&hub, &format!("@{second}"), "login")).await;
    depot.expect_refusal(&format!("has the digest {}, not {}", variant("c").digest(), next.digest())).await;

    let manifest = hub.state.lock().unwrap().content["/v2/team/scripted/manifests/1"].clone();
    hub.put(&format!("/v2/team/scripted/manifests/{}", digest_of(b"other")), manifest);
    depot.set_source(source(&hub, &format!("@{}", digest_of(b"other")), "login")).await;
    depot.expect_refusal(&format!("the manifest has the digest {first}")).await;

    for (tag, media_type, size, words) in [
        ("huge", "application/wasm", 1u64 << 40, "is larger than 64"),
        ("image", "application/vnd.oci.image.layer.v1.tar+gzip", 1, "it is not a Wasm artifact"),
    ] {
        let manifest = json!({"layers": [{"mediaType": media_type, "digest": good.digest(), "size": size}]});
        hub.put(&format!("/v2/team/scripted/manifests/{tag}"), manifest.to_string());
        depot.set_source(source(&hub, &format!(":{tag}"), "login")).await;
        depot.expect_refusal(words).await;
    }

    hub.put(&layer, next.bytes().to_vec());
    let policy = tenancy::policy("teams", json!({}));
    let network = json!([{"hosts": ["127.0.0.1"], "ports": [registry, tokens]}]);
    depot.api.patch(&policy, json!({"spec": {"grants": {"network": network}}})).await;
    depot.host.wait_for_state("team/scripted", "serving", &good).await;
    assert_eq!(depot.serving_variant().await, "a");
    depot.set_source(source(&hub, ":2", "login")).await;
    depot.expect_refusal(&format!("ports: [{store}]")).await;
    assert_eq!(depot.serving_variant().await, "a");
    depot.assert_no_login_was_logged();
}

#[tokio::test]
async fn a_signature_is_found_by_the_referrers_api_and_a_file_needs_its_sum_and_signature() {
    let (hub, key, good, next) =
        (Hub::start().await, KeyPair::generate().unwrap(), variant("a"), variant("b"));
    let (manifest, depot) =
        (publish(&hub, &good, "1").await, Depot::new(&hub.ports(), &[key.public_key_pem()]).await);
    depot.add_pull_secret("login", &hub.registry(), PASSWORD).await;
    depot.set_source(source(&hub, ":1", "login")).await;
    depot.expect_refusal("it is not signed").await;

    // Signed a moment after the push, with no change to the Plugin.
    let subject = json!([{"digest": {"sha256": manifest.strip_prefix("sha256:")}}]);
    let payload =
        json!({"subject": subject, "predicateType": "https://sigstore.dev/cosign/sign/v1"}).to_string();
    let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    let signatures = json!([{"sig": sign(&key, signed.as_bytes())}]);
    let store = |folder: &str, content: Value| {
        let (text, kind) = (content.to_string(), "application/vnd.dev.sigstore.bundle.v0.3+json");
        let digest = digest_of(text.as_bytes());
        hub.put(&format!("/v2/team/scripted/{folder}/{digest}"), text.clone());
        json!([{"mediaType": kind, "artifactType": kind, "digest": digest, "size": text.len()}])
    };
    let bundle =
        json!({"dsseEnvelope": {"payload": BASE64_STANDARD.encode(payload), "signatures": signatures}});
    let index = json!({"manifests": store("manifests", json!({"layers": store("blobs", bundle)}))});
    hub.put(&format!("/v2/team/scripted/referrers/{manifest}"), index.to_string());
    depot.expect_serving(&good).await;

    let packed = gzipped(&next);
    let url = hub.host_file("next.wasm.gz", &packed);
    let file = |summed: &[u8], signed: &[u8]| {
        let https = json!({"url": url, "sha256": sha256(summed)});
        json!({"https": https, "signature": sign(&key, signed), "ca": hub.ca})
    };
    depot.set_source(file(b"other", &packed)).await;
    depot.expect_refusal(&format!("/next.wasm.gz has the digest {}", digest_of(&packed))).await;
    depot.set_source(file(&packed, b"other")).await;
    depot.expect_refusal("by a trusted key").await;
    assert_eq!(depot.serving_variant().await, "a");
    depot.set_source(file(&packed, &packed)).await;
    depot.expect_serving(&next).await;
}

#[tokio::test]
async fn push_uses_dockers_logins_and_sends_nothing_but_a_sound_plugin() {
    let (hub, desk, wasm) = (Hub::start().await, Desk::new(), variant("a"));
    let complaint = async |push: Cli| {
        let printed = push.run().await;
        assert_eq!((printed.code, printed.stdout.as_str()), (1, ""));
        printed.stderr
    };
    let reference = format!("{}/team/scripted:1", hub.registry());
    assert!(complaint(desk.push(b"text", &reference)).await.contains("plugin.wasm is refused"));
    assert!(
        complaint(desk.push(&wat::parse_str("(component)").unwrap(), &reference))
            .await
            .contains("another world")
    );
    // With no plugin either, so that a broken check could reach no registry.
    assert!(complaint(desk.push(b"text", "team/scripted:1")).await.contains("names no registry"));
    assert!(
        complaint(push(&hub, &desk, &wasm, &format!("1@{}", wasm.digest()))).await.contains("push to a tag")
    );
    assert!(complaint(desk.push(wasm.bytes(), &reference)).await.contains("certificate"));
    assert_eq!(hub.state.lock().unwrap().logins, []);

    assert!(complaint(push(&hub, &desk, &wasm, "1")).await.contains("there is no login for this registry"));
    desk.write(".docker/config.json", logins(&hub.registry(), "wrong-password"));
    let refusal = complaint(push(&hub, &desk, &wasm, "1")).await;
    assert!(
        refusal.contains("the login is wrong") && !refusal.contains(&basic("wrong-password")),
        "{refusal}"
    );

    desk.write(".docker/config.json", json!({"credsStore": "desk"}).to_string());
    assert!(complaint(push(&hub, &desk, &wasm, "1")).await.contains("docker-credential-desk"));
    let (asked, answer) = (hub.registry(), json!({"Username": "me", "Secret": PASSWORD}));
    let helper = format!("#!/bin/sh\nread -r name; [ \"$1 $name\" = 'get {asked}' ] && echo '{answer}'\n");
    fs::set_permissions(desk.write("docker-credential-desk", helper), PermissionsExt::from_mode(0o755))
        .unwrap();
    let pinned = push(&hub, &desk, &wasm, "1").env("PATH", desk.path("")).text(0).await;
    let manifest = hub.state.lock().unwrap().content["/v2/team/scripted/manifests/1"].clone();
    assert_eq!(pinned, format!("{asked}/team/scripted@{}\n", digest_of(&manifest)));
}
