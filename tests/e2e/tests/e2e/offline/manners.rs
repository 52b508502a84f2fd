//! Help, completions, colour and closed pipes, for every command.

use std::io;
use std::process::{Command, Stdio};

use capstan_testbed::{capstan_binary, compile_cache};

use super::*;

async fn commands() -> Vec<String> {
    let help = Cli::new("--help").text(0).await;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect();
    assert!(names.contains(&"try".to_owned()), "{help}");
    names.into_iter().filter(|name| name != "help").collect()
}

#[tokio::test]
async fn every_commands_help_has_an_example_and_no_color_wins() {
    for name in commands().await {
        let help =
            Cli::new(&name).arg("--help").env("NO_COLOR", "1").env("CLICOLOR_FORCE", "1").text(0).await;
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("capstan {name}")) && !help.contains('\x1b'), "{help}");
    }
}

#[tokio::test]
async fn bash_completes_commands_and_options_and_other_shells_get_a_script() {
    let script = Cli::new("completions").arg("bash").text(0).await;
    let complete = |words: &[&str]| {
        let (line, last) = (words.join(" "), words.len() - 1);
        let ask = format!(
            "COMP_WORDS=({line}); COMP_CWORD={last}; _capstan capstan {} {}",
            words[last],
            words[last - 1]
        );
        let scratch = Scratch::new().unwrap();
        let file = scratch.write("ask", format!("{script}\n{ask}; echo \"${{COMPREPLY[*]}}\"")).unwrap();
        capstan_testbed::system::run(Command::new("bash").arg(file))
    };
    assert_eq!(complete(&["capstan", "comp"]), "completions\n");
    assert_eq!(complete(&["capstan", "try", "--show"]), "--show-secrets\n");
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(Cli::new("completions").arg(shell).text(0).await.contains("show-secrets"), "{shell}");
    }
}

#[test]
fn a_terminal_shows_a_compile_under_way_and_nothing_once_it_is_cached() {
    let scratch = Scratch::new().unwrap();
    scratch.write("widgets.wasm", Wasm::built("scripted").bytes()).unwrap();
    let on_a_terminal = || {
        let mut command = Command::new("script");
        command.args(["-qec", "\"$CAPSTAN\" inspect widgets.wasm --cache-dir cache", "/dev/null"]);
        command.env("CAPSTAN", capstan_binary()).env("TERM", "xterm").current_dir(scratch.path());
        capstan_testbed::system::run(command.stdin(Stdio::null()))
    };
    assert!(on_a_terminal().contains("Compiling widgets.wasm"));
    assert!(!on_a_terminal().contains("Compiling"));
}

#[tokio::test]
async fn no_command_panics_when_nobody_reads_its_output() {
    let bench = Bench::of("scripted").await;
    let objects = bench
        .write("objects.yaml", script("s", json!({"steps": [step("print", [json!("hi")])]})).to_string());
    let status = |arguments: &[&str]| {
        let closed = || Stdio::from(io::pipe().unwrap().1);
        let mut command = Command::new(capstan_binary());
        command
            .args(arguments)
            .env_clear()
            .current_dir(bench.scratch.path())
            .env("HOME", bench.scratch.path());
        command.env("KUBECONFIG", "/dev/null").env("CAPSTAN_CACHE_DIR", compile_cache());
        command.stdin(Stdio::null()).stdout(closed()).stderr(closed()).status().unwrap().code()
    };
    for line in [
        "--version",
        "completions bash",
        "crds",
        "crds scripted.wasm",
        "inspect scripted.wasm",
        "rbac scripted.wasm",
        "new widgets",
        &format!("try scripted.wasm -f {}", objects.file_name().unwrap().display()),
    ] {
        assert_eq!(status(&line.split(' ').collect::<Vec<_>>()), Some(0), "{line}");
    }
    assert_eq!(status(&["try", "scripted.wasm", "-f", "absent"]), Some(1));
    for name in commands().await {
        assert_eq!(status(&[&name, "--help"]), Some(0), "{name}");
        assert_eq!(status(&[&name, "--no-such-option"]), Some(2), "{name}");
    }
}
