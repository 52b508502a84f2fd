//! The command line: a file per command.

mod args;
mod compile;
mod completions;
mod crds;
mod dev;
mod diff;
mod election;
mod inspect;
mod loading;
mod migrate;
mod new;
mod observe;
mod output;
mod push;
mod rbac;
mod record;
mod replay;
mod run;
mod runtime;
mod status;
mod time_pass;
mod try_plugin;
mod why;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::runtime::block_on;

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
    Push(push::Push),
    Rbac(rbac::Rbac),
    Migrate(migrate::Migrate),
    New(new::New),
    Try(try_plugin::Try),
    Dev(dev::Dev),
    Completions(completions::Completions),
    #[command(hide = true)]
    Compile(compile::Compile),
    #[command(hide = true)]
    TimePass(time_pass::TimePass),
}

/// The whole program. `embedded` is the folder of that name, for `capstan new`.
pub fn main(embedded: &include_dir::Dir) -> ExitCode {
    let plain = |result: anyhow::Result<()>| (result.map(|()| ExitCode::SUCCESS), ExitCode::FAILURE);
    // For these, 1 means that there are differences.
    let comparison = |result| (result, ExitCode::from(output::TROUBLE));
    let (result, on_error) = match Cli::parse().command {
        Command::Run(command) => plain(block_on(command.run())),
        Command::Inspect(command) => plain(block_on(command.run())),
        Command::Crds(command) => plain(block_on(command.run())),
        Command::TimePass(command) => plain(block_on(command.run())),
        Command::Status(command) => plain(command.run()),
        Command::Why(command) => plain(command.run()),
        Command::Record(command) => plain(command.run()),
        Command::Compile(command) => plain(command.run()),
        Command::Push(command) => (block_on(command.run()), ExitCode::FAILURE),
        Command::Rbac(command) => (block_on(command.run()), ExitCode::FAILURE),
        Command::Migrate(command) => comparison(block_on(command.run())),
        Command::New(command) => plain(command.run(embedded)),
        Command::Try(command) => (block_on(command.run()), ExitCode::FAILURE),
        Command::Dev(command) => (block_on(command.run()), ExitCode::FAILURE),
        Command::Completions(command) => (block_on(command.run()), ExitCode::FAILURE),
        Command::Diff(command) => comparison(block_on(command.run())),
        Command::Replay(command) => comparison(block_on(command.run())),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {}", output::plain(&crate::telemetry::chain(&*error)));
        on_error
    })
}
