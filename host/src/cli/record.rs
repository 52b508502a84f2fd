//! `capstan record`.

use std::path::PathBuf;

use anyhow::Context;

use super::args::{HostArgs, SubjectArgs};
use super::output::{plain, print};
use crate::admin::{self, Request};
use crate::reconcile::write_private;

/// Save an object's last pass that wrote, for `capstan replay`. The file can hold Secrets
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan record widget/blue --failed --file pass.json")]
pub struct Record {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Where to save it, with mode 0600
    #[arg(short, long)]
    file: PathBuf,
    /// Save its last pass that failed
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    host: HostArgs,
}

impl Record {
    pub fn run(self) -> anyhow::Result<()> {
        let request = Request::Record { subject: self.subject.into(), failed: self.failed };
        let admin::Record { recording, title, was_kept } = self.host.ask(&request)?;
        let file = self.file.display();
        write_private(&self.file, recording.as_bytes()).with_context(|| format!("cannot write {file}"))?;
        let origin = if was_kept {
            ""
        } else {
            " The host had kept no such pass, so this one was run now and not applied."
        };
        print(&format!("Saved a pass over {} to {file}. It can hold Secrets.{origin}\n", plain(&title)))
    }
}
