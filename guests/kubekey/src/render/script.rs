//! Builds a job's script so that no value can break it or add to it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capstan_user_data::shell;

use super::Artifact;

/// Its script may hold secrets, so it has no `Debug`.
#[must_use]
pub struct Job {
    /// The files that must be on the host before it starts.
    pub files: Vec<Artifact>,
    /// Whether its output may hold secrets, and so must stay on the host.
    pub is_private: bool,
    body: String,
}

impl Job {
    pub(super) fn new() -> Self {
        Self { files: Vec::new(), is_private: false, body: include_str!("node/prelude.sh").into() }
    }

    pub fn script(&self) -> String {
        let staged: String = self.files.iter().map(|file| format!(" {}", staged(file))).collect();
        format!("{}rm -f --{staged}\n", self.body)
    }

    /// Adds shell code. Values in it must be quoted already.
    pub(super) fn code(mut self, code: &str) -> Self {
        self.body.push_str(code.trim_end());
        self.body.push('\n');
        self
    }

    /// Adds one command.
    pub(super) fn run<'a>(self, words: impl IntoIterator<Item = &'a str>) -> Self {
        self.code(&shell::join(words))
    }

    /// Gives a variable a value, for the code that follows.
    pub(super) fn set(self, variable: &str, value: &str) -> Self {
        self.code(&format!("{variable}={}", shell::quote(value)))
    }

    /// Writes a file that root owns.
    pub(super) fn write(self, path: &str, mode: u32, content: &str) -> Self {
        self.code(&write_command("write", path, mode, "root:root", content.as_bytes()))
    }

    /// Needs a download, and names its path in a variable.
    pub(super) fn needs(mut self, variable: &str, file: Artifact) -> Self {
        let code = format!("{variable}={}", staged(&file));
        self.files.push(file);
        self.code(&code)
    }

    /// Needs a program, and puts it in place.
    pub(super) fn install(self, program: Artifact) -> Self {
        let code =
            format!(r#"replace "$program" {}"#, shell::quote(&format!("/usr/local/bin/{}", program.id)));
        self.needs("program", program).code(&code)
    }
}

fn staged(file: &Artifact) -> String {
    format!(r#""$files"/{}"#, shell::quote(&file.staged_name()))
}

/// `function` is the prelude's `write` or `append`. As `printf` is built in, no process shows the content.
pub(super) fn write_command(function: &str, path: &str, mode: u32, owner: &str, content: &[u8]) -> String {
    let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() && c != '\n' && c != '\t');
    let source = match str::from_utf8(content).ok().filter(is_plain) {
        Some(text) => format!("printf %s {}", shell::quote(text)),
        None => format!("printf %s {} | base64 -d", BASE64_STANDARD.encode(content)),
    };
    format!("{source} | {}", shell::join([function, path, &format!("{mode:04o}"), owner]))
}
