//! Ignition, and the translation of Butane.

mod support;

use std::io::read_to_string;

use capstan_user_data::ignition::{Error, Filesystem};
use capstan_user_data::{File, Ignition};
use serde_json::{Value, json};
use support::resource_bytes;

fn json(config: &Ignition) -> Value {
    serde_json::from_str(&config.render().unwrap()).unwrap()
}

fn everything() -> Value {
    json(&Ignition::from_butane(include_str!("support/everything.bu")).unwrap())
}

fn with_file(file: File) -> Result<Ignition, Error> {
    let mut config = Ignition::default();
    config.add_file(&file).map(|()| config)
}

#[test]
fn a_file_gets_its_mode_its_owners_names_and_its_decoded_content() {
    let file = File { encoding: Some("base64".into()), ..File::new("/a", "/w\nA=\n") };
    let config = json(&with_file(file.owner("core: wheel").permissions("640")).unwrap());
    let expected = json!({
        "path": "/a", "overwrite": true, "mode": 0o640, "user": {"name": "core"}, "group": {"name": "wheel"},
        "contents": {"source": "data:;base64,/wA="},
    });
    assert_eq!(config, json!({"ignition": {"version": "3.3.0"}, "storage": {"files": [expected]}}));
}

#[test]
fn a_file_may_have_only_a_group_and_may_be_appended() {
    let config = json(&with_file(File { append: true, ..File::new("/a", "").owner(":adm") }).unwrap());
    let expected = json!({"path": "/a", "group": {"name": "adm"}, "append": [{"source": "data:;base64,"}]});
    assert_eq!(config["storage"]["files"][0], expected);
}

