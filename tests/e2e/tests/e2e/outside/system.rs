//! Debian's real sshd and sudo, on loopback. Their accounts exist only in a private mount namespace.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use capstan_testbed::system::{self, cache, debian, turn};
use capstan_testbed::{Process, Scratch, free_port};

use super::commands::{mode, print_awkward, put};
use super::downloads::put_download;
use super::machine::PASSWORD;
use super::web::file;
use super::*;

/// [`PASSWORD`], as `openssl passwd -6` writes it.
const HASH: &str =
    "$6$capstan$dNQxn7I/5eJrp4WFiMbB39zh12QVc08oa9xFijxJLn99d5k.3OLbKt6ZqVosIeqva9JXZwOu.Gc4TapEY7e3k0";
const USER_ID: u32 = 61234;
const KEY_TYPES: [&str; 3] = ["ed25519", "ecdsa", "rsa"];
/// All of /etc is covered: a mount over one file is lost when a package's install replaces that file.
const ISOLATE: &str = r#"
mount -t tmpfs -o mode=755 tmpfs /run
cp -a /etc /run/etc
cp passwd shadow sudoers /run/etc
mount --bind /run/etc /etc
mkdir /run/sshd
exec "$@"
"#;

/// Unpacked and not installed, since installing it would open the machine's own port 22.
fn unpacked_server() -> PathBuf {
    debian(&["openssh-client", "libwrap0", "sudo"]);
    let (_turn, folder) = (turn("apt"), cache().join("openssh-server"));
    if !folder.join("root").exists() {
        fs::create_dir_all(&folder).unwrap();
        let unpack = "apt-get update -qq; rm -rf *.deb new; apt-get download -qq openssh-server
                      dpkg-deb -x *.deb new; mv new root";
        system::run(Command::new("sh").args(["-ec", unpack]).current_dir(&folder));
    }
    folder.join("root")
}

struct Sshd {
    port: u16,
    _process: Process,
    scratch: Scratch,
    home: tempfile::TempDir,
}

impl Sshd {
    async fn start() -> Self {
        let (package, scratch, port) = (unpacked_server(), Scratch::new().unwrap(), free_port().unwrap());
        let (folder, home) = (scratch.path(), tempfile::tempdir().unwrap());
        chown(&home, Some(USER_ID), Some(USER_ID)).unwrap();
        let mut config = format!(
            "ListenAddress 127.0.0.1:{port}\nPidFile none\nUsePAM no\nStrictModes no\nAllowUsers asked free barred\n"
        );
        let mut authorized = String::new();
        for kind in KEY_TYPES {
            for (name, format) in [(format!("host-{kind}"), "RFC4716"), (format!("user-{kind}"), "PEM")] {
                let options = ["-q", "-N", "", "-C", "", "-t", kind, "-m", format, "-f", &name];
                system::run(Command::new("ssh-keygen").args(options).current_dir(folder));
            }
            config += &format!("HostKey {}/host-{kind}\n", folder.display());
            authorized += &fs::read_to_string(folder.join(format!("user-{kind}.pub"))).unwrap();
        }
        // Later releases split the server into several programs.
        for (option, program) in [("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")] {
            let path = package.join("usr/lib/openssh").join(program);
            config.extend(path.exists().then(|| format!("{option} {}\n", path.display())));
        }
        fs::create_dir(home.path().join(".ssh")).unwrap();
        fs::write(home.path().join(".ssh/authorized_keys"), authorized).unwrap();

        let mut passwd = "root:x:0:0::/root:/bin/sh\nsshd:x:61233:65534::/run/sshd:/bin/false\n".to_owned();
        let mut shadow = "root:*:19000::::::\n".to_owned();
        for (user, id) in ["asked", "free", "barred"].into_iter().zip(USER_ID..) {
            passwd += &format!("{user}:x:{id}:65534::{}:/bin/bash\n", home.path().display());
            shadow += &format!("{user}:{HASH}:19000::::::\n");
        }
        let sudoers = "Defaults !fqdn, !syslog, lecture=always, lecture_status_dir=/run/lectured\n\
                       asked ALL=(ALL) ALL\nfree ALL=(ALL) NOPASSWD: ALL\n";
        for (name, content) in
            [("config", &*config), ("passwd", &passwd), ("shadow", &shadow), ("sudoers", sudoers)]
        {
            fs::set_permissions(scratch.write(name, content).unwrap(), fs::Permissions::from_mode(0o444))
                .unwrap();
        }

        let _no_installs_while_copying = turn("apt");
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", ISOLATE, "sh"]).arg(package.join("usr/sbin/sshd"));
        command.args(["-D", "-e", "-f"]).arg(folder.join("config")).current_dir(folder);
        let mut process = scratch.spawn_logged(&mut command, "sshd.log").unwrap();
        let mut pace = tokio::time::interval(std::time::Duration::from_millis(50));
        while !scratch.log_tail("sshd.log").contains("Server listening") {
            assert!(process.exit_status().is_none(), "{}", scratch.log_tail("sshd.log"));
            pace.tick().await;
        }
        Self { port, _process: process, scratch, home }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.path().join(name)).unwrap().trim().to_owned()
    }

    fn login(&self, user: &str) -> Value {
        json!({
            "host": "127.0.0.1", "port": self.port, "user": user, "connectTimeoutMs": PATIENT_MS,
            "hostKeys": [self.read("host-ed25519.pub")], "password": text(PASSWORD),
        })
    }
}

