//! Whatever a user writes in a field is what a parser finds in the data.

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::fixture::*;

const TROUBLE: &[&str] = &[
    "\"", "'", "\"\"\"", "'''", "\\", "\n", "\r\n", "\t", " ", ": ", " #", "- ", "$(exit)", "`exit`", ";",
    "{{", "}}", "{%", "{#", "[", "]", "=", ".", "*", "&", "|", "%", "true", "null", "~", "0x1", "---",
    "\u{1b}", "\u{85}", "\u{2028}", "\u{feff}",
];

/// Anything but NUL, which no command line can hold.
fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![3 => prop::sample::select(TROUBLE).prop_map(String::from), 1 => "[a-z]{1,4}", 1 => "[^\\x00]"];
    prop::collection::vec(piece, 1..6).prop_map(|pieces| pieces.concat())
}

/// The arguments that a real shell gives etcdadm.
fn shell_words(command: &str) -> Vec<String> {
    let script = format!("etcdadm() {{ printf '%s\\0' \"$@\"; }}; {command}");
    let output = Command::new("sh").args(["-c", &script]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(Into::into).collect()
}

/// The values of `Environment="NAME=value"` lines, read by the rules of systemd.syntax(7).
fn environment(unit: &str) -> Vec<String> {
    let unescape = |line: &str| {
        let (_, value) = line.strip_prefix("Environment=\"").unwrap().split_once('=').unwrap();
        let (mut rest, mut plain) = (value.chars(), String::new());
        loop {
            plain.push(match rest.next().unwrap() {
                '"' if rest.as_str().is_empty() => return plain,
                '"' => panic!("a quote ends the value early in {line:?}"),
                '%' => rest.next().filter(|&next| next == '%').expect("a specifier"),
                '\\' => match rest.next().unwrap() {
                    'x' => u8::from_str_radix(&rest.by_ref().take(2).collect::<String>(), 16).unwrap().into(),
                    escaped => escaped,
                },
                other => other,
            });
        }
    };
    unit.lines().skip(1).map(unescape).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(2379),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn in_cloud_config_users_commands_and_files([a, b, c, d, e] in [text(), text(), text(), text(), text()]) {
        let mut fixture = Fixture::joinable();
        fixture.add_secret(CA, json!({"tls.crt": a, "tls.key": b}));
        fixture.add_secret("values", json!({"key": e}));
        let from = json!({"secret": {"name": "values", "key": "key"}});
        fixture.provision(json!({
            "preEtcdadmCommands": [a],
            "etcdadmInstallCommands": [b],
            "postEtcdadmCommands": [c],
            "ntp": {"servers": [d, e]},
            "files": [{"path": a, "owner": b, "content": c}, {"path": "/from", "contentFrom": from}],
            "users": [
                {"name": a, "passwd": b, "gecos": c, "groups": d, "homeDir": e},
                {"name": e, "passwdFrom": from, "shell": a, "primaryGroup": b, "sudo": c, "sshAuthorizedKeys": [d]},
            ],
        }));

        let data = fixture.cloud_config("a");
        prop_assert_eq!(data.as_object().unwrap().len(), 4);
        prop_assert_eq!(json!([data["runcmd"][0], data["runcmd"][1], data["runcmd"][4]]), json!([a, b, c]));
        prop_assert_eq!(&data["ntp"], &json!({"servers": [d, e]}));
        prop_assert_eq!(&data["users"], &json!([
            {"name": a, "passwd": b, "gecos": c, "groups": d, "homedir": e},
            {"name": e, "passwd": e, "shell": a, "primary_group": b, "sudo": c, "ssh_authorized_keys": [d]},
        ]));
        prop_assert_eq!(file(&data, &a), &json!({"path": a, "owner": b, "content": c}));
        for (path, content) in [("/from", &e), ("/etc/etcd/pki/ca.crt", &a), ("/etc/etcd/pki/ca.key", &b)] {
            prop_assert_eq!(&file(&data, path)["content"], content);
        }
    }

    #[test]
    fn in_etcdadms_arguments([a, b, c, d, e] in [text(), text(), text(), text(), text()]) {
        let mut fixture = Fixture::joinable();
        let address = format!("https://{e}:2379");
        fixture.add_secret("demo-etcd-init", json!({"clientUrls": address}));
        let install = json!({"version": a, "etcdReleaseURL": b, "installDir": c});
        fixture.provision(json!({"etcdadmBuiltin": true, "cloudInitConfig": install, "cipherSuites": d}));

        let expected = [
            "join", &address, "--init-system", "systemd",
            "--version", &a, "--release-url", &b, "--install-dir", &c, "--cipher-suites", &d,
        ];
        prop_assert_eq!(shell_words(etcdadm_command(&fixture.cloud_config("a"))), expected);
        let raw = fixture.data("a").unwrap();
        prop_assert!(["{{", "{%", "{#"].iter().all(|tag| !raw.contains(tag)), "Jinja would act on {}", raw);
    }

    #[test]
    fn in_containerds_settings([a, b, c, d, e] in [text(), text(), text(), text(), text()]) {
        let mut fixture = Fixture::joinable();
        fixture.provision(json!({
            "proxy": {"httpProxy": a, "httpsProxy": b, "noProxy": [c]},
            "registryMirror": {"endpoint": d, "caCert": e},
        }));

        let data = fixture.cloud_config("a");
        let content = |path: &str| file(&data, path)["content"].as_str().unwrap();
        let values = [a, b, c].map(|value| value.replace("%%", "%"));
        prop_assert_eq!(environment(content("/etc/systemd/system/containerd.service.d/http-proxy.conf")), values);
        let ca_file = format!("/etc/containerd/certs.d/{d}/ca.crt");
        prop_assert_eq!(content(&ca_file), e);
        let settings: Value = toml::from_str(content("/etc/containerd/config_append.toml")).unwrap();
        prop_assert_eq!(settings, json!({"plugins": {"io.containerd.grpc.v1.cri": {"registry": {
            "mirrors": {"public.ecr.aws": {"endpoint": [format!("https://{d}")]}},
            "configs": {&d: {"tls": {"ca_file": ca_file}}},
        }}}}));
    }

    #[test]
    fn in_bottlerockets_settings([a, b, c, d, e] in [text(), text(), text(), text(), text()]) {
        let mut fixture = Fixture::joinable();
        fixture.add_secret("registry-credentials", json!({"username": a, "password": b}));
        fixture.provision(bottlerocket(json!({
            "users": [{"name": "one", "sshAuthorizedKeys": [a, b]}, {"name": "two", "sshAuthorizedKeys": [c]}],
            "files": [{"path": d, "content": e}],
            "proxy": {"httpsProxy": c, "noProxy": [d]},
            "ntp": {"enabled": true, "servers": [e]},
            "registryMirror": {"endpoint": c},
            "certBundles": [{"name": d, "data": e}],
            "bottlerocketConfig": {
                "bootstrapImage": a, "pauseImage": b, "adminImage": c, "controlImage": d,
                "customHostContainers": [{"name": a, "image": b, "superpowered": true, "userData": c}],
                "customBootstrapContainers": [{"name": c, "image": d, "mode": "off", "userData": e}],
                "kernel": {"sysctlSettings": {&a: b}},
                "boot": {"bootKernelParameters": {&c: [d, e]}},
            },
        })));

        let settings = fixture.settings("a");
        let hosts = &settings["host-containers"];
        let keys: Value = serde_json::from_str(&decode(&hosts["admin"]["user-data"])).unwrap();
        prop_assert_eq!(keys, json!({"ssh": {"authorized-keys": [a, b, c]}}));
        let input = fixture.bootstrap_input("a");
        for (found, expected) in [
            (&file(&input, &d)["content"], json!(e)),
            (&hosts["kubeadm-bootstrap"]["source"], json!(a)),
            (&settings["kubernetes"]["pod-infra-container-image"], json!(b)),
            (&hosts["admin"]["source"], json!(c)),
            (&hosts["control"]["source"], json!(d)),
            (&hosts[&a], json!({"enabled": true, "superpowered": true, "source": b, "user-data": c})),
            (&settings["bootstrap-containers"], json!({&c: {"essential": false, "mode": "off", "source": d, "user-data": e}})),
            (&settings["network"], json!({"hostname": "a", "https-proxy": c, "no-proxy": [d]})),
            (&settings["ntp"]["time-servers"], json!([e])),
            (&settings["container-registry"]["credentials"][1], json!({"registry": c, "username": a, "password": b})),
            (&settings["kernel"]["sysctl"], json!({&a: b})),
            (&settings["boot"]["kernel-parameters"], json!({&c: [d, e]})),
        ] {
            prop_assert_eq!(found, &expected);
        }
        prop_assert_eq!(decode(&settings["pki"][&d]["data"]), e);
    }
}
