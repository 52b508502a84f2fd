//! What the provider installs, writes and warns about.

use base64::prelude::{BASE64_STANDARD, Engine};
use capstan_testbed::StandIn;
use capstan_testbed::fixtures::{CLUSTER_LABEL, condition};

use super::*;

#[tokio::test]
async fn the_plugins_own_crd_is_installed_with_the_contract_and_clusterctl_labels() {
    let site = Site::start().await;

    let name = "etcdadmconfigs.bootstrap.cluster.x-k8s.io";
    let crd = site.api.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name).await.unwrap();

    let labels = &crd["metadata"]["labels"];
    assert_eq!(labels["cluster.x-k8s.io/v1beta2"], "v1beta1");
    assert!(labels["clusterctl.cluster.x-k8s.io"].is_string(), "{labels}");
    let cluster = fixtures::cluster(&site.namespace, "demo");
    let unknown_format =
        fixtures::config(&cluster, ETCDADM, "EtcdadmConfig", "bad", json!({"format": "ignition"}));
    let refusal = format!("{:#}", site.api.try_create(unknown_format).await.unwrap_err());
    assert!(refusal.contains("spec.format"), "{refusal}");
}

#[tokio::test]
async fn three_members_get_data_that_the_stand_in_core_passes_on_to_their_machines() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    let _core = StandIn::with_managed_etcd(api, &site.namespace);
    let mut members = Vec::new();
    for name in ["etcd-0", "etcd-1", "etcd-2"] {
        let config = api.create(fixtures::etcdadm_config(&cluster, name)).await;
        members.push(Member { machine: api.create(fixtures::machine(&cluster, &config)).await, config });
    }

    let mut joiners = 0;
    for member in &members {
        let named = async || {
            api.refresh(&member.machine).await["spec"]["bootstrap"]["dataSecretName"] == member.name()
        };
        eventually("the Machine to name its data", named).await;
        let config = api.refresh(&member.config).await;
        assert_eq!(config["status"]["initialization"]["dataSecretCreated"], true);
        assert_eq!(condition(&config, "Ready").unwrap()["status"], "True");
        let secret = site.get("Secret", member.name()).await.unwrap();
        assert_eq!(secret["type"], "cluster.x-k8s.io/secret");
        assert_eq!(secret["metadata"]["labels"][CLUSTER_LABEL], "demo");
        assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], config["metadata"]["uid"]);
        joiners += usize::from(is_join(&fixtures::secret_text(&secret, "value")));
    }

    assert_eq!((site.would_be_founders().len(), joiners), (1, 2));
    let ca = site.get("Secret", "demo-managed-etcd").await.unwrap();
    let key = fixtures::secret_text(&ca, "tls.key");
    let forms = [key.lines().nth(2).unwrap(), &ca["data"]["tls.key"].as_str().unwrap()[100..160]];
    assert!(!site.host.logs().iter().any(|line| forms.iter().any(|form| line.text.contains(form))));
}

#[tokio::test]
async fn bottlerocket_members_init_and_join_with_the_stored_ca() {
    let site = Site::start().await;
    let (api, cluster) = (site.api, site.cluster("demo").await);
    let spec = json!({
        "format": "bottlerocket",
        "cipherSuites": "TLS_AES_128_GCM_SHA256",
        "bottlerocketConfig": {
            "etcdImage": "registry.example:5000/etcd:v3.5.21",
            "bootstrapImage": "registry.example/bootstrap:v1",
            "pauseImage": "registry.example/pause:3.10",
        },
    });
    let arguments = "registry.example:5000/etcd 3.5.21 TLS_AES_128_GCM_SHA256";
    let commands = [
        ("etcd-0", format!("EtcdadmInit {arguments}")),
        ("etcd-1", format!("EtcdadmJoin {arguments} https://192.0.2.10:2379")),
    ];
    let _core = StandIn::with_managed_etcd(api, &site.namespace);

    for (name, command) in commands {
        let config = fixtures::config(&cluster, ETCDADM, "EtcdadmConfig", name, spec.clone());
        let settings = Member::with_config(api, &cluster, config).await.wait_for_data(api).await;

        assert_eq!(setting(&settings, "network", "hostname"), name);
        let user_data = setting(&settings, "host-containers.kubeadm-bootstrap", "user-data");
        let cloud_config = String::from_utf8(BASE64_STANDARD.decode(user_data).unwrap()).unwrap();
        assert_eq!(serde_saphyr::from_str::<Value>(&cloud_config).unwrap()["runcmd"], command);
        let ca = site.get("Secret", "demo-managed-etcd").await.unwrap();
        assert!(holds_ca(&cloud_config, "/var/lib/etcd/pki", &ca));
    }
}

/// A plain string in a table of Bottlerocket's TOML.
fn setting<'a>(toml: &'a str, table: &str, key: &str) -> &'a str {
    let (header, prefix) = (format!("[settings.{table}]"), format!("{key} = "));
    let body = toml.lines().skip_while(|line| *line != header).skip(1);
    let value = body.take_while(|line| !line.starts_with('[')).find_map(|line| line.strip_prefix(&prefix));
    value.unwrap_or_else(|| panic!("no {key} in {header}")).trim_matches('"')
}

#[tokio::test]
async fn each_unsafe_default_raises_a_warning_and_a_safe_config_raises_no_event() {
    let site = Site::start().await;
    let mirror = "mirror.example";
    let specs = [
        (
            "safe",
            json!({"etcdadmBuiltin": true, "registryMirror": {"endpoint": mirror, "caCert": "certificate"}}),
        ),
        ("unchecked-mirror", json!({"etcdadmBuiltin": true, "registryMirror": {"endpoint": mirror}})),
        ("unverified-download", json!({})),
    ];
    for (name, spec) in specs {
        let cluster = site.cluster(name).await;
        let config = fixtures::config(&cluster, ETCDADM, "EtcdadmConfig", name, spec);
        Member::with_config(site.api, &cluster, config).await.wait_for_data(site.api).await;
    }

    let events = eventually("two Events", async || {
        Some(site.api.list("v1", "Event", &site.namespace).await).filter(|events| events.len() >= 2)
    })
    .await;

    assert_eq!(events.len(), 2, "{events:?}");
    for (config, remedy) in
        [("unchecked-mirror", "caCert"), ("unverified-download", "etcdadmInstallCommands")]
    {
        let event = events.iter().find(|event| event["involvedObject"]["name"] == config).expect(config);
        assert_eq!(event["type"], "Warning");
        assert!(event["message"].as_str().unwrap().contains(remedy), "{event}");
    }
}
