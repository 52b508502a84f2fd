//! Arguments that several commands take.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use clap::Args;
use serde::de::DeserializeOwned;

use super::loading::load;
use crate::admin::{self, Request};
use crate::model::{Failure, check_namespace};
use crate::plugin::Loaded;
use crate::reconcile::{Scope, Subject};
use crate::sandbox::Sandbox;

#[derive(Args)]
pub struct SandboxArgs {
    /// Where compiled plugins are kept [default: capstan in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "CAPSTAN_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

impl SandboxArgs {
    pub fn start(self) -> anyhow::Result<Arc<Sandbox>> {
        // The link holds even after the file has been replaced by an upgrade.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let program = running
            .map_or_else(std::env::current_exe, Ok)
            .context("cannot find this program, which compiles plugins")?;
        Sandbox::new(program, self.cache_dir).map(Arc::new)
    }

    pub async fn load(self, file: &Path) -> anyhow::Result<Loaded> {
        load(&self.start()?, file).await
    }
}

#[derive(Args)]
pub struct ScopeArgs {
    /// Work in these namespaces only. Repeat it, or use commas [default: all]
    #[arg(short, long, value_delimiter = ',', value_parser = namespace_or_empty)]
    namespace: Vec<String>,
    /// Reconcile only objects labelled cluster.x-k8s.io/watch-filter=VALUE
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,
}

pub fn namespace(text: &str) -> Result<String, Failure> {
    check_namespace(text).map(|()| text.to_owned())
}

fn namespace_or_empty(text: &str) -> Result<String, Failure> {
    if text.is_empty() { Ok(String::new()) } else { namespace(text) }
}

impl From<ScopeArgs> for Scope {
    /// As in Go providers, an empty value is the same as none.
    fn from(args: ScopeArgs) -> Self {
        let namespaces: BTreeSet<_> = args.namespace.into_iter().filter(|name| !name.is_empty()).collect();
        let watch_filter = args.watch_filter.filter(|value| !value.is_empty());
        Self { namespaces: Vec::from_iter(namespaces), watch_filter }
    }
}

#[derive(Args)]
pub struct DataArgs {
    /// Where hosts keep their sockets and rollout state [default: capstan in the user's data folder]
    #[arg(long, value_name = "DIR", env = "CAPSTAN_DATA_DIR")]
    pub data_dir: Option<PathBuf>,
}

/// Which running host to ask.
#[derive(Args)]
pub struct HostArgs {
    #[command(flatten)]
    data: DataArgs,
    /// The host's socket, if several are running
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl HostArgs {
    pub fn ask<T: DeserializeOwned>(self, request: &Request) -> anyhow::Result<T> {
        admin::ask(&self.socket.map_or_else(|| admin::find_socket(self.data.data_dir), Ok)?, request)
    }
}

#[derive(Args)]
pub struct SubjectArgs {
    /// The object, such as widget/blue
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    object: (String, String),
    /// Its namespace [default: any]
    #[arg(short, long)]
    namespace: Option<String>,
}

fn kind_and_name(text: &str) -> Result<(String, String), &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(kind, name)| !kind.is_empty() && !name.is_empty() && !name.contains('/'));
    parts
        .map(|(kind, name)| (kind.to_owned(), name.to_owned()))
        .ok_or("write it as KIND/NAME, and the namespace with -n")
}

impl From<SubjectArgs> for Subject {
    fn from(SubjectArgs { object: (kind, name), namespace }: SubjectArgs) -> Self {
        Self { kind, namespace, name }
    }
}
