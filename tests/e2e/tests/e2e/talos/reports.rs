//! What users have reported of upstream.

use std::sync::atomic::Ordering::SeqCst;

use super::machines::add_conditions;
use super::*;

const ETCD_HEALTHY: &str = "EtcdClusterHealthyCondition";

#[tokio::test]
async fn a_restart_during_a_one_replica_rollout_still_removes_the_old_machine() {
    let mut site = Site::start(1, Quirks::default(), json!({})).await;
    let old = site.oldest();
    site.fleet.withholds_leave_reply.store(true, SeqCst);
    site.change(json!({"version": "v1.33.1"})).await;
    eventually("the old member to leave", async || site.fleet.changes().len() > 1).await;
    site.host.kill();
    assert!(site.machine(&old).await.is_some());

    site.fleet.withholds_leave_reply.store(false, SeqCst);
    site.host.restart().await;
    site.converge().await;
    assert!(site.machine(&old).await.is_none());
    assert_eq!(site.fleet.changes().iter().filter(|call| call.starts_with("Bootstrap")).count(), 1);
}

#[tokio::test]
async fn a_dead_member_of_three_is_replaced_and_does_not_block_its_own_removal() {
    let site = Site::start(3, Quirks::default(), json!({"remediation": true, "graceSeconds": 2})).await;
    let marked = site.fleet.voters()[0].clone();
    marked.power_off();
    let marks = [
        ("HealthCheckSucceeded", "False", "UnhealthyNode"),
        ("OwnerRemediated", "False", "WaitingForRemediation"),
    ];
    eventually("the Machine to be marked", async || {
        add_conditions(site.api, &site.machine(&marked.machine).await.unwrap(), &marks).await.is_ok()
    })
    .await;
    eventually("the marked Machine to go", async || site.machine(&marked.machine).await.is_none()).await;
    site.converge().await;

    // Nothing marks this one, and it is the newest, so only its death puts it first in a scale-down.
    let dead = site.fleet.voters()[2].clone();
    dead.power_off();
    expect(site.api, &site.tcp, ETCD_HEALTHY, &dead.machine).await;
    site.change(json!({"replicas": 1})).await;
    site.converge().await;
    let mut changes = site.fleet.changes();
    changes.dedup();
    assert_eq!(changes[1..3], [format!("Remove {}", marked.machine), format!("Remove {}", dead.machine)]);
}

#[tokio::test]
async fn a_virtual_ip_among_a_machine_s_addresses_does_not_hang_a_scale_down() {
    let site = Site::start(3, Quirks { lists_virtual_ip: true, ..Quirks::default() }, json!({})).await;
    let [holder, _, newest] = [0, 1, 2].map(|index| site.fleet.voters()[index].machine.clone());
    let listed = site.machine(&holder).await.unwrap();
    assert_eq!(listed["status"]["addresses"][0]["address"], site.fleet.virtual_ip().to_string());
    site.change(json!({"replicas": 1})).await;
    site.converge().await;
    assert_eq!(site.oldest(), newest);
}

#[tokio::test]
async fn hostnames_that_match_no_machine_remove_nobody() {
    let quirks = Quirks { has_odd_hostnames: true, ..Quirks::default() };
    let site = Site::start(3, quirks, json!({"graceSeconds": 1})).await;

    // So far the peer addresses told who is who. Now nothing does, and one member looks abandoned too.
    for node in site.fleet.voters() {
        let addresses =
            json!([{"type": "ExternalIP", "address": site.fleet.external_address(&node).to_string()}]);
        site.api
            .patch_status(&site.machine(&node.machine).await.unwrap(), json!({"addresses": addresses}))
            .await;
    }
    site.fleet.voters()[2].power_off();
    expect(site.api, &site.tcp, "EtcdMembersAccountedFor", "is down").await;
    let passes = site.host.passes(&site.namespace, "demo-cp");
    eventually("passes beyond the grace", async || site.host.passes(&site.namespace, "demo-cp") > passes + 6)
        .await;

    expect(site.api, &site.tcp, ETCD_HEALTHY, "matches no Machine").await;
    assert_eq!((site.fleet.changes().len(), site.list(CORE, "Machine").await.len()), (1, 3));
}
