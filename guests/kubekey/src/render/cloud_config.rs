//! The job that carries out a machine's boot data.
//!
//! Each file and command is a step that the host remembers, so a retry goes on where the job failed.
//! `kubeadm init` is never retried: the job is `final` while that runs, and stays so if it fails.

use capstan_user_data::actions::Action;
use capstan_user_data::shell;

use super::Job;
use super::script::write_command;

const KUBEADM_CONFIG: &str = "/run/kubeadm/kubeadm.yaml";
const IGNORE_PREFLIGHT: &str = "--ignore-preflight-errors=all";

/// Keeps kube-proxy from setting a sysctl that the whole machine shares.
const KUBE_PROXY: &str = "
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack:
  maxPerCore: 0
";

pub fn job(actions: &[Action]) -> Job {
    let mut job = Job::new();
    job.is_private = true;
    let mut commands = 0;
    for (index, action) in actions.iter().enumerate() {
        let step = match action {
            Action::Write { path, content, mode, owner, append } => {
                let function = if *append { "append" } else { "write" };
                let code = write_command(function, path, *mode, owner, &with_kube_proxy(path, content));
                Step {
                    label: format!("writing {}", path.escape_debug()),
                    code,
                    makes: Some(path),
                    once: false,
                }
            }
            Action::Script(script) => {
                Step::command(&mut commands, vec!["bash".into(), "-c".into(), script.clone()])
            }
            Action::Program(words) => Step::command(&mut commands, words.clone()),
        };
        job = job.code(&step.render(index));
    }
    job
}

struct Step<'a> {
    /// For a condition, so it holds nothing of a command.
    label: String,
    code: String,
    /// The step is repeated if this file is gone, as those in /run are after a reboot.
    makes: Option<&'a str>,
    once: bool,
}

impl Step<'_> {
    fn command(count: &mut usize, mut words: Vec<String>) -> Self {
        *count += 1;
        let once = words.join(" ").split_whitespace().collect::<Vec<_>>().windows(2).any(is_init);
        match &mut words[..] {
            [_shell, option, script, ..] if option == "-c" => *script = ignoring_preflight(script),
            [program, verb, rest @ ..]
                if program.ends_with("kubeadm")
                    && (verb == "init" || verb == "join")
                    && rest.first().is_none_or(|next| next != "phase") =>
            {
                words.insert(2, IGNORE_PREFLIGHT.into());
            }
            _ => {}
        }
        let label = format!("entry {count} of runcmd{}", if once { " (kubeadm init)" } else { "" });
        // Through env, so that no word is taken for a builtin or for one of the prelude's functions.
        Self { label, code: format!("env -- {}", shell::join(words)), makes: None, once }
    }

    fn render(&self, index: usize) -> String {
        let done = format!(r#""$job/done.{index}""#);
        let is_lost = self.makes.map(|path| format!(" || [ ! -e {} ]", shell::quote(path)));
        let mut lines = vec![
            format!("if [ ! -e {done} ]{}; then", is_lost.unwrap_or_default()),
            format!(r#"printf '%s\n' {} >"$job/step""#, shell::quote(&self.label)),
        ];
        lines.extend(self.once.then(|| r#": >"$job/final"; sync "$job""#.into()));
        lines.extend([self.code.clone(), format!(": >{done}")]);
        lines.extend(self.once.then(|| r#"rm "$job/final""#.into()));
        lines.join("\n") + "\nfi"
    }
}

fn is_init(pair: &[&str]) -> bool {
    pair[0].ends_with("kubeadm") && pair[1].split(|c: char| !c.is_alphanumeric()).next() == Some("init")
}

fn ignoring_preflight(script: &str) -> String {
    let mut script = script.to_owned();
    for command in ["kubeadm init", "kubeadm join"] {
        // Most phases refuse the option.
        let is_whole = |end: &usize| {
            let rest = &script[*end..];
            !rest.starts_with(char::is_alphanumeric) && !rest.trim_start().starts_with("phase")
        };
        if let Some(end) = script.match_indices(command).map(|(at, _)| at + command.len()).find(is_whole) {
            script.insert_str(end, &format!(" {IGNORE_PREFLIGHT}"));
        }
    }
    script
}

fn with_kube_proxy(path: &str, content: &[u8]) -> Vec<u8> {
    let lacks_it =
        path == KUBEADM_CONFIG && !String::from_utf8_lossy(content).contains("KubeProxyConfiguration");
    [content, if lacks_it { KUBE_PROXY.as_bytes() } else { b"" }].concat()
}
