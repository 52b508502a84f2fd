//! The data for machines that run cloud-init.

use serde_json::{Value, json};

use crate::fixture::*;

fn render(spec: Value) -> Value {
    let mut fixture = Fixture::joinable();
    fixture.provision(spec);
    fixture.cloud_config("a")
}

#[test]
fn commands_run_in_order_with_the_users_own_around_them() {
    let data = render(json!({
        "preEtcdadmCommands": ["before"],
        "etcdadmInstallCommands": ["install"],
        "postEtcdadmCommands": ["after"],
        "proxy": {},
        "registryMirror": {"endpoint": "mirror.example"},
        "cipherSuites": "A,B",
        "cloudInitConfig": {"version": "3.5.0", "etcdReleaseURL": "https://r.example/?a&b", "installDir": "/opt"},
    }));
    let expected = json!([
        "before",
        "install",
        "systemctl stop kubelet",
        "sudo systemctl daemon-reload",
        "sudo systemctl restart containerd",
        "cat /etc/containerd/config_append.toml >> /etc/containerd/config.toml",
        "sudo systemctl daemon-reload",
        "sudo systemctl restart containerd",
        "etcdadm join https://192.0.2.1:2379 --init-system systemd --version 3.5.0 \
         --release-url 'https://r.example/?a&b' --install-dir /opt --cipher-suites A,B \
         && echo success > /run/cluster-api/bootstrap-success.complete",
        "after",
    ]);
    assert_eq!(data["runcmd"], expected);
}

#[test]
fn the_join_address_prefers_client_urls_and_brackets_ipv6() {
    for (keys, word) in [
        (json!({"clientUrls": "https://a:1,https://b:1", "address": "c"}), "https://a:1,https://b:1"),
        (json!({"clientUrls": "", "address": "node.example\n"}), "https://node.example:2379"),
        (json!({"address": "2001:db8::1"}), "'https://[2001:db8::1]:2379'"),
    ] {
        let mut fixture = Fixture::joinable();
        fixture.add_secret("demo-etcd-init", keys);
        fixture.provision(builtin());
        assert_eq!(
            etcdadm_command(&fixture.cloud_config("a")),
            format!("etcdadm join {word} --init-system systemd")
        );
    }
}

