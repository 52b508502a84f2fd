//! A host's captured output.

use std::io::{BufRead, BufReader, PipeReader};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use jiff::Timestamp;
use serde_json::Value;

/// One line of a host's output.
#[derive(Clone, Debug)]
pub struct LogLine {
    pub text: String,
    /// Null if the line is not JSON.
    pub json: Value,
}

impl LogLine {
    fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        Self { json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    pub fn message(&self) -> &str {
        self.field("message")
    }

    /// When the host wrote it.
    pub fn time(&self) -> SystemTime {
        self.field("timestamp").parse::<Timestamp>().expect("the line has a timestamp").into()
    }

    /// A text field of the event, or else of its span. Empty if there is none.
    pub fn field(&self, name: &str) -> &str {
        self.json[name].as_str().or(self.json["span"][name].as_str()).unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<LogLine>>>);

impl Log {
    /// Appends what arrives on the pipe, until it closes.
    pub fn follow(&self, pipe: PipeReader) -> JoinHandle<()> {
        let log = self.clone();
        thread::spawn(move || {
            for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
                let line = LogLine::parse(&line);
                log.0.lock().unwrap().push(line);
            }
        })
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn since(&self, start: usize) -> Vec<LogLine> {
        self.0.lock().unwrap()[start..].to_vec()
    }

    pub fn count(&self, matches: impl Fn(&LogLine) -> bool) -> usize {
        self.0.lock().unwrap().iter().filter(|line| matches(line)).count()
    }
}