fn owner(path: &Path) -> u32 {
    fs::metadata(path).unwrap().uid()
}

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn every_call_works_with_the_real_sshd_and_sudo() {
    let (sshd, site, web) = (Sshd::start().await, Site::new().await, Web::start().await);
    let asking = json!({"host": "127.0.0.1", "port": sshd.port, "timeoutMs": PATIENT_MS});
    assert_eq!(site.ask(step("host-key", [asking])).await["ok"]["key"], sshd.read("host-ed25519.pub"));

    // The server has all three, and must be led to show the one that is known.
    for kind in KEY_TYPES {
        let (known, key) = (sshd.read(&format!("host-{kind}.pub")), sshd.read(&format!("user-{kind}")));
        let login = with(
            sshd.login("asked"),
            json!({"hostKeys": [known], "privateKey": text(&key), "password": null}),
        );
        let answer = site.ask(run(&login, &print_awkward(), json!({}))).await;
        assert_eq!(answer["ok"]["stdout"], AWKWARD, "{kind}: {answer}");
    }

    let (login, sudo) = (sshd.login("asked"), json!({"sudo": true}));
    let as_root = |login: &Value| carrying(run(login, "id -u; cat", sudo.clone()), json!(AWKWARD));
    let by_key = with(login.clone(), json!({"privateKey": text(&sshd.read("user-ed25519"))}));
    let [asked, free, barred, mistaken, wrong, changed, killed] = site
        .take([
            as_root(&login),
            as_root(&sshd.login("free")),
            as_root(&sshd.login("barred")),
            as_root(&with(by_key, json!({"password": text("wrong horse")}))),
            as_root(&with(login.clone(), json!({"password": text("wrong horse")}))),
            as_root(&with(login.clone(), json!({"hostKeys": [sshd.read("user-ed25519.pub")]}))),
            run(&login, "kill -TERM $$", json!({})),
        ])
        .await;
    for answer in [asked, free] {
        assert_eq!(
            [&answer["ok"]["stdout"], &answer["ok"]["stderr"]],
            [&format!("0\n{AWKWARD}"), ""],
            "{answer}"
        );
    }
    assert_fails(&barred, "unauthenticated", "sudoers");
    assert_fails(&mistaken, "unauthenticated", "the password is wrong");
    assert_fails(&wrong, "unauthenticated", "refused the password");
    assert_fails(&changed, "untrusted", "host key");
    assert_eq!(killed["ok"]["signal"], "TERM", "{killed}");

    let [own, roots, tool] = ["own", "etc/roots", "etc/tool"].map(|name| sshd.home.path().join(name));
    let [_, _, refused] = site
        .take([
            put(&login, &own, 0o600, json!({})),
            put(&login, &roots, 0o644, sudo.clone()),
            put(&login, &roots, 0o666, json!({})),
        ])
        .await;
    assert_fails(&refused, "invalid", "Permission denied");
    let answer = site.finish(put_download(&web, 5 << 20, &login, &tool, sudo)).await;
    assert!(fs::read(&tool).is_ok_and(|content| content == file(5 << 20)), "{answer}");
    assert_eq!(
        [&own, &roots, &tool].map(|it| (owner(it), mode(it))),
        [(USER_ID, 0o600), (0, 0o644), (0, 0o755)]
    );
    assert_eq!(fs::read_to_string(roots).unwrap(), AWKWARD);
}
