//! The Talos control plane provider, against a stand-in for Talos whose members are real etcd processes.

mod api;
mod lifecycle;
mod machines;
mod reports;
mod stand_in;
mod with_lxc;

use std::sync::Arc;

use capstan_testbed::fixtures::{self, CORE, condition, name, owned_by};
use capstan_testbed::{Api, ControlPlane, Host, HostBuilder, eventually};
use serde_json::{Value, json};

use self::machines::{Core, Quirks, open_endpoint};
use self::stand_in::Fleet;

const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1alpha3";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1alpha3";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1";
const KIND: &str = "TalosControlPlane";

/// A host with the plugin and these network grants, and the CRDs of the providers around it.
async fn host(plane: &ControlPlane, namespace: &str, network: Value, settings: Value) -> HostBuilder {
    for (api_version, kind) in
        [(BOOTSTRAP, "TalosConfig"), (INFRASTRUCTURE, "BoxMachine"), (INFRASTRUCTURE, "BoxMachineTemplate")]
    {
        let mut crd = fixtures::open_crd(api_version, kind);
        crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": api_version.rsplit('/').next()});
        plane.api().install_crd(crd).await;
    }
    let spec = json!({"grants": {"network": network}, "settings": settings});
    let file = json!({"apiVersion": "capstan.dev/v1alpha1", "kind": "ClusterPlugin", "spec": spec});
    Host::builder(plane).plugin("talos").file("talos.yaml", file.to_string()).namespace(namespace)
}

async fn started(api: &Api, host: HostBuilder) -> Host {
    let host = host.start().await;
    host.wait_for_controller("talos").await;
    api.wait_until_served(CONTROL_PLANE, KIND).await;
    host
}

fn template(cluster: &Value, name: &str) -> Value {
    fixtures::config(
        cluster,
        INFRASTRUCTURE,
        "BoxMachineTemplate",
        name,
        json!({"template": {"spec": {"size": name}}}),
    )
}

fn control_plane(cluster: &Value, template: &Value, replicas: i32) -> Value {
    let spec = json!({
        "replicas": replicas,
        "version": "v1.33.0",
        "infrastructureTemplate": {"apiVersion": template["apiVersion"], "kind": template["kind"], "name": name(template)},
        "controlPlaneConfig": {"controlplane": {"generateType": "controlplane"}},
    });
    owned_by(fixtures::config(cluster, CONTROL_PLANE, KIND, "demo-cp", spec), cluster)
}

/// Waits until a condition's reason or message has this text.
async fn expect(api: &Api, object: &Value, type_: &str, text: &str) {
    eventually(format!("{type_} of {} to say {text:?}", name(object)), async || {
        let object = api.refresh(object).await;
        condition(&object, type_)
            .is_some_and(|it| format!("{}: {}", it["reason"], it["message"]).contains(text))
    })
    .await;
}

/// A control plane with all that it needs around it.
struct Site {
    api: &'static Api,
    namespace: String,
    host: Host,
    fleet: Arc<Fleet>,
    cluster: Value,
    tcp: Value,
}

impl Site {
    async fn start(replicas: i32, quirks: Quirks, settings: Value) -> Self {
        Self::with(replicas, quirks, settings, |host| host).await
    }

    async fn with(
        replicas: i32,
        quirks: Quirks,
        mut settings: Value,
        adjust: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Self {
        let plane = ControlPlane::shared().await;
        let (api, fleet) = (plane.api(), Fleet::start());
        let namespace = api.fresh_namespace().await;
        let port = open_endpoint(fleet.clone(), plane.port()).await;
        let network =
            json!([{"hosts": [fleet.cidr()], "ports": [50000]}, {"hosts": ["127.0.0.1"], "ports": [port]}]);
        (settings["pollSeconds"], settings["healthSeconds"]) = (1.into(), 2.into());
        let host = started(api, adjust(host(plane, &namespace, network, settings).await)).await;

        let (certificate, key) = plane.authority();
        api.create(fixtures::secret(&namespace, "demo-ca", json!({"tls.crt": certificate, "tls.key": key})))
            .await;
        let talosconfig = json!({"talosconfig": fleet.authority.talosconfig()});
        api.create(fixtures::secret(&namespace, "demo-talosconfig", talosconfig)).await;
        let mut cluster = fixtures::cluster(&namespace, "demo");
        cluster["spec"]["controlPlaneEndpoint"] = json!({"host": "127.0.0.1", "port": port});
        let cluster = api.create(cluster).await;
        let template = api.create(template(&cluster, "small")).await;
        let tcp = api.create(control_plane(&cluster, &template, replicas)).await;

        tokio::spawn(
            Core { api: api.clone(), namespace: namespace.clone(), fleet: fleet.clone(), quirks }.run(),
        );
        let site = Self { api, namespace, host, fleet, cluster, tcp };
        site.converge().await;
        site
    }

    async fn change(&self, spec: Value) {
        self.api.patch(&self.tcp, json!({"spec": spec})).await;
    }

    async fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.api.list(api_version, kind, &self.namespace).await
    }

    async fn machine(&self, name: &str) -> Option<Value> {
        self.api.get(CORE, "Machine", &self.namespace, name).await
    }

    /// The Machine of the oldest voter.
    fn oldest(&self) -> String {
        self.fleet.voters()[0].machine.clone()
    }

    /// Waits until the status, the objects and etcd itself all show what the spec asks for.
    async fn converge(&self) {
        let mut most = 0;
        eventually("the control plane to converge", async || {
            let tcp = self.api.refresh(&self.tcp).await;
            let (status, replicas) = (&tcp["status"], tcp["spec"]["replicas"].as_u64().unwrap() as usize);
            let machines = self.list(CORE, "Machine").await.len();
            most = most.max(replicas + 1).max(if most == 0 { machines } else { 0 });
            assert!(machines <= most, "{machines} Machines for {replicas} replicas");
            status["observedGeneration"] == tcp["metadata"]["generation"]
                && condition(&tcp, "Converged").is_some_and(|it| it["status"] == "True")
                && ["replicas", "readyReplicas", "availableReplicas"]
                    .iter()
                    .all(|count| status[count] == replicas)
                && self.fleet.members().await.is_some_and(|members| members.len() == replicas)
                && self.list(BOOTSTRAP, "TalosConfig").await.len() == replicas
                && self.list(INFRASTRUCTURE, "BoxMachine").await.len() == replicas
        })
        .await;
    }
}
