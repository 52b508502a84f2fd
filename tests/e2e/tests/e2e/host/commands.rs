//! `inspect` and `crds`, the compile cache, and mistakes on the command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use capstan_testbed::{capstan_binary, compile_cache, plugin_path};
use serde_json::{Value, json};

/// Standard output, or else standard error. No cluster can be found.
fn capstan(cache: &Path, command: &str, args: &[&str]) -> Result<String, String> {
    let mut capstan = Command::new(capstan_binary());
    let output = capstan
        .env_clear()
        .env("KUBECONFIG", cache.join("kubeconfig"))
        .args([command, "--cache-dir"])
        .arg(cache)
        .args(args)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn path(plugin: &str) -> String {
    plugin_path(plugin).to_str().unwrap().to_owned()
}

#[test]
fn inspect_shows_what_a_plugin_is_and_asks_for() {
    let text = capstan(&compile_cache(), "inspect", &[&path("scripted")]).unwrap();
    for line in
        ["Reconciles    Script (test.capstan.dev/v1)", "create: events (core)", "notes.test.capstan.dev"]
    {
        assert!(text.contains(line), "{text}");
    }
    let facts = capstan(&compile_cache(), "inspect", &[&path("scripted"), "-o", "json"]).unwrap();
    let facts: Value = serde_json::from_str(&facts).unwrap();
    assert_eq!(facts["imports"], json!(["objects", "plan", "locks", "pki", "http", "ssh", "log"]));
    assert_eq!(facts["size"], fs::metadata(plugin_path("scripted")).unwrap().len());
}

#[test]
fn crds_prints_yaml_with_the_contract_and_clusterctl_labels() {
    let yaml = capstan(&compile_cache(), "crds", &[&path("etcdadm")]).unwrap();
    let crds: Vec<Value> = serde_saphyr::from_multiple(&yaml).unwrap();
    let crd = crds.iter().find(|crd| crd["spec"]["names"]["kind"] == "EtcdadmConfig").unwrap();
    assert_eq!(crd["metadata"]["labels"]["clusterctl.cluster.x-k8s.io"], "");
    assert!(crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"].as_str().unwrap().contains("v1beta1"));
}

#[test]
fn machine_code_is_reused_and_compiled_again_when_damaged() {
    let cache = tempfile::tempdir().unwrap();
    let inode_after_inspect = || {
        capstan(cache.path(), "inspect", &[&path("scripted")]).unwrap();
        let mut files =
            fs::read_dir(cache.path().join("machine-code")).unwrap().map(|file| file.unwrap().path());
        let code = files.find(|path| path.extension().is_some_and(|end| end == "cwasm")).unwrap();
        (std::os::unix::fs::MetadataExt::ino(&fs::metadata(&code).unwrap()), code)
    };
    let (first, code) = inode_after_inspect();
    assert_eq!(inode_after_inspect().0, first);

    let error = capstan(cache.path(), "inspect", &[code.to_str().unwrap()]).unwrap_err();
    assert!(error.contains("not WebAssembly"), "precompiled code is never a plugin: {error}");

    let mut bytes = fs::read(&code).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&code, bytes).unwrap();
    assert_ne!(inode_after_inspect().0, first);
}

#[test]
fn a_mistake_on_the_command_line_names_its_cause() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_str().unwrap();
    for (command, args, cause) in [
        ("inspect", vec!["absent.wasm"], "absent.wasm is refused: cannot read it: No such file"),
        ("crds", vec![folder], "not a regular file"),
        ("run", vec!["--plugins", "absent"], "cannot read absent: No such file"),
        ("run", vec!["--plugins", folder, "--log-level", "warning"], "is not error, warn"),
        ("run", vec!["--plugins", folder], "found no cluster"),
        ("run", vec!["--plugins", folder, "--namespace", "a/b"], "not a namespace's name"),
    ] {
        let error = capstan(scratch.path(), command, &args).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("kubeconfig"), "users:\n- user:\n    token: hunter2\n   name: [\n")
        .unwrap();
    let error = capstan(scratch.path(), "run", &["--plugins", scratch.path().to_str().unwrap()]).unwrap_err();
    assert!(error.contains("line 4") && !error.contains("hunter2"), "{error}");
}