#[test]
fn a_file_that_ignition_cannot_write_is_refused_without_showing_its_content() {
    let file = || File::new("/a", "hunter2!");
    for file in [
        file().permissions("rw-"),
        file().permissions("4755"),
        File { encoding: Some("base64".into()), ..file() },
        File { encoding: Some("gzip".into()), ..file() },
        File { path: "/b/../a".into(), ..file() },
    ] {
        let error = with_file(file).and_then(|config| config.render()).unwrap_err().to_string();
        assert!(error.contains("/a") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_gzipped_config_replaces_itself_with_the_plain_one() {
    let config = with_file(File::new("/a", "text")).unwrap();
    let outer: Value = serde_json::from_str(&config.render_gzipped().unwrap()).unwrap();
    let replace = &outer["ignition"]["config"]["replace"];
    assert_eq!([&outer["ignition"]["version"], &replace["compression"]], ["3.3.0", "gzip"]);
    let inner = read_to_string(flate2::read::GzDecoder::new(&resource_bytes(replace)[..])).unwrap();
    assert_eq!(inner, config.render().unwrap());
}

#[test]
fn butane_fields_take_ignitions_names_and_types() {
    let config = everything();
    for (pointer, expected) in [
        ("/kernelArguments", json!({"shouldExist": ["quiet"], "shouldNotExist": ["mitigations=off"]})),
        ("/passwd/groups/0/system", json!(false)),
        ("/passwd/users/0/gecos", json!("12345")),
        ("/passwd/users/0/sshAuthorizedKeys", json!(["ssh-ed25519 AAAA core"])),
        ("/storage/disks/0/partitions/0/sizeMiB", json!(1024)),
        ("/storage/directories/0/mode", json!(0o750)),
        ("/storage/files/0/mode", json!(0o644)),
        ("/storage/files/1/contents/httpHeaders/0/name", json!("Accept")),
        ("/storage/links/0/target", json!("../usr/share/zoneinfo/UTC")),
        ("/systemd/units/3/dropins/0/name", json!("10-env.conf")),
    ] {
        assert_eq!(config.pointer(pointer), Some(&expected), "{pointer}");
    }
    let motd = &config["storage"]["files"][0];
    assert_eq!(resource_bytes(&motd["contents"]), b"{{ hello }}\n");
    assert_eq!(resource_bytes(&motd["append"][0]), [0xff, 0]);
}

#[test]
fn with_mount_unit_adds_a_unit_named_as_systemd_requires() {
    let config = everything();
    let units = &config["systemd"]["units"];
    assert_eq!(units[0]["name"], r"var-lib-my\x2ddata.mount");
    assert_eq!(units[1]["name"], r"dev-disk-by\x2dpartlabel-swap.swap");
    for line in [
        r"Requires=systemd-fsck@dev-disk-by\x2dpartlabel-var\x2ddata.service",
        "Where=/var/lib/my-data",
        "Options=noatime,prjquota",
        "RequiredBy=local-fs.target",
    ] {
        assert!(units[0]["contents"].as_str().unwrap().lines().any(|found| found == line), "{line}");
    }
    assert_eq!(config["storage"]["filesystems"][0].get("withMountUnit"), None);
}

#[test]
fn butane_that_is_not_translated_is_refused_by_name() {
    for (butane, name) in [
        ("boot_device: {layout: x86_64}", "boot_device"),
        ("ignition: {timeouts: {http_total: 1}}", "ignition"),
        ("storage: {luks: [{name: a}]}", "storage.luks"),
        ("storage: {raid: []}", "storage.raid"),
        ("storage: {trees: [{local: a}]}", "storage.trees"),
        ("storage: {files: [{path: /a, contents: {local: a}}]}", "storage.files.0.contents.local"),
        ("passwd: {users: [{name: a, sshAuthorizedKeys: []}]}", "passwd.users.0.sshAuthorizedKeys"),
    ] {
        assert_eq!(Ignition::from_butane(butane), Err(Error::Unsupported(name.into())));
    }
}

#[test]
fn butane_that_ignition_would_refuse_is_refused_with_the_cause() {
    for line in include_str!("support/refused.txt").lines() {
        let (cause, butane) = line.split_once(" <- ").unwrap();
        let error = Ignition::from_butane(butane).expect_err(butane).to_string();
        assert!(error.contains(cause), "{butane}: {error}");
    }
}

#[test]
fn likely_mistakes_are_warnings() {
    assert_eq!(Ignition::from_butane(include_str!("support/everything.bu")).unwrap().warnings(), []);
    for line in include_str!("support/warned.txt").lines() {
        let (cause, butane) = line.split_once(" <- ").unwrap();
        let warnings = Ignition::from_butane(butane).unwrap().warnings();
        assert!(warnings.iter().any(|warning| warning.problem.contains(cause)), "{butane}: {warnings:?}");
    }
}

#[test]
fn a_child_changes_entries_field_by_field_and_may_change_a_paths_kind() {
    let mut config = with_file(File::new("/kept", "text").root("0600")).unwrap();
    config.add_file(&File::new("/relinked", "text")).unwrap();
    config.enable_unit("a.service", Some("[Install]\n"));
    config.add_filesystem(Filesystem {
        path: "/opt",
        device: "/dev/a",
        format: "xfs",
        mount_options: &["ro"],
    });
    let child = "
        storage:
          files: [{path: /kept, mode: 0644}]
          links: [{path: /relinked, target: /kept}]
          filesystems: [{device: /dev/a, format: ext4, mount_options: [noatime]}]
        systemd: {units: [{name: a.service, enabled: false}]}";
    config.merge(Ignition::from_butane(child).unwrap());

    let merged = json(&config);
    let [file] = &merged["storage"]["files"].as_array().unwrap()[..] else { panic!("{merged}") };
    assert_eq!((&file["mode"], resource_bytes(&file["contents"])), (&json!(0o644), b"text".to_vec()));
    assert_eq!(merged["storage"]["filesystems"][0]["mountOptions"], json!(["ro", "noatime"]));
    let unit = json!({"name": "a.service", "enabled": false, "contents": "[Install]\n"});
    assert_eq!(merged["systemd"]["units"], json!([unit]));
}

#[test]
fn two_valid_configs_that_conflict_are_refused_once_merged() {
    let mut config = with_file(File::new("/etc/app/config", "text")).unwrap();
    config.merge(Ignition::from_butane("storage: {links: [{path: /etc/app, target: /srv}]}").unwrap());
    assert!(config.render().unwrap_err().to_string().contains("below a link"));
}
