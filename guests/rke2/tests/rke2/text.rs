//! Whatever a user or a Secret says arrives as it was said.

use capstan_user_data::shell;
use proptest::prelude::*;
use serde_json::json;

use crate::support::everything::Everything;
use crate::support::text::{awkward_text, seeded};
use crate::support::{Demo, Role};

/// More texts than `everything.yaml` has placeholders. An empty one would leave its key out.
fn texts() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(awkward_text().prop_map(|text| if text.is_empty() { " ".into() } else { text }), 80)
}

fn has_jinja(document: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| document.contains(opening))
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_text_in_any_field_is_found_unchanged_in_both_formats(mut texts in texts()) {
        let everything = Everything::new(|_| texts.pop().unwrap());
        let spec = &everything.0["spec"];
        let [before, after] = ["preRKE2Commands", "postRKE2Commands"].map(|key| spec[key][0].as_str().unwrap());

        let data = everything.run("cloud-config").data("node");
        everything.assert_contents(&data);
        let commands = data.commands();
        prop_assert_eq!((commands.first(), commands.last()), (Some(&before), Some(&after)));

        let data = everything.run("ignition").data("node");
        everything.assert_contents(&data);
        let script = data.content("/etc/rke2-install.sh");
        let (start, end) = (format!("pipefail\n{before}\ncurl "), format!("setenforce 1\n{after}\n"));
        prop_assert!(script.contains(&start) && script.ends_with(&end));
    }

    #[test]
    fn text_in_a_literal_field_shows_jinja_no_tag(mut texts in texts()) {
        let everything = Everything::new(|name| if name.starts_with("live ") { name.into() } else { texts.pop().unwrap() });
        prop_assert!(!has_jinja(&everything.run("cloud-config").text("node", "value")));
    }

    #[test]
    fn the_fields_that_only_cloud_config_passes_on_are_unchanged_too(texts in texts()) {
        let [owner, mode, server, checksum, version, key, value, certificate, ..] = &texts[..] else { unreachable!() };
        let quoted: String = value.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
        let mut demo = Demo::with_node(Role::First, json!({
            "files": [{"path": "/a", "owner": owner, "permissions": mode}],
            "agentConfig": {
                "ntp": {"servers": [server]},
                "airGappedChecksum": checksum,
                "additionalUserData": {"data": {key: format!("\"{quoted}\"")}},
            },
        }));
        demo.patch("Machine", "node", json!({"spec": {"version": version}}));
        demo.secret("demo-ca", json!({"tls.crt": certificate}));
        demo.settle();

        let data = demo.data("node");
        prop_assert_eq!(data.file("/a"), &json!({"path": "/a", "owner": owner, "permissions": mode, "content": ""}));
        prop_assert_eq!(&data.0["ntp"]["servers"][0], server);
        prop_assert_eq!(&data.0[key], value);
        prop_assert_eq!(&data.content("/var/lib/rancher/rke2/server/tls/server-ca.crt"), certificate);
        prop_assert!(data.commands()[0].contains(&*shell::quote(checksum)));
        prop_assert!(data.commands()[1].contains(&*shell::quote(version)));
    }
}

#[test]
fn jinja_sees_the_tags_of_exactly_the_live_fields() {
    let tag = |name: &str| format!("{{{{ vars[\"{name}\"] }}}}");
    let mut names = Vec::new();
    let everything = Everything::new(|name| {
        names.push(name.to_owned());
        tag(name)
    });
    let document = everything.run("cloud-config").text("node", "value");
    for name in names {
        assert_eq!(document.contains(&tag(&name)), name.starts_with("live "), "{name}");
    }
}
