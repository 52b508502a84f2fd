//! The release archive.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::clusterctl;
use crate::workspace::{Result, output, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Lays the release out in `out`, and packs it there. Each plugin is a name and a built file.
pub fn pack(root: &Path, host: &Path, plugins: &[(&str, PathBuf)], out: &Path) -> Result<PathBuf> {
    let name = format!("capstan-{VERSION}-{ARCH}-{OS}");
    let folder = out.join(&name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    copy(host, &folder.join("capstan"))?;
    for (plugin, file) in plugins {
        copy(file, &folder.join(format!("plugins/{plugin}.wasm")))?;
    }
    for part in ["README.md", "docs", "deploy", "wit"] {
        copy(&root.join(part), &folder.join(part))?;
    }

    let repository = folder.join("deploy/clusterctl");
    let release = repository.join(format!("infrastructure-capstan/v{VERSION}"));
    fs::create_dir_all(&release)?;
    fs::rename(repository.join("metadata.yaml"), release.join("metadata.yaml"))?;
    let names: Vec<_> = plugins.iter().map(|(name, _)| *name).collect();
    let components = clusterctl::components(&root.join("deploy/base"), &names)?;
    fs::write(release.join("infrastructure-components.yaml"), components)?;

    let archive = format!("{name}.tar.gz");
    let anonymous = ["--owner=0", "--group=0", "--numeric-owner"];
    run(Command::new("tar").args(anonymous).args(["-czf", &archive, &name]).current_dir(out))?;
    let sum = output(Command::new("sha256sum").arg(&archive).current_dir(out))?;
    fs::write(out.join(format!("{archive}.sha256")), sum + "\n")?;
    Ok(out.join(archive))
}

/// A file, or a folder with all that is in it.
fn copy(from: &Path, to: &Path) -> Result {
    if from.is_dir() {
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(name))?;
        }
        return Ok(());
    }
    to.parent().map(fs::create_dir_all).transpose()?;
    fs::copy(from, to).map_err(|error| format!("could not copy {}: {error}", from.display()))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guests::Guest;
    use crate::workspace::Workspace;

    #[test]
    fn the_archive_has_the_host_every_provider_and_what_deploys_them() -> Result {
        let workspace = Workspace::find();
        let out = workspace.target.join("dist-test");
        // Any file will do in place of what a release build makes.
        let stand_in = workspace.root.join("Cargo.toml");
        let providers = Guest::providers(&workspace)?;
        let plugins: Vec<_> = providers.iter().map(|provider| (&*provider.name, stand_in.clone())).collect();
        pack(&workspace.root, &stand_in, &[("removed-since", stand_in.clone())], &out).unwrap_err();
        let archive = pack(&workspace.root, &stand_in, &plugins, &out)?;

        let listing = output(Command::new("tar").arg("-tzf").arg(&archive))?;
        let paths: Vec<_> = listing.lines().filter_map(|line| Some(line.split_once('/')?.1)).collect();
        let mut packed: Vec<_> = paths.iter().filter_map(|path| path.strip_suffix(".wasm")).collect();
        packed.sort();
        assert_eq!(
            packed,
            ["etcdadm", "kubekey", "lxc", "rke2", "talos"].map(|name| format!("plugins/{name}"))
        );
        let release = format!("deploy/clusterctl/infrastructure-capstan/v{VERSION}");
        let (metadata, components) =
            (format!("{release}/metadata.yaml"), format!("{release}/infrastructure-components.yaml"));
        for path in ["capstan", "deploy/Dockerfile", "deploy/base/kustomization.yaml", &metadata, &components]
        {
            assert!(paths.contains(&path), "no {path} in {paths:?}");
        }
        run(Command::new("sha256sum")
            .args(["--status", "-c"])
            .arg(archive.with_extension("gz.sha256"))
            .current_dir(&out))?;
        Ok(fs::remove_dir_all(out)?)
    }

    #[test]
    fn the_manifests_are_for_this_release() -> Result {
        let read = |path| fs::read_to_string(Workspace::find().root.join("deploy").join(path));
        assert!(read("base/deployment.yaml")?.contains(&format!("image: capstan:{VERSION}\n")));
        let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
        assert!(read("clusterctl/metadata.yaml")?.contains(&format!("major: {major}, minor: {minor},")));
        Ok(())
    }
}
