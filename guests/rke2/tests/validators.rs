//! Boot data, as the real cloud-init and Ignition read it.
//!
//! Run by `guests/user-data/tests/with-validators`.

mod support;

use std::process::Command;

use proptest::prelude::*;
use serde_json::{Value, json};
use support::everything::Everything;
use support::text::{awkward_text, boot, cloud_init_schema, ignition_validate, samples};
use support::{Data, Demo, ROLES};

/// Texts for each run of `everything.yaml`.
fn runs(count: u32) -> Vec<Vec<String>> {
    samples(prop::collection::vec(awkward_text().prop_map(|text| text + "x"), 80), count)
}

fn with_the_rest(format: &str, additional: Value) -> Value {
    json!({
        "files": [{"path": "/blob", "encoding": "base64", "content": "/wA=", "permissions": "0600"}],
        "agentConfig": {
            "format": format,
            "airGapped": true,
            "airGappedChecksum": "ab".repeat(32),
            "cisProfile": "cis",
            "ntp": {"servers": ["time.example"]},
            "additionalUserData": additional,
        },
    })
}

#[test]
fn on_the_machine_live_fields_are_evaluated_and_all_others_are_unchanged() {
    let filled = |texts: &[String], live: &str| {
        let mut texts = texts.iter();
        Everything::new(|name| match name {
            _ if name.starts_with("live ") => format!("\"{live}\" {name}"),
            // These files are parsed, because of their names.
            "audit" | "credentials" => name.into(),
            _ => texts.next().unwrap().clone(),
        })
    };
    let runs = runs(40);
    let document = |texts: &Vec<String>| {
        filled(texts, r#"{{ ds.meta_data["local_hostname"] }}"#).run("cloud-config").text("node", "value")
    };
    for (booted, texts) in boot(&runs.iter().map(document).collect::<Vec<_>>()).into_iter().zip(&runs) {
        let (expected, data) = (filled(texts, "node-1"), Data(booted.parsed));
        expected.assert_contents(&data);
        for (path, _, document) in expected.files().filter(|(.., content)| content.is_object()) {
            assert_eq!(&booted.documents[path], document);
        }
        assert_eq!(data.commands()[0], "\"node-1\" live before");
    }
}

#[test]
fn cloud_init_accepts_the_data_of_every_role() {
    let data = json!({"bootcmd": "['echo {{ ds.meta_data.local_hostname }}']", "package_update": "yes"});
    let spec = with_the_rest("cloud-config", json!({"data": data}));
    let mut documents = ROLES.map(|role| Demo::settled(role, spec.clone()).text("node", "value")).to_vec();
    documents.push(Everything::new(str::to_owned).run("cloud-config").text("node", "value"));

    let booted = boot(&documents);
    assert_eq!(booted[0].parsed["bootcmd"], json!(["echo node-1"]));
    for booted in booted {
        cloud_init_schema(&booted.rendered).unwrap();
    }
}

#[test]
fn ignition_accepts_the_data_of_every_role_and_a_shell_parses_its_scripts() {
    let butane = include_str!("../../user-data/tests/support/everything.bu");
    for role in ROLES {
        let mut spec = with_the_rest("ignition", json!({"config": butane, "strict": true}));
        let demo = Demo::settled(role, spec.clone());
        assert_eq!(ignition_validate(&demo.text("node", "value")), Ok(String::new()));
        for (shell, path) in [("bash", "/etc/rke2-install.sh"), ("sh", "/opt/rke2-cis-script.sh")] {
            assert!(
                Command::new(shell)
                    .args(["-nc", &demo.data("node").content(path)])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        spec["gzipUserData"] = true.into();
        assert_eq!(ignition_validate(&Demo::settled(role, spec).text("node", "value")), Ok(String::new()));
    }
}

#[test]
fn ignition_accepts_any_text_in_any_field() {
    for mut texts in runs(20) {
        let config = Everything::new(|_| texts.pop().unwrap()).run("ignition").text("node", "value");
        assert_eq!(ignition_validate(&config), Ok(String::new()));
    }
}
