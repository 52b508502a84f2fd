//! What `capstan new` writes, and what it refuses.

use std::fs;

use capstan_testbed::Cli;
use tempfile::TempDir;

use super::project::{Project, checkout};

#[tokio::test]
async fn every_template_takes_the_name_and_leaves_no_placeholder() {
    for options in
        [["--lang", "rust"], ["--lang", "python"], ["--role", "bootstrap"], ["--role", "infrastructure"]]
    {
        let files = Project::new("my-2nd-idea", &options).await.files();
        assert!(files["README.md"].starts_with("# my-2nd-idea\n"));
        assert!(files.contains_key(".gitignore") && files.contains_key("sample.yaml"));
        for (path, text) in files.iter().filter(|(path, _)| !path.starts_with("capstan/")) {
            assert!(!path.ends_with(".in") && !text.contains("{{") && !text.contains("greeter"), "{path}");
        }
    }
}

#[tokio::test]
async fn the_copy_of_the_sdk_is_the_one_in_the_checkout() {
    let files = Project::new("copy", &[]).await.files();
    for path in
        ["wit/plugin.wit", "guests/sdk/Cargo.toml", "guests/sdk/src/wasm/mod.rs", "guests/capi/src/lib.rs"]
    {
        assert!(
            files[&format!("capstan/{path}")] == fs::read_to_string(checkout().join(path)).unwrap(),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_changes_nothing() {
    let parent = TempDir::new().unwrap();
    fs::create_dir(parent.path().join("taken")).unwrap();
    fs::write(parent.path().join("taken/README.md"), "mine").unwrap();
    for (name, options, cause) in [
        ("taken", &[][..], "already exists"),
        ("taken/README.md/inner", &[], "cannot write"),
        ("My_Plugin", &[], "lower-case letters"),
        ("1st", &[], "start with a letter"),
        ("trailing-", &[], "inner dashes"),
        (&"a".repeat(45), &[], "up to 44"),
        ("capstan-sdk", &[], "a crate that plugins depend on"),
        ("taken/..", &[], "does not end in a name"),
        ("fine", &["--lang", "python", "--role", "bootstrap"], "--role needs --lang rust"),
    ] {
        let printed =
            options.iter().fold(Cli::new("new").arg(parent.path().join(name)), Cli::arg).run().await;
        assert!(printed.code == 1 && printed.stderr.contains(cause), "{name}: {printed:?}");
    }
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(parent.path().join("taken/README.md")).unwrap(), "mine");
}
