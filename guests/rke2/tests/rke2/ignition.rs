//! The Ignition format.

use std::io::read_to_string;

use serde_json::{Value, json};

use crate::support::text::resource_bytes;
use crate::support::{CONFIG_YAML, Demo, Role};

fn settled(role: Role, mut spec: Value) -> Demo {
    spec["agentConfig"]["format"] = "ignition".into();
    Demo::settled(role, spec)
}

fn with_butane(config: &str, strict: bool) -> Demo {
    settled(
        Role::Worker,
        json!({"agentConfig": {"additionalUserData": {"config": config, "strict": strict}}}),
    )
}

#[test]
fn a_unit_runs_the_install_script_once() {
    let agent = json!({"airGapped": true, "airGappedChecksum": "a b", "cisProfile": "cis"});
    let spec = json!({"agentConfig": agent, "preRKE2Commands": ["before"], "postRKE2Commands": ["after"]});
    let demo = settled(Role::First, spec);
    let data = demo.data("node");
    let expected = "#!/bin/bash
set -euo pipefail
before
[[ $(sha256sum /opt/rke2-artifacts/sha256sum*.txt | awk '{print $1}') == 'a b' ]] || exit 1
INSTALL_RKE2_ARTIFACT_PATH=/opt/rke2-artifacts sh /opt/install.sh
/opt/rke2-cis-script.sh
setenforce 0
restorecon /etc/systemd/system/rke2-server.service
systemctl enable --now rke2-server.service
mkdir -p /run/cluster-api /etc/cluster-api
echo success | tee /run/cluster-api/bootstrap-success.complete /etc/cluster-api/bootstrap-success.complete > /dev/null
setenforce 1
after
";
    assert_eq!(data.content("/etc/rke2-install.sh"), expected);
    assert_eq!(data.file("/etc/rke2-install.sh")["mode"], 0o700);
    let unit = data.0["systemd"]["units"][0]["contents"].as_str().unwrap();
    assert!(unit.contains("ExecStart=/etc/rke2-install.sh\n") && unit.contains("=!/etc/cluster-api/"));
    assert_eq!(demo.text("node", "format"), "ignition");
}

#[test]
fn the_checksum_is_checked_only_when_air_gapped() {
    let data = settled(Role::Worker, json!({"agentConfig": {"airGappedChecksum": "abc"}})).data("node");
    assert!(!data.content("/etc/rke2-install.sh").contains("sha256sum"));
}

#[test]
fn ntp_servers_go_to_chrony_unless_ntp_is_off() {
    let with_ntp = |ntp| settled(Role::Worker, json!({"agentConfig": {"ntp": ntp}}));
    let data = with_ntp(json!({"servers": ["a", "b iburst"]})).data("node");
    assert!(data.content("/etc/chrony.conf").starts_with("server a\nserver b iburst\n"));
    assert_eq!(data.0["systemd"]["units"][1], json!({"name": "chronyd.service", "enabled": true}));

    assert!(!with_ntp(json!({"servers": ["a"], "enabled": false})).text("node", "value").contains("chrony"));
    assert!(
        with_ntp(json!({"servers": ["a\nallow all"]})).blocked("node", "InvalidSpec").contains("one line")
    );
}

#[test]
fn butane_is_merged_on_top() {
    let butane = format!(
        "passwd: {{users: [{{name: ops}}]}}\nstorage: {{files: [{{path: {CONFIG_YAML}, mode: 0600}}]}}"
    );
    let data = with_butane(&butane, true).data("node");
    assert_eq!(data.0["passwd"], json!({"users": [{"name": "ops"}]}));
    assert_eq!(data.file(CONFIG_YAML)["mode"], 0o600);
    assert_eq!(data.yaml(CONFIG_YAML)["token"], "the-token");
    assert_eq!(data.0["storage"]["filesystems"][0]["path"], "/opt");
}

#[test]
fn flatcar_has_no_opt_subvolume() {
    let data = with_butane("variant: flatcar\nversion: 1.0.0", true).data("node");
    assert_eq!(data.0["storage"].get("filesystems"), None);
}

#[test]
fn butane_that_is_not_translated_or_not_yaml_is_a_condition() {
    for (butane, cause) in
        [("storage: {luks: []}", r#""storage.luks" is not supported"#), ("a: [", "invalid YAML")]
    {
        assert!(with_butane(butane, false).blocked("node", "InvalidSpec").contains(cause));
    }
}

#[test]
fn a_butane_warning_is_an_error_only_when_strict() {
    let butane = "storage: {files: [{path: /a, mode: 644}]}";
    assert_eq!(with_butane(butane, false).data("node").file("/a")["mode"], 644);
    assert!(with_butane(butane, true).blocked("node", "InvalidSpec").contains("leading 0"));
}

#[test]
fn a_file_that_ignition_would_refuse_is_a_condition() {
    for (file, cause) in [
        (json!({"path": "/a", "encoding": "gzip"}), "encoding"),
        (json!({"path": "/a", "encoding": "gzip+base64"}), "encoding"),
        (json!({"path": "a"}), "absolute"),
        (json!({"path": CONFIG_YAML}), "twice"),
    ] {
        let demo = settled(Role::First, json!({"files": [file]}));
        assert!(demo.blocked("node", "InvalidSpec").contains(cause));
        assert_eq!(demo.lock_holder(), None);
    }
}

#[test]
fn gzip_wraps_the_same_config_in_another() {
    let outer = settled(Role::Worker, json!({"gzipUserData": true})).data("node").0;
    let packed = resource_bytes(&outer["ignition"]["config"]["replace"]);
    let unpacked = read_to_string(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    assert_eq!(unpacked, settled(Role::Worker, json!({})).text("node", "value"));
}

#[test]
fn permissions_are_decimal_only_where_octal_makes_no_sense() {
    for (permissions, mode) in
        [("420", 0o644), ("493", 0o755), ("644", 0o644), ("500", 0o500), ("0420", 0o420)]
    {
        let files = json!([{"path": "/a", "permissions": permissions}]);
        let demo =
            Demo::settled(Role::Worker, json!({"agentConfig": {"format": "ignition"}, "files": files}));
        assert_eq!(demo.data("node").file("/a")["mode"], mode, "{permissions}");
    }
}
