//! Logs, as text or as JSON lines on standard error; metrics; and traces.

pub mod metrics;
pub mod pass;
pub mod traces;

use std::error::Error;
use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;

static IS_CLOSED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Takes a level, or directives such as `info,capstan=debug`.
pub fn parse_filter(text: &str) -> anyhow::Result<EnvFilter> {
    let directives: Vec<_> =
        text.split(',').map(str::trim).filter(|directive| !directive.is_empty()).collect();
    // Any other word would pass for a target's name, and so hide every line.
    let is_plain =
        |word: &str| word.parse::<LevelFilter>().is_ok() || word.contains(['=', ':']) || word == "capstan";
    if let Some(word) = directives.iter().find(|word| !is_plain(word)) {
        anyhow::bail!("{word:?} is not error, warn, info, debug, trace or TARGET=LEVEL");
    }
    let has_level = directives.iter().any(|word| word.parse::<LevelFilter>().is_ok());
    // kube logs each failed request as an error, and we report those with their context.
    let defaults = ["kube_client::client::builder=off"].into_iter().chain((!has_level).then_some("info"));
    Ok(EnvFilter::try_new(defaults.chain(directives).collect::<Vec<_>>().join(","))?)
}

pub fn init(format: LogFormat, filter: EnvFilter) {
    let writer = stderr.with_filter(|_| !IS_CLOSED.load(Ordering::Acquire));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).log_internal_errors(false);
    match format {
        LogFormat::Text => {
            let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            logs.with_ansi(stderr().is_terminal() && !no_color).init();
        }
        LogFormat::Json => logs.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// Nothing is logged after this.
pub fn close_log() {
    IS_CLOSED.store(true, Ordering::Release);
}

/// An error and its causes, on one line.
pub fn chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// At most `bytes` of the text, ending in `...` if it was cut.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_replaces_the_default_and_a_misspelt_one_is_refused() {
        let level = |text| parse_filter(text).ok().and_then(|filter| filter.max_level_hint());
        assert_eq!(
            [level(""), level("warn"), level("capstan=debug")],
            [LevelFilter::INFO, LevelFilter::WARN, LevelFilter::DEBUG].map(Some)
        );
        assert_eq!(level("warning"), None);
    }
}
