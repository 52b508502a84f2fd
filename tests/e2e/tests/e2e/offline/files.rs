//! Files as people save them.

use std::fs::{self, File};
use std::process::Command;

use capstan_testbed::{capstan_binary, compile_cache};

use super::*;

const SCRIPT: &str = "apiVersion: test.capstan.dev/v1
kind: Script
metadata:
  name: s
spec:
  steps:
  - call: get
    args: [{apiVersion: v1, kind: ConfigMap, name: m, fields: [/data]}]
";
const MAP: &str = "apiVersion: v1
kind: ConfigMap
metadata:
  name: m
data:
  text: |
    Zoë 🚢
    two
";

fn data_read(transcript: &Value) -> Value {
    answers_of(transcript, "s")[0]["ok"]["data"].take()
}

#[tokio::test]
async fn every_way_of_saving_the_same_objects_gives_the_same_result() {
    let (bench, expected) = (Bench::of("scripted").await, json!({"text": "Zoë 🚢\ntwo\n"}));
    let [script, map] = [SCRIPT, MAP].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    let (both, list) =
        (format!("{SCRIPT}---\n{MAP}"), json!({"apiVersion": "v1", "kind": "List", "items": [script, map]}));
    let mut exported = list.clone();
    exported["metadata"] = json!({"resourceVersion": ""});
    exported["items"][1]["metadata"] = json!({
        "name": "m", "namespace": "default", "uid": "1", "resourceVersion": "9999", "creationTimestamp": null,
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}\n"},
        "managedFields": [{"manager": "kubectl", "fieldsV1": {"f:data": {".": {}}}}],
    });
    let served = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": map["metadata"], "data": map["data"]}]});
    let forms = [
        format!("# A comment\n---\n---\n{SCRIPT}...\n--- # nothing\n\n---\n{MAP}---\n"),
        format!("\u{feff}{}", both.replace('\n', "\r\n")),
        serde_saphyr::to_string(&exported).unwrap(),
        format!("\u{feff}{list:#}").replace("  ", "\t"),
        list["items"].to_string().replace('🚢', r"\ud83d\udea2"),
        format!("{script:#}\n{served}\n"),
    ];
    let utf16 = format!("\u{feff}{both}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(
            data_read(&bench.try_text(&form).json(0).await),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }

    let folder = bench.scratch.path().join("folder");
    fs::create_dir_all(folder.join("below")).unwrap();
    for (name, text) in [
        ("a.YML", SCRIPT),
        ("b.json", &map.to_string()),
        ("README.md", ":"),
        (".#a.yaml", ":"),
        ("below/c.yaml", ":"),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    assert_eq!(data_read(&Cli::new("try").arg(&bench.plugin).option("-f", folder).json(0).await), expected);

    let mut piped = Command::new(capstan_binary());
    piped
        .arg("try")
        .arg(&bench.plugin)
        .args(["-o", "json", "-f", "-", "-f"])
        .arg(bench.write("map.yaml", MAP));
    piped
        .env("CAPSTAN_CACHE_DIR", compile_cache())
        .stdin(File::open(bench.write("script.yaml", SCRIPT)).unwrap());
    assert_eq!(data_read(&serde_json::from_slice(&piped.output().unwrap().stdout).unwrap()), expected);
}

#[tokio::test]
async fn each_mistake_has_its_file_its_line_and_the_nearest_valid_name() {
    let bench = Bench::of("etcdadm").await;
    let text = "apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: EtcdadmConfig
metadata:
  name: a
  lables: {}
spec:
  etcdadmBuildin: true
  preEtcdadmCommands:
  - ls
  - 12
  format: cloud-init
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {password: hunter2!}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: default}}
---
{apiVersion: v1, kind: Configmap, metadata: {name: m}}
---
{apiVersion: apps/v1beta1, kind: Deployment, metadata: {name: b}}
---
{apiVersion: v1, metadata: {name: m}}
---
just text
---
{apiVersion: v1, kind: Pod, metadata: {name: My Pod}}
";
    let mut complaints = bench.complaints(bench.try_text(text)).await;
    complaints.sort_by_key(|line| line.split(':').nth(1).unwrap().parse::<u32>().unwrap());
    let expected = [
        "5: metadata.lables is an unknown field; the nearest valid name is labels",
        "7: spec.etcdadmBuildin is an unknown field; the nearest valid name is etcdadmBuiltin",
        "10: spec.preEtcdadmCommands[1] must be a string, not an integer; put it in quotes",
        r#"11: spec.format must be one of "cloud-config", "bottlerocket""#,
        "13: data.password must be base64",
        "17: ConfigMap default/m is also at objects.yaml:15",
        "19: Configmap (v1) is an unknown kind; the nearest valid name is ConfigMap. If it is meant, add its CRD",
        "21: Deployment is served as apps/v1, not as apps/v1beta1",
        "23: kind is required",
        "25: it must be a map, not a string",
        r#"27: the name "My Pod" is not lower-case letters, digits, and inner `-` and `.`, at most 253"#,
    ];
    assert_eq!(complaints, expected.map(|line| format!("objects.yaml:{line}")));
}

#[tokio::test]
async fn what_cannot_be_read_or_is_over_a_limit_says_so() {
    let bench = Bench::of("scripted").await;
    let nested = |depth: usize| format!("{SCRIPT}  deep: {}{}", "[".repeat(depth - 2), "]".repeat(depth - 2));
    bench.try_text(nested(64)).text(0).await;
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{}, *a{}]\n", n - 1, n - 1)).collect::<String>();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}});
    for (text, words) in [
        (nested(65), "objects.yaml:9: it is nested more than 64 deep"),
        (format!("a0: &a0 x\n{doubling}"), "its anchors hold more than 100000 values"),
        (" ".repeat((32 << 20) + 1), "objects.yaml is larger than 32"),
        (format!("{map}\n").repeat(10_001), "objects.yaml:10001: there are more than 10000 objects"),
        (format!("{SCRIPT}kind: Note\n"), "objects.yaml:9: duplicate"),
        (format!("{MAP}  password: \"hunter2\n"), "objects.yaml:"),
        (MAP.to_owned(), "there is nothing to reconcile: the files have no Script (test.capstan.dev/v1)"),
        (String::new(), "there is nothing to reconcile"),
    ] {
        let complaints = bench.complaints(bench.try_text(text)).await;
        assert!(complaints.len() == 1 && complaints[0].contains(words), "{words}: {complaints:?}");
        assert!(!complaints[0].contains("hunter2"));
    }
    let absent = Cli::new("try").arg(&bench.plugin).option("-f", "absent.yaml");
    assert!(bench.complaints(absent).await[0].starts_with("cannot read absent.yaml: No such file"));
}
