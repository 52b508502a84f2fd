//! Requests, and servers that misbehave.

use super::*;

#[tokio::test]
async fn a_request_arrives_whole_any_status_is_an_answer_and_the_connection_is_reused() {
    let (site, web) = (Site::new().await, Web::start().await);
    let post = send("POST", &web.url("/echo?a=b%20c"), json!({"headers": [["X-One", "1"], ["x-one", "2"]]}));
    let [echoed, missing, head] = site
        .take([
            carrying(post, json!(AWKWARD)),
            get(&web.url("/missing")),
            send("HEAD", &web.url("/file/9"), json!({})),
        ])
        .await;
    assert_eq!([&echoed["ok"]["status"], &echoed["ok"]["body"]], [&json!(200), &json!(AWKWARD)], "{echoed}");
    assert!(echoed["ok"]["headers"].as_array().unwrap().contains(&json!(["x-served-by", "web"])));
    assert_eq!([&missing["ok"]["status"], &missing["ok"]["body"]], [&json!(404), &json!("no such thing")]);
    assert_eq!([&head["ok"]["bodyBytes"], &head["ok"]["complete"]], [&json!(0), &json!(true)]);

    site.ask(get(&web.url("/later"))).await;
    assert_eq!(web.lines(), ["POST /echo?a=b%20c", "GET /missing", "HEAD /file/9", "GET /later"]);
    assert_eq!(Vec::from_iter(web.hits()[0].headers.get_all("x-one")), ["1", "2"]);
    assert_eq!(web.connections(), [true]);
}

#[tokio::test]
async fn http2_gives_trailers_and_a_partial_stream_gives_what_came_before_its_deadline() {
    let (site, web) = (Site::new().await, Web::start().await);
    let stream = |more| send("POST", &web.url("/stream"), with(json!({"timeoutMs": 3000}), more));
    let [trailed, partial, partial_http1, impatient] = site
        .take([
            send("POST", &web.url("/trailers"), json!({"http2": true})),
            stream(json!({"http2": true, "partial": true})),
            stream(json!({"partial": true})),
            stream(json!({"http2": true})),
        ])
        .await;
    assert_eq!(trailed["ok"]["trailers"], json!([["grpc-status", "7"]]), "{trailed}");
    assert_eq!([&trailed["ok"]["body"], &trailed["ok"]["complete"]], [&json!("message"), &json!(true)]);
    for answer in [partial, partial_http1] {
        assert_eq!([&answer["ok"]["body"], &answer["ok"]["complete"]], [&json!("so far"), &json!(false)]);
    }
    assert_fails(&impatient, "timeout", "within 3s");
    eventually("the streams to be closed", async || !web.connections().contains(&true)).await;
}

#[tokio::test]
async fn a_stalled_server_an_endless_body_and_a_closed_port_each_fail_clearly() {
    let (site, web) = (Site::new().await, Web::start().await);
    // Bound, so that it stays ours, but not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let limited = |path| send("GET", &web.url(path), json!({"maxBytes": 1024}));
    let [stalled, endless, over, within, refused, looping] = site
        .take([
            send("GET", &web.url("/held/"), json!({"timeoutMs": 3000})),
            get(&web.url("/endless")),
            limited("/file/1025"),
            limited("/file/1024"),
            get(&format!("http://{}/", closed.local_addr().unwrap())),
            get(&web.url("/loop")),
        ])
        .await;
    assert_fails(&stalled, "timeout", &format!("127.0.0.1:{} did not finish within 3s", web.port));
    assert_fails(&endless, "too-large", "over 4.0 MiB");
    assert_fails(&over, "too-large", "over 1.0 KiB");
    assert_eq!(within["ok"]["bodyBytes"], 1024);
    assert_fails(&refused, "unreachable", "refused");
    assert_fails(&looping, "invalid", "over 5 in a row");
    assert_eq!(web.lines().iter().filter(|line| line.ends_with("/loop")).count(), 6);
}

