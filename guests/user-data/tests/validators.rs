//! Our output, as cloud-init's Jinja, PyYAML and Ignition read it. Run by `tests/with-validators`.

mod support;

use capstan_user_data::yaml::Map;
use capstan_user_data::{CloudConfig, Commands, File, Ignition, Text, Yaml};
use serde_json::json;
use support::{awkward_text, boot, cloud_init_schema, ignition_validate, samples};

/// The text as a command, as a file, and inside a YAML file that also holds a live expression.
fn everywhere(text: Text) -> String {
    let values = Yaml::list([text.clone(), Text::live("{{ ds.meta_data['local_hostname'] }}")]);
    let nested = Map::from_iter([("values", values), ("after", "{{ kept }}".into())]).render();
    CloudConfig {
        write_files: vec![File::new("/plain", text.clone()), File::new("/nested.yaml", Text::live(nested))],
        runcmd: Commands::List(vec![text.clone(), "after".into(), text]),
        ..CloudConfig::default()
    }
    .render()
}

fn assert_arrives(cases: Vec<(Text, String)>) {
    let documents: Vec<_> = cases.iter().map(|(text, _)| everywhere(text.clone())).collect();
    for (booted, (_, expected)) in boot(&documents).iter().zip(cases) {
        let nested = json!({"values": [expected, "node-1"], "after": "{{ kept }}"});
        assert_eq!(booted.parsed["runcmd"], json!([expected, "after", expected]), "{}", booted.rendered);
        assert_eq!(booted.parsed["write_files"][0]["content"], expected, "{}", booted.rendered);
        assert_eq!(booted.documents["/nested.yaml"], nested, "{}", booted.rendered);
    }
}

#[test]
fn literal_text_reaches_the_machine_unchanged() {
    assert_arrives(
        samples(awkward_text(), 3000).into_iter().map(|text| (Text::literal(&text), text)).collect(),
    );
}

#[test]
fn an_expression_is_evaluated_whatever_surrounds_it() {
    let case = |(before, after): (String, String)| {
        let [before, after] = [before, after].map(|text| text.replace('{', "("));
        (
            Text::live(format!("{before}{{{{ ds.meta_data.local_hostname }}}}{after}")),
            format!("{before}node-1{after}"),
        )
    };
    assert_arrives(samples((awkward_text(), awkward_text()), 1000).into_iter().map(case).collect());
}

#[test]
fn tags_may_hold_quotes_and_statements_and_results_may_hold_quotes() {
    let cases = [
        (r#"{{ ds.meta_data["local_hostname"] | replace('-', "\\") }}"#, r"node\1"),
        ("{{ ds.meta_data.tags }}", r#"{'a': "it's"}"#),
        ("{% if ds %}yes{% endif %}", "yes"),
        (r#"{% if ds.meta_data.local_hostname == "node-1" %}"first"{% endif %}"#, "\"first\""),
        ("{% for n in [1, 2] -%}\nline {{ n }};{% endfor %}\nend\n", "\nline 1;\nline 2;\nend\n"),
        ("{{- 'a' -}}", "a"),
        ("{% raw %}docker ps --format '{{.Names}}'{% endraw %}", "docker ps --format '{{.Names}}'"),
        ("echo ${#list[@]} {{ 1 + 1 }}", "echo ${#list[@]} 2"),
        ("a{# note #}", "a"),
    ];
    assert_arrives(cases.map(|(text, expected)| (Text::live(text), expected.to_owned())).into());
}

#[test]
fn cloud_init_accepts_a_document_and_would_refuse_a_wrong_one() {
    let rendered = boot(&[everywhere("text".into())]).remove(0).rendered;
    cloud_init_schema(&rendered).unwrap();
    assert!(cloud_init_schema("#cloud-config\nruncmd: 1\n").unwrap_err().contains("runcmd"));
}

#[test]
fn ignition_accepts_every_translated_field_and_would_refuse_a_wrong_config() {
    let mut config = Ignition::from_butane(include_str!("support/everything.bu")).unwrap();
    config.add_file(&File::new("/empty", "").root("0600")).unwrap();
    // It prints a warning for each key that it does not know.
    assert_eq!(ignition_validate(&config.render().unwrap()), Ok(String::new()));
    assert_eq!(ignition_validate(&config.render_gzipped().unwrap()), Ok(String::new()));
    assert!(ignition_validate(&config.render().unwrap().replace("/empty", "empty")).is_err());
}
