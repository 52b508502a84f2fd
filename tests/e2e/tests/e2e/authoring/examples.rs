//! `guests/examples`, in the host.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use capstan_testbed::sha256;
use capstan_testbed::{Cli, ControlPlane, Host, capstan_binary, compile_cache, eventually, fixtures};
use serde_json::json;

use super::project::{Project, checkout, finish, kept, objects};

#[tokio::test]
async fn the_rust_example_keeps_a_token_and_replaces_it_in_time() {
    let plane = ControlPlane::shared().await;
    let (api, namespace) = (plane.api(), plane.api().fresh_namespace().await);
    let host = Host::builder(plane).plugin("tokens").namespace(&namespace).start().await;
    host.wait_for_controller("tokens").await;
    let sample = fs::read_to_string(checkout().join("guests/examples/tokens/sample.yaml")).unwrap();
    let token = api.create(objects(&sample, &namespace).remove(0)).await;
    let stored =
        async || Some(fixtures::secret_text(&api.get("v1", "Secret", &namespace, "webhook").await?, "token"));
    let mut last = eventually("a token", stored).await;
    assert_eq!(last.len(), 64);

    // The patch may cause the first change. Only the timer can cause the second.
    api.patch(&token, json!({"spec": {"lifetimeSeconds": 1}})).await;
    for _ in 0..2 {
        last = eventually("another token", async || stored().await.filter(|token| *token != last)).await;
    }
}

#[tokio::test]
async fn the_python_example_is_the_template_and_runs_under_the_default_limits() {
    let project = Project::new("greeter", &["--lang", "python"]).await;
    for (path, text) in project.files() {
        let in_example = fs::read_to_string(checkout().join("guests/examples/greeter").join(&path));
        assert_eq!(in_example.unwrap(), text, "{path}");
    }
    let wasm = built_and_compiled(&project).await;
    assert_eq!(Cli::new("inspect").arg(&wasm).json(0).await["imports"], json!(["objects", "plan"]));
    let tried = project.try_sample(&wasm).await;
    assert!(tried.contains("Hello, world!"), "{tried}");

    let plane = ControlPlane::shared().await;
    let (api, namespace) = (plane.api(), plane.api().fresh_namespace().await);
    let host = Host::builder(plane).file("greeter.wasm", fs::read(wasm).unwrap());
    let host = host.namespace(&namespace).start().await;
    host.wait_for_controller("greeter").await;
    let greeting = api.create(objects(&project.read("sample.yaml"), &namespace).remove(0)).await;
    let stored = async || api.get("v1", "ConfigMap", &namespace, "sample-greeting").await;
    let map = eventually("the ConfigMap", stored).await;
    assert_eq!(map["data"]["message"], "Hello, world!");
    eventually("the status", async || api.refresh(&greeting).await["status"]["message"] == "Hello, world!")
        .await;

    api.delete(&map).await;
    eventually("the ConfigMap to come back", stored).await;

    // An error from the host reaches Python as a value, and is no trap.
    let grants = "{kubernetes: [{apiGroups: [greeter.example.com], resources: ['*'], verbs: ['*']}]}";
    let from = host.log_position();
    host.put("greeter.yaml", format!("{HEADER}spec: {{grants: {grants}}}\n"));
    host.wait_for_log_from(from, "a denial", |line| line.field("error").starts_with("denied: ")).await;
    assert!(!host.logs().iter().any(|line| line.text.contains("Traceback")));
}

const HEADER: &str = "apiVersion: capstan.dev/v1alpha1\nkind: ClusterPlugin\n";

/// Builds once for each state of the sources: no two builds have the same bytes, and a dev host takes
/// over a minute of CPU to compile one. That step alone gets more time, for the sake of busy machines.
async fn built_and_compiled(project: &Project) -> PathBuf {
    let sources = sha256(format!("{:?}", project.files()).as_bytes());
    let wasm = kept(&format!("greeter-{}.wasm", &sources[..16]));
    let built = project.folder.join("build/greeter.wasm");
    if wasm.exists() {
        fs::create_dir(project.folder.join("build")).unwrap();
        fs::copy(&wasm, &built).unwrap();
    } else {
        finish(Command::new(project.folder.join("build.sh"))).await;
        fs::copy(&built, wasm.with_extension("partial")).unwrap();
        fs::rename(wasm.with_extension("partial"), &wasm).unwrap();
    }
    fs::write(built.with_extension("yaml"), format!("{HEADER}spec: {{limits: {{compileTime: 1h}}}}\n"))
        .unwrap();
    let mut inspect = Command::new(capstan_binary());
    inspect.arg("inspect").arg(built).arg("--cache-dir").arg(compile_cache());
    finish(inspect).await;
    wasm
}
