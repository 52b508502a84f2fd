//! With the real cloud-init and haproxy.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

fn debian() -> Value {
    json!({"image": {"name": "debian"}, "config": {"security.nesting": "true"}})
}

/// The servers that the running haproxy lists on its statistics page.
async fn servers(statistics: &Relay) -> Vec<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, statistics.port())).await.unwrap();
    let mut page = String::new();
    // During a reload the page may not come, and the caller asks again.
    let _ = stream.write_all(b"GET /stats;csv HTTP/1.0\r\n\r\n").await;
    let _ = stream.read_to_string(&mut page).await;
    let names = page.lines().filter_map(|line| line.strip_prefix("kube-apiservers,")?.split(',').next());
    names.filter(|name| *name != "BACKEND").map(Into::into).collect()
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn cloud_init_runs_the_bootstrap_data_and_its_failure_is_reported() {
    let real = Real::start(&[Image::Debian], json!({"nodePatch": false})).await;
    let Real { site, lxd, .. } = &real;
    site.lxc_cluster(json!({"external": {}})).await;

    let data = "#cloud-config\nruncmd:\n- until [ -e /go ]; do sleep 0.5; done\n- hostname >/ran\n";
    let good = site.machine("good", debian(), data).await;
    site.expect_message(&good, "cloud-init is running").await;
    let id = real.config("good", "volatile.cloud-init.instance-id").await;
    assert!(!id.is_empty());
    assert_eq!(real.config("good", "cloud-init.user-data").await, data.trim());
    let bad = site.machine("bad", debian(), "#cloud-config\nruncmd: [exit 3]\n").await;

    lxd.sh("good", "touch /go").await;
    let ready = site.expect(&good, "True").await;
    assert_eq!(fixtures::condition(&ready, "BootstrapSucceeded").unwrap()["status"], "True");
    assert_eq!(lxd.sh("good", "cat /ran").await, "good\n");
    assert_eq!(real.config("good", "cloud-init.user-data").await, "");
    assert_eq!(real.config("good", "volatile.cloud-init.instance-id").await, id);

    let failed = site.expect(&bad, "BootstrapFailed").await;
    assert!(failed["spec"]["providerID"].is_null());
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn haproxy_follows_the_control_planes_members() {
    let real = Real::start(&[Image::Debian, Image::Busybox], json!({"nodePatch": false})).await;
    let Real { site, lxd, .. } = &real;
    lxd.lxc(&["profile", "create", "nesting"]).await;
    lxd.lxc(&["profile", "set", "nesting", "security.nesting=true"]).await;
    let spec = json!({"image": {"name": "debian"}, "profiles": ["default", "nesting"]});
    let cluster = site.lxc_cluster(json!({"lxc": {"instanceSpec": spec}})).await;
    let endpoint = site.expect(&cluster, "True").await["spec"]["controlPlaneEndpoint"].take();
    let address = lxd.address(&real.names().await[0]).await.unwrap();
    assert_eq!(endpoint, json!({"host": address, "port": 6443}));
    let statistics = lxd.forward((address, 8404)).await;
    let expect_servers = async |names: &[&str]| {
        eventually(format!("haproxy to have {names:?}"), async || servers(&statistics).await == names).await
    };

    let machines =
        [site.plain_machine("cp-0").await, site.plain_machine("cp-1").await, site.plain_machine("w").await];
    for machine in &machines {
        site.expect(machine, "True").await;
    }
    expect_servers(&["cp-0", "cp-1"]).await;
    site.remove(&machines[0]).await;
    expect_servers(&["cp-1"]).await;

    site.api.delete(&cluster).await;
    for machine in &machines[1..] {
        site.remove(machine).await;
    }
    eventually("the LXCCluster to go", async || site.is_gone(&cluster).await).await;
    assert!(real.names().await.is_empty());
}
