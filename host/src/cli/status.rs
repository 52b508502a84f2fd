//! `capstan status`.

use super::args::HostArgs;
use super::output::{self, OutputArgs, plain, sections, short_digest, table};
use crate::admin::{self, Request};
use crate::plugin::{PluginStatus, Release};

/// Show a running host's plugins, versions, rollouts and queues
#[derive(clap::Args)]
#[command(after_help = "Example:\n  capstan status -o json")]
pub struct Status {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    host: HostArgs,
}

impl Status {
    pub fn run(self) -> anyhow::Result<()> {
        self.output.print(&self.host.ask(&Request::Status)?, |admin::Status { plugins }| {
            let heading =
                ["PLUGIN", "STATE", "SERVING", "CANDIDATE", "OBJECTS", "READY", "RUNNING", "BACKING OFF"];
            let rows = [heading.map(str::to_owned)].into_iter().chain(plugins.iter().map(row));
            table("", rows) + &plugins.iter().map(details).collect::<String>()
        })
    }
}

fn row(plugin: &PluginStatus) -> [String; 8] {
    let release = |release: &Option<Release>| {
        release.as_ref().map_or("-".to_owned(), |it| format!("{} {}", it.version, short_digest(&it.digest)))
    };
    [
        plugin.name.clone(),
        format!("{}{}", plugin.state, if plugin.suspended.is_some() { ", suspended" } else { "" }),
        release(&plugin.serving),
        release(&plugin.candidate),
        plugin.queue.objects.to_string(),
        plugin.queue.ready.to_string(),
        plugin.queue.running.to_string(),
        plugin.queue.backing_off.to_string(),
    ]
}

fn details(plugin: &PluginStatus) -> String {
    let shadow = plugin.shadow.as_ref().map(output::report).unwrap_or_default();
    let text = sections(
        "  ",
        [
            ("Suspended", Vec::from_iter(plugin.suspended.clone())),
            ("Promote with", Vec::from_iter(plugin.promote.clone())),
            ("Held", Vec::from_iter(plugin.reason.clone())),
            ("Problem", Vec::from_iter(plugin.problem.clone())),
            (
                "Rejected",
                plugin
                    .rejected
                    .iter()
                    .map(|it| format!("{}: {}", short_digest(&it.digest), it.reason))
                    .collect(),
            ),
            ("Shadow", shadow.lines().map(str::to_owned).collect()),
        ],
    );
    if text.is_empty() { text } else { format!("\n{}\n{text}", plain(&plugin.name)) }
}
