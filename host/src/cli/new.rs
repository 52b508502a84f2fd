//! `capstan new`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use include_dir::Dir;

use super::output::{plain, print};
use crate::scaffold::{Name, Project, Template};

/// Start a plugin: a small controller with its CRD, a sample object and tests
#[derive(clap::Args)]
#[command(after_help = "Examples:
  capstan new greeter
  capstan new greeter --lang python
  capstan new my-cloud --role infrastructure")]
pub struct New {
    /// The folder to make. Its last part names the plugin
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
    /// Start a Cluster API provider, in Rust
    #[arg(long)]
    role: Option<Role>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    Bootstrap,
    Infrastructure,
}

impl New {
    pub fn run(self, embedded: &Dir) -> anyhow::Result<()> {
        let template = match (self.lang, self.role) {
            (Language::Rust, None) => Template::Rust,
            (Language::Rust, Some(Role::Bootstrap)) => Template::Bootstrap,
            (Language::Rust, Some(Role::Infrastructure)) => Template::Infrastructure,
            (Language::Python, None) => Template::Python,
            (Language::Python, Some(_)) => {
                bail!("--role needs --lang rust: only Rust has the Cluster API helpers")
            }
        };
        let shown = plain(&self.folder.to_string_lossy());
        let name = self.folder.file_name().with_context(|| format!("{shown:?} does not end in a name"))?;
        let name = Name::new(&name.to_string_lossy())?;
        Project::new(embedded, template, &name).write(&self.folder)?;

        let (build, wasm) = match self.lang {
            Language::Rust => (
                "rustup target add wasm32-wasip2\n  cargo build --release --target wasm32-wasip2",
                format!("target/wasm32-wasip2/release/{}.wasm", name.as_crate()),
            ),
            Language::Python => ("./build.sh", format!("build/{}.wasm", name.as_str())),
        };
        print(&format!(
            "Made {shown}. Next, in that folder:\n\n  {build}\n  capstan try {wasm} -f sample.yaml\n"
        ))
    }
}
