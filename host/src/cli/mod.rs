//! The command line: a file per command.

mod args;
mod compile;
mod crds;
mod diff;
mod inspect;
mod output;
mod record;
mod replay;
mod run;
mod status;
mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Kubernetes controllers as sandboxed WebAssembly components.
#[derive(Parser)]
#[command(name = "capstan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Inspect(inspect::Inspect),
    Crds(crds::Crds),
    Status(status::Status),
    Why(why::Why),
    Diff(diff::Diff),
    Record(record::Record),
    Replay(replay::Replay),
    #[command(hide = true)]
    Compile(compile::Compile),
}

/// The whole program.
pub fn main() -> ExitCode {
    let plain = |result: anyhow::Result<()>| (result.map(|()| ExitCode::SUCCESS), ExitCode::FAILURE);
    // For these, 1 means that there are differences.
    let comparison = |result| (result, ExitCode::from(output::TROUBLE));
    let (result, on_error) = match Cli::parse().command {
        Command::Run(command) => plain(block_on(command.run())),
        Command::Inspect(command) => plain(block_on(command.run())),
        Command::Crds(command) => plain(block_on(command.run())),
        Command::Status(command) => plain(command.run()),
        Command::Why(command) => plain(command.run()),
        Command::Record(command) => plain(command.run()),
        Command::Compile(command) => plain(command.run()),
        Command::Diff(command) => comparison(block_on(command.run())),
        Command::Replay(command) => comparison(block_on(command.run())),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {}", output::plain(&crate::telemetry::chain(&*error)));
        on_error
    })
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}
