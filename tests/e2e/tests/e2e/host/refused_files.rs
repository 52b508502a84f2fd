//! Files that are not sound plugins.

use std::fs;

use capstan_testbed::plugin_path;
use serde_json::json;

use super::misbehaviour::bootstrap_a_member;
use super::stage::*;

fn component(text: &str) -> Vec<u8> {
    wat::parse_str(text).unwrap()
}

#[tokio::test]
async fn each_bad_file_is_refused_with_its_name_and_the_cause_and_the_host_stays_up() {
    let good = fs::read(plugin_path("scripted")).unwrap();
    // An empty custom section gives it a digest that no earlier run has compiled and cached.
    let uncached = |name: u8| [good.as_slice(), &[0, 2, 1, name]].concat();
    let other_world = component(
        r#"(component (core module $m (func (export "f"))) (core instance $i (instantiate $m))
             (func (export "run") (canon lift (core func $i "f"))))"#,
    );
    let newer = component(
        r#"(component (import "capstan:plugin/future@1.99.0" (instance (export "f" (func))))
             (instance $empty) (export "capstan:plugin/controller@1.99.0" (instance $empty)))"#,
    );
    let limit = |limits| Some(document(json!({"limits": limits})));
    let cases = [
        ("empty", Vec::new(), None, "it is empty"),
        ("truncated", good[..good.len() / 2].to_vec(), None, "truncated"),
        ("text", b"version https://git-lfs.github.com/spec/v1\n".to_vec(), None, "not WebAssembly"),
        ("oversized", [good.clone(), vec![0; 64 << 20]].concat(), None, "limits.fileSize (64.0 MiB)"),
        ("module", component("(module)"), None, "core WebAssembly module"),
        ("other-world", other_world, None, "another world"),
        ("newer", newer, None, "capstan:plugin/future"),
        (
            "endless",
            fs::read(plugin_path("endless-describe")).unwrap(),
            limit(json!({"cpuTime": "500ms"})),
            "`describe` failed: the plugin exceeded limits.cpuTime",
        ),
        ("slow", uncached(b'a'), limit(json!({"compileTime": "1ms"})), "limits.compileTime"),
        ("tables", good.clone(), limit(json!({"tableElements": 1})), "limits.tableElements"),
        ("typo", good.clone(), limit(json!({"cpu": "1s"})), "typo.yaml: "),
        ("twin", good.clone(), None, "the plugin scripted already reconciles Script"),
        #[cfg(target_os = "linux")]
        ("greedy", uncached(b'b'), limit(json!({"compileMemory": "2Mi"})), "limits.compileMemory"),
    ];
    let stage = Stage::with(|host| {
        cases.iter().fold(host.plugin("etcdadm"), |host, (name, wasm, document, _)| {
            let host = host.file(&format!("{name}.wasm"), wasm.clone());
            document.iter().fold(host, |host, document| host.file(&format!("{name}.yaml"), document.clone()))
        })
    })
    .await;

    for (name, _, _, cause) in &cases {
        let file = format!("/{name}.wasm");
        let line = stage
            .host
            .wait_for_log(name, |line| {
                line.message() == "plugin refused" && line.field("file").ends_with(&file)
            })
            .await;
        assert!(line.field("error").contains(cause), "{}", line.text);
    }
    bootstrap_a_member(&stage).await;
    assert!(stage.host.terminate().await.success());
}

#[tokio::test]
async fn a_files_own_limits_apply_also_when_another_plugin_has_loaded_its_code() {
    let stage = Stage::new().await;
    stage.host.put("tables.yaml", document(json!({"limits": {"tableElements": 1}})));
    stage.host.put("tables.wasm", fs::read(plugin_path("scripted")).unwrap());

    let line = stage.host.wait_for_log("the refusal", |line| line.message() == "plugin refused").await;
    assert!(line.field("error").contains("limits.tableElements"), "{}", line.text);
}
