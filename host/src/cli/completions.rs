//! `capstan completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::output::print;

/// Print the script that completes capstan's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        source <(capstan completions bash)\n  \
                        capstan completions zsh > \"${fpath[1]}/_capstan\"\n  \
                        capstan completions fish > ~/.config/fish/completions/capstan.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // The generator offers hidden commands too.
        let all = Cli::command();
        let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut command = clap::Command::new("capstan").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
        // Into memory, because it panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "capstan", &mut script);
        print(&String::from_utf8(script)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
