//! How long serving pauses at a swap: the longest gap between finished passes under a steady load.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::{Bench, TEST_API, between, size, summary, swap};

const LOAD: &str = "scripted";
const OBJECTS: u64 = 40;
const SWAPS: usize = 11;
/// How far before and after the moment of the swap a gap counts as the swap's.
const MARGIN: Duration = Duration::from_millis(25);
const MILLISECOND: Duration = Duration::from_millis(1);

pub async fn measure(bench: &Bench) {
    println!("The longest gap between finished passes, in ms: median / worst of {SWAPS} swaps\n");
    println!("| Swapped | Passes/s | At the swap | No swap | Whole rollout | No rollout |");
    println!("|---|---|---|---|---|---|");
    for plugin in [LOAD, "rke2"] {
        for compiled in [true, false] {
            let role = if plugin == LOAD { "The busy plugin" } else { "RKE2 beside it" };
            let cache = if compiled { "compiled before" } else { "never compiled" };
            let cells = scenario(bench, plugin, compiled).await;
            println!("| {role} ({}), {cache} | {} |", size(plugin), cells.join(" | "));
        }
    }
}

async fn scenario(bench: &Bench, plugin: &str, compiled: bool) -> Vec<String> {
    let versions = bench.versions(plugin, compiled, SWAPS).await;
    let mut plugins = vec![LOAD, plugin];
    plugins.dedup();
    let (host, namespace) = bench.host(&plugins).await;

    // Passes that ask to run again send no request, so the gaps are the host's and not the API
    // server's. Unequal periods keep them from falling due together.
    let api = bench.plane.api();
    api.wait_until_served(TEST_API, "Script").await;
    for index in 0..OBJECTS {
        let metadata = json!({"namespace": namespace, "name": format!("load-{index}")});
        let spec = json!({"result": {"outcome": "again", "afterMs": 10 + index / 2}});
        api.create(json!({"apiVersion": TEST_API, "kind": "Script", "metadata": metadata, "spec": spec}))
            .await;
    }
    tokio::time::sleep(Duration::from_secs(1)).await;

    // Each rollout is followed by as long a time without one, as its baseline.
    let mut swaps = Vec::new();
    for version in &versions {
        let swap = swap(&host, plugin, version).await;
        tokio::time::sleep(MARGIN * 2).await;
        let shift = between(swap.landed, SystemTime::now());
        tokio::time::sleep(between(swap.landed, swap.finished) + MARGIN * 2).await;
        swaps.push((swap, shift));
    }
    host.kill();
    host.wait_for_exit().await;

    let lines = host.logs();
    let mut passes: Vec<_> =
        lines.iter().filter(|line| line.message() == "pass finished").map(|line| line.time()).collect();
    passes.sort();
    let rate = passes.len() as f64 / between(passes[0], passes[passes.len() - 1]).as_secs_f64();
    let mut columns: [Vec<Duration>; 4] = Default::default();
    for (swap, shift) in swaps {
        let (moment, whole) = (swap.live - MARGIN..swap.live + MARGIN, swap.landed..swap.finished + MARGIN);
        let later = |window: &Range<SystemTime>| window.start + shift..window.end + shift;
        let windows = [moment.clone(), later(&moment), whole.clone(), later(&whole)];
        for (column, window) in columns.iter_mut().zip(windows) {
            column.push(longest_gap(&passes, window));
        }
    }
    [format!("{rate:.0}")].into_iter().chain(columns.map(|gaps| summary(gaps, MILLISECOND, 1))).collect()
}

/// A gap that reaches into the window counts in full.
fn longest_gap(passes: &[SystemTime], window: Range<SystemTime>) -> Duration {
    assert!(passes.last() > Some(&window.end), "the load stopped before the measurement did");
    let gaps = passes.windows(2).filter(|pair| pair[1] > window.start && pair[0] < window.end);
    gaps.map(|pair| between(pair[0], pair[1])).max().unwrap_or_default()
}
