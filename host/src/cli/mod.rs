//! The command line: a file per command.

mod compile;
mod crds;
mod inspect;
mod run;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{Args, Parser, Subcommand};

use crate::plugin::{Loaded, load};
use crate::sandbox::Sandbox;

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
    #[command(hide = true)]
    Compile(compile::Compile),
}

/// The whole program.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(command) => block_on(command.run()),
        Command::Inspect(command) => block_on(command.run()),
        Command::Crds(command) => block_on(command.run()),
        Command::Compile(command) => command.run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", crate::telemetry::chain(&*error));
            ExitCode::FAILURE
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

/// A reader that has had enough, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

#[derive(Args)]
struct SandboxArgs {
    /// Where compiled plugins are kept [default: capstan in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "CAPSTAN_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

impl SandboxArgs {
    fn start(self) -> anyhow::Result<Arc<Sandbox>> {
        let program = std::env::current_exe().context("cannot find this program, which compiles plugins")?;
        Sandbox::new(program, self.cache_dir).map(Arc::new)
    }

    async fn load(self, file: &Path) -> anyhow::Result<Loaded> {
        load(&self.start()?, file).await.with_context(|| format!("{} is refused", file.display()))
    }
}
