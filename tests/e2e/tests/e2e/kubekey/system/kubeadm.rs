//! A cluster's whole life, with real kubeadm, kubelet and containerd. The CNI plugins and crictl are
//! stand-ins, so no Pod with a network of its own can start.

use std::fs;

use capstan_testbed::system::{conda, debian};

use super::mirror::{CNI, CRICTL, kubernetes};
use super::*;

const OLD: &str = "v1.34.0";
const NEW: &str = "v1.34.3";
const TOKEN: &str = "abcdef.0123456789abcdef";
const UPGRADE: &str = "kkcluster.infrastructure.cluster.x-k8s.io/in-place-upgrade-version";
const SUCCESS: &str = "echo success > /run/cluster-api/bootstrap-success.complete";
const PHASES: [&str; 3] = ["Bootstrapped", "BinariesReady", "CRIReady"];

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn a_control_plane_and_a_worker_are_provisioned_upgraded_and_cleaned() {
    let mut lab = Lab::start().await;
    let (cp, worker) = tokio::join!(lab.launch("cp"), lab.launch("worker"));
    tokio::join!(prepare_control_plane(&lab), publish_programs(&lab));

    // root logs in with a key, and the other user with a password.
    let keygen = "ssh-keygen -qt ed25519 -N '' -f /root/id; install -D /root/id.pub /root/.ssh/authorized_keys; cat /root/id";
    let key = lab.lxd.sh("cp", keygen).await;
    lab.add_secret("ssh", json!({"password": PASSWORD})).await;
    lab.add_secret("key", json!({"privateKey": key})).await;
    let hosts = json!([
        {"name": "cp", "address": cp, "roles": ["control-plane"], "auth": {"user": "root", "secret": "key"}},
        {"name": "worker", "address": worker, "roles": ["worker"]},
    ]);
    let kk_cluster = lab.site.add_kk_cluster(lab.spec(cp, hosts)).await;

    // The host dies while kubeadm init runs.
    let init =
        format!("echo init >>/root/inits; kubeadm init --config /run/kubeadm/kubeadm.yaml && {SUCCESS}");
    lab.add_boot_data("cp", files("kubeadm.yaml", &init_config(cp)), json!([init])).await;
    let mut machines = vec![lab.site.add_machine("cp", OLD, json!({"roles": ["control-plane"]})).await];
    lab.wait_for_phases("cp", &PHASES).await;
    eventually("kubeadm init to start", async || {
        !lab.lxd.sh("cp", "cat /root/inits || true").await.is_empty()
    })
    .await;
    lab.site.host.restart().await;
    lab.wait_for_job("cp", "cloud-config").await;
    lab.wait_for_phases("cp", &["Provisioned"]).await;
    let (site, lxd) = (&lab.site, &lab.lxd);
    lab.add_secret("demo-kubeconfig", json!({"value": lxd.sh("cp", "cat /etc/kubernetes/admin.conf").await}))
        .await;

    let join = format!("kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml && {SUCCESS}");
    lab.add_boot_data("worker", files("kubeadm-join-config.yaml", &join_config(cp)), json!([join])).await;
    machines.push(site.add_machine("worker", OLD, json!({"roles": ["worker"]})).await);
    lab.wait_for_phases("worker", &PHASES).await;
    lab.wait_for_job("worker", "cloud-config").await;
    lab.wait_for_phases("worker", &["Provisioned"]).await;
    for name in ["cp", "worker"] {
        site.wait_for("KKMachine", name, "Ready", &["True"]).await;
        site.wait_for("KKInstance", name, "NodeHealthy", &["True"]).await;
    }
    assert_eq!(
        nodes(&lab).await,
        format!("cp kk:///demo/cp True {OLD}\nworker kk:///demo/worker True {OLD}\n")
    );
    assert_eq!(lxd.sh("cp", "cat /root/inits").await, "init\n");

    // A Pod that never starts is still one to evict.
    let pod = r#"run tenant --image localhost/none --overrides '{"spec": {"nodeName": "worker", "automountServiceAccountToken": false}}'"#;
    kubectl(&lab, pod).await;
    site.api.patch(&kk_cluster, json!({"metadata": {"annotations": {UPGRADE: NEW}}})).await;
    for name in ["cp", "worker"] {
        lab.wait_for_job(name, &format!("kubeadm-{NEW}")).await;
        site.wait_for("KKInstance", name, "KKInstanceInPlaceUpgraded", &["True"]).await;
    }
    eventually("the Cluster to go on", async || {
        site.api.refresh(&site.cluster).await["spec"]["paused"] == false
    })
    .await;
    assert_eq!(
        nodes(&lab).await,
        format!("cp kk:///demo/cp True {NEW}\nworker kk:///demo/worker True {NEW}\n")
    );
    assert!(lxd.sh("cp", "cat /etc/kubernetes/manifests/*").await.contains(&format!("kube-apiserver:{NEW}")));
    assert_eq!(kubectl(&lab, "get pods -o name").await, "");
    assert!(
        site.api.list(CORE, "Machine", &site.namespace).await.iter().all(|it| it["spec"]["version"] == NEW)
    );

    for machine in machines.iter().rev() {
        site.api.delete(machine).await;
        site.wait_until_gone("KKMachine", name(machine)).await;
        let left = format!(
            "ls -d /etc/kubernetes /var/lib/kubelet /etc/cni/*/* /run/kubeadm /etc/systemd/system/kubelet* 2>/dev/null || true
             cat /proc/[0-9]*/comm 2>/dev/null | grep kube || true
             {NO_JOBS_LEFT}"
        );
        assert_eq!(lxd.sh(name(machine), &left).await, "");
    }
    assert!(site.list("KKInstance").await.is_empty());
    lab.assert_nowhere(&["ecret-for-ssh", TOKEN, key.lines().nth(3).unwrap()]).await;
}

