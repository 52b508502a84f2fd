//! A control plane's whole life, under a client that keeps writing.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpStream;

use super::*;
use crate::operations::account::DeployedAccount;

/// Writes keys through any member, and keeps those that etcd acknowledged.
async fn keep_writing(fleet: Arc<Fleet>, acknowledged: Arc<Mutex<BTreeSet<String>>>) {
    for number in 0u64.. {
        let key = format!("key/{number}");
        if let Some(node) = fastrand::choice(fleet.voters())
            && node.etcd.put(&key).await.is_ok()
        {
            acknowledged.lock().unwrap().insert(key);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn scaling_and_three_rollouts_lose_no_acknowledged_write() {
    let account = DeployedAccount::direct().await;
    let site = Site::with(1, Quirks::default(), json!({}), |host| account.runs(host)).await;
    let acknowledged = Arc::<Mutex<BTreeSet<String>>>::default();
    let writer = tokio::spawn(keep_writing(site.fleet.clone(), acknowledged.clone()));
    let converge = async || {
        let before = acknowledged.lock().unwrap().len();
        site.converge().await;
        assert!(acknowledged.lock().unwrap().len() > before);
    };

    let scale =
        format!("/apis/{CONTROL_PLANE}/namespaces/{}/taloscontrolplanes/demo-cp/scale", site.namespace);
    for replicas in [3, 5, 3] {
        site.api
            .request(Method::PATCH, &scale, Some(&json!({"spec": {"replicas": replicas}})))
            .await
            .unwrap();
        converge().await;
    }
    site.api.create(template(&site.cluster, "large")).await;
    let config = json!({"controlPlaneConfig": {"controlplane": {"talosVersion": "v1.12"}}});
    for (change, (api_version, kind), field, value) in [
        (json!({"version": "v1.34.3"}), (CORE, "Machine"), "version", "v1.34.3"),
        (
            json!({"infrastructureTemplate": {"name": "large"}}),
            (INFRASTRUCTURE, "BoxMachine"),
            "size",
            "large",
        ),
        (config, (BOOTSTRAP, "TalosConfig"), "talosVersion", "v1.12"),
    ] {
        site.change(change).await;
        converge().await;
        assert!(site.list(api_version, kind).await.iter().all(|object| object["spec"][field] == value));
    }

    writer.abort();
    let acknowledged = acknowledged.lock().unwrap().clone();
    for node in site.fleet.voters() {
        let stored = eventually("etcd's keys", async || node.etcd.keys("key/", "key0").await.ok()).await;
        assert!(acknowledged.is_subset(&stored.into_iter().collect()));
    }
    let changes = site.fleet.changes();
    let (starts, removals): (Vec<_>, Vec<_>) = changes.iter().partition(|call| call.starts_with("Bootstrap"));
    let removed: BTreeSet<_> = removals.iter().map(|call| call.split(' ').nth(1)).collect();
    assert_eq!((starts.len(), removed.len()), (1, 11), "{changes:?}");
    println!("{} writes were acknowledged; {changes:?}", acknowledged.len());

    site.api.delete(&site.tcp).await;
    eventually("the control plane to go", async || site.list(CONTROL_PLANE, KIND).await.is_empty()).await;
    assert!(site.list(CORE, "Machine").await.is_empty() && site.fleet.changes() == changes);
    account.assert_had_every_right(&site.namespace);
}

#[tokio::test]
async fn the_kubeconfig_logs_in_and_a_talosconfig_of_another_ca_does_not() {
    let site = Site::start(1, Quirks::default(), json!({})).await;
    let secret = site.api.get("v1", "Secret", &site.namespace, "demo-kubeconfig").await.unwrap();
    let user = who_am_i(&serde_saphyr::from_str(&fixtures::secret_text(&secret, "value")).unwrap()).await;
    assert_eq!(
        (&user["username"], &user["groups"][0]),
        (&json!("kubernetes-admin"), &json!("system:masters"))
    );

    let secret = site.api.get("v1", "Secret", &site.namespace, "demo-talosconfig").await.unwrap();
    let foreign = stand_in::Authority::generate().talosconfig();
    site.api.patch(&secret, json!({"stringData": {"talosconfig": foreign}})).await;
    expect(site.api, &site.tcp, "EtcdClusterHealthyCondition", "certificate").await;
}

/// Asks the API server, with nothing but the kubeconfig.
async fn who_am_i(kubeconfig: &Value) -> Value {
    let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let pem = |data: &Value| BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap();
    let certificate = |data| CertificateDer::from_pem_slice(&pem(data)).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate(&cluster["certificate-authority-data"])).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&pem(&user["client-key-data"])).unwrap();
    let tls =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let tls = tls.with_client_auth_cert(vec![certificate(&user["client-certificate-data"])], key).unwrap();

    let server = cluster["server"].as_str().unwrap().strip_prefix("https://").unwrap();
    let stream = TcpStream::connect(server).await.unwrap();
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(tls)).connect("127.0.0.1".try_into().unwrap(), stream);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream.await.unwrap())).await.unwrap();
    tokio::spawn(connection);
    let request =
        http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews").header("host", server);
    let request = request.header("content-type", "application/json").body("{}".to_owned()).unwrap();
    let body = http_body_util::BodyExt::collect(sender.send_request(request).await.unwrap()).await.unwrap();
    serde_json::from_slice::<Value>(&body.to_bytes()).unwrap()["status"]["userInfo"].take()
}
