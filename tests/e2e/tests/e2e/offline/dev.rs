//! `capstan dev`.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use capstan_testbed::{Api, Process, capstan_binary, compile_cache, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::host::stage::new_config_map;

struct Dev {
    process: Process,
    /// Its working folder, and its temporary one.
    scratch: Scratch,
}

impl Dev {
    fn start(options: &[&str]) -> Self {
        let scratch = Scratch::new().unwrap();
        ["plugins", "tmp"].iter().for_each(|name| fs::create_dir(scratch.path().join(name)).unwrap());
        let mut command = Command::new(capstan_binary());
        command.arg("dev").args(options).env("TMPDIR", scratch.path().join("tmp")).env_remove("RUST_LOG");
        let process =
            scratch.spawn_logged(command.env("CAPSTAN_CACHE_DIR", compile_cache()), "output").unwrap();
        Self { process, scratch }
    }

    /// Gives the line.
    async fn wait_for(&mut self, words: &str) -> String {
        eventually(words, async || {
            let has_ended = self.process.exit_status().is_some();
            let output = fs::read_to_string(self.scratch.path().join("output")).unwrap();
            let line = output.lines().find(|line| line.contains(words)).map(str::to_owned);
            assert!(line.is_some() || !has_ended, "no {words:?} in:\n{output}");
            line
        })
        .await
    }

    /// The kubeconfig and the data folder.
    async fn exports(&mut self) -> [PathBuf; 2] {
        let line = self.wait_for("export KUBECONFIG=").await;
        [1, 3].map(|index| line.split('\'').nth(index).unwrap().into())
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id() as i32).unwrap(), signal).unwrap();
    }

    /// The programs that it started. All work in its folder or below.
    fn programs(&self) -> Vec<String> {
        let works_here = |process: &Path| {
            fs::read_link(process.join("cwd")).is_ok_and(|it| it.starts_with(self.scratch.path()))
        };
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
        processes
            .filter(|it| works_here(it))
            .filter_map(|it| fs::read_to_string(it.join("comm")).ok())
            .collect()
    }

    async fn expect_nothing_left(&mut self) {
        eventually("its programs to end", async || {
            self.process.exit_status().is_some() && self.programs().is_empty()
        })
        .await;
        eventually("its folder to go", async || {
            fs::read_dir(self.scratch.path().join("tmp")).unwrap().count() == 0
        })
        .await;
    }
}

#[tokio::test]
async fn passes_are_shown_a_change_is_taken_and_ctrl_c_leaves_nothing() {
    let (mut dev, wasm) = (Dev::start(&[]), Wasm::built("scripted").compiled().await);
    let [kubeconfig, data] = dev.exports().await;
    let api = Api::from_kubeconfig(&kubeconfig);
    dev.scratch.write("plugins/scripted.wasm", wasm.bytes()).unwrap();
    dev.wait_for("controller started").await;

    let create = with(step("create", [new_config_map("$variant")]), json!({"unless": "$0/ok"}));
    let mut object = script(
        "s",
        json!({"steps": [step("get", [config_map("$variant")]), step("get", [config_map("never")]), create]}),
    );
    object["metadata"]["namespace"] = json!("default");
    api.create(object).await;
    assert!(dev.wait_for("Script default/s: done").await.contains("woken by"));
    dev.wait_for("Wrote      create ConfigMap a").await;
    dev.wait_for("Waits for  ConfigMap never").await;
    assert!(
        Cli::new("why")
            .arg("script/s")
            .env("CAPSTAN_DATA_DIR", data)
            .text(0)
            .await
            .contains("ConfigMap never")
    );

    dev.scratch.write("plugins/scripted.wasm", wasm.patched("variant:a ", "variant:b ").bytes()).unwrap();
    dev.wait_for("create ConfigMap b").await;
    dev.signal(Signal::INT);
    dev.expect_nothing_left().await;
    assert_eq!(dev.process.exit_status().unwrap().code(), Some(0));
}

#[tokio::test]
async fn sigkill_leaves_nothing() {
    let mut dev = Dev::start(&[]);
    let [kubeconfig, _] = dev.exports().await;
    let kubeconfig: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
    let server =
        kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    assert!(TcpStream::connect(server).is_ok());
    assert!(!cfg!(target_os = "linux") || dev.programs().contains(&"etcd\n".to_owned()));
    dev.signal(Signal::KILL);
    dev.expect_nothing_left().await;
}

#[tokio::test]
async fn a_host_that_cannot_start_ends_it_with_the_reason() {
    let mut dev = Dev::start(&["--", "--no-such-option"]);
    dev.wait_for("unexpected argument '--no-such-option'").await;
    dev.wait_for("`capstan run` ended").await;
    dev.expect_nothing_left().await;
    Dev::start(&["--plugins", "absent"]).wait_for("cannot read absent").await;
}