#[tokio::test]
async fn only_a_request_that_changes_nothing_is_sent_again_after_a_reused_connection_breaks() {
    let (site, web) = (Site::new().await, Web::start().await);
    let warm_up = get(&web.url("/"));
    let [_, posted, _, got] = site
        .take([
            warm_up.clone(),
            send("POST", &web.url("/hang-up"), json!({})),
            warm_up,
            get(&web.url("/hang-up")),
        ])
        .await;
    assert_fails(&posted, "unavailable", "broke");
    assert_fails(&got, "unavailable", "broke");
    assert_eq!(web.lines(), ["GET /", "POST /hang-up", "GET /", "GET /hang-up", "GET /hang-up"]);
}

#[tokio::test]
async fn a_request_that_makes_no_sense_is_refused_unsent() {
    let (site, web) = (Site::new().await, Web::start().await);
    let (url, header) = (web.url("/"), |name, value| json!({"headers": [[name, value]]}));
    let cases = [
        (get("file:///nothing"), "neither http nor https"),
        (get(&url.replace("://", "://user:secret@")), "user name or password"),
        (get("127.0.0.1"), "not valid"),
        (send("CONNECT", &url, json!({})), "not supported"),
        (send("G T", &url, json!({})), "not an HTTP method"),
        (send("GET", &url, header("a", "b\r\nc: d")), "control character"),
        (send("POST", &url, header("content-length", "5")), "not the body's length"),
        (send("POST", &url, header("transfer-encoding", "chunked")), "not supported"),
    ];
    for (answer, (_, cause)) in site.take(cases.clone().map(|(step, _)| step)).await.iter().zip(cases) {
        assert_fails(answer, "invalid", cause);
    }
    assert_eq!(web.connections(), [false; 0]);
}

#[tokio::test]
async fn answers_count_toward_read_size_and_a_wait_toward_wall_time_while_other_passes_go_on() {
    let limits = json!({"limits": {"readSize": "100Ki", "wallTime": "10s"}});
    let (site, web) = (Site::with(limits, |host| host).await, Web::start().await);
    site.script("waiting", json!([send("POST", &web.url("/held/"), json!({}))])).await;
    eventually("the call", async || !web.hits().is_empty()).await;
    let half = get(&web.url("/file/60000"));
    assert_eq!(site.ask(half.clone()).await["ok"]["bodyBytes"], 60000);

    site.script("greedy", json!([half, half])).await;
    for limit in ["limits.readSize", "limits.wallTime"] {
        site.host.wait_for_log(limit, |line| line.field("error").contains(limit)).await;
    }
    eventually("the pass's note", async || site.host.passes(&site.namespace, "waiting") > 0).await;
    let notes = eventually("why", async || Some(site.why("waiting").await).filter(|it| !it.is_empty())).await;
    assert_eq!(notes[0]["called"], json!([format!("POST {} (timeout)", web.url("/held/"))]));
}

#[tokio::test]
async fn a_lock_is_kept_if_the_failed_pass_that_took_it_has_acted_outside() {
    let (site, web) = (Site::new().await, Web::start().await);
    site.api.create(site.object("Note", "holder", json!({}))).await;
    for (method, is_kept) in [("GET", false), ("POST", true)] {
        let name = method.to_lowercase();
        let acquire = step("acquire", [with(lock("holder"), json!({"name": name}))]);
        let steps = json!([acquire, send(method, &web.url("/"), json!({})), step("panic", [json!("no")])]);
        let script = site.script(&name, steps).await;
        eventually("a second pass", async || site.host.passes(&site.namespace, &name) > 1).await;
        assert_eq!(site.requests("DELETE", &format!("/configmaps/{name}")).is_empty(), is_kept, "{method}");
        site.api.delete(&script).await;
    }
    assert!(site.stored_map("post").await.is_some());
}
