//! `capstan try --answers`.

use std::net::TcpListener;

use capstan_testbed::fixtures;

use super::*;

async fn bench() -> Bench {
    let bench = Bench::of("scripted").await;
    bench.write("scripted.yaml", document(json!({"grants": {"network": [{"hosts": ["127.0.0.1"]}]}})));
    bench
}

/// Where a real call would arrive.
fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[tokio::test]
async fn calls_get_their_scripted_answers_within_the_grants_and_none_is_made() {
    let (bench, (listener, port)) = (bench().await, listener());
    let get = |path: &str| {
        step("send", [json!({"method": "GET", "url": format!("http://127.0.0.1:{port}{path}")})])
    };
    let machine = json!({"host": "127.0.0.1", "port": port, "user": "root", "hostKeys": ["k"]});
    let run = |machine: &Value| step("run", [json!({"machine": machine, "command": "kubeadm version"})]);
    let steps = json!([
        get("/jobs/1?wait=1"),
        get("/other"),
        run(&machine),
        run(&with(machine.clone(), json!({"password": {"secret": "absent", "key": "k"}}))),
        step("put", [json!({"machine": machine, "path": "/etc/key", "mode": 384}), json!("a private thing")]),
        step("resolve", [json!({"name": "localhost"})]),
        step("host-key", [json!({"host": "127.0.0.1", "port": port})]),
    ]);
    let answers = bench.write(
        "answers.yaml",
        "http:
- {url: '*/jobs/1?*', status: 202, times: 3}
- {method: post, url: '*', status: 500}
- {url: '*/jobs/*', json: {done: true}, headers: {X-Job: one}}
ssh:
- {host: 127.*, command: kubeadm *, stdout: v1.34.0, exitStatus: 3}
- {call: put, path: /etc/*, error: timeout}
- {call: host-key, key: ssh-ed25519 AAAA}
names: {localhost: [127.0.0.1]}",
    );
    let objects =
        json!([script("s", json!({"steps": steps, "result": {"outcome": "again", "afterMs": 60000}}))]);
    let attempt = || bench.try_objects(objects.clone()).option("--answers", &answers);

    let transcript = attempt().json(0).await;
    let polls = transcript["calls"].as_array().unwrap().iter().filter(|call| call["query"] == "wait=1");
    assert_eq!(polls.map(|call| &call["answer"]).collect::<Vec<_>>(), ["202", "202", "202", "200", "200"]);
    let got = answers_of(&transcript, "s");
    assert_eq!(
        [&got[0]["ok"]["body"], &got[0]["ok"]["headers"]],
        [&json!(r#"{"done":true}"#), &json!([["x-job", "one"]])]
    );
    assert_eq!([&got[1]["code"], &got[3]["code"], &got[4]["code"]], ["unreachable", "not-found", "timeout"]);
    assert_eq!([&got[2]["ok"]["stdout"], &got[2]["ok"]["exitStatus"]], [&json!("v1.34.0"), &json!(3)]);
    assert_eq!([&got[5]["ok"]["addresses"][0], &got[6]["ok"]["key"]], ["127.0.0.1", "ssh-ed25519 AAAA"]);
    assert_eq!(transcript["objects"][0]["waitsFor"][0], format!("GET http://127.0.0.1:{port}/other"));
    assert!(!transcript.to_string().contains("a private thing"));
    assert!(attempt().arg("--show-secrets").text(0).await.contains("body    a private thing"));

    std::fs::remove_file(bench.plugin.with_extension("yaml")).unwrap();
    let got = answers_of(&attempt().json(0).await, "s");
    assert_eq!([0, 2, 4, 5, 6].map(|index| got[index]["code"].clone()), ["denied"; 5]);
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn a_workload_cluster_is_the_objects_that_the_answers_give_it() {
    let (bench, (listener, port)) = (bench().await, listener());
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("https://127.0.0.1:{port}")}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let secret = |name| fixtures::secret("default", name, json!({"value": kubeconfig.to_string()}));
    let (cluster, node) =
        (json!({"cluster": {"secret": "demo"}}), json!({"apiVersion": "v1", "kind": "Node", "name": "n"}));
    let pods = json!({"apiVersion": "v1", "kind": "Pod", "namespace": "*", "live": true, "fieldSelector": {"/spec/nodeName": "n"}});
    let evict = step(
        "evict",
        [json!({"apiVersion": "v1", "kind": "Pod", "namespace": "apps", "name": "p"}), cluster.clone()],
    );
    let steps = json!([
        step("get", [with(node.clone(), cluster.clone())]),
        step("list", [with(pods, cluster.clone())]),
        step("get", [with(node.clone(), json!({"cluster": {"secret": "unscripted"}}))]),
        step("patch", [node, json!({"spec": {"unschedulable": true}}), cluster]),
        with(evict, json!({"if": "$1/ok/0"})),
    ]);
    let answers = "workload:
- secret: demo
  objects:
  - {apiVersion: v1, kind: Node, metadata: {name: 'n'}}
  - {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: apps}, spec: {nodeName: 'n'}}
  - {apiVersion: v1, kind: Pod, metadata: {name: q, namespace: apps}, spec: {nodeName: other}}";
    let objects = json!([script("s", json!({"steps": steps})), secret("demo"), secret("unscripted")]);
    let transcript =
        bench.try_objects(objects).option("--answers", bench.write("answers.yaml", answers)).json(0).await;
    assert_eq!(writes(&transcript), ["patch Node n", "evict Pod p"]);
    assert_eq!(transcript["writes"][1]["cluster"], "demo");
    let got = answers_of(&transcript, "s");
    assert_eq!(
        json!([got[0]["ok"]["spec"], got[1]["ok"], got[2]["code"]]),
        json!([{"unschedulable": true}, [], "unavailable"])
    );
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn a_mistake_in_the_answers_has_its_line() {
    let bench = bench().await;
    let answers = bench
        .write("answers.yaml", "http:\n- url: '*'\n  staus: 200\nssh:\n- exitStatus: none\nnames: {a: [b]}");
    assert_eq!(
        bench
            .complaints(bench.try_objects(json!([script("s", json!({}))])).option("--answers", answers))
            .await,
        [
            "answers.yaml:3: http[0].staus is an unknown field; the nearest valid name is status",
            "answers.yaml:5: ssh[0].exitStatus must be an integer, not a string",
            "answers.yaml:6: names.a[0] must be an IP address",
        ]
    );
}
