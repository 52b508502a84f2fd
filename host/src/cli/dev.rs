//! `capstan dev`.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::{Map, Value};
use tokio::signal::unix::{SignalKind, signal};

use super::output::{complain, plain, print, sections};
use crate::local::assets::Assets;
use crate::local::plane::Plane;
use crate::local::{etcd, plane};
use crate::model::title;

const LOG_FILTER: &str = "info,capstan::reconcile=debug,capstan::guest=debug";
const PASS_FINISHED: &str = "pass finished";

/// Run the plugins in a folder on a throwaway control plane, and show their passes
#[derive(clap::Args)]
#[command(
    after_help = "The first run downloads etcd and kube-apiserver (86 MB), unless KUBEBUILDER_ASSETS names \
                        a folder that has them.\n\n\
                        Examples:\n  \
                        capstan dev --plugins plugins\n  \
                        capstan dev -- --tenants --metrics-bind-address 127.0.0.1:8080"
)]
pub struct Dev {
    /// The folder of NAME.wasm files, each with an optional NAME.yaml. Changes need no restart
    #[arg(long, value_name = "DIR", default_value = "plugins")]
    plugins: PathBuf,
    /// More options for `capstan run`
    #[arg(last = true, value_name = "RUN OPTIONS")]
    options: Vec<OsString>,
}

impl Dev {
    /// What it starts ends when `serve` is dropped, or else by the guards in `local::process`.
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let [interrupt, terminate, hang_up] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let (mut interrupt, mut terminate, mut hang_up) = (interrupt?, terminate?, hang_up?);
        tokio::select! {
            result = self.serve() => result?,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn serve(self) -> anyhow::Result<()> {
        let folder = self.plugins.display();
        self.plugins
            .read_dir()
            .with_context(|| format!("cannot read {folder}; make it, or name another with --plugins"))?;
        let own_assets = std::env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty());
        let own_assets = own_assets.map(std::path::absolute).transpose()?;
        let assets = tokio::task::spawn_blocking(|| Assets::find(own_assets)).await??;
        complain("Starting etcd and kube-apiserver");
        let (mut plane, mut api_server) = Plane::start(&assets, |_| Ok(Vec::new())).await?;

        let (scratch, credentials) = (&plane.scratch, &plane.credentials);
        let kubeconfig = |name, token| scratch.write(name, credentials.endpoint.kubeconfig(token));
        let (users, hosts) = (
            kubeconfig("kubeconfig", &credentials.admin_token)?,
            kubeconfig("host-kubeconfig", &credentials.host_token)?,
        );
        let (data, (log, log_end)) = (scratch.path().join("data"), std::io::pipe()?);
        let mut host = scratch.spawn(
            Command::new(std::env::current_exe().context("cannot find this program")?)
                .args(["run", "--log-format", "json", "--plugins"])
                .arg(&self.plugins)
                .args(&self.options)
                .envs([("KUBECONFIG", &hosts), ("CAPSTAN_DATA_DIR", &data)])
                .env("RUST_LOG", format!("{LOG_FILTER},{}", std::env::var("RUST_LOG").unwrap_or_default()))
                .current_dir(".")
                .stderr(log_end),
        )?;
        let quoted = |path: &PathBuf| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        print(&format!(
            "Watching {folder}. Ctrl-C removes everything. For kubectl and `capstan why`, in another shell:\n\n  \
             export KUBECONFIG={} CAPSTAN_DATA_DIR={}\n\n",
            quoted(&users),
            quoted(&data)
        ))?;
        let relay = std::thread::spawn(|| {
            for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
                let _ = print(&as_text(&String::from_utf8_lossy(&line)));
            }
        });

        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if relay.is_finished()
                && let Some(status) = host.exit_status()
            {
                bail!("`capstan run` ended ({status})");
            }
            for (name, process, log) in [
                ("etcd", &mut plane.etcd.process, etcd::LOG),
                ("kube-apiserver", &mut api_server, plane::LOG),
            ] {
                if let Some(status) = process.exit_status() {
                    plane.scratch.log_tail(log).lines().for_each(complain);
                    bail!("{name} ended ({status})");
                }
            }
        }
    }
}

/// A line of the host's JSON log, for people. It is empty if they would not want it.
fn as_text(line: &str) -> String {
    let Ok(mut fields) = serde_json::from_str::<Map<String, Value>>(line) else { return plain(line) + "\n" };
    let span = fields.remove("span").unwrap_or_default();
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut take = |name: &str| fields.remove(name).as_ref().map(word).unwrap_or_default();
    let [time, level, target, message] = ["timestamp", "level", "target", "message"].map(&mut take);
    let time = time.get(11..19).unwrap_or_default();
    let subject =
        span["object"].as_str().map(|name| title(&word(&span["kind"]), span["namespace"].as_str(), name, ""));
    let subject = subject.map(|subject| format!("{subject}: ")).unwrap_or_default();

    if message == PASS_FINISHED {
        let [result, millis, woken_by, wrote, waits_for] =
            ["result", "millis", "woken_by", "wrote", "waits_for"].map(take);
        let items =
            |list: &str| list.split("; ").filter(|item| !item.is_empty()).map(str::to_owned).collect();
        let heading = plain(&format!("{time} {subject}{result} ({millis} ms, woken by {woken_by})"));
        return format!(
            "{heading}\n{}",
            sections("         ", [("Wrote", items(&wrote)), ("Waits for", items(&waits_for))])
        );
    }
    if level == "DEBUG" && target.starts_with("capstan::reconcile") {
        return String::new();
    }
    let level = if level == "INFO" { String::new() } else { format!("{level} ") };
    let fields: String = fields.iter().map(|(name, value)| format!(" {name}={}", word(value))).collect();
    plain(&format!("{time} {level}{subject}{message}{fields}")) + "\n"
}
