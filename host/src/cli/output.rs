//! What commands print.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::model::{Finding, Judgement, Report};

/// The exit status of a comparison that failed, or could not be made.
pub const TROUBLE: u8 = 2;

#[derive(clap::Args)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl OutputArgs {
    pub fn print<T: Serialize>(&self, result: &T, as_text: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        print(&match self.output {
            Format::Text => as_text(result),
            Format::Json => serde_json::to_string_pretty(result)? + "\n",
        })
    }
}

/// A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

/// One line on standard error. Unlike `eprintln!`, it does not panic if nobody is reading.
pub fn complain(line: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(line));
}

/// Text from a plugin or a cluster, on one line and unable to move the reader's cursor.
pub fn plain(text: &str) -> String {
    text.replace('\n', " ").replace(char::is_control, "\u{fffd}")
}

/// Columns as wide as their widest cell.
pub fn table<const N: usize>(indent: &str, rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| plain(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{indent}{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Titles, each beside its lines. A title with no lines is left out.
pub fn sections<'a>(indent: &str, sections: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> String {
    let rows = sections.into_iter().flat_map(|(title, lines)| {
        lines
            .into_iter()
            .enumerate()
            .map(move |(index, line)| [if index == 0 { title } else { "" }.to_owned(), line])
    });
    table(indent, rows)
}

/// Enough of a digest to tell versions apart.
pub fn short_digest(digest: &str) -> String {
    digest.trim_start_matches("sha256:").chars().take(12).collect()
}

pub fn finding(finding: &Finding) -> String {
    let verdict = match finding.result {
        Judgement::Equal => "equal",
        Judgement::Different => "different",
        Judgement::Inconclusive => "inconclusive",
        Judgement::Failed => "failed",
    };
    let note = finding.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    let mut text = plain(&format!("{}: {verdict}{note}", finding.object)) + "\n";
    for of_one_write in finding.differences.chunk_by(|a, b| a.write == b.write) {
        let side = |value: &Option<String>| value.clone().unwrap_or_else(|| "(absent)".to_owned());
        let rows = of_one_write
            .iter()
            .map(|it| [it.field.clone(), format!("{} -> {}", side(&it.before), side(&it.after))]);
        text += &format!("  {}\n{}", plain(&of_one_write[0].write), table("    ", rows));
    }
    text
}

pub fn report(report: &Report) -> String {
    let Report { equal, different, inconclusive, failed, findings } = report;
    let counts =
        format!("{equal} equal, {different} different, {inconclusive} inconclusive, {failed} failed\n");
    findings.iter().map(finding).chain([counts]).collect()
}

pub fn exit_code(results: impl IntoIterator<Item = Judgement>) -> ExitCode {
    let code = |result| match result {
        Judgement::Equal => 0,
        Judgement::Different => 1,
        Judgement::Inconclusive | Judgement::Failed => TROUBLE,
    };
    results.into_iter().map(code).max().unwrap_or(0).into()
}
