//! What passes, faults and rollouts leave in the metrics.

use std::collections::BTreeSet;
use std::fs;

use capstan_testbed::{Wasm, eventually};
use serde_json::json;

use super::manifests::deploy;
use super::scrape::{Metrics, observed};
use crate::host::stage::*;

/// A leader that has had a pass of each sort, so that it shows every metric.
pub async fn busy_stage() -> Stage {
    let plane = capstan_testbed::ControlPlane::shared().await;
    let stage = Stage::on(plane, |host, namespace| {
        let host = observed(host).namespace(namespace).arg("--leader-elect");
        host.arg(format!("--leader-elect-resource-namespace={namespace}"))
    })
    .await;
    let elsewhere = with(config_map("m"), json!({"namespace": "elsewhere"}));
    stage.run_once("denied", json!([step("get", [elsewhere])])).await;
    stage.script("trap", json!([step("panic", [json!("no")])])).await;
    stage.script("greedy", json!([step("allocate", [json!(1024)])])).await;
    let later = json!({"steps": [], "result": {"outcome": "again", "afterMs": 500_000}});
    stage.api.create(stage.object("Script", "later", later)).await;
    for selector in [
        "capstan_plugin_faults_total reason=trap",
        "capstan_plugin_faults_total reason=memory",
        "controller_runtime_reconcile_total result=success",
        "controller_runtime_reconcile_total result=requeue_after",
    ] {
        Metrics::reaching(&stage.host, selector, 1.0).await;
    }
    stage
}

#[tokio::test]
async fn passes_are_counted_under_controller_runtimes_names_until_the_plugin_is_removed() {
    let stage = busy_stage().await;
    let metrics = Metrics::reaching(&stage.host, "capstan_plugin_failing_objects plugin=scripted", 2.0).await;
    let of = |name: &str| metrics.sum(&format!("{name} controller=script plugin=scripted")).unwrap();
    let failures = of("controller_runtime_reconcile_errors_total");
    assert_eq!(failures, of("capstan_plugin_faults_total"));
    assert_eq!(failures, of("controller_runtime_reconcile_total result=error"));
    assert_eq!(
        of("controller_runtime_reconcile_panics_total"),
        of("capstan_plugin_faults_total reason=trap")
    );
    assert_eq!(of("capstan_plugin_denials_total"), 1.0);
    assert_eq!(of("controller_runtime_max_concurrent_reconciles"), 16.0);
    for name in [
        "controller_runtime_reconcile_time_seconds_count",
        "workqueue_adds_total name=script",
        "workqueue_queue_duration_seconds_count",
        "capstan_plugin_pass_memory_bytes_count",
    ] {
        assert!(of(name) >= 4.0, "{name}");
    }
    assert!(of("capstan_plugin_cpu_seconds_total") > 0.0);
    assert_eq!(metrics.sum("capstan_plugin_objects"), Some(4.0));
    assert_eq!(metrics.sum("leader_election_master_status name=capstan"), Some(1.0));
    let server = stage.proxy.url().trim_start_matches("http://");
    assert!(
        metrics.sum(&format!("rest_client_requests_total code=200 method=PATCH host={server}")) >= Some(2.0)
    );
    assert!(metrics.sum("process_resident_memory_bytes") > Some(1e6));
    let age = jiff::Timestamp::now().as_second() as f64 - metrics.sum("process_start_time_seconds").unwrap();
    assert!((-60.0..3600.0).contains(&age), "{age}");

    fs::remove_file(stage.host.plugins_dir().join("scripted.wasm")).unwrap();
    eventually("its series to go", async || !Metrics::of(&stage.host).await.0.contains("scripted")).await;
}

#[tokio::test]
async fn a_suspended_plugins_objects_wait_in_the_queue_and_then_leave_it() {
    let stage =
        Stage::with(|host| observed(host).file("scripted.yaml", document(json!({"suspend": true})))).await;
    for name in ["a", "b", "c"] {
        stage.script(name, json!([])).await;
    }
    let metrics = Metrics::reaching(&stage.host, "workqueue_depth", 3.0).await;
    assert_eq!(
        [metrics.sum("workqueue_depth"), metrics.sum("capstan_plugin_suspended")],
        [Some(3.0), Some(1.0)]
    );
    assert_eq!(metrics.sum("controller_runtime_reconcile_total"), Some(0.0));

    stage.host.put("scripted.yaml", document(json!({})));
    eventually("an idle queue", async || {
        let metrics = Metrics::of(&stage.host).await;
        metrics.sum("controller_runtime_reconcile_total") >= Some(3.0)
            && [metrics.sum("workqueue_depth"), metrics.sum("controller_runtime_active_workers")]
                == [Some(0.0); 2]
    })
    .await;
}

#[tokio::test]
async fn a_rejected_version_is_counted_and_the_serving_one_is_named() {
    let stage = Stage::with(observed).await;
    stage.script("picky", json!([with(step("panic", [json!("no")]), json!({"only": "b"}))])).await;
    stage.settle().await;
    let next = Wasm::built("scripted").patched("variant:a", "variant:b").compiled().await;
    stage.host.put("scripted.wasm", next.bytes());
    let metrics = Metrics::reaching(&stage.host, "capstan_plugin_rollouts_total step=rejected", 1.0).await;
    assert_eq!(metrics.sum("capstan_plugin_rollouts_total step=started"), Some(1.0));
    let digest = Wasm::built("scripted").digest();
    assert_eq!(
        metrics.sum(&format!("capstan_plugin_info role=serving version=1.0.0+a digest={digest}")),
        Some(1.0)
    );
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_use_only_metrics_that_a_host_has() {
    let stage = busy_stage().await;
    let metrics = Metrics::of(&stage.host).await;
    let families = ["capstan_", "controller_runtime_", "workqueue_", "process_", "rest_client_", "leader_"];
    for file in ["monitoring/dashboard.json", "monitoring/alerts.yaml"] {
        let text = fs::read_to_string(deploy().join(file)).unwrap();
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: BTreeSet<_> =
            words.filter(|word| families.iter().any(|it| word.starts_with(it))).collect();
        assert!(names.len() > 10, "{file}");
        names.iter().for_each(|name| assert!(metrics.sum(name).is_some(), "{file} uses {name}"));
    }
}
