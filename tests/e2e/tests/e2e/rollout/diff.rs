//! `capstan diff`, with no host running.

use std::fs;
use std::path::{Path, PathBuf};

use capstan_testbed::{Api, Cli};
use tempfile::TempDir;

use super::members::*;
use super::*;

/// Runs `capstan diff` on a namespace, through a proxy of its own that counts every request.
struct Auditor {
    proxy: Proxy,
    folder: TempDir,
    kubeconfig: PathBuf,
    namespace: String,
}

impl Auditor {
    async fn new(namespace: &str) -> Self {
        let proxy = Proxy::start(ControlPlane::shared().await).await;
        let kubeconfig = proxy.kubeconfig().to_owned();
        Self { proxy, folder: tempfile::tempdir().unwrap(), kubeconfig, namespace: namespace.to_owned() }
    }

    /// Becomes a ServiceAccount that may only read: in the namespace, and CRDs.
    async fn give_up_writing(&mut self, api: &Api) {
        let (namespace, rbac) = (self.namespace.as_str(), "rbac.authorization.k8s.io");
        let metadata = json!({"namespace": namespace, "name": namespace});
        api.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await;
        for (role, group, resource) in
            [("Role", "*", "*"), ("ClusterRole", "apiextensions.k8s.io", "customresourcedefinitions")]
        {
            let object = |kind: &str, content| {
                with(json!({"apiVersion": format!("{rbac}/v1"), "kind": kind, "metadata": metadata}), content)
            };
            let rule =
                json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "watch"]});
            api.create(object(role, json!({"rules": [rule]}))).await;
            let binding = json!({
                "roleRef": {"apiGroup": rbac, "kind": role, "name": namespace},
                "subjects": [with(metadata.clone(), json!({"kind": "ServiceAccount"}))],
            });
            api.create(object(&format!("{role}Binding"), binding)).await;

            let scope = if role == "Role" { namespace } else { "" };
            let spec = json!({
                "user": format!("system:serviceaccount:{namespace}:{namespace}"),
                "resourceAttributes": {"namespace": scope, "group": group, "resource": resource, "verb": "list"},
            });
            let review =
                json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
            eventually("the role to apply", async || {
                api.create(review.clone()).await["status"]["allowed"] == true
            })
            .await;
        }
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{namespace}/token");
        let reply = api.request("POST".parse().unwrap(), &path, Some(&json!({"spec": {}}))).await.unwrap();
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&self.kubeconfig).unwrap()).unwrap();
        kubeconfig["users"][0]["user"]["token"] = reply["status"]["token"].clone();
        self.kubeconfig = self.write("kubeconfig", kubeconfig.to_string());
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn diff(&self, version: &Wasm) -> Cli {
        self.diff_file(&self.write("plugin.wasm", version.bytes()))
    }

    fn diff_file(&self, file: &Path) -> Cli {
        Cli::new("diff").arg(file).option("--namespace", &self.namespace).env("KUBECONFIG", &self.kubeconfig)
    }

    fn assert_only_read(&self) {
        let (writes, reads): (Vec<_>, Vec<_>) =
            self.proxy.requests().into_iter().partition(Request::is_write);
        assert!(writes.is_empty() && !reads.is_empty(), "{writes:#?}");
    }
}

fn counts(report: &Value) -> [u64; 4] {
    ["equal", "different", "inconclusive", "failed"].map(|result| report[result].as_u64().unwrap())
}

#[tokio::test]
async fn a_read_only_user_sees_just_the_one_field_that_a_candidate_would_change() {
    let fleet = Fleet::new().await;
    let map = with(new_config_map("kept"), json!({"data": {"same": "text", "author": "$variant"}}));
    let keeper = fleet.script("keeper", json!([step("apply", [map])])).await;
    let bystander = fleet.script("bystander", json!([echo("text")])).await;
    fleet.expect(&keeper, "", json!([null])).await;
    fleet.expect(&bystander, "/0", json!("text")).await;
    fleet.host.kill();
    let mut auditor = Auditor::new(&fleet.namespace).await;
    auditor.give_up_writing(&fleet.api).await;

    let report = auditor.diff(&fleet.a).json(0).await;
    assert_eq!((counts(&report), &report["findings"]), ([2, 0, 0, 0], &json!([])));

    let b = variant("b").await;
    let report = auditor.diff(&b).json(1).await;
    assert_eq!(counts(&report), [1, 1, 0, 0]);
    let [difference] = items(&finding(&report, "keeper")["differences"]) else { panic!("{report:#}") };
    assert!(
        mentions(&difference["write"], "ConfigMap kept") && difference["field"] == "/data/author",
        "{difference}"
    );
    assert!(mentions(&difference["before"], "a") && mentions(&difference["after"], "b"), "{difference}");

    let text = auditor.diff(&b).text(1).await;
    assert!(text.contains("keeper") && text.contains("/data/author"), "{text}");
    assert!(!text.contains("bystander") && !text.contains("/data/same"), "{text}");
    auditor.assert_only_read();
}

