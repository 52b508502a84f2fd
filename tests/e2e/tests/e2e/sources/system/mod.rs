//! Against a real registry, with the real tools of others.

mod tools;

use self::tools::Registry;
use super::*;

fn source(reference: &str) -> Value {
    json!({"oci": {"reference": reference, "plainHttp": true}})
}

/// Gives the reference by digest.
async fn push(desk: &Desk, wasm: &Wasm, reference: &str) -> String {
    desk.push(wasm.bytes(), reference).arg("--plain-http").text(0).await.trim().to_owned()
}

/// The same by `oras`, which does not look into the file.
fn oras_push(registry: &Registry, desk: &Desk, wasm: &Wasm, tag: &str) -> String {
    desk.write("theirs.wasm", wasm.bytes());
    let reference = registry.reference(tag);
    registry.run(desk, "oras", &format!("push --plain-http {reference} theirs.wasm:application/wasm"));
    let digest = registry.run(desk, "oras", &format!("resolve --plain-http {reference}"));
    registry.reference(&format!("@{}", digest.trim()))
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn oras_reads_our_push_as_the_standard_wasm_artifact() {
    let (registry, desk, wasm) = (Registry::start(true).await, Desk::new(), variant("a"));
    let (address, tagged) = (registry.address(), registry.reference(":1"));
    let oras = |arguments: String| registry.run(&desk, "oras", &format!("{arguments} --plain-http"));
    oras(format!("login -u me -p {PASSWORD} {address}"));
    let pinned = push(&desk, &wasm, &tagged).await;
    assert_eq!(pinned, registry.reference(&format!("@{}", oras(format!("resolve {tagged}")).trim())));
    assert_eq!(push(&desk, &wasm, &registry.reference(":again")).await, pinned);

    oras(format!("pull {pinned}"));
    assert!(fs::read(desk.path("scripted.wasm")).unwrap() == wasm.bytes());
    let fetch = |what| serde_json::from_str::<Value>(&oras(format!("manifest {what} {tagged}"))).unwrap();
    let (manifest, config) = (fetch("fetch"), fetch("fetch-config"));
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!([&config["architecture"], &config["os"]], ["wasm", "wasip2"]);
    assert_eq!(config["layerDigests"], json!([wasm.digest()]));
    assert!(config["component"]["exports"][0].as_str().unwrap().starts_with("capstan:plugin/controller@1."));
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn their_push_is_pulled_with_a_secret_and_outlasts_the_registry() {
    let (mut registry, ungranted) = (Registry::start(true).await, Registry::start(false).await);
    let (desk, wasm) = (Desk::new(), variant("a"));
    desk.write(".docker/config.json", logins(&registry.address(), PASSWORD));
    oras_push(&registry, &desk, &wasm, ":1");
    let mut depot = Depot::new(&[registry.port], &[]).await;

    depot.set_source(source(&ungranted.reference(":1"))).await;
    depot.expect_refusal("not allowed to connect to 127.0.0.1").await;
    assert!(!ungranted.has_been_asked());

    let with_secret = |version: &str, name: &str| {
        let mut source = source(&registry.reference(version));
        source["oci"]["pullSecret"] = json!({"name": name});
        source
    };
    depot.add_pull_secret("wrong", &registry.address(), "wrong-password").await;
    depot.add_pull_secret("elsewhere", &ungranted.address(), PASSWORD).await;
    depot.add_pull_secret("right", &registry.address(), PASSWORD).await;
    for (source, words) in [
        (source(&registry.reference(":1")), "there is no login"),
        (with_secret(":1", "absent"), "there is no Secret team/absent"),
        (with_secret(":1", "wrong"), "the login is wrong"),
        (with_secret(":1", "elsewhere"), "there is no login"),
        (with_secret(":2", "right"), "404 Not Found for team/scripted:2 (MANIFEST_UNKNOWN)"),
    ] {
        depot.set_source(source).await;
        depot.expect_refusal(words).await;
    }
    depot.set_source(with_secret(":1", "right")).await;
    depot.expect_serving(&wasm).await;

    registry.stop();
    assert_eq!(depot.serving_variant().await, "a");
    depot.host.restart().await;
    assert_eq!(depot.serving_variant().await, "a");
    depot.expect_serving(&wasm).await;
    depot.assert_no_login_was_logged();
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn cosigns_signatures_pass_and_all_else_is_refused_while_the_old_version_serves() {
    let (registry, desk) = (Registry::start(false).await, Desk::new());
    let depot = Depot::new(&[registry.port], &[registry.make_key(&desk, "ours")]).await;
    registry.make_key(&desk, "strangers");
    let (first, second) = (variant("a"), variant("b"));
    let signed_by_3 = push(&desk, &first, &registry.reference(":3")).await;
    let signed_by_2 = push(&desk, &second, &registry.reference(":2")).await;
    for key in ["ours", "strangers"] {
        registry.cosign(&desk, 3, "sign", key, &signed_by_3);
        registry.cosign(&desk, 2, "sign", key, &signed_by_2);
    }
    depot.set_source(source(&registry.reference(":3"))).await;
    depot.expect_serving(&first).await;
    depot.set_source(source(&signed_by_2)).await;
    depot.expect_serving(&second).await;

    let position = depot.host.log_position();
    let refuse = async |reference: &str, words: &str| {
        depot.set_source(source(reference)).await;
        depot.expect_refusal(words).await;
        assert_eq!(depot.serving_variant().await, "b");
    };
    let other = |name: &str| oras_push(&registry, &desk, &variant("bad").tagged(name), &format!(":{name}"));
    refuse(&other("unsigned"), "it is not signed").await;

    let untrusted =
        |pinned: &str| format!("no signature of {} was made for it", pinned.split_once('@').unwrap().1);
    let foreign = other("foreign");
    [2, 3]
        .into_iter()
        .for_each(|version| drop(registry.cosign(&desk, version, "sign", "strangers", &foreign)));
    refuse(&foreign, &untrusted(&foreign)).await;

    // Good signatures of other manifests, put where this one's would be.
    let borrowed = other("borrowed");
    let tag = |pinned: &str| pinned.split_once('@').unwrap().1.replace(':', "-");
    for (lender, suffix) in [(&signed_by_3, ""), (&signed_by_2, ".sig")] {
        let from = registry.reference(&format!(":{}{suffix}", tag(lender)));
        registry.run(&desk, "oras", &format!("tag --plain-http {from} {}{suffix}", tag(&borrowed)));
    }
    refuse(&borrowed, &untrusted(&borrowed)).await;

    let tampered = other("tampered");
    registry.cosign(&desk, 3, "sign", "ours", &tampered);
    let layer = registry.blob_file(&variant("bad").tagged("tampered").digest());
    fs::write(layer, variant("bad").tagged("TAMPERED").bytes()).unwrap();
    refuse(&tampered, "has the digest").await;
    assert!(!depot.host.logs()[position..].iter().any(|line| line.message().contains("compil")));
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn each_form_of_a_signed_file_passes() {
    let (registry, hub, desk) = (Registry::start(false).await, hub::Hub::start().await, Desk::new());
    let depot = Depot::new(&hub.ports(), &[registry.make_key(&desk, "ours")]).await;
    for (version, option, name) in
        [(3, "--bundle", "a"), (2, "--bundle", "b"), (2, "--output-signature", "a")]
    {
        let wasm = variant(name);
        desk.write("plugin.wasm", wasm.bytes());
        registry.cosign(&desk, version, "sign-blob", "ours", &format!("{option} signature plugin.wasm"));
        let https = json!({"url": hub.host_file(name, wasm.bytes()), "sha256": wasm.digest().strip_prefix("sha256:")});
        let signature = fs::read_to_string(desk.path("signature")).unwrap();
        depot.set_source(json!({"https": https, "signature": signature, "ca": hub.ca})).await;
        depot.expect_serving(&wasm).await;
    }
}
