use std::time::Duration;

use capstan_sdk::testing::TestHost;
use serde_json::{Value, json};

fn host() -> TestHost {
    let mut host = TestHost::new(crate::plugin());
    let spec = json!({"lifetimeSeconds": 3600});
    host.put(
        json!({"apiVersion": "example.com/v1", "kind": "Token", "metadata": {"name": "t"}, "spec": spec}),
    );
    host
}

fn token_after(host: &mut TestHost, minutes: u64) -> Value {
    host.run_for(Duration::from_mins(minutes));
    host.get("Secret", "t").unwrap()["data"]["token"].take()
}

#[test]
fn a_token_lasts_for_its_lifetime_and_no_longer() {
    let mut host = host();
    let first = token_after(&mut host, 0);
    assert_eq!(token_after(&mut host, 59), first);
    assert_ne!(token_after(&mut host, 1), first);
    assert_eq!(host.get("Token", "t").unwrap()["status"]["expires"], "2026-01-01T02:00:00Z");
}

#[test]
fn a_secret_that_is_someone_elses_is_left_alone() {
    let mut host = host();
    host.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "t"}}));
    let pass = host.reconcile("Token", "t");
    assert!(pass.result.is_err() && pass.writes.is_empty());
}
