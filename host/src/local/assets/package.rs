//! Fetching one program out of a conda package.

use std::fs::{self, File, Permissions};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

#[derive(Clone, Copy, Debug)]
pub struct Package<'a> {
    /// A static program in the package's `bin`.
    pub program: &'a str,
    /// Relative to the channel.
    pub path: &'a str,
    pub sha256: &'a str,
    pub size: u64,
}

impl Package<'_> {
    /// The program's path in `cache`. It appears there by a rename, so it is whole or absent.
    pub fn install(&self, channel: &str, cache: &Path) -> Result<PathBuf> {
        let folder = cache.join(self.sha256);
        let program = folder.join(self.program);
        if program.exists() {
            return Ok(program);
        }
        fs::create_dir_all(&folder).with_context(|| format!("making {}", folder.display()))?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock().context("waiting for another download")?;
        if program.exists() {
            return Ok(program);
        }

        let url = format!("{}/{}", channel.trim_end_matches('/'), self.path);
        let archive = self.download(&url).with_context(|| format!("downloading {url}"))?;
        let partial = folder.join("partial");
        self.unpack(&archive, &partial).with_context(|| format!("unpacking {url}"))?;
        fs::rename(partial, &program)?;
        Ok(program)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        let response = agent().get(url).call()?;
        let style = ProgressStyle::with_template("Fetching {msg:14} [{bar:30}] {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(self.size)
            .with_style(style.progress_chars("=> "))
            .with_message(self.program.to_owned())
            .with_finish(ProgressFinish::AndClear);
        let mut archive = Vec::new();
        progress.wrap_read(response.into_body().into_reader().take(self.size)).read_to_end(&mut archive)?;

        let found = hex::encode(digest(&SHA256, &archive));
        ensure!(found == self.sha256, "its SHA-256 is {found}, not the pinned {}", self.sha256);
        Ok(archive)
    }

    fn unpack(&self, archive: &[u8], destination: &Path) -> Result<()> {
        if self.path.ends_with(".tar.bz2") {
            return self.extract(bzip2::read::BzDecoder::new(archive), destination);
        }
        // A .conda file is an uncompressed zip of two tarballs; pkg-* has the files.
        let mut zip = zip::ZipArchive::new(Cursor::new(archive))?;
        let stem = Path::new(self.path).file_stem().context("the package has no name")?;
        let tarball = zip.by_name(&format!("pkg-{}.tar.zst", stem.display()))?;
        self.extract(ruzstd::decoding::StreamingDecoder::new(tarball)?, destination)
    }

    fn extract(&self, tarball: impl Read, destination: &Path) -> Result<()> {
        let wanted = Path::new("bin").join(self.program);
        let progress = ProgressBar::new_spinner()
            .with_message(format!("Unpacking {}", self.program))
            .with_finish(ProgressFinish::AndClear);
        for entry in tar::Archive::new(progress.wrap_read(tarball)).entries()? {
            let mut entry = entry?;
            if entry.path()? == wanted {
                let mut file = File::create(destination)?;
                io::copy(&mut entry, &mut file)?;
                file.set_permissions(Permissions::from_mode(0o755))?;
                return Ok(file.sync_all()?);
            }
        }
        bail!("it has no {}", wanted.display())
    }
}

fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .build();
    ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(30 * 60)))
        .build()
        .into()
}
