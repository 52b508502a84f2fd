//! The bed's own promises, on which the end-to-end tests rest.

use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use capstan_testbed::fixtures::{self, CORE, condition, name};
use capstan_testbed::{ControlPlane, Proxy, Request, StandIn, eventually};
use serde_json::{Value, json};

/// Calls through a proxy with its kubeconfig, as a host would.
struct Caller {
    agent: ureq::Agent,
    url: String,
    token: String,
}

struct Watch {
    events: Arc<Mutex<Vec<Value>>>,
    reader: JoinHandle<()>,
}

impl Caller {
    fn new(proxy: &Proxy) -> Self {
        let kubeconfig: Value = serde_json::from_slice(&std::fs::read(proxy.kubeconfig()).unwrap()).unwrap();
        let text = |pointer| kubeconfig.pointer(pointer).unwrap().as_str().unwrap().to_owned();
        Self {
            agent: ureq::Agent::config_builder().proxy(None).max_idle_connections(0).build().into(),
            url: text("/clusters/0/cluster/server"),
            token: format!("Bearer {}", text("/users/0/user/token")),
        }
    }

    fn create_config_map(&self, namespace: &str, name: &str) -> Result<(), ureq::Error> {
        let request = self.agent.post(format!("{}/api/v1/namespaces/{namespace}/configmaps", self.url));
        let request = request.header("authorization", &self.token).content_type("application/json");
        request.send(fixtures::config_map(namespace, name, json!({})).to_string()).map(drop)
    }

    fn watch(&self, namespace: &str, resource: &str, version: &str) -> Watch {
        let path = format!("api/v1/namespaces/{namespace}/{resource}?watch=true&resourceVersion={version}");
        let request = self.agent.get(format!("{}/{path}", self.url)).header("authorization", &self.token);
        let lines = BufReader::new(request.call().unwrap().into_body().into_reader()).lines();
        let events = Arc::new(Mutex::new(Vec::new()));
        let sink = events.clone();
        let reader = thread::spawn(move || {
            for line in lines.map_while(Result::ok) {
                sink.lock().unwrap().push(serde_json::from_str(&line).unwrap());
            }
        });
        Watch { events, reader }
    }
}

impl Watch {
    fn names(&self) -> Vec<String> {
        self.events.lock().unwrap().iter().map(|event| name(&event["object"]).to_owned()).collect()
    }
}

async fn proxied() -> (&'static ControlPlane, String, Proxy, Caller) {
    let plane = ControlPlane::shared().await;
    let proxy = Proxy::start(plane).await;
    let caller = Caller::new(&proxy);
    (plane, plane.api().fresh_namespace().await, proxy, caller)
}

#[tokio::test]
async fn a_watch_resumed_after_a_restart_expires_and_only_a_hosts_requests_are_counted() {
    let plane = ControlPlane::start().await;
    let (api, proxy) = (plane.api(), Proxy::start(&plane).await);
    let caller = Caller::new(&proxy);
    let before = api.create(fixtures::config_map("default", "before", json!({}))).await;
    caller.create_config_map("default", "missed").unwrap();

    plane.compact_etcd().await;
    plane.stop_api_server();
    assert!(caller.create_config_map("default", "lost").is_err());
    plane.start_api_server().await;

    let watch =
        caller.watch("default", "configmaps", before["metadata"]["resourceVersion"].as_str().unwrap());
    eventually("the watch to end", async || watch.reader.is_finished()).await;
    assert_eq!(watch.events.lock().unwrap()[0]["object"]["code"], 410);
    assert_eq!(proxy.expired_watches(), 1);
    assert_eq!(api.refresh(&before).await, before);
    assert_eq!((plane.request_count(), proxy.request_count()), (1, 2));

    let folder = plane.kubeconfig().parent().unwrap().to_owned();
    drop(plane);
    assert!(!folder.exists());
}

