//! A stand-in for hosts behind SSH. It runs no shell: it models what the provider's commands do.
//! The system tests run the real ones.

use std::collections::{BTreeMap, BTreeSet};

use capstan_sdk::ssh::{self, Call, Output, Progress, Reply};
use capstan_sdk::testing::TestCluster;
use capstan_sdk::{Credential, Error, Result, code};
use serde_json::json;

pub const PASSWORD: &str = "hunter2-for-ssh";
pub const VERSION: &str = "v1.33.4";
const JOB_SECONDS: i64 = 7;

#[derive(Default)]
pub struct Host {
    pub name: String,
    /// The ID and VERSION_ID of its os-release.
    pub os: &'static str,
    pub key: String,
    pub password: String,
    /// Every call fails with this code.
    pub fault: Option<&'static str>,
    /// Every download fails with this code.
    pub download_fault: Option<&'static str>,
    pub downloads_hang: bool,
    /// The job of this name ends with this status, at this step.
    pub failing: Option<(&'static str, &'static str, &'static str)>,
    pub facts: BTreeSet<&'static str>,
    /// By path, and whether each has arrived.
    pub files: BTreeMap<String, bool>,
    /// The URL and the sum of each.
    pub downloads: Vec<(String, String)>,
    pub jobs: BTreeMap<(String, String), Job>,
    /// Each job that it was told to start, and the script, even if a real host would have refused.
    pub started: Vec<(String, String)>,
}

pub struct Job {
    script: String,
    ends: i64,
    ending: Option<(&'static str, &'static str)>,
}

impl Host {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            os: "debian 10",
            key: key(name),
            password: PASSWORD.into(),
            ..Self::default()
        }
    }

    pub fn started_jobs(&self) -> Vec<&str> {
        self.started.iter().map(|(name, _)| name.as_str()).collect()
    }

    pub fn script(&self, job: &str) -> &str {
        &self.started.iter().rfind(|(name, _)| name == job).expect("the job was started").1
    }

    pub fn answer(&mut self, call: &Call, workload: &TestCluster) -> Result<Reply> {
        if let Some(code) = self.fault {
            return Err(Error::new(code, "says the stand-in"));
        }
        call.machine().map_or(Ok(()), |machine| self.log_in(machine))?;
        match call {
            Call::HostKey { .. } => Ok(Reply::HostKey(self.key.clone())),
            Call::Run { command, .. } => Ok(Reply::Output(self.run(command, workload.now().as_second()))),
            Call::PutDownload { download, file, .. } => {
                if let Some(code) = self.download_fault {
                    return Err(Error::new(code, "says the stand-in"));
                }
                let is_done = self.files.contains_key(&file.path) && !self.downloads_hang;
                if self.files.insert(file.path.clone(), is_done).is_none() {
                    self.downloads.push((download.url.clone(), download.sha256.clone()));
                }
                Ok(Reply::Progress(if is_done { Progress::finished(9) } else { Progress::under_way(1) }))
            }
            other => panic!("unexpected: {other}"),
        }
    }

    /// Ends the jobs whose time has come.
    pub fn tick(&mut self, workload: &TestCluster) {
        let now = workload.now().as_second();
        for ((_, name), job) in
            self.jobs.iter_mut().filter(|(_, job)| job.ending.is_none() && job.ends <= now)
        {
            if let Some((_, status, step)) = self.failing.filter(|(failing, ..)| failing == name) {
                job.ending = Some((status, step));
                continue;
            }
            job.ending = Some(("0", ""));
            self.files.retain(|path, _| !job.script.contains(&format!("/{}", file_name(path))));
            match name.split_once("-v").unwrap_or((name, "")) {
                ("runtime", _) => self.facts.extend(["containerd"]),
                ("cloud-config", _) => {
                    self.facts.extend(["kubeadm-node", "success"]);
                    workload.put(node(&self.name));
                }
                ("clean", _) => self.facts.retain(|fact| *fact == "containerd"),
                ("restart", version) => {
                    let info = json!({"nodeInfo": {"kubeletVersion": format!("v{version}")}});
                    workload.patch("Node", &self.name, json!({"status": info}));
                }
                _ => {}
            }
        }
    }

    fn log_in(&self, machine: &ssh::Machine) -> Result<()> {
        if !machine.host_keys.contains(&self.key) {
            Err(Error::new(code::UNTRUSTED, "says the stand-in"))
        } else if machine.password.as_ref().and_then(Credential::expose) != Some(&self.password) {
            Err(Error::new(code::UNAUTHENTICATED, "says the stand-in"))
        } else {
            Ok(())
        }
    }

    /// The first line sets the arguments, and the second is a comment that names the command.
    fn run(&mut self, command: &ssh::Command, now: i64) -> Output {
        assert!(command.sudo);
        let mut lines = command.script.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let (arguments, heading) = (lines.next().unwrap(), lines.next().unwrap());
        let done = Output::exited(0);
        match (heading[1], &arguments[2..]) {
            ("survey", [folder]) => done.with_stdout(self.survey(folder, now)),
            ("start", [folder, name, _timeout, size]) => {
                assert_eq!(size.parse(), Ok(command.stdin.len()));
                let script = String::from_utf8(command.stdin.clone()).unwrap();
                for file in script.lines().filter_map(|line| Some(line.split_once("=\"$files\"/")?.1)) {
                    assert_eq!(self.files.get(&format!("{folder}/files/{file}")), Some(&true), "{file}");
                }
                self.started.push((name.to_string(), script.clone()));
                let job = Job { script, ends: now + JOB_SECONDS, ending: None };
                self.jobs.insert((folder.to_string(), name.to_string()), job);
                done
            }
            ("reuse", [folder, file, ..]) => {
                self.files.insert(format!("{folder}/files/{file}"), true);
                done
            }
            ("tail", _) => done.with_stdout("the end of the log\n"),
            ("forget", [folder]) => {
                self.jobs.retain(|(its_folder, _), _| its_folder != folder);
                done
            }
            other => panic!("unexpected: {other:?}"),
        }
    }

    fn survey(&self, folder: &str, now: i64) -> String {
        let mut lines = vec!["Welcome!".to_owned(), format!("os {}", self.os)];
        lines.extend(self.facts.iter().map(|fact| format!("has {fact}")));
        let files = self.files.iter().filter(|(path, is_there)| **is_there && path.starts_with(folder));
        lines.extend(files.map(|(path, _)| format!("file {}", file_name(path))));
        for ((_, name), job) in self.jobs.iter().filter(|((its_folder, _), _)| its_folder == folder) {
            lines.push(match job.ending {
                None => format!("running {name}"),
                Some((status, step)) => {
                    let retry = if step.contains("kubeadm init") { "final" } else { "repeatable" };
                    format!("ended {name} {status} {} {retry} {step}", now - job.ends)
                }
            });
        }
        lines.join("\n")
    }
}

pub fn key(seed: &str) -> String {
    format!("ssh-ed25519 AAAA{:A<8}", seed.replace(|c: char| !c.is_ascii_alphanumeric(), ""))
}

pub fn node(name: &str) -> serde_json::Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"kubeletVersion": VERSION},
    }})
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}
