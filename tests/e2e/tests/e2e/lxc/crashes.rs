//! SIGKILL after each outside call, before its reply arrives.

use std::collections::HashSet;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::mock::address_of;
use super::*;
use crate::operations::account::DeployedAccount;

/// Kills the host at each report, until the state is reached. Gives the calls that it died after.
async fn survive(
    site: &mut Site,
    reports: &mut UnboundedReceiver<String>,
    is_done: impl AsyncFn(&Site) -> bool,
) -> Vec<String> {
    let mut calls = Vec::new();
    loop {
        let report = tokio::select! {
            report = reports.recv() => report,
            () = eventually("the work to end, or a new call", async || is_done(site).await) => return calls,
        };
        site.host.kill();
        calls.extend(report.into_iter().chain(std::iter::from_fn(|| reports.try_recv().ok())));
        site.host.restart().await;
    }
}

#[tokio::test]
async fn killing_the_host_after_each_call_leaves_no_duplicate_and_no_orphan() {
    let (daemon, account) = (MockDaemon::start().await, DeployedAccount::direct().await);
    let mut site =
        Site::with(daemon.identity(), json!({"nodePatch": false}), |host| account.runs(host)).await;
    let (report, mut reports) = unbounded_channel();
    let mut seen = HashSet::new();
    // A pass makes several calls, so one that was survived must be answered the next time. A read is new
    // once; a change is new whenever it leaves the daemon in a new state.
    daemon.withhold_replies(move |mock, call| {
        let state = if call.starts_with("GET") { String::new() } else { mock.state().to_string() };
        seen.insert((call.to_owned(), state)) && report.send(call.to_owned()).is_ok()
    });

    let cluster = site.lxc_cluster(json!({"lxc": {"instanceSpec": {"image": {"name": "haproxy"}}}})).await;
    let machine = site.plain_machine("cp").await;
    let is_ready = async |site: &Site| site.api.refresh(&machine).await["spec"]["providerID"] == "lxc:///cp";
    let mut calls = survive(&mut site, &mut reports, is_ready).await;
    {
        let mock = daemon.mock();
        let (_, balancer) = mock.instances.iter().find(|(name, _)| name.ends_with("-lb")).unwrap();
        assert_eq!(balancer.servers(), [format!("cp {}:6443", address_of("cp"))]);
        assert!(mock.instances["cp"].files.contains_key("/opt/cluster-api/install-kubeadm.sh"));
        assert_eq!((mock.instances.len(), mock.count("POST /instances")), (2, 2));
    }

    for (api_version, kind) in
        [("v1", "Secret"), (CORE, "Machine"), (INFRASTRUCTURE, "LXCMachine"), (INFRASTRUCTURE, "LXCCluster")]
    {
        for object in site.api.list(api_version, kind, &site.namespace).await {
            site.api.delete(&object).await;
        }
    }
    calls.extend(survive(&mut site, &mut reports, async |site| site.is_gone(&cluster).await).await);
    assert!(site.is_gone(&machine).await && site.api.list("v1", "Secret", &site.namespace).await.is_empty());
    let (instances, changes) = {
        let mock = daemon.mock();
        (mock.instances.len(), mock.changes.clone())
    };
    assert_eq!(instances, 0);
    for change in changes {
        assert!(
            calls.iter().any(|call| call.replacen("/1.0", "", 1).starts_with(&change)),
            "no kill after {change}"
        );
    }
    account.assert_had_every_right(&site.namespace);
}
