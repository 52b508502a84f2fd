//! Prometheus's own checks, on the metrics, the alerts and the dashboard's queries.

use std::fs;
use std::process::Command;

use capstan_testbed::system::{debian, run};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::operations::manifests::deploy;
use crate::operations::metrics::busy_stage;
use crate::operations::scrape::Metrics;

fn promtool(args: [&str; 2]) -> Command {
    debian(&["prometheus"]);
    let mut command = Command::new("promtool");
    command.args(args);
    command
}

fn file_of(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn the_metrics_pass_its_lint() {
    let stage = busy_stage().await;
    let page = file_of(&Metrics::of(&stage.host).await.0);
    run(promtool(["check", "metrics"]).stdin(page.reopen().unwrap()));
}

#[test]
#[ignore = "a system test: cargo xtask test --system"]
fn the_dashboards_queries_parse() {
    let dashboard = fs::read_to_string(deploy().join("monitoring/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let rule = |panel: &Value| json!({"record": format!("panel:{}", panel["id"]), "expr": panel["targets"][0]["expr"]});
    let rules = json!({"groups": [{"name": "panels", "rules": panels.iter().map(rule).collect::<Vec<_>>()}]});
    let printed = run(promtool(["check", "rules"]).arg(file_of(&rules.to_string()).path()));
    assert!(printed.contains(&format!("{} rules found", panels.len())), "{printed}");
}

/// A pair of replicas for an hour: the leader `a` with these series, and the standby `b`.
fn scenario(series: &[(&str, &str)], firing: &[&str]) -> Value {
    let mut all = vec![
        ("capstan_build_info{}", "1x60"),
        (r#"capstan_build_info{instance="b"}"#, "1x60"),
        (r#"leader_election_master_status{instance="b"}"#, "0x60"),
    ];
    all.extend(series);
    let input = all.iter().map(|(name, values)| {
        let labels = if name.contains("instance=") { r#"{job="c","# } else { r#"{job="c",instance="a","# };
        json!({"series": name.replace('{', labels), "values": values})
    });
    let samples: Vec<_> = firing
        .iter()
        .map(|name| json!({"labels": format!(r#"{{alertname="Capstan{name}"}}"#), "value": 1}))
        .collect();
    let query = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
    json!({
        "interval": "1m",
        "input_series": input.collect::<Vec<_>>(),
        "promql_expr_test": [{"expr": query, "eval_time": "50m", "exp_samples": samples}],
    })
}

#[test]
#[ignore = "a system test: cargo xtask test --system"]
fn each_alert_fires_for_its_cause_and_none_for_a_healthy_pair() {
    let alerts = deploy().join("monitoring/alerts.yaml");
    run(promtool(["check", "rules"]).arg(&alerts));

    let (still, rising, on) = ("0x60", "0+5x60", "1x60");
    let causes = [
        ("HasNoLeader", "leader_election_master_status{}", on, still),
        ("APIRequestsFailing", r#"rest_client_requests_total{code="500"}"#, still, rising),
        ("PluginNotServing", r#"capstan_plugin_state{plugin="p",state="stopped"}"#, "1 stale", on),
        ("PluginSuspended", r#"capstan_plugin_suspended{plugin="p"}"#, still, on),
        ("PluginNeedsAttention", r#"capstan_plugin_problem{plugin="p"}"#, still, on),
        (
            "RolloutRejected",
            r#"capstan_plugin_rollouts_total{plugin="p",step="rejected"}"#,
            still,
            "0x40 1x20",
        ),
        ("PluginFaulting", r#"capstan_plugin_faults_total{plugin="p",reason="trap"}"#, "0x20 1x40", rising),
        ("PluginDenied", r#"capstan_plugin_denials_total{plugin="p"}"#, "0x20 1x40", rising),
        ("ObjectsFailing", r#"capstan_plugin_failing_objects{plugin="p"}"#, "0x40 1x20", on),
        ("QueueSlow", r#"workqueue_queue_duration_seconds_bucket{plugin="p",le="10"}"#, rising, still),
    ];
    let with_trouble = |alert: &str| {
        let mut series = vec![
            (r#"rest_client_requests_total{code="200"}"#, rising),
            (r#"workqueue_queue_duration_seconds_bucket{plugin="p",le="100"}"#, rising),
            (r#"workqueue_queue_duration_seconds_bucket{plugin="p",le="+Inf"}"#, rising),
        ];
        series
            .extend(causes.map(|(name, series, well, ill)| (series, if name == alert { ill } else { well })));
        series
    };
    let mut tests = vec![scenario(&with_trouble(""), &[]), scenario(&[], &["Absent"])];
    tests[1]["input_series"] = json!([]);
    tests.extend(causes.map(|(alert, ..)| scenario(&with_trouble(alert), &[alert])));
    assert_eq!(tests.len() - 1, fs::read_to_string(&alerts).unwrap().matches("- alert:").count());
    let suite = file_of(&json!({"rule_files": [alerts], "tests": tests}).to_string());
    run(promtool(["test", "rules"]).arg(suite.path()));
}
