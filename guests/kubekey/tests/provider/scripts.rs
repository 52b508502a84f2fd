//! What the jobs' scripts say, and where their files come from. bash only parses them here: the
//! system tests run them, in containers.

use std::io::Write;
use std::process::{Command, Stdio};

use capstan_sdk::http::Response;
use capstan_user_data::shell;

use crate::site::*;

const AWKWARD: &str = "$HOME `id` 'single' \"double\" \\\nEOF\n$(reboot)";
const GIVEN_SUM: &str = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";

fn provisioned(cluster: Value, machine: Value) -> Site {
    let mut site = Site::pair();
    site.set_spec("KKCluster", "demo", cluster);
    site.set_spec("KKMachine", "cp", machine);
    site.run_for(100);
    site
}

fn urls(site: &Site) -> Vec<String> {
    site.machine(0).downloads.iter().map(|(url, _)| url.clone()).collect()
}

fn docker_sums() -> Value {
    let sum = |id, version| json!({"id": id, "version": version, "arch": "amd64", "checksum": {"value": GIVEN_SUM}});
    json!([sum("docker", "20.10.8"), sum("cri-dockerd", "0.2.6")])
}

/// The text that a script writes to a path.
fn written(script: &str, path: &str) -> String {
    let quoted = script.split(&format!("' | write {path} ")).next().unwrap().rsplit("printf %s '").next();
    quoted.unwrap().replace(r"'\''", "'")
}

fn boot_script(data: Value) -> (Site, String) {
    let mut site = Site::pair();
    site.put_secret("cp", json!({"value": data.to_string()}));
    site.converge();
    let script = site.machine(0).script("cloud-config").to_owned();
    (site, script)
}

#[test]
fn every_script_parses_whatever_the_specs_hold() {
    let registry =
        json!({"privateRegistry": AWKWARD, "registryMirrors": [AWKWARD], "auth": {"password": AWKWARD}});
    for (distribution, type_) in [("kubernetes", "containerd"), ("kubernetes", "docker"), ("k3s", "")] {
        let mut site = provisioned(
            json!({"distribution": distribution, "registry": registry, "component": {"overrides": docker_sums()}}),
            json!({
                "containerManager": {"type": type_, "criSocket": AWKWARD},
                "repository": {"iso": "auto", "packages": [AWKWARD]},
            }),
        );
        site.host.delete("KKMachine", "cp");
        site.converge();
        let host = site.machine(0);
        assert!(host.script("packages").contains(&format!("set -- {}\n", shell::quote(AWKWARD))));
        assert!(host.script("clean").contains(&format!("socket={}\n", shell::quote(AWKWARD))));
        let installer = written(host.script("binaries"), "/usr/local/bin/k3s-install.sh");
        let scripts = host.started.iter().map(|(_, script)| script);
        for script in scripts.chain(Some(&installer).filter(|_| distribution == "k3s")) {
            let mut bash = Command::new("bash").arg("-n").stdin(Stdio::piped()).spawn().unwrap();
            bash.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
            assert!(bash.wait().unwrap().success(), "{script}");
        }
    }
}

