//! One host, on which everything goes wrong in turn. Its Kubernetes programs are stand-ins.

use capstan_testbed::sha256;

use super::mirror::kubernetes;
use super::stand_ins::VERSION;
use super::*;

const AWKWARD: &str = "$HOME `id` $(id) 'single' \"double\" \\n {{ jinja }} é\nEOF\n%s no final newline";
const WRONG_PASSWORD: &str = "not-the-$ecret-for-ssh";
const TOKEN: &str = "token-in-the-boot-data";
const ANNOTATIONS: &str = "kkinstance.infrastructure.cluster.x-k8s.io";

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn each_fault_is_named_text_arrives_unchanged_and_a_failed_init_is_not_repeated() {
    let mut lab = Lab::start().await;
    let address = lab.launch("n").await;
    let (site, lxd) = (&lab.site, &lab.lxd);
    let ready = async |texts: &[&str]| site.wait_for("KKInstance", "renamed", "Ready", texts).await;
    lab.publish_stand_ins("n").await;
    let kubelet_sum = format!("{}.sha256", kubernetes(VERSION, "kubelet"));
    lab.mirror.put(&kubelet_sum, sha256(b"another file"));

    let secret = lab.add_secret("ssh", json!({"password": WRONG_PASSWORD})).await;
    lab.add_boot_data("m", files(), commands()).await;
    site.add_kk_cluster(lab.spec(address, json!([{"name": "renamed", "address": address}]))).await;
    let spec = json!({"roles": ["control-plane"], "repository": {"iso": "none", "packages": ["socat"]}});
    let kk_machine = site.add_machine("m", VERSION, spec).await;
    ready(&["AuthenticationFailed"]).await;
    site.wait_for("KKMachine", "m", "Ready", &["the key or the password was refused"]).await;

    site.api.patch(&secret, json!({"stringData": {"password": PASSWORD}})).await;
    let instance = ready(&["GetBinaryFailed", "kubelet v1.34.3 has the wrong checksum"]).await;
    let pinned = instance["metadata"]["annotations"][format!("{ANNOTATIONS}/host-key")].as_str().unwrap();
    assert!(lxd.sh("n", "[ ! -e /usr/local/bin/kubelet ]; cat /etc/ssh/*.pub").await.contains(pinned));
    let hosts = lxd.sh("n", "id kube >/dev/null; hostname; cat /etc/hosts").await;
    assert!(hosts.starts_with("renamed\n") && hosts.contains(&format!("{address} renamed.demo renamed\n")));

    // The login's shell ends the sshd process that started it.
    let profile = format!("/home/{USER}/.bashrc");
    lxd.sh("n", &format!("echo 'kill -KILL $PPID' >{profile}")).await;
    ready(&["ConnectionLost"]).await;
    lxd.sh("n", "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh").await;
    ready(&["HostKeyChanged"]).await;
    lxd.sh("n", &format!("rm {profile}")).await;

    lab.publish_stand_ins("n").await;
    site.api
        .patch(&instance, json!({"metadata": {"annotations": {format!("{ANNOTATIONS}/host-key"): null}}}))
        .await;
    ready(&["RunCloudConfigFailed", "status 1 at entry 4 of runcmd"]).await;
    for path in ["'/etc/a $dir/it'\\''s'", "/root/argument", "/root/quoted"] {
        assert_eq!(lxd.sh("n", &format!("cat {path}")).await, AWKWARD, "{path}");
    }
    assert_eq!(
        lxd.sh("n", "stat -c '%a %U' /etc/a*dir/*; od -An -tx1 /root/binary").await,
        "640 kube\n 00 01 ff\n"
    );

    lxd.sh("n", "touch /root/go").await;
    ready(&["RunCloudConfigFailed", "entry 5 of runcmd (kubeadm init)", "never run again"]).await;
    site.api.patch_status(&instance, json!({"conditions": null, "instanceState": null})).await;
    lab.site.host.restart().await;
    let (site, lxd) = (&lab.site, &lab.lxd);
    site.wait_for("KKInstance", "renamed", "Ready", &["never run again"]).await;
    let calls = format!("once\nkubeadm init --ignore-preflight-errors=all --token {TOKEN}\n");
    assert_eq!(lxd.sh("n", "cat /root/calls").await, calls);

    lxd.lxc(&["stop", "--force", "n"]).await;
    site.api.delete(&kk_machine).await;
    let skip = format!("{ANNOTATIONS}/skip-cleanup");
    site.wait_for("KKMachine", "m", "Ready", &["Deleting", &skip]).await;
    site.api.patch(&kk_machine, json!({"metadata": {"annotations": {skip: ""}}})).await;
    site.wait_until_gone("KKMachine", "m").await;
    lab.assert_nowhere(&["ecret-for-ssh", TOKEN]).await;
}

fn files() -> Value {
    json!([
        {"path": "/etc/a $dir/it's", "content": AWKWARD, "permissions": "0640", "owner": "kube"},
        {"path": "/root/binary", "content": "AAH/", "encoding": "base64"},
    ])
}

fn commands() -> Value {
    json!([
        ["sh", "-c", "printf %s \"$0\" >/root/argument", AWKWARD],
        format!("printf %s '{}' >/root/quoted", AWKWARD.replace('\'', r"'\''")),
        "echo once >>/root/calls",
        format!("echo {TOKEN}; [ -e /root/go ]"),
        format!("kubeadm init --token {TOKEN}"),
    ])
}
