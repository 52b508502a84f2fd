//! Trust and identity.

use capstan_testbed::Party;

use super::*;

fn trusting(url: &str, trust: Value) -> Value {
    send("GET", url, json!({"tls": {"trust": trust}}))
}

#[tokio::test]
async fn a_wrong_server_certificate_is_refused_also_after_a_laxer_request_has_connected() {
    let (site, daemon, ca) = (Site::new().await, Party::self_signed("daemon"), Party::authority("ca"));
    let (pinned, signed) = (Web::secure(&daemon, &ca).await, Web::secure(&ca.issue("127.0.0.1"), &ca).await);
    let (pin, by) =
        (|it: &Party| json!({"pin": text(&it.pem())}), |it: &Party| json!({"ca": text(&it.pem())}));
    let (url, signed_url) = (pinned.url("/"), signed.url("/"));
    let accepted =
        [trusting(&url, json!("anyone")), trusting(&url, pin(&daemon)), trusting(&signed_url, by(&ca))];
    for answer in site.take(accepted).await {
        assert_eq!(answer["ok"]["status"], 200, "{answer}");
    }

    let [other_pin, system, other_ca, other_name, garbage] = site
        .take([
            trusting(&url, pin(&Party::self_signed("daemon"))),
            get(&url),
            trusting(&signed_url, by(&Party::authority("other"))),
            trusting(&signed.url_by_name("/"), by(&ca)),
            trusting(&url, json!({"pin": text("not PEM")})),
        ])
        .await;
    assert_fails(&other_pin, "untrusted", "not the pinned one");
    assert_fails(&system, "untrusted", "no trusted CA");
    assert_fails(&other_ca, "untrusted", "no trusted CA");
    assert_fails(&other_name, "untrusted", "not valid for name \"localhost\"");
    assert_fails(&garbage, "invalid", "pinned certificate");
    assert_eq!((pinned.hits().len(), signed.hits().len()), (2, 1));
}

#[tokio::test]
async fn each_identity_has_its_own_connections_and_a_redirect_takes_none_elsewhere() {
    let (site, ca) = (Site::new().await, Party::authority("ca"));
    let (server, plain) = (ca.issue("127.0.0.1"), Web::start().await);
    let (web, elsewhere) = (Web::secure(&server, &ca).await, Web::secure(&server, &ca).await);
    let (alice, bob) = (ca.issue("alice"), ca.issue("bob"));
    let relabelled = alice.key_pem().replace("PRIVATE KEY", "ED25519 PRIVATE KEY");
    site.secret("alice", json!({"crt": alice.pem(), "key": relabelled})).await;
    let named = |key| json!({"secret": "alice", "key": key});
    let as_alice = json!({"certificate": named("crt"), "key": named("key")});
    let as_bob = json!({"certificate": text(&bob.pem()), "key": text(&bob.key_pem())});
    let request = |path: &str, identity: &Value| {
        let tls = json!({"identity": identity, "trust": {"ca": text(&ca.pem())}});
        send("GET", &web.url(path), json!({"http2": true, "tls": tls}))
    };

    site.take([&as_alice, &as_bob, &Value::Null, &as_alice, &as_bob].map(|it| request("/", it))).await;
    let seen: Vec<_> = web.hits().into_iter().map(|hit| (hit.connection, hit.client)).collect();
    let [first, second] = [(0, &alice), (1, &bob)].map(|(number, it)| (number, Some(it.der().to_vec())));
    assert_eq!(seen, [first.clone(), second.clone(), (2, None), first, second]);

    let [mismatched, absent, redirected, downgraded] = site
        .take([
            request("/", &with(as_bob, json!({"key": named("key")}))),
            request("/", &with(as_alice.clone(), json!({"key": named("other")}))),
            request(&format!("/redirect?{}", elsewhere.url("/")), &as_alice),
            request(&format!("/redirect?{}", plain.url("/")), &as_alice),
        ])
        .await;
    assert_fails(&mismatched, "invalid", "does not belong");
    assert_fails(&absent, "not-found", "\"other\"");
    assert_fails(&redirected, "untrusted", "after a redirect");
    assert_fails(&downgraded, "untrusted", "to plain http");
    assert!(elsewhere.hits().is_empty() && plain.hits().is_empty());
}

#[tokio::test]
async fn a_named_secret_needs_the_right_to_read_it_and_wakes_the_pass_when_it_comes() {
    let (site, daemon) = (Site::new().await, Party::self_signed("daemon"));
    let web = Web::secure(&daemon, &Party::authority("ca")).await;
    let named = json!({"secret": "daemon", "key": "crt"});
    let foreign = with(named.clone(), json!({"namespace": "default"}));
    assert_fails(
        &site.ask(trusting(&web.url("/"), json!({"pin": foreign}))).await,
        "denied",
        "namespace default",
    );

    let script = site.script("waiting", json!([trusting(&web.url("/"), json!({"pin": named}))])).await;
    site.expect(&script, "/0/code", json!("not-found")).await;
    site.secret("daemon", json!({"crt": daemon.pem()})).await;
    site.expect(&script, "/0/ok/status", json!(200)).await;
}
