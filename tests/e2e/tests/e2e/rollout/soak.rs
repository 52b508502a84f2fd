//! Fifty swaps during a stream of a thousand new configs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use capstan_testbed::fixtures::ETCDADM;

use super::members::*;
use super::*;

const SWAPS: usize = 50;
const CONFIGS_PER_SWAP: usize = 20;
/// Before this, the host has no reason of its own to renew a watch.
const SHORTEST_WATCH: Duration = Duration::from_secs(300);

/// Replaces the file, and adds members at `pace` meanwhile. Gives how long the rollout took.
async fn swap_under_load(members: &Members, round: usize, version: &Wasm, pace: Duration) -> Duration {
    let (began, position, digest) = (Instant::now(), members.host.log_position(), version.digest());
    members.host.put("etcdadm.wasm", version.bytes());
    let rollout = async {
        let is_end = |line: &LogLine| {
            ["rollout finished", "candidate rejected", "candidate held"].contains(&line.message())
        };
        let line = members.host.wait_for_log_from(position, "the end of a rollout", is_end).await;
        assert_eq!([line.message(), line.field("digest")], ["rollout finished", &digest], "{}", line.text);
        began.elapsed()
    };
    let stream = async {
        for index in 0..CONFIGS_PER_SWAP {
            tokio::time::sleep_until((began + pace * index as u32).into()).await;
            members.add(&format!("m{round}-{index}")).await;
        }
    };
    tokio::join!(rollout, stream).0
}

async fn wait_until_quiet(members: &Members, configs: usize) {
    let queue = json!({"objects": configs, "ready": 0, "running": 0, "backingOff": 0});
    members.host.wait_for_status("etcdadm", "an empty queue", |status| status["queue"] == queue).await;
}

#[tokio::test]
async fn fifty_swaps_during_a_thousand_new_configs_serve_each_once_and_leak_nothing() {
    // Three, because putting the previous file back would only end a rollout.
    let built = Wasm::built("etcdadm");
    let versions =
        [etcdadm_that_masks_the_kubelet().await, built.clone().tagged("third").compiled().await, built];
    // Its own, so that the load does not slow the tests that run beside it.
    let plane = ControlPlane::start().await;
    let started = Instant::now();
    let members = Members::found(&plane, json!({"rollout": {"armedFor": "50ms"}})).await;
    members.wait_until_ready(&members.add("first-joiner").await).await;
    let requests_before = members.proxy.requests().len();

    let mut pace = Duration::from_millis(20);
    #[cfg(target_os = "linux")]
    let mut level = None;
    for (round, version) in versions.iter().cycle().take(SWAPS).enumerate() {
        // The stream keeps step with the swaps, however fast the machine is.
        pace = swap_under_load(&members, round, version, pace).await / CONFIGS_PER_SWAP as u32 * 9 / 10;
        // By now each version has served, and the host's bounded stores of passes are full.
        #[cfg(target_os = "linux")]
        if round == 4 {
            wait_until_quiet(&members, 2 + (round + 1) * CONFIGS_PER_SWAP).await;
            level = Some(resources::Usage::of(&members.host));
        }
    }
    wait_until_quiet(&members, 2 + SWAPS * CONFIGS_PER_SWAP).await;
    let configs = eventually("every config to be ready", async || {
        let configs = members.api.list(ETCDADM, "EtcdadmConfig", &members.namespace).await;
        configs.iter().all(|config| config["status"]["ready"] == true).then_some(configs)
    })
    .await;

    let requests = members.proxy.requests();
    let mut data_writes = BTreeMap::new();
    let mut commands = BTreeSet::new();
    for write in requests.iter().filter(|request| request.body["data"]["value"].is_string()) {
        let member = write.body["metadata"]["name"].as_str().or(write.path.rsplit('/').next()).unwrap();
        *data_writes.entry(member).or_insert(0) += 1;
        commands.insert(fixtures::secret_text(&write.body, "value").contains("systemctl mask"));
    }
    assert_eq!(data_writes, configs.iter().map(|config| (name(config), 1)).collect());
    assert_eq!(commands.len(), 2, "the stream was served by one version only");

    let is_list = |request: &&Request| {
        let collections = [
            "/etcdadmconfigs",
            "/machines",
            "/clusters",
            "/secrets",
            "/configmaps",
            "/customresourcedefinitions",
        ];
        !request.is_write() && collections.iter().any(|collection| request.path.ends_with(collection))
    };
    let (watches, lists): (Vec<_>, Vec<_>) =
        requests[requests_before..].iter().filter(is_list).partition(|it| it.is_watch());
    let open_watches = requests[..requests_before].iter().filter(|request| request.is_watch()).count();
    let renewals = open_watches * (started.elapsed().as_secs() / SHORTEST_WATCH.as_secs()) as usize;
    assert!(lists.is_empty() && watches.len() <= renewals, "{lists:#?} {watches:#?}");

    #[cfg(target_os = "linux")]
    resources::assert_back_at(level.unwrap(), &members.host).await;
}

#[cfg(target_os = "linux")]
mod resources {
    use std::fs;

    use capstan_testbed::{Host, eventually};

    #[derive(Clone, Copy, Debug)]
    pub struct Usage {
        resident_mib: usize,
        mappings: usize,
        /// Each loaded version has one.
        executable_mappings: usize,
        files: usize,
        sockets: usize,
    }

    impl Usage {
        pub fn of(host: &Host) -> Self {
            let process = format!("/proc/{}", host.pid());
            let read = |file| fs::read_to_string(format!("{process}/{file}")).unwrap();
            let (maps, status) = (read("maps"), read("status"));
            let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
            let handles = fs::read_dir(format!("{process}/fd")).unwrap();
            let (sockets, files): (Vec<_>, Vec<_>) = handles
                .filter_map(|handle| fs::read_link(handle.ok()?.path()).ok())
                .partition(|target| target.to_string_lossy().starts_with("socket:"));
            Self {
                resident_mib: resident.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10,
                mappings: maps.lines().count(),
                executable_mappings: maps.lines().filter(|line| line.contains(" r-x")).count(),
                files: files.len(),
                sockets: sockets.len(),
            }
        }
    }

    /// The margins allow for 900 more configs, and for a burst that touches more instance slots and
    /// connections. Keeping each version would cost 45 times its several MiB of code.
    pub async fn assert_back_at(level: Usage, host: &Host) {
        let is_let_go =
            |now: &Usage| now.executable_mappings <= level.executable_mappings && now.files <= level.files;
        let what = format!("code and files to return from {:?} to {level:?}", Usage::of(host));
        let now = eventually(what, async || Some(Usage::of(host)).filter(is_let_go)).await;
        println!("after 5 swaps: {level:?}\nafter 50 swaps: {now:?}");
        assert!(now.resident_mib <= level.resident_mib + 64);
        assert!(now.mappings <= level.mappings + 150);
        assert!(now.sockets <= level.sockets + 20);
    }
}
