//! `capstan why`.

use anyhow::ensure;

use super::args::{HostArgs, SubjectArgs};
use super::output::{OutputArgs, plain, sections, short_digest};
use crate::admin::{self, Request};
use crate::model::title;
use crate::reconcile::{Explanation, Subject};

/// Explain an object's last passes: what woke them, and what they read, wait for, called and wrote
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan why widget/blue -n team-a")]
pub struct Why {
    #[command(flatten)]
    subject: SubjectArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    host: HostArgs,
}

impl Why {
    pub fn run(self) -> anyhow::Result<()> {
        let subject = Subject::from(self.subject);
        let why: admin::Why = self.host.ask(&Request::Why(subject.clone()))?;
        ensure!(
            !why.objects.is_empty(),
            "no plugin reconciles {}/{}; it may not exist, or be outside the host's --namespace or --watch-filter",
            subject.kind,
            subject.name
        );
        self.output.print(&why, |why| why.objects.iter().map(as_text).collect::<Vec<_>>().join("\n"))
    }
}

fn as_text(object: &Explanation) -> String {
    let name = title(&object.kind, Some(&object.namespace), &object.name, "");
    let mut text = plain(&format!("{name}, by {}", object.plugin)) + "\n";
    for pass in &object.passes {
        let lines = |lines: &[Box<str>]| lines.iter().map(|line| line.to_string()).collect();
        let when = pass.time.strftime("%Y-%m-%d %H:%M:%S UTC");
        text += "\n";
        text += &sections(
            "  ",
            [
                ("Pass", vec![format!("{when}, {} ms", pass.millis)]),
                ("Version", vec![format!("{} {}", pass.version, short_digest(&pass.digest))]),
                ("Woken by", vec![pass.woken_by.to_string()]),
                ("Read", lines(&pass.read)),
                ("Waits for", lines(&pass.waits_for)),
                ("Called", lines(&pass.called)),
                ("Wrote", lines(&pass.wrote)),
                ("Result", vec![pass.result.to_string()]),
            ],
        );
    }
    text + &object.next.as_ref().map(|next| format!("\n  Next: {}\n", plain(next))).unwrap_or_default()
}
