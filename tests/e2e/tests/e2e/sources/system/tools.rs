//! Debian's `docker-registry` on loopback, and real `oras` and `cosign`.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use capstan_testbed::system::{conda, debian, run};
use capstan_testbed::{Process, Scratch, eventually, free_port};
use serde_json::json;

use super::Desk;

/// The user `me`, with [`super::PASSWORD`].
const HTPASSWD: &str = "me:$2b$04$capstancapstancapstanumPdwYB/JvGDYANA5Ugg2fCVL5HZppgG";

pub struct Registry {
    process: Process,
    scratch: Scratch,
    pub port: u16,
}

impl Registry {
    pub async fn start(needs_login: bool) -> Self {
        debian(&["docker-registry"]);
        let (scratch, port) = (Scratch::new().unwrap(), free_port().unwrap());
        let mut config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": scratch.path()}},
            "http": {"addr": format!("127.0.0.1:{port}")},
        });
        if needs_login {
            config["auth"] =
                json!({"htpasswd": {"realm": "test", "path": scratch.write("users", HTPASSWD).unwrap()}});
        }
        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(scratch.write("config.yml", config.to_string()).unwrap());
        let mut process = scratch.spawn_logged(&mut command, "log").unwrap();
        eventually("the registry", async || {
            assert_eq!(process.exit_status(), None, "{}", scratch.log_tail("log"));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        Self { process, scratch, port }
    }

    pub fn stop(&mut self) {
        self.process.kill();
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// `version` starts with `:` or `@`.
    pub fn reference(&self, version: &str) -> String {
        format!("{}/team/scripted{version}", self.address())
    }

    pub fn blob_file(&self, digest: &str) -> PathBuf {
        let hex = digest.trim_start_matches("sha256:");
        self.scratch.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hex}/data", &hex[..2]))
    }

    pub fn has_been_asked(&self) -> bool {
        self.scratch.log_tail("log").contains("/v2/")
    }

    /// Runs `oras` or `cosign=VERSION`. The registry is its proxy too, so that it can reach nothing else.
    pub fn run(&self, desk: &Desk, package: &str, arguments: &str) -> String {
        let program = conda(package).join(package.split('=').next().unwrap());
        let proxy = format!("http://{}", self.address());
        run(Command::new(program)
            .args(arguments.split_whitespace())
            .current_dir(desk.path(""))
            .env_clear()
            .env("HOME", desk.path(""))
            .envs([("COSIGN_PASSWORD", ""), ("HTTPS_PROXY", &proxy), ("HTTP_PROXY", &proxy)]))
    }

    /// `sign` or `sign-blob`, with no transparency log.
    pub fn cosign(&self, desk: &Desk, version: u8, command: &str, key: &str, subject: &str) -> String {
        let services = if version == 3 { "--use-signing-config=false" } else { "" };
        let arguments = format!("{command} --yes --key {key}.key --tlog-upload=false {services} {subject}");
        self.run(desk, &format!("cosign={version}"), &arguments)
    }

    /// Gives the public key.
    pub fn make_key(&self, desk: &Desk, name: &str) -> String {
        self.run(desk, "cosign=3", &format!("generate-key-pair --output-key-prefix {name}"));
        std::fs::read_to_string(desk.path(&format!("{name}.pub"))).unwrap()
    }
}
