//! Upstream's map functions. Each test waits until the object is stuck, and then changes only the
//! object that should wake it.

use super::*;

#[tokio::test]
async fn a_kkcluster_wakes_its_kkmachines() {
    let site = Site::start().await;
    let kk_cluster = site.add_kk_cluster(inventory(0)).await;
    for name in ["a", "b"] {
        site.add_worker(name).await;
        site.wait_for("KKMachine", name, "Ready", &["no free host"]).await;
    }
    site.api.patch(&kk_cluster, json!({"spec": inventory(2)})).await;
    for name in ["a", "b"] {
        site.wait_for("KKMachine", name, "Ready", &["InstanceNotReady"]).await;
    }
}

#[tokio::test]
async fn a_kkcluster_wakes_its_kkinstances() {
    let site = Site::start().await;
    let kk_cluster = site.add_kk_cluster(inventory(2)).await;
    for (machine, instance) in [("a", "h0"), ("b", "h1")] {
        site.add_worker(machine).await;
        site.wait_for("KKMachine", machine, "Ready", &[instance, "Secret missing does not exist"]).await;
    }
    site.api.patch(&kk_cluster, json!({"spec": {"nodes": {"auth": {"secret": "absent"}}}})).await;
    for instance in ["h0", "h1"] {
        site.wait_for("KKInstance", instance, "Ready", &["Secret absent does not exist"]).await;
    }
}

#[tokio::test]
async fn a_kkmachine_wakes_the_kkinstance_of_its_instance_id() {
    let site = Site::start().await;
    site.add_kk_cluster(inventory(0)).await;
    let kk_machine = site.add_worker("a").await;
    let spec = json!({"name": "restored", "address": "192.0.2.9", "internalAddress": "192.0.2.9"});
    site.api.create(site.object("KKInstance", "restored", spec)).await;
    site.wait_for("KKInstance", "restored", "Ready", &["no KKMachine"]).await;

    let binding = json!({"providerID": "kk:///demo/restored", "instanceID": "restored"});
    site.api.patch(&kk_machine, json!({"spec": binding})).await;
    site.wait_for("KKInstance", "restored", "Ready", &["NoCredential"]).await;
}
