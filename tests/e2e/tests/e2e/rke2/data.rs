//! What the data holds, what it may be made from, and what it costs.

use super::*;

#[tokio::test]
async fn bootcmd_is_there_for_the_first_server_a_later_one_and_a_worker() {
    let site = Site::start().await;
    let spec = json!({"agentConfig": {"additionalUserData": {"data": {"bootcmd": "[echo early]"}}}});
    let (new, running) = (site.cluster("new").await, site.running_cluster("running").await);
    for node in [
        new.add("first", spec.clone(), Cluster::server_machine).await,
        running.add("later", spec.clone(), Cluster::server_machine).await,
        running.add("worker", spec, Cluster::worker_machine).await,
    ] {
        assert_eq!(node.data().await.0["bootcmd"], json!(["echo early"]));
    }
}

#[tokio::test]
async fn a_join_takes_two_requests_and_a_new_host_takes_it_over_with_no_write() {
    let mut site = Site::start().await;
    let cluster = site.running_cluster("demo").await;
    cluster.worker("warm").await.data().await;

    // The owner is made first and seen, so that the config does not have to say that it waits.
    let config = cluster.config("node", json!({}));
    let owner = site.api.create(cluster.worker_machine(&config)).await;
    cluster.worker("after-the-owner").await.data().await;
    let before = site.proxy.request_count();
    let node =
        Node { api: site.api, config: site.api.create(fixtures::owned_by(config, &owner)).await, owner };
    node.data().await;
    assert_eq!(site.requests_since(before), ["POST secrets", "PATCH rke2configs/node/status"]);

    site.host.kill();
    let (passes, before) = (site.host.passes(&site.namespace, "node"), site.proxy.request_count());
    site.host.restart().await;
    eventually("a pass by the new host", async || site.host.passes(&site.namespace, "node") > passes).await;
    let requests = site.requests_since(before);
    assert!(requests.iter().all(|request| request.starts_with("GET")), "{requests:?}");
}

#[tokio::test]
async fn another_namespace_is_read_only_where_the_operator_grants_it() {
    let api = ControlPlane::shared().await.api();
    let (shared, private) = (api.fresh_namespace().await, api.fresh_namespace().await);
    for namespace in [&shared, &private] {
        api.create(fixtures::secret(namespace, "late", json!({"text": "hunter2"}))).await;
    }
    let rule = json!({"namespaces": [shared], "apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]});
    let plugin = json!({
        "apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "metadata": {"name": "rke2"},
        "spec": {"grants": {"otherNamespaces": [rule]}},
    });
    // This host watches every namespace, so a label keeps it from the other tests' configs.
    let site = Site::start_with(|host, namespace| {
        host.watch_filter(namespace).file("rke2.yaml", plugin.to_string())
    })
    .await;
    let cluster = site.running_cluster("demo").await;
    let add = async |name, namespace| {
        let node = cluster.add(name, needs_secret(namespace), Cluster::worker_machine).await;
        let labels = json!({"cluster.x-k8s.io/watch-filter": site.namespace});
        api.patch(&node.config, json!({"metadata": {"labels": labels}})).await;
        node
    };

    assert_eq!(add("granted", &shared).await.data().await.file("/etc/late"), "hunter2");
    let message = add("refused", &private).await.blocked("AccessNotGranted").await;
    assert!(message.contains(&private) && message.contains("otherNamespaces"), "{message}");
    assert!(site.host.logs().iter().all(|line| !format!("{line:?}").contains("hunter2")));
}
