//! The cloud-config format.

use std::io::read_to_string;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Demo, ROLES, Role};

fn with_agent(role: Role, agent: Value) -> Demo {
    Demo::settled(role, json!({"agentConfig": agent}))
}

#[test]
fn the_users_commands_surround_the_installation() {
    let spec = json!({"preRKE2Commands": ["before"], "postRKE2Commands": ["after"]});
    for (role, install, unit, other) in [
        (Role::Joiner, "sh -s - server", "server", "agent"),
        (Role::Worker, r#"INSTALL_RKE2_TYPE="agent" sh -s -"#, "agent", "server"),
    ] {
        let expected = [
            "before",
            &format!("curl -sfL https://get.rke2.io | INSTALL_RKE2_VERSION=v1.33.4+rke2r1 {install}"),
            &format!("systemctl mask rke2-{other}.service || true"),
            &format!("systemctl enable rke2-{unit}.service"),
            &format!("systemctl start rke2-{unit}.service"),
            "mkdir -p /run/cluster-api",
            "echo success > /run/cluster-api/bootstrap-success.complete",
            "after",
        ];
        assert_eq!(Demo::settled(role, spec.clone()).data("node").commands(), expected);
    }
}

#[test]
fn it_is_the_format_when_none_is_set() {
    let demo = Demo::settled(Role::Worker, json!({}));
    assert_eq!(demo.text("node", "format"), "cloud-config");
    assert!(demo.text("node", "value").starts_with("## template: jinja\n#cloud-config\n"));
}

#[test]
fn the_air_gap_checksum_stops_a_posix_shell_unless_it_matches() {
    for (checksum, actual, passes) in
        [("abc", "abc", true), ("abc", "abd", false), ("$(echo abc)", "abc", false)]
    {
        let data =
            with_agent(Role::Joiner, json!({"airGapped": true, "airGappedChecksum": checksum})).data("node");
        let [check, install, ..] = data.commands()[..] else { panic!() };
        assert_eq!(install, "INSTALL_RKE2_ARTIFACT_PATH=/opt/rke2-artifacts sh /opt/install.sh");
        let script = format!("sha256sum() {{ echo {actual} \"$1\"; }}\n{check}");
        assert_eq!(Command::new("sh").args(["-c", &script]).status().unwrap().success(), passes, "{check}");
    }
}

#[test]
fn a_version_is_one_shell_word() {
    let mut demo = Demo::with_node(Role::Joiner, json!({}));
    demo.patch("Machine", "node", json!({"spec": {"version": "v1; it's {{ x }}"}}));
    demo.settle();
    assert!(demo.data("node").commands()[0].ends_with(r"='v1; it'\''s {{ x }}' sh -s - server"));
    assert!(!demo.text("node", "value").contains("{{"));
}

#[test]
fn ntp_is_set_when_there_are_servers_and_obeys_enabled() {
    let ntp = |settings| with_agent(Role::Worker, json!({"ntp": settings})).data("node").0["ntp"].take();
    assert_eq!(ntp(json!({"servers": ["a"]})), json!({"enabled": true, "servers": ["a"]}));
    assert_eq!(ntp(json!({"servers": ["a"], "enabled": false})), json!({"enabled": false, "servers": ["a"]}));
    assert_eq!(ntp(json!({"enabled": true})), Value::Null);
}

#[test]
fn bootcmd_in_additional_data_is_there_for_every_role() {
    // The second is how upstream's webhook stores it.
    for value in ["[one, [two, three]]", "\n- one\n- - two\n  - three\n"] {
        for role in ROLES {
            let data =
                with_agent(role, json!({"additionalUserData": {"data": {"bootcmd": value}}})).data("node");
            assert_eq!(data.0["bootcmd"], json!(["one", ["two", "three"]]), "{role:?}");
        }
    }
}

#[test]
fn additional_keys_are_added_except_those_that_the_spec_has_fields_for() {
    let config =
        "#cloud-config\nruncmd: [mine]\nntp: {}\nwrite_files: []\nswap: {size: 1}\npackage_update: true";
    let data = json!({"runcmd": "[mine]", "ntp": "{}", "write_files": "[", "swap": "size: 1", "package_update": "true"});
    for additional in [json!({"config": config}), json!({"data": data})] {
        let mut expected = Demo::settled(Role::Worker, json!({})).data("node").0;
        expected["swap"] = json!({"size": 1});
        expected["package_update"] = true.into();
        assert_eq!(
            with_agent(Role::Worker, json!({"additionalUserData": additional})).data("node").0,
            expected
        );
    }
}

#[test]
fn additional_data_that_is_not_yaml_is_a_condition_and_adds_no_key() {
    for (additional, cause) in [
        (json!({"config": "a: ["}), "config: invalid YAML"),
        (json!({"config": "- a"}), "must be a YAML map"),
        (json!({"data": {"timezone": "UTC\nruncmd: [mine]"}}), r#"data["timezone"]: invalid YAML"#),
        (json!({"data": {"hostname": "{{ name }}"}}), "needs quotes"),
    ] {
        let message = with_agent(Role::Worker, json!({"additionalUserData": additional}))
            .blocked("node", "InvalidSpec");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn gzip_gives_the_same_document_as_raw_bytes() {
    let demo = Demo::settled(Role::Worker, json!({"gzipUserData": true}));
    let unpacked = read_to_string(flate2::read::GzDecoder::new(&demo.bytes("node", "value")[..])).unwrap();
    assert_eq!(unpacked, Demo::settled(Role::Worker, json!({})).text("node", "value"));
    assert_eq!(demo.text("node", "format"), "cloud-config");
}

#[test]
fn an_unquoted_off_is_text_in_config_and_left_to_cloud_init_in_data() {
    for (additional, line) in [
        (json!({"config": "growpart: {mode: off}"}), "\n  mode: \"off\"\n"),
        (json!({"data": {"growpart": "{mode: off}"}}), "\n  mode: off\n"),
    ] {
        let data = with_agent(Role::Worker, json!({"additionalUserData": additional})).text("node", "value");
        assert!(data.contains(line), "{data}");
    }
}
