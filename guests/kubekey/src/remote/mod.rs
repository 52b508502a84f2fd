//! Work on a host. A job runs there detached, and each pass looks at how it stands.
//!
//! ```text
//! /var/lib/capstan/kubekey/CLAIM/files/kubeadm-v1.34.3   downloads, until their job has used them
//!                               /jobs/NAME/log, exit      the host's own record of each job
//! ```
//!
//! That record decides whether a job runs, so neither a crash nor a lost status repeats one.

mod login;
mod survey;
mod transfer;

use std::time::Duration;

use capstan_sdk::{Context, ssh};
use capstan_user_data::shell;

pub use self::survey::Survey;
use self::survey::{Failure, JobState};
use crate::api::{Auth, KKInstance};
use crate::render::Job;
use crate::settings::Settings;
use crate::stop::{Stop, Work};

const ROOT: &str = "/var/lib/capstan/kubekey";
/// For the short commands that start and poll a job. Connecting counts too.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: usize = 64 << 10;
/// What `timeout` exits with.
const TIMED_OUT: u32 = 124;

/// One pass's dealings with one host.
pub struct Session {
    machine: ssh::Machine,
    folder: String,
    settings: Settings,
    pub survey: Survey,
}

impl Session {
    pub fn open(cx: &mut Context, instance: &KKInstance, auth: &Auth) -> Work<Self> {
        let (machine, claim) = login::establish(cx, instance, auth)?;
        let folder = format!("{ROOT}/{claim}");
        let mut session = Self { machine, folder, settings: cx.settings()?, survey: Survey::default() };
        session.survey = Survey::parse(&session.require(cx, include_str!("survey.sh"), &[], Vec::new())?);
        Ok(session)
    }

    /// Moves the job of this name on by one step. It is `Ok` once the job has succeeded.
    pub fn run(&self, cx: &mut Context, name: &str, render: impl FnOnce(&mut Context) -> Work<Job>) -> Work {
        let running = || Stop::Busy(format!("the job {name} is running"));
        let failure = match self.survey.jobs.get(name) {
            Some(JobState::Succeeded) => return Ok(()),
            Some(JobState::Running) => return Err(running()),
            Some(JobState::Failed(failure)) if failure.is_final => {
                let account = self.account(name, failure);
                return Err(Stop::Final(format!("{account}. It is never run again, so delete the Machine")));
            }
            Some(JobState::Failed(failure)) => Some(failure),
            None => None,
        };
        let job = render(cx)?;
        let failed = failure.map(|failure| self.explain(cx, name, failure, &job)).transpose()?;
        if failure.is_none_or(|failure| failure.age >= self.settings.retry_delay()) {
            self.stage(cx, &job.files)?;
            let script = job.script();
            let [limit, size] =
                [self.settings.timeout().as_secs(), script.len() as u64].map(|n| n.to_string());
            self.require(cx, include_str!("start.sh"), &[name, &limit, &size], script.into())?;
        }
        Err(failed.map_or_else(running, Stop::Failed))
    }

    /// Removes the claim's folder.
    pub fn forget(&self, cx: &mut Context) -> Work {
        self.require(cx, "# forget FOLDER\nrm -rf -- \"$1\"", &[], Vec::new()).map(drop)
    }

    fn account(&self, name: &str, failure: &Failure) -> String {
        let ending = match failure.status {
            None => "was interrupted".into(),
            Some(TIMED_OUT) => format!("did not end within {} s", self.settings.timeout().as_secs()),
            Some(status) => format!("failed with status {status}"),
        };
        let step = if failure.step.is_empty() { String::new() } else { format!(" at {}", failure.step) };
        format!("the job {name} {ending}{step}; see {}/jobs/{name}/log on the host", self.folder)
    }

    fn explain(&self, cx: &mut Context, name: &str, failure: &Failure, job: &Job) -> Work<String> {
        let account = self.account(name, failure);
        if job.is_private {
            return Ok(account);
        }
        let script = "# tail FOLDER JOB\ntail -n 5 \"$1/jobs/$2/log\" | tail -c 1000";
        let ending = self.call(cx, script, &[name], Vec::new())?.stdout;
        Ok(format!("{account}, which ends: {}", String::from_utf8_lossy(&ending).trim()))
    }

    /// Like [`call`](Self::call), for a script that must succeed. Gives what it printed.
    fn require(&self, cx: &mut Context, script: &str, arguments: &[&str], input: Vec<u8>) -> Work<String> {
        let output = self.call(cx, script, arguments, input)?;
        if !output.is_success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Stop::Failed(format!("a command on the host failed: {}", complaint.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// Runs a script as root. Its first argument is the claim's folder.
    fn call(&self, cx: &mut Context, script: &str, arguments: &[&str], input: Vec<u8>) -> Work<ssh::Output> {
        let words = ["set", "--", &self.folder].into_iter().chain(arguments.iter().copied());
        let command = ssh::Command::new(format!("{}\n{script}", shell::join(words)));
        let command = command.sudo().stdin(input).timeout(COMMAND_TIMEOUT).max_bytes(MAX_OUTPUT);
        cx.run(&self.machine, &command).map_err(login::disconnected)
    }
}
