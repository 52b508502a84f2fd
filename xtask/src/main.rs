//! `cargo xtask`: the project's build, test and demo commands. It has no dependencies, so that it
//! starts at once.

mod guests;
mod workspace;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, fs};

use guests::Guest;
use workspace::{Result, Workspace, output, run};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo         Bootstrap a three-member etcd cluster on a throwaway control plane
  test [NAME]  Run every test, or one provider's, or those with NAME in their name
  build        Make target/release/capstan and plugins/*.wasm";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let workspace = Workspace::find();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo(&workspace),
        ["test"] => test(&workspace, None),
        ["test", name] if !name.starts_with('-') => test(&workspace, Some(name)),
        ["build"] => build(&workspace),
        ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn demo(workspace: &Workspace) -> Result {
    let mut providers = Guest::providers(workspace)?;
    providers.retain(|provider| provider.name == "etcdadm");
    guests::build(workspace, &providers)?;
    // Always the whole workspace: another selection has other features, and compiles Wasmtime again.
    run(workspace.cargo("build").args(["--workspace", "--bins"]))?;
    // The demo takes this process's place, so that Ctrl-C ends nothing before it has cleaned up.
    let program = workspace.target.join("debug/capstan-demo");
    let error = Command::new(&program).env("CARGO_TARGET_DIR", &workspace.target).exec();
    Err(format!("could not start {}: {error}", program.display()).into())
}

fn test(workspace: &Workspace, name: Option<&str>) -> Result {
    // Apart, so that no test guest's features reach the providers.
    let providers = Guest::providers(workspace)?;
    guests::build(workspace, &providers)?;
    guests::build(workspace, &Guest::for_tests(workspace)?)?;
    run(workspace.cargo("build").args(["--workspace", "--bins", "--tests"]))?;

    let tests = || {
        let mut command = workspace.cargo("test");
        command.args(["--workspace", "--no-fail-fast"]).args(name);
        command
    };
    if let Some(name) = name {
        if let Some(provider) = providers.iter().find(|provider| provider.name == name) {
            // Its unit tests do not have its name in theirs.
            run(workspace.cargo("test").args(["--package", &provider.package]))?;
        } else if !output(tests().args(["--quiet", "--", "--list"]))?.contains(": test") {
            return Err(format!("no provider is called {name}, and no test has that in its name").into());
        }
    }
    run(&mut tests())
}

fn build(workspace: &Workspace) -> Result {
    let providers = Guest::providers(workspace)?;
    guests::build(workspace, &providers)?;
    run(workspace.cargo("build").args(["--release", "--package", "capstan"]))?;
    println!("{}", workspace.target.join("release/capstan").display());

    let folder = workspace.root.join("plugins");
    fs::create_dir_all(&folder)?;
    for provider in providers {
        // By rename, so that a running host never reads half a file.
        let partial = folder.join(format!(".{}.partial", provider.name));
        let plugin = folder.join(format!("{}.wasm", provider.name));
        fs::copy(provider.artifact(workspace), &partial)
            .and_then(|_| fs::rename(&partial, &plugin))
            .map_err(|error| format!("could not write {}: {error}", plugin.display()))?;
        println!("{}", plugin.display());
    }
    Ok(())
}