#[tokio::test]
async fn held_events_arrive_on_release_while_other_resources_flow() {
    let (plane, namespace, proxy, caller) = proxied().await;
    let [held, flowing] = ["configmaps", "secrets"].map(|resource| caller.watch(&namespace, resource, "0"));
    proxy.hold_events("configmaps");
    for name in ["first", "second"] {
        caller.create_config_map(&namespace, name).unwrap();
    }
    plane.api().create(fixtures::secret(&namespace, "later", json!({}))).await;
    eventually("the later event", async || flowing.names() == ["later"]).await;
    assert!(held.names().is_empty());

    proxy.release_events("configmaps");
    eventually("the held events", async || held.names() == ["first", "second"]).await;
    proxy.cut_watches();
    eventually("both watches to end", async || held.reader.is_finished() && flowing.reader.is_finished())
        .await;
}

#[tokio::test]
async fn a_write_whose_reply_is_dropped_happens_and_a_refused_one_does_not() {
    let (plane, namespace, proxy, caller) = proxied().await;
    proxy.drop_reply(Request::is_write);
    assert!(caller.create_config_map(&namespace, "unanswered").is_err());
    assert_eq!(proxy.dropped_replies(), 1);

    let watch = caller.watch(&namespace, "configmaps", "0");
    proxy.refuse_connections();
    assert!(caller.create_config_map(&namespace, "refused").is_err());
    eventually("the open watch to end", async || watch.reader.is_finished()).await;
    proxy.accept_connections();
    caller.create_config_map(&namespace, "accepted").unwrap();

    let stored = plane.api().list("v1", "ConfigMap", &namespace).await;
    assert_eq!(stored.iter().map(name).collect::<Vec<_>>(), ["accepted", "unanswered"]);
}

#[tokio::test]
async fn a_held_request_reaches_the_server_only_on_release() {
    let (plane, namespace, proxy, caller) = proxied().await;
    proxy.hold_requests(|request| request.body["metadata"]["name"] == "held");
    let target = namespace.clone();
    let writer = thread::spawn(move || caller.create_config_map(&target, "held"));
    eventually("the request", async || proxy.held_requests().len() == 1).await;
    assert_eq!(plane.api().get("v1", "ConfigMap", &namespace, "held").await, None);

    proxy.release_requests();
    writer.join().unwrap().unwrap();
    assert!(plane.api().get("v1", "ConfigMap", &namespace, "held").await.is_some());
}

#[tokio::test]
async fn the_stand_in_adopts_configs_copies_their_data_names_and_marks_etcd_initialized() {
    let api = ControlPlane::shared().await.api();
    let namespace = api.fresh_namespace().await;
    api.install_crd(fixtures::open_crd(fixtures::ETCDADM, "EtcdadmConfig")).await;
    let _core = StandIn::with_managed_etcd(api, &namespace);
    let cluster = api.create(fixtures::cluster(&namespace, "demo")).await;
    assert_eq!(cluster["status"]["initialization"]["infrastructureProvisioned"], true);

    let [single, pooled] = ["single", "pooled"].map(|name| fixtures::etcdadm_config(&cluster, name));
    let machine = (fixtures::machine(&cluster, &single), single, "/spec");
    let pool = (fixtures::machine_pool(&cluster, &pooled), pooled, "/spec/template/spec");
    for (owner, config, spec) in [machine, pool] {
        let (owner, config) = (api.create(owner).await, api.create(config).await);
        let owners = json!([fixtures::controller_reference(&owner)]);
        eventually("an owner", async || api.refresh(&config).await["metadata"]["ownerReferences"] == owners)
            .await;
        api.patch_status(&config, json!({"ready": true, "dataSecretName": "data"})).await;
        let pointer = format!("{spec}/bootstrap/dataSecretName");
        eventually("the name", async || api.refresh(&owner).await.pointer(&pointer) == Some(&json!("data")))
            .await;
    }

    eventually("the condition", async || {
        let cluster = api.get(CORE, "Cluster", &namespace, "demo").await.unwrap();
        condition(&cluster, "ManagedEtcdInitialized").is_some()
    })
    .await;
    let init = api.get("v1", "Secret", &namespace, "demo-etcd-init").await.unwrap();
    assert_eq!(fixtures::secret_text(&init, "address"), StandIn::ETCD_ADDRESS);
}