async fn kubectl(lab: &Lab, arguments: &str) -> String {
    lab.lxd.sh("cp", &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}")).await
}

/// A line for each Node. It has a further word if the Node is cordoned.
async fn nodes(lab: &Lab) -> String {
    let fields = r#"{.metadata.name} {.spec.providerID} {.status.conditions[?(@.type=="Ready")].status} {.status.nodeInfo.kubeletVersion}{.spec.unschedulable}"#;
    kubectl(lab, &format!(r#"get nodes -o jsonpath='{{range .items[*]}}{fields}{{"\n"}}{{end}}'"#)).await
}

/// It keeps Debian's containerd, gets the images that it could not pull, and runs etcd as a service.
/// The images of both versions hold the newer programs.
async fn prepare_control_plane(lab: &Lab) {
    debian(&["busybox-static"]);
    let server = conda("kubernetes-server=1.34.3");
    for program in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        lab.push("cp", &server.join(program), "/root/layer/bin/").await;
    }
    lab.push("cp", Path::new("/bin/busybox"), "/root/layer/bin/").await;
    lab.push("cp", &conda("etcd=3.4.16").join("etcd"), "/root/").await;
    lab.lxd.sh("cp", &format!("set -- {OLD} {NEW}\n{}", include_str!("images.sh"))).await;
    lab.lxd.sh("cp", "systemd-run /root/etcd --data-dir /root/etcd-data").await;
}

/// The worker gives up its containerd to the mirror, so that the provider has to install it.
async fn publish_programs(lab: &Lab) {
    for (version, package) in [(OLD, "kubernetes-server=1.34.0"), (NEW, "kubernetes-server=1.34.3")] {
        for program in ["kubeadm", "kubelet"] {
            lab.mirror
                .publish(&kubernetes(version, program), fs::read(conda(package).join(program)).unwrap());
        }
    }
    let kubectl = bytes::Bytes::from(fs::read(conda("kubernetes-client=1.34.3").join("kubectl")).unwrap());
    for version in [OLD, NEW] {
        lab.mirror.publish(&kubernetes(version, "kubectl"), kubectl.clone());
    }
    lab.publish_archive("worker", CNI, &["loopback"]).await;
    lab.publish_archive("worker", CRICTL, &["crictl"]).await;

    let take = "systemctl disable --now containerd
        tar -C /usr -cf - bin/containerd bin/containerd-shim-runc-v2 | gzip -1 >/root/containerd
        cp /usr/sbin/runc /root/runc
        dpkg --purge containerd runc";
    lab.lxd.sh("worker", take).await;
    let containerd = "/containerd/containerd/releases/download/v1.6.4/containerd-1.6.4-linux-amd64.tar.gz";
    lab.publish_from("worker", "/root/containerd", containerd).await;
    lab.publish_from("worker", "/root/runc", "/opencontainers/runc/releases/download/v1.1.1/runc.amd64")
        .await;
}

/// As kubeadm's bootstrap provider writes them, and the network config without which no Node is Ready.
fn files(config_name: &str, documents: &[Value]) -> Value {
    let config: String = documents.iter().map(|document| format!("---\n{}", yaml(document))).collect();
    let network = json!({"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]});
    json!([
        {"path": format!("/run/kubeadm/{config_name}"), "owner": "root:root", "permissions": "0640", "content": config},
        {"path": "/run/cluster-api/placeholder", "content": ""},
        {"path": "/etc/cni/net.d/10-none.conflist", "content": network.to_string()},
    ])
}

fn yaml(document: &Value) -> String {
    document.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

fn init_config(address: Ipv4Addr) -> [Value; 3] {
    let flag = |name, value| json!({"extraArgs": [{"name": name, "value": value}]});
    [
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "InitConfiguration",
            "bootstrapTokens": [{"token": TOKEN}],
            "localAPIEndpoint": {"advertiseAddress": address},
            "nodeRegistration": {"imagePullPolicy": "Never"},
            "skipPhases": ["addon"],
            "timeouts": {"controlPlaneComponentHealthCheck": "9m", "kubernetesAPICall": "5m"},
        }),
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "kubernetesVersion": OLD,
            "imageRepository": "localhost",
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"external": {"endpoints": ["http://127.0.0.1:2379"]}},
            // This etcd sends no progress notices.
            "apiServer": flag("feature-gates", "WatchList=false"),
            "controllerManager": flag("leader-elect", "false"),
            "scheduler": flag("leader-elect", "false"),
        }),
        json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": {"KubeletInUserNamespace": true},
            "cgroupDriver": "cgroupfs",
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": ["none"],
            "failSwapOn": false,
            // The disk is that of the machine which runs the tests.
            "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            "imageGCHighThresholdPercent": 100,
        }),
    ]
}

fn join_config(control_plane: Ipv4Addr) -> [Value; 1] {
    let discovery = json!({"apiServerEndpoint": format!("{control_plane}:6443"), "token": TOKEN, "unsafeSkipCAVerification": true});
    [
        json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "JoinConfiguration", "discovery": {"bootstrapToken": discovery}}),
    ]
}
