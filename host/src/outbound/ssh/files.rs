//! Puts files on a machine, with nothing but the usual shell tools.

use std::time::Duration;

use tokio::io::AsyncRead;

use super::shell::{Output, last_words};
use super::{Client, Login, Script};
use crate::model::{Code, Failure};
use crate::outbound::Gate;
use crate::outbound::deadline::Deadline;

/// The file is private until it is whole, and takes the place of the old one in one step.
const RECEIVE: &str = r#"
if [ -d "$path" ]; then echo "it is a folder" >&2; exit 1; fi
mkdir -p "${path%/*}/"
new=$(mktemp "${path%/*}/.capstan.XXXXXXXX")
trap 'rm -f "$new"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cat > "$new"
[ $(wc -c < "$new") -eq "$size" ]
if [ -n "$sum" ]; then
  found=$(sha256sum < "$new")
  [ "${found%% *}" = "$sum" ] || exit 99
fi
chmod "$mode" "$new"
sync "$new" 2> /dev/null || true
mv -f "$new" "$path"
"#;
const WRONG_SUM: u32 = 99;

/// Prints the file's size if it is the right one.
const RECOGNISE: &str = r#"
[ -f "$path" ] && [ ! -h "$path" ] || exit 1
found=$(sha256sum < "$path")
[ "${found%% *}" = "$sum" ]
chmod "$mode" "$path"
wc -c < "$path"
"#;

const MOST_OUTPUT: u64 = 4096;
const RECOGNISING_TIME: Duration = Duration::from_secs(600);

/// A file on a machine.
#[derive(Clone, PartialEq)]
pub(in crate::outbound) struct Destination {
    login: Login,
    path: String,
    mode: u32,
    sudo: bool,
}

impl Destination {
    pub fn new(login: Login, path: &str, mode: u32, sudo: bool) -> Result<Self, Failure> {
        let name = path.rsplit('/').next().unwrap_or_default();
        if !path.starts_with('/') || path.contains('\0') || ["", ".", ".."].contains(&name) {
            return Err(Failure::invalid(format!("{path:?} is not the absolute path of a file")));
        }
        if mode > 0o7777 {
            return Err(Failure::invalid(format!("{mode:#o} is not a file's mode")));
        }
        Ok(Self { login, path: path.to_owned(), mode, sudo })
    }

    /// `variables` are more of the script's assignments.
    fn script(&self, variables: &str, steps: &str) -> String {
        format!("set -e\npath='{}' mode={:o} {variables}{steps}", self.path.replace('\'', r"'\''"), self.mode)
    }
}

impl Client {
    pub async fn put(
        &self,
        file: &Destination,
        content: &[u8],
        gate: &Gate<'_>,
        deadline: Deadline,
    ) -> Result<(), Failure> {
        self.stream(file, (content, content.len() as u64), "", gate, deadline).await
    }

    /// `sha256` is hex, or empty for no check.
    pub async fn stream(
        &self,
        file: &Destination,
        (content, size): (impl AsyncRead + Unpin, u64),
        sha256: &str,
        gate: &Gate<'_>,
        deadline: Deadline,
    ) -> Result<(), Failure> {
        let text = file.script(&format!("size={size} sum={sha256}"), RECEIVE);
        let script = Script { text: &text, sudo: file.sudo, most_output: MOST_OUTPUT };
        let Output { exit_status, mut stderr, .. } =
            self.run(&file.login, script, content, gate, deadline).await?;
        let (code, cause) = match exit_status {
            Some(0) => return Ok(()),
            Some(WRONG_SUM) => (Code::Checksum, "what arrived has another SHA-256".to_owned()),
            Some(_) => (Code::Invalid, last_words(stderr.make_contiguous())),
            None => (Code::Unavailable, "the shell was killed".to_owned()),
        };
        Err(Failure::new(code, format!("cannot write {} on {}: {cause}", file.path, file.login.server())))
    }

    /// The file's size, if the machine has it already. Its mode is then set.
    pub async fn recognise(
        &self,
        file: &Destination,
        sha256: &str,
        gate: &Gate<'_>,
    ) -> Result<Option<u64>, Failure> {
        let text = file.script(&format!("sum={sha256}"), RECOGNISE);
        let script = Script { text: &text, sudo: file.sudo, most_output: MOST_OUTPUT };
        let deadline = Deadline::after(RECOGNISING_TIME);
        let mut output = self.run(&file.login, script, tokio::io::empty(), gate, deadline).await?;
        Ok(last_words(output.stdout.make_contiguous()).parse().ok().filter(|_| output.exit_status == Some(0)))
    }
}
