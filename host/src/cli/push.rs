//! `capstan push`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::{Context, ensure};

use super::args::SandboxArgs;
use super::output::print;
use crate::outbound::Fetcher;
use crate::plugin::remote::{self, Artifact, Oci};

/// Publish a plugin to an OCI registry, and print its reference by digest
#[derive(clap::Args)]
#[command(after_help = "Logins are those of `docker login` or `oras login`.\n\n\
                        Examples:\n  \
                        capstan push plugins/widgets.wasm registry.example.com/team/widgets:v1.2.0\n  \
                        cosign sign --key cosign.key \"$(capstan push widgets.wasm ghcr.io/team/widgets:v1)\"")]
pub struct Push {
    /// The plugin's .wasm file
    file: PathBuf,
    /// Where to put it: REGISTRY/PATH:TAG
    reference: String,
    /// Use HTTP without TLS, for the login too
    #[arg(long)]
    plain_http: bool,
    /// Certificates in PEM to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The file with the logins [default: config.json in $DOCKER_CONFIG or ~/.docker]
    #[arg(long, value_name = "FILE")]
    registry_config: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Push {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { file, reference, plain_http, ca_file, registry_config, sandbox } = self;
        let repository = remote::repository(&reference)?;
        // Docker would take it for one on Docker Hub, which is no place to publish by accident.
        ensure!(
            !repository.starts_with("docker.io/") || reference.contains("docker.io/"),
            "{reference} names no registry; for Docker Hub, start it with docker.io/"
        );
        let logins = registry_config.map_or_else(users_logins, |path| read(&path).map(Some))?;
        let docker_config = logins.map(|logins| remote::with_helpers(logins, &reference)).transpose()?;
        let oci = Oci { reference, plain_http, ca: ca_file.as_deref().map(read).transpose()?, docker_config };

        let version = sandbox.load(&file).await?.version;
        let artifact = Artifact::new(read(&file)?, &version.manifest, version.guest.interfaces());
        ensure!(artifact.holds(&version.identity.digest), "{} changed while it was checked", file.display());
        let pinned = remote::push(&Fetcher::new(), &oci, artifact).await;
        print(&(pinned.with_context(|| format!("cannot push to {repository}"))? + "\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn users_logins() -> anyhow::Result<Option<Vec<u8>>> {
    let stated = env::var_os("DOCKER_CONFIG").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let Some(folder) = stated.or_else(|| Some(dirs::home_dir()?.join(".docker"))) else { return Ok(None) };
    let is_absent = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
    match read(&folder.join("config.json")) {
        Err(error) if error.downcast_ref().is_some_and(is_absent) => Ok(None),
        logins => logins.map(Some),
    }
}