#[test]
fn registry_settings_stay_text_in_each_runtimes_config() {
    let registry = json!({
        "privateRegistry": "r.example:5000",
        "registryMirrors": ["https://m.example"],
        "insecureRegistries": ["plain.example"],
        "auth": {"username": "me", "password": AWKWARD, "caFile": "/ca.pem"},
    });
    let cluster = json!({"registry": registry, "component": {"overrides": docker_sums()}});
    let site = provisioned(cluster.clone(), json!({}));
    let config: Value =
        toml::from_str(&written(site.machine(0).script("runtime"), "/etc/containerd/config.toml")).unwrap();
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    assert_eq!(cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
    let expected = json!({
        "mirrors": {
            "docker.io": {"endpoint": ["https://m.example", "https://registry-1.docker.io"]},
            "plain.example": {"endpoint": ["http://plain.example"]},
        },
        "configs": {"r.example:5000": {
            "auth": {"username": "me", "password": AWKWARD},
            "tls": {"ca_file": "/ca.pem", "insecure_skip_verify": false},
        }},
    });
    assert_eq!(cri["registry"], expected);

    let site = provisioned(cluster, json!({"containerManager": {"type": "docker"}}));
    let script = site.machine(0).script("runtime").to_owned();
    let config: Value = serde_json::from_str(&written(&script, "/etc/docker/daemon.json")).unwrap();
    assert_eq!(config["insecure-registries"], json!(["plain.example"]));
    assert!(written(&script, "/etc/crictl.yaml").contains("unix:///run/cri-dockerd.sock"));
}

#[test]
fn boot_data_is_quoted_and_its_other_keys_are_named() {
    let (site, script) = boot_script(json!({
        "users": [{"name": "me"}],
        "write_files": [{"path": "/etc/a b", "content": AWKWARD, "permissions": "0600", "owner": "kube", "append": true}],
        "runcmd": [AWKWARD, ["echo", AWKWARD]],
    }));
    let quoted = shell::quote(AWKWARD);
    for line in [
        format!("printf %s {quoted} | append '/etc/a b' 0600 kube"),
        format!("env -- bash -c {quoted}"),
        format!("env -- echo {quoted}"),
    ] {
        assert!(script.contains(&format!("\n{line}\n")), "{line} is not in {script}");
    }
    assert_eq!(site.events("CloudConfigKeysIgnored"), 1);
}

#[test]
fn kubeadm_ignores_preflight_errors_and_only_init_is_final() {
    for (command, expected, is_final) in [
        (
            json!("kubeadm init --config a && b"),
            "'kubeadm init --ignore-preflight-errors=all --config a && b'",
            true,
        ),
        (json!(["/bin/kubeadm", "init"]), "/bin/kubeadm init --ignore-preflight-errors=all", true),
        (json!(["sh", "-c", "kubeadm join"]), "'kubeadm join --ignore-preflight-errors=all'", false),
        (json!("kubeadm  init;"), "'kubeadm  init;'", true),
        (json!("kubeadm join phase preflight"), "'kubeadm join phase preflight'", false),
    ] {
        let (_, script) = boot_script(json!({"runcmd": [command]}));
        assert!(script.contains(expected), "{script}");
        assert_eq!(script.contains(r#": >"$job/final""#), is_final, "{command}");
    }
}

#[test]
fn kubeadms_config_gains_a_kube_proxy_config_unless_it_has_one() {
    for content in ["kind: InitConfiguration", "kind: KubeProxyConfiguration"] {
        let (_, script) =
            boot_script(json!({"write_files": [{"path": "/run/kubeadm/kubeadm.yaml", "content": content}]}));
        assert_eq!(script.matches("kind: KubeProxyConfiguration").count(), 1);
    }
}

#[test]
fn downloads_come_from_their_makers_with_the_published_sums() {
    let site = provisioned(json!({}), json!({"repository": {"iso": "auto"}}));
    let (github, release) = ("https://github.com", "https://dl.k8s.io/release/v1.33.4/bin/linux/amd64");
    let expected = [
        (
            format!("{github}/kubesphere/kubekey/releases/download/v2.2.2/"),
            "debian10-debs-amd64.iso",
            "debian10-debs.iso.sha256sum.txt",
        ),
        (
            format!(
                "{github}/containernetworking/plugins/releases/download/v1.2.0/cni-plugins-linux-amd64-v1.2.0.tgz"
            ),
            "",
            ".sha256",
        ),
        (format!("{release}/kubeadm"), "", ".sha256"),
        (format!("{release}/kubelet"), "", ".sha256"),
        (format!("{release}/kubectl"), "", ".sha256"),
        (
            format!(
                "{github}/kubernetes-sigs/cri-tools/releases/download/v1.24.0/crictl-v1.24.0-linux-amd64.tar.gz"
            ),
            "",
            ".sha256",
        ),
        (
            format!(
                "{github}/containerd/containerd/releases/download/v1.6.4/containerd-1.6.4-linux-amd64.tar.gz"
            ),
            "",
            ".sha256sum",
        ),
        (format!("{github}/opencontainers/runc/releases/download/v1.1.1/runc."), "amd64", "sha256sum"),
    ];
    let files =
        expected.each_ref().map(|(stem, file, _)| (format!("{stem}{file}"), PUBLISHED_SUM.to_owned()));
    assert_eq!(site.machine(0).downloads, files);
    for (stem, _, sums) in expected {
        assert!(
            site.passes.iter().any(|pass| pass.calls.contains(&format!("GET {stem}{sums}"))),
            "{stem}{sums}"
        );
    }
}

#[test]
fn a_zone_a_host_and_an_override_each_move_a_download() {
    let kubeadm = |entry: Value| {
        let mut chosen = json!({"id": "kubeadm", "version": VERSION, "arch": "amd64"});
        chosen.as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
        json!({"host": "http://mirror:81/ignored", "zone": "cn", "overrides": [chosen]})
    };
    let usual = "release/v1.33.4/bin/linux/amd64/kubeadm";
    for (component, url) in [
        (json!({"zone": "CN"}), format!("https://kubernetes-release.pek3b.qingstor.com/{usual}")),
        (
            kubeadm(json!({"arch": "arm64", "path": "/no"})),
            format!("http://mirror:81/kubernetes-release/{usual}"),
        ),
        (kubeadm(json!({"path": "/mine"})), "http://mirror:81/mine".into()),
        (kubeadm(json!({"path": "/mine", "url": "https://else/where"})), "https://else/where".into()),
    ] {
        assert_eq!(urls(&provisioned(json!({"component": component}), json!({})))[1], url);
    }
    let site =
        provisioned(json!({"component": kubeadm(json!({"checksum": {"value": GIVEN_SUM}}))}), json!({}));
    assert_eq!(site.machine(0).downloads[1].1, GIVEN_SUM);
}

#[test]
fn a_sum_that_a_mirror_lacks_is_the_makers_and_is_picked_by_name() {
    let mut site = Site::pair();
    site.set_spec(
        "KKCluster",
        "demo",
        json!({"distribution": "k3s", "component": {"host": "http://mirror"}}),
    );
    site.host.on_http(|request| {
        Ok(match request.url.as_str() {
            "https://github.com/k3s-io/k3s/releases/download/v1.33.4+k3s1/sha256sum-amd64.txt" => {
                Response::new(200).with_body(format!("{PUBLISHED_SUM}  k3s-airgap.tar\n{GIVEN_SUM} *k3s\n"))
            }
            url if url.starts_with("https://github.com/") => Response::new(200).with_body(PUBLISHED_SUM),
            _ => Response::new(404),
        })
    });
    site.converge();
    let url = "http://mirror/k3s-io/k3s/releases/download/v1.33.4+k3s1/k3s";
    assert_eq!(site.machine(0).downloads[1], (url.into(), GIVEN_SUM.into()));
}

#[test]
fn nothing_is_downloaded_without_a_sum_or_under_a_name_that_is_a_path() {
    for (machine, cause) in [
        (json!({"containerManager": {"type": "docker"}}), "no SHA-256 is known for docker 20.10.8"),
        (json!({"containerManager": {"version": "../../x"}}), "is no version"),
        (json!({"repository": {"iso": "a b.iso"}}), "is no version"),
        (json!({"repository": {"iso": "none", "packages": ["-oDir=/"]}}), "is not a package"),
    ] {
        provisioned(json!({}), machine).assert_ready_says("KKInstance", "h0", &[cause]);
    }
}

#[test]
fn a_system_that_kubekey_has_no_iso_for_is_told_so_and_can_be_given_one() {
    let own = json!([{"id": "debian", "version": "12", "arch": "amd64", "url": "http://own/debs.iso"}]);
    let mirrored = "http://mirror/kubesphere/kubekey/releases/download/v2.2.2/debian12-debs-amd64.iso";
    for (component, download) in
        [(json!({"overrides": own}), "http://own/debs.iso"), (json!({"host": "http://mirror"}), mirrored)]
    {
        let mut site = Site::pair();
        site.machine(0).os = "debian 12";
        site.set_spec("KKMachine", "cp", json!({"repository": {"iso": "auto"}}));
        site.converge();
        let said =
            ["InvalidSpec", "no ISO for debian 12, only for centos 7", "id debian, version 12, arch amd64"];
        site.assert_ready_says("KKInstance", "h0", &said);
        assert!(urls(&site).is_empty());

        site.set_spec("KKCluster", "demo", json!({"component": component}));
        site.converge();
        assert_eq!(site.condition("KKInstance", "h0", "Ready"), "True");
        assert_eq!(urls(&site)[0], download);
    }
}

#[test]
fn a_program_that_the_host_has_is_not_sent() {
    let site = Site::pair();
    site.machine(0).facts.insert("kubelet");
    assert!(!urls(&site.converged()).iter().any(|url| url.ends_with("kubelet")));
}
