//! `cargo xtask`: the project's build, test, demo, release and benchmark commands. It has no
//! dependencies, so that it starts at once.

mod clusterctl;
mod dist;
mod guests;
mod workspace;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use guests::Guest;
use workspace::{Result, Workspace, output, run};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  demo             Bootstrap etcd on a throwaway control plane, swap the plugin, and roll it back
  test [NAME]      Run every test, or one provider's, or those with NAME in their name
    --system       Also those that install programs and need root
  build            Make target/release/capstan and plugins/*.wasm
  dist             Make the release archive, in target/dist
  bench [NAME...]  Run the benchmarks on a release build of the host: fleet, pass, swap, tenants";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let workspace = Workspace::find();
    let outcome = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo(&workspace),
        ["test"] => test(&workspace, None, false),
        ["test", name] if !name.starts_with('-') => test(&workspace, Some(name), false),
        ["test", "--system"] => test(&workspace, None, true),
        ["test", "--system", name] | ["test", name, "--system"] if !name.starts_with('-') => {
            test(&workspace, Some(name), true)
        }
        ["dist"] => dist(&workspace),
        ["build"] => build(&workspace),
        ["bench", ..] => bench(&workspace, &args[1..]),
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
    become_program(workspace, "capstan-demo", &[], &[])
}

fn bench(workspace: &Workspace, names: &[String]) -> Result {
    guests::build(workspace, &Guest::providers(workspace)?)?;
    guests::build(workspace, &Guest::for_tests(workspace)?)?;
    let host = build_release_host(workspace)?;
    run(workspace.cargo("build").args([
        "--profile",
        "guest",
        "--package",
        "capstan-etcdadm",
        "--example",
        "native_pass",
    ]))?;
    let native = workspace.target.join("guest/examples/native_pass");
    become_program(
        workspace,
        "capstan-bench",
        names,
        &[("CAPSTAN_BIN", &host), ("CAPSTAN_NATIVE_PASS", &native)],
    )
}

/// The program takes this process's place, so that Ctrl-C ends nothing before it has cleaned up.
fn become_program(workspace: &Workspace, name: &str, args: &[String], variables: &[(&str, &Path)]) -> Result {
    // Always the whole workspace: another selection has other features, and compiles Wasmtime again.
    run(workspace.cargo("build").args(["--workspace", "--bins"]))?;
    let program = workspace.target.join("debug").join(name);
    let error = Command::new(&program)
        .args(args)
        .env("CARGO_TARGET_DIR", &workspace.target)
        .envs(variables.iter().copied())
        .exec();
    Err(format!("could not start {}: {error}", program.display()).into())
}

fn test(workspace: &Workspace, name: Option<&str>, system: bool) -> Result {
    // Apart, so that no test guest's features reach the providers.
    let providers = Guest::providers(workspace)?;
    guests::build(workspace, &providers)?;
    guests::build(workspace, &Guest::for_tests(workspace)?)?;
    run(workspace.cargo("build").args(["--workspace", "--bins", "--tests"]))?;

    let tests = |selection: &[&str]| {
        let mut command = workspace.cargo("test");
        command.arg("--no-fail-fast").args(selection);
        command
    };
    let provider = providers.iter().find(|provider| Some(&*provider.name) == name);
    if let (Some(name), None) = (name, provider)
        && !output(tests(&["--workspace", name]).args(["--quiet", "--", "--list"]))?.contains(": test")
    {
        return Err(format!("no provider is called {name}, and no test has that in its name").into());
    }

    // A provider's end-to-end tests are in a module of its name, and its unit tests in its package.
    let filter = provider.map(|provider| format!("{}::", provider.name)).or(name.map(str::to_owned));
    let mut outcomes =
        Vec::from_iter(provider.map(|provider| run(&mut tests(&["--package", &provider.package]))));
    outcomes.push(run(tests(&["--workspace"]).args(&filter)));
    if system {
        outcomes.push(run(tests(&["--workspace", "--tests"]).args(&filter).args(["--", "--ignored"])));
    }
    outcomes.into_iter().collect()
}

fn dist(workspace: &Workspace) -> Result {
    let providers = Guest::providers(workspace)?;
    guests::build(workspace, &providers)?;
    let host = build_release_host(workspace)?;
    let plugins: Vec<_> = providers.iter().map(|it| (&*it.name, it.artifact(workspace))).collect();
    println!("{}", dist::pack(&workspace.root, &host, &plugins, &workspace.target.join("dist"))?.display());
    Ok(())
}

fn build(workspace: &Workspace) -> Result {
    let providers = Guest::providers(workspace)?;
    guests::build(workspace, &providers)?;
    println!("{}", build_release_host(workspace)?.display());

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

fn build_release_host(workspace: &Workspace) -> Result<PathBuf> {
    run(workspace.cargo("build").args(["--release", "--package", "capstan"]))?;
    Ok(workspace.target.join("release/capstan"))
}