#[test]
fn a_ca_without_a_key_gives_no_key_file() {
    let mut fixture = Fixture::new();
    fixture.add_secret(CA, json!({"tls.crt": "the certificate"}));
    fixture.provision(builtin());
    let data = fixture.cloud_config("a");
    let paths: Value =
        data["write_files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect();
    assert_eq!(paths, json!(["/etc/etcd/pki/ca.crt", "/run/cluster-api/placeholder"]));
}

#[test]
fn false_stays_false() {
    let user = json!({"name": "ops", "inactive": false, "lockPassword": false});
    let data = render(json!({"ntp": {"enabled": false, "servers": ["time.example"]}, "users": [user]}));
    assert_eq!(data["ntp"], json!({"enabled": false, "servers": ["time.example"]}));
    assert_eq!(data["users"], json!([{"name": "ops", "inactive": false, "lock_passwd": false}]));
}

#[test]
fn files_and_passwords_come_inline_or_from_secrets() {
    let mut fixture = Fixture::joinable();
    fixture.add_secret("values", json!({"hash": "$6$salt$hash", "text": "from a Secret\n"}));
    fixture.host.patch("Secret", "values", json!({"data": {"binary": "H4v/"}}));
    let from = |key| json!({"secret": {"name": "values", "key": key}});
    let inline = json!({"path": "/a", "owner": "u:g", "permissions": "0600", "encoding": "base64", "append": true,
                        "content": "aGk="});
    fixture.provision(json!({
        "users": [{"name": "ops", "passwdFrom": from("hash")}],
        "files": [
            inline,
            {"path": "/b", "contentFrom": from("text")},
            {"path": "/c", "contentFrom": from("binary")},
            {"path": "/d", "contentFrom": from("binary"), "encoding": "gzip"},
        ],
    }));
    let data = fixture.cloud_config("a");
    assert_eq!(data["users"], json!([{"name": "ops", "passwd": "$6$salt$hash"}]));
    assert_eq!(file(&data, "/a"), &inline);
    assert_eq!(file(&data, "/b"), &json!({"path": "/b", "content": "from a Secret\n"}));
    assert_eq!(file(&data, "/c"), &json!({"path": "/c", "encoding": "base64", "content": "H4v/"}));
    assert_eq!(file(&data, "/d"), &json!({"path": "/d", "encoding": "gzip+base64", "content": "H4v/"}));
}

#[test]
fn a_file_that_cannot_be_written_as_asked_is_refused_by_position() {
    let from = json!({"secret": {"name": CA, "key": "tls.crt"}});
    for (file, problem) in [
        (json!({"path": "/f", "content": "x", "contentFrom": from}), "has both content and contentFrom"),
        (json!({"path": "/f", "permissions": "rw"}), "has permissions that are not an octal mode"),
        (json!({"path": "/etc/etcd/pki/ca.crt"}), "would replace a file that the provider writes"),
    ] {
        let mut fixture = Fixture::joinable();
        fixture.provision(json!({"files": [{"path": "/fine"}, file]}));
        assert_eq!(fixture.cause("a"), format!("InvalidSpec: spec.files[1] {problem}"));
    }
}

#[test]
fn jinja_is_live_in_the_users_commands_but_not_in_values_from_secrets() {
    let mut fixture = Fixture::joinable();
    fixture.add_secret("values", json!({"key": "{{ secret }}"}));
    fixture.provision(json!({
        "preEtcdadmCommands": ["hostname {{ ds.meta_data.hostname }}"],
        "files": [{"path": "/f", "contentFrom": {"secret": {"name": "values", "key": "key"}}}],
    }));
    let text = fixture.data("a").unwrap();
    assert!(text.contains("{{ ds.meta_data.hostname }}") && !text.contains("{{ secret"), "{text}");
    assert_eq!(file(&fixture.cloud_config("a"), "/f")["content"], "{{ secret }}");
}

#[test]
fn proxy_values_are_escaped_for_systemd() {
    let data = render(json!({"proxy": {"httpsProxy": "http://u:p%40\"\\@h\n", "noProxy": ["a", "b"]}}));
    let expected = r#"[Service]
Environment="HTTP_PROXY="
Environment="HTTPS_PROXY=http://u:p%%40\"\\@h\x0a"
Environment="NO_PROXY=a,b"
"#;
    assert_eq!(file(&data, "/etc/systemd/system/containerd.service.d/http-proxy.conf")["content"], expected);
}

#[test]
fn the_two_unsafe_defaults_are_kept_and_each_raises_a_warning() {
    let mut fixture = Fixture::joinable();
    let pass = fixture.provision(json!({"registryMirror": {"endpoint": "mirror.example"}}));
    assert_eq!(reasons(&pass), ["UnverifiedDownload", "InsecureRegistryMirror"]);

    let data = fixture.cloud_config("a");
    assert!(data["runcmd"][0].as_str().unwrap().starts_with("curl -OL https://"));
    assert_eq!(file(&data, "/etc/containerd/certs.d/mirror.example/ca.crt")["content"], "");
    let settings = file(&data, "/etc/containerd/config_append.toml")["content"].as_str().unwrap();
    let registry =
        &toml::from_str::<Value>(settings).unwrap()["plugins"]["io.containerd.grpc.v1.cri"]["registry"];
    assert_eq!(registry["configs"], json!({"mirror.example": {"tls": {"insecure_skip_verify": true}}}));
}

#[test]
fn fields_that_have_no_effect_are_named_in_a_warning() {
    let from = json!({"secret": {"name": "absent", "key": "key"}});
    let pass = Fixture::joinable().provision(json!({
        "etcdadmBuiltin": true,
        "certBundles": [{"name": "a", "data": "b"}],
        "users": [{"name": "ops", "passwd": "hash", "passwdFrom": from}],
    }));
    assert_eq!(reasons(&pass), ["FieldsIgnored"]);
    assert_eq!(
        pass.events[0].message,
        "The boot data leaves out: certBundles (Bottlerocket only); passwdFrom (passwd is set)"
    );
}

#[test]
fn a_percent_sign_that_is_already_doubled_for_systemd_stays_so() {
    let proxy = |url| render(json!({"proxy": {"httpProxy": url}}));
    assert_eq!(proxy("http://u:p%%40@h"), proxy("http://u:p%40@h"));
}

#[test]
fn sudo_false_is_no_rule() {
    let data =
        render(json!({"users": [{"name": "a", "sudo": "False"}, {"name": "b", "sudo": "ALL=(ALL) ALL"}]}));
    assert_eq!(data["users"], json!([{"name": "a", "sudo": false}, {"name": "b", "sudo": "ALL=(ALL) ALL"}]));
}

#[test]
fn ntp_without_servers_still_has_the_key() {
    assert_eq!(render(json!({"ntp": {"enabled": true}}))["ntp"], json!({"enabled": true, "servers": null}));
}
