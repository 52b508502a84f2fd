//! More KKMachines than hosts, under a host process that keeps being killed.

use std::collections::BTreeSet;
use std::time::Duration;

use capstan_testbed::seed;

use super::*;
use crate::operations::account::DeployedAccount;

const MACHINES: usize = 20;
const HOSTS: usize = 10;
const MOST_WRITES_IN_A_LIFE: usize = 24;

#[tokio::test]
async fn twenty_machines_claim_each_of_ten_hosts_once_and_strand_none_however_the_host_is_killed() {
    let mut random = fastrand::Rng::with_seed(seed());

    let proxy = Proxy::start(ControlPlane::shared().await).await;
    let account = DeployedAccount::through(&proxy).await;
    let mut site = Site::with(proxy, without_timers(), |host| account.runs(host)).await;
    site.host.kill();
    site.add_kk_cluster(inventory(HOSTS)).await;
    for index in 0..MACHINES {
        site.add_worker(&format!("m{index}")).await;
    }

    let (mut kills, mut claims) = (0, BTreeSet::new());
    loop {
        let writes = random.usize(1..=MOST_WRITES_IN_A_LIFE);
        let last_write =
            site.proxy.allow_writes(writes, |write| write.path.contains(&format!("{API}/namespaces/")));
        site.host.restart().await;
        tokio::select! {
            () = last_write.notified() => {}
            _ = bound(&site, MACHINES) => break,
        }
        // Before, while or after the server handles that write.
        tokio::time::sleep(Duration::from_millis(random.u64(..10))).await;
        site.host.kill();
        claims.extend(holders(&site).await);
        kills += 1;
        assert!(kills < 200, "the work does not advance");
    }
    println!("the host was killed {kills} times");
    assert!(kills >= MACHINES * 3 / MOST_WRITES_IN_A_LIFE, "only {kills} kills fell within the work");
    site.proxy.release_requests();

    let winners = bound(&site, MACHINES).await;
    claims.extend(holders(&site).await);
    // A create that lands after its host has died can be a KKMachine's second. That one is given up.
    let finals = holders(&site).await;
    for (host, machine) in claims.difference(&finals) {
        assert!(finals.iter().any(|(_, it)| it == machine), "{machine} lost {host}, and got no other");
    }

    // Each host that is given back goes to one that waits.
    for winner in &winners {
        site.api.delete(winner).await;
    }
    bound(&site, MACHINES - HOSTS).await;
    account.assert_had_every_right(&site.namespace);
}

/// Each KKInstance, and the KKMachine that owns it.
async fn holders(site: &Site) -> BTreeSet<(String, String)> {
    let owner =
        |instance: &Value| instance["metadata"]["ownerReferences"][0]["name"].as_str().unwrap().into();
    site.list("KKInstance").await.iter().map(|instance| (name(instance).into(), owner(instance))).collect()
}

/// Waits until each host has its own KKMachine, bound to it, and the rest know that none is free.
async fn bound(site: &Site, machines: usize) -> Vec<Value> {
    eventually("every host to be bound to its owner", async || {
        let all = site.list("KKMachine").await;
        let (winners, losers): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it["spec"]["instanceID"].is_string());
        let binding =
            |it: &Value| (it["spec"]["instanceID"].as_str().unwrap().to_owned(), name(it).to_owned());
        let hosts: BTreeSet<_> = winners.iter().map(|winner| binding(winner).0).collect();
        assert_eq!(hosts.len(), winners.len(), "two KKMachines are bound to one host");

        let is_over = (winners.len(), losers.len()) == (HOSTS, machines - HOSTS)
            && losers.iter().all(|loser| loser["status"].to_string().contains("no free host"))
            && holders(site).await == winners.iter().map(binding).collect();
        is_over.then_some(winners)
    })
    .await
}