#[tokio::test]
async fn diff_shows_creates_and_deletes_grants_a_free_lock_to_all_and_sends_none_of_it() {
    let fleet = Fleet::new().await;
    fleet.host.kill();
    for name in ["one", "two"] {
        fleet.api.create(fleet.object("Note", name, json!({}))).await;
        let event =
            json!({"regarding": config_map(TICK), "type": "Normal", "reason": "Seen", "message": "left out"});
        let map = with(
            new_config_map(name),
            json!({"data": {"holder": "$0/ok/holder", "word": "$request/settings/word"}}),
        );
        let steps = [
            step("acquire", [lock(name)]),
            step("create", [map]),
            step("delete", [config_map(TICK)]),
            step("event", [event]),
        ];
        fleet.script(name, json!(steps)).await;
    }
    let auditor = Auditor::new(&fleet.namespace).await;
    auditor.write("plugin.yaml", document(json!({"settings": {"word": "from-the-file"}})));

    let report = auditor.diff(&fleet.a).json(1).await;
    assert_eq!(counts(&report), [0, 2, 0, 0]);
    for name in ["one", "two"] {
        let differences = items(&finding(&report, name)["differences"]);
        let shows = |write: &str, after: &str| {
            differences.iter().any(|it| it["write"] == write && mentions(&it["after"], after))
        };
        let create = format!("create ConfigMap {name}");
        assert!(shows(&create, name) && shows(&create, "from-the-file"), "{report:#}");
        assert!(differences.iter().any(|it| it["write"] == "delete ConfigMap tick"), "{report:#}");
    }
    assert!(!report.to_string().contains("left out"), "{report:#}");
    auditor.assert_only_read();
}

#[tokio::test]
async fn a_failed_pass_or_a_command_that_cannot_run_exits_with_two() {
    let fleet = Fleet::new().await;
    fleet.host.kill();
    fleet.script("fatal", json!([trap("a bug")])).await;
    fleet.script("new", json!([])).await;
    let auditor = Auditor::new(&fleet.namespace).await;
    let report = auditor.diff(&fleet.a).json(2).await;
    assert_eq!(counts(&report), [0, 1, 0, 1]);
    assert!(mentions(&finding(&report, "fatal")["note"], "a bug"), "{report:#}");
    auditor.assert_only_read();

    let no_cluster = auditor.diff(&fleet.a).env("KUBECONFIG", auditor.folder.path().join("absent"));
    let no_plugin = auditor.diff_file(&auditor.write("text.wasm", "text"));
    for (command, cause) in [(no_cluster, "found no cluster"), (no_plugin, "not WebAssembly")] {
        let printed = command.run().await;
        assert!(printed.code == 2 && printed.stderr.contains(cause), "{printed:#?}");
    }
    auditor.proxy.refuse_connections();
    let printed = auditor.diff(&fleet.a).run().await;
    assert!(printed.code == 2 && !printed.stderr.is_empty(), "{printed:#?}");
}

#[tokio::test]
async fn ignoring_status_renders_finished_configs_again_and_compares_them_with_their_secrets() {
    let members = Members::found(ControlPlane::shared().await, json!({})).await;
    members.wait_until_ready(&members.add("joiner").await).await;
    members.host.kill();
    // As the core does for a member that has booted.
    for machine in members.api.list(fixtures::CORE, "Machine", &members.namespace).await {
        members.api.patch(&machine, json!({"spec": {"bootstrap": {"dataSecretName": name(&machine)}}})).await;
    }
    let mut auditor = Auditor::new(&members.namespace).await;
    auditor.give_up_writing(&members.api).await;
    let (same, changed) = (Wasm::built("etcdadm"), etcdadm_that_masks_the_kubelet().await);

    assert_eq!(counts(&auditor.diff(&changed).json(0).await), [2, 0, 0, 0], "finished configs return early");
    assert_eq!(counts(&auditor.diff(&same).arg("--ignore-status").json(0).await), [2, 0, 0, 0]);

    let report = auditor.diff(&changed).arg("--ignore-status").json(1).await;
    for member in [FOUNDER, "joiner"] {
        let [difference] = items(&finding(&report, member)["differences"]) else { panic!("{report:#}") };
        assert!(mentions(&difference["write"], &format!("Secret {member}")), "{difference}");
        assert_eq!(difference["field"], "/data/value/runcmd/0");
    }
    let shown = report.to_string() + &auditor.diff(&changed).arg("--ignore-status").text(1).await;
    for hidden in members.key_fragments().await.iter().map(String::as_str).chain(["kubelet"]) {
        assert!(!shown.contains(hidden), "{shown}");
    }
    auditor.assert_only_read();
}
