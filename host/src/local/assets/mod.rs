//! Finding etcd and kube-apiserver.

mod package;
#[cfg(test)]
mod tests;

use std::env::{self, consts};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::package::Package;

/// conda-forge. `CAPSTAN_CONDA_CHANNEL` names a mirror; the checksums hold for it too.
const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";

const USE_YOUR_OWN: &str = "set KUBEBUILDER_ASSETS to a folder that holds etcd and kube-apiserver";

const LINUX_X86_64: [Package; 2] = [
    Package {
        program: "etcd",
        path: "linux-64/etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        size: 23_939_076,
    },
    Package {
        program: "kube-apiserver",
        path: "linux-64/kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        size: 62_080_794,
    },
];

#[derive(Debug)]
pub struct Assets {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
}

impl Assets {
    /// Takes them from the folder that `KUBEBUILDER_ASSETS` names, or else from the user's cache, which it fills.
    pub fn find(own_folder: Option<PathBuf>) -> Result<Self> {
        if let Some(folder) = own_folder {
            return Self::in_folder(&folder);
        }
        let [etcd, api_server] = pinned(consts::OS, consts::ARCH)?;
        let channel = env::var("CAPSTAN_CONDA_CHANNEL").unwrap_or_else(|_| CHANNEL.to_owned());
        let cache = dirs::cache_dir().with_context(|| format!("found no cache folder; {USE_YOUR_OWN}"))?;
        let install = |package: Package| {
            package
                .install(&channel, &cache.join("capstan/testbed"))
                .with_context(|| format!("could not fetch {}; try again, or {USE_YOUR_OWN}", package.program))
        };
        Ok(Self { etcd: install(etcd)?, api_server: install(api_server)? })
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let program = |name: &str| {
            let path = folder.join(name);
            ensure!(path.is_file(), "KUBEBUILDER_ASSETS is {}, which has no {name}", folder.display());
            Ok(path)
        };
        Ok(Self { etcd: program("etcd")?, api_server: program("kube-apiserver")? })
    }
}

fn pinned(os: &str, arch: &str) -> Result<[Package<'static>; 2]> {
    match (os, arch) {
        ("linux", "x86_64") => Ok(LINUX_X86_64),
        _ => bail!("no control plane is pinned for {os} on {arch}; {USE_YOUR_OWN}"),
    }
}
