//! Container images, built from Debian's packages and kept between runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{sha256, system};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// Boots in a moment, and does nothing but ask for an address.
    Busybox,
    /// Debian 12 with systemd, cloud-init, sshd, sudo, haproxy, containerd and what kubeadm checks for.
    /// Give it `security.nesting`. Building it takes several minutes.
    Debian,
}

impl Image {
    pub fn alias(self) -> &'static str {
        match self {
            Self::Busybox => "busybox",
            Self::Debian => "debian",
        }
    }

    /// The package that the recipe needs, and the recipe: a script that fills its working folder.
    fn recipe(self) -> (&'static str, &'static str) {
        match self {
            Self::Busybox => ("busybox-static", include_str!("images/busybox.sh")),
            Self::Debian => ("debootstrap", include_str!("images/debian.sh")),
        }
    }

    pub(super) fn archive(self) -> PathBuf {
        let (package, script) = self.recipe();
        let name = format!("lxd-{}-{}", self.alias(), &sha256(script.as_bytes())[..12]);
        let _turn = system::turn(&name);
        let archive = system::cache().join(format!("{name}.tar"));
        if !archive.exists() {
            system::debian(&[package]);
            let work = system::cache().join(name);
            // In namespaces of its own, so that no mount or process of a killed build stays behind.
            let build =
                r#"rm -rf "$1"; mkdir -p "$1/image"; cd "$1/image"; sh -ec "$2"; tar -cf ../image.tar ."#;
            system::run(
                Command::new("setpriv")
                    .args(["--pdeathsig", "KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child"])
                    .args(["sh", "-ec", build, "capstan-testbed"])
                    .arg(&work)
                    .arg(script),
            );
            fs::rename(work.join("image.tar"), &archive).expect("the image can be moved into the cache");
            fs::remove_dir_all(work).expect("the image's files can be removed");
        }
        archive
    }
}
