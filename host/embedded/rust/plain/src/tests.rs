use capstan_sdk::Resource;
use capstan_sdk::testing::TestHost;
use serde_json::{Value, json};

use crate::api::Greeting;

fn settled() -> TestHost {
    let mut host = TestHost::new(crate::plugin());
    host.put(json!({
        "apiVersion": Greeting::API_VERSION,
        "kind": "Greeting",
        "metadata": {"name": "sample"},
        "spec": {"name": "world"},
    }));
    host.settle();
    host
}

fn message(host: &TestHost) -> Value {
    host.get("ConfigMap", "sample-greeting").expect("there is a ConfigMap")["data"]["message"].take()
}

#[test]
fn the_config_map_follows_the_greeting() {
    let mut host = settled();
    assert_eq!(message(&host), "Hello, world!");

    host.patch("Greeting", "sample", json!({"spec": {"name": "moon"}}));
    host.settle();
    assert_eq!(message(&host), "Hello, moon!");
}

#[test]
fn a_deleted_config_map_comes_back() {
    let mut host = settled();
    host.delete("ConfigMap", "sample-greeting");
    assert_eq!(host.settle()[0].writes, ["apply ConfigMap sample-greeting"]);
}
