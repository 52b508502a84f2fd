//! The cloud-config model, and reading and writing YAML.

mod support;

use capstan_user_data::yaml::{self, Map};
use capstan_user_data::{CloudConfig, Commands, File, Ntp, Text, User, Yaml};
use proptest::prelude::*;
use serde_json::json;
use support::{awkward_text, parse_yaml, seeded};

fn document(value: impl Into<Yaml>) -> String {
    Map::from_iter([("key", value)]).render()
}

#[test]
fn every_field_has_cloud_inits_name() {
    let text = |text: &str| Some(text.to_owned());
    let config = CloudConfig {
        write_files: vec![
            File { append: true, ..File::new("/a", "one\n").root("0640") },
            File::from_bytes("/b", &[0xff, 0]),
        ],
        runcmd: Commands::List(vec!["true".into()]),
        ntp: Some(Ntp { enabled: Some(false), servers: vec!["time.example".into()] }),
        users: vec![User {
            name: "ops".into(),
            passwd: text("$6$x"),
            gecos: text("Ops"),
            groups: text("adm, wheel"),
            homedir: text("/srv"),
            inactive: Some(false),
            lock_passwd: Some(true),
            shell: text("/bin/sh"),
            primary_group: text("ops"),
            sudo: text("ALL=(ALL) ALL"),
            ssh_authorized_keys: vec!["ssh-ed25519 AAAA".into()],
        }],
        extra: Map::from_iter([("timezone", "UTC"), ("runcmd", "loses to the field")]),
    };
    let rendered = config.render();
    assert!(rendered.starts_with("## template: jinja\n#cloud-config\n"));
    let expected = json!({
        "write_files": [
            {"path": "/a", "owner": "root:root", "permissions": "0640", "append": true, "content": "one\n"},
            {"path": "/b", "encoding": "base64", "content": "/wA="},
        ],
        "runcmd": ["true"],
        "ntp": {"enabled": false, "servers": ["time.example"]},
        "users": [{
            "name": "ops", "passwd": "$6$x", "gecos": "Ops", "groups": "adm, wheel", "homedir": "/srv",
            "inactive": false, "lock_passwd": true, "shell": "/bin/sh", "primary_group": "ops",
            "sudo": "ALL=(ALL) ALL", "ssh_authorized_keys": ["ssh-ed25519 AAAA"],
        }],
        "timezone": "UTC",
    });
    assert_eq!(parse_yaml(&rendered), expected);
}

#[test]
fn a_single_command_is_a_string_until_another_is_added() {
    let mut config = CloudConfig { runcmd: Commands::One("one".into()), ..CloudConfig::default() };
    assert_eq!(parse_yaml(&config.render()), json!({"runcmd": "one"}));
    config.runcmd.push("two");
    assert_eq!(parse_yaml(&config.render()), json!({"runcmd": ["one", "two"]}));
}

#[test]
fn words_that_yaml_1_1_would_convert_are_quoted() {
    for word in ["0640", "yes", "On", "n", "1:20", "~", "2026-01-01", "=", "<<", "1_000", ".inf", ""] {
        assert_eq!(document(word), format!("key: \"{word}\"\n"));
    }
}

#[test]
fn a_live_tag_is_written_as_it_came() {
    for tag in [r#"{{ a["b"] | replace('\n', "") }}"#, "{% if a == 'b' %}", "{{- a -}}", "{# note #}"] {
        assert!(document(Text::live(format!("say \"{tag}\"\n"))).contains(tag), "{tag}");
    }
}

#[test]
fn an_opening_that_is_never_closed_is_hidden_even_in_live_text() {
    assert_eq!(document(Text::live("${#list[@]} {{ a }}")), "key: \"$\\x7b#list[@]} {{ a }}\"\n");
}

#[test]
fn a_very_long_key_is_still_a_key() {
    let key = "k".repeat(2000);
    let inner = Map::from_iter([(&key, Yaml::list(["value"]))]);
    assert_eq!(parse_yaml(&document(Yaml::list([inner]))), json!({"key": [{key: ["value"]}]}));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_text_parses_back_unchanged(key in awkward_text(), text in awkward_text()) {
        let values = Yaml::list([Text::literal(&text), Text::live(&text)]);
        let rendered = document(Yaml::list([Map::from_iter([(&key, values)])]));
        prop_assert_eq!(parse_yaml(&rendered), json!({"key": [{key: [text, text]}]}));
    }

    #[test]
    fn literal_text_shows_jinja_no_tag(text in awkward_text()) {
        let rendered = Map::from_iter([(&text, &text)]).render();
        prop_assert!(["{{", "{%", "{#"].iter().all(|opening| !rendered.contains(opening)), "{rendered}");
    }

    #[test]
    fn whatever_parses_can_be_written_and_read_again(text in awkward_text()) {
        if let Ok(value) = yaml::parse(&text) {
            let rendered = document(value);
            prop_assert_eq!(yaml::parse(&rendered).map(|again| match again {
                Yaml::Map(map) => map.render(),
                other => format!("{other:?}"),
            }), Ok(rendered));
        }
    }
}

#[test]
fn unquoted_words_are_passed_on_for_the_reader_to_judge() {
    let parsed = yaml::parse("[0640, '0640', yes, 'yes', 1.5, !!str 1, ~, a b, !!binary /wA=]").unwrap();
    let items = ["0640", "\"0640\"", "yes", "\"yes\"", "1.5", "\"1\"", "null", "a b", "!!binary \"/wA=\""];
    assert_eq!(document(parsed), format!("key:\n  - {}\n", items.join("\n  - ")));
}

#[test]
fn aliases_and_merge_keys_are_expanded() {
    let parsed = yaml::parse("base: &base {a: 1, b: 2}\nmore: {<<: *base, b: 3}").unwrap();
    assert_eq!(parse_yaml(&document(parsed))["key"]["more"], json!({"a": 1, "b": 3}));
}

#[test]
fn yaml_that_cannot_be_passed_on_is_refused() {
    use yaml::Error;
    assert!(matches!(yaml::parse("a: [b"), Err(Error::Syntax(_))));
    assert_eq!(yaml::parse("a: {{ b }}"), Err(Error::ComplexKey));
    assert_eq!(yaml::parse("a: 1\na: 2"), Err(Error::DuplicateKey("a".into())));
    assert_eq!(yaml::parse("a: !thing b"), Err(Error::Tag("!thing".into())));
    assert_eq!(yaml::parse("a: 1\n---\nb: 2"), Err(Error::SeveralDocuments));
    assert_eq!(yaml::parse("&a [*a]"), Err(Error::Alias));
    assert_eq!(yaml::parse("<<: 1"), Err(Error::Merge));
}

#[test]
fn deep_nesting_and_multiplying_aliases_are_refused() {
    assert_eq!(yaml::parse(&"- ".repeat(100)), Err(yaml::Error::TooLarge));
    let levels = |line: fn(usize) -> String| format!("- &a0 x\n{}", (0..80).map(line).collect::<String>());
    let wide = levels(|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1));
    let deep = levels(|n| format!("- &a{} [*a{n}]\n", n + 1));
    assert_eq!(yaml::parse(&wide), Err(yaml::Error::TooLarge));
    assert_eq!(yaml::parse(&deep), Err(yaml::Error::TooLarge));
}
