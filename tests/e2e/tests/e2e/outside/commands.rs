//! Logins, commands and files, on a stand-in for sshd.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use russh::keys::ssh_key::{Cipher, Kdf, LineEnding};

use super::machine::{PASSWORD, host_key, key, public, user_key};
use super::*;

pub fn put(machine: &Value, path: &Path, mode: u32, more: Value) -> Value {
    let request = json!({"machine": machine, "path": path, "mode": mode, "timeoutMs": PATIENT_MS});
    step("put", [with(request, more), json!(AWKWARD)])
}

pub fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

/// A command that prints [`AWKWARD`], which it holds as an argument.
pub fn print_awkward() -> String {
    format!("printf %s '{}'", AWKWARD.replace('\'', r"'\''"))
}

#[tokio::test]
async fn commands_input_and_files_arrive_unchanged_over_one_connection() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let (login, path) = (machine.login(), machine.path("new folder/it's $HOME `id`"));
    // Longer than one argument may be.
    let long = format!("#{}\necho long", "x".repeat(140_000));
    let [printed, piped, failed, long, written] = site
        .take([
            run(&login, &print_awkward(), json!({})),
            carrying(run(&login, "cat", json!({})), json!(AWKWARD)),
            carrying(run(&login, "echo out; echo err >&2; exit 3", json!({})), json!({"zeros": 3 << 20})),
            run(&login, &long, json!({})),
            put(&login, &path, 0o640, json!({})),
        ])
        .await;
    assert_eq!([&printed["ok"]["stdout"], &piped["ok"]["stdout"]], [AWKWARD; 2], "{printed} {piped}");
    let ending = ["exitStatus", "stdout", "stderr", "truncated"].map(|member| failed["ok"][member].clone());
    assert_eq!(json!(ending), json!([3, "out\n", "err\n", false]), "{failed}");
    assert_eq!([&long["ok"]["stdout"], &written["ok"]], [&json!("long\n"), &json!(true)]);
    assert_eq!((&*fs::read_to_string(&path).unwrap(), mode(&path)), (AWKWARD, 0o640));
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    assert_eq!(machine.connections(), 1);
}

#[tokio::test]
async fn a_changed_host_key_gets_no_password_and_a_wrong_password_no_pooled_connection() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let attempt = |more| run(&with(machine.login(), more), "true", json!({}));
    let [shown, changed] = site
        .take([
            step("host-key", [json!({"host": "127.0.0.1", "port": machine.port, "timeoutMs": PATIENT_MS})]),
            attempt(json!({"hostKeys": [public(&key(9))]})),
        ])
        .await;
    assert_eq!(shown["ok"]["key"], public(&host_key()));
    assert_fails(&changed, "untrusted", &host_key().fingerprint(Default::default()).to_string());
    assert_eq!(machine.heard(), [""; 0]);

    let [right, wrong, changed, unchecked] = site
        .take([
            attempt(json!({"hostKeys": [public(&key(9)), public(&host_key()) + " a comment"]})),
            attempt(json!({"password": text("wrong horse")})),
            attempt(json!({"hostKeys": [public(&key(9))]})),
            attempt(json!({"hostKeys": []})),
        ])
        .await;
    assert_eq!(right["ok"]["exitStatus"], 0);
    assert_fails(&wrong, "unauthenticated", "refused the password of user deploy");
    assert_fails(&changed, "untrusted", "host key");
    assert_fails(&unchecked, "invalid", "needs a host key");
}

#[tokio::test]
async fn a_key_is_tried_first_and_may_have_a_passphrase() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let pem = |key: russh::keys::PrivateKey| key.to_openssh(LineEnding::LF).unwrap().to_string();
    let kdf = Kdf::Bcrypt { salt: vec![7; 16], rounds: 1 };
    let locked = pem(user_key().encrypt_with(Cipher::Aes256Ctr, kdf, 1, "open sesame").unwrap());
    site.secret("login", json!({"key": pem(user_key())})).await;
    let named = |key| json!({"secret": "login", "key": key, "optional": true});
    let attempt = |more| run(&with(machine.login(), more), "true", json!({}));
    let [by_key, unlocked, still_locked, refused] = site
        .take([
            attempt(json!({"privateKey": named("key"), "passphrase": named("none")})),
            attempt(json!({"privateKey": text(&locked), "passphrase": text("open sesame")})),
            attempt(json!({"privateKey": text(&locked), "passphrase": text("open barley")})),
            attempt(json!({"privateKey": text(&pem(key(9))), "password": named("none")})),
        ])
        .await;
    assert_eq!([&by_key["ok"]["exitStatus"], &unlocked["ok"]["exitStatus"]], [0, 0], "{by_key} {unlocked}");
    assert_fails(&still_locked, "invalid", "does not open with the passphrase");
    assert_fails(&refused, "unauthenticated", "refused the key");
    assert!(!machine.heard().contains(&PASSWORD.to_owned()));
    assert_eq!(site.ask(attempt(json!({"privateKey": text(&pem(key(9)))}))).await["ok"]["exitStatus"], 0);
}

#[tokio::test]
async fn sudo_gets_the_password_only_when_it_asks_and_the_command_never() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    // The command imitates the prompt.
    let command = "printf capstan-%%-password: >&2; echo $SUDO_USER; cat";
    let step = carrying(run(&machine.login(), command, json!({"sudo": true})), json!("input"));
    assert_eq!(site.ask(step.clone()).await["ok"]["stdout"], "deploy\ninput");
    fs::write(machine.path("sudo-password"), PASSWORD).unwrap();
    assert_eq!(site.ask(step.clone()).await["ok"]["stdout"], "deploy\ninput");
    fs::write(machine.path("sudo-password"), "another").unwrap();
    assert_fails(&site.ask(step).await, "unauthenticated", "the password is wrong");

    let lines = &machine.heard()[1..];
    assert!(lines.iter().all(|line| !line.contains(PASSWORD) && !line.contains("SUDO_USER")), "{lines:?}");
}

#[tokio::test]
async fn a_dropped_connection_fails_a_running_command_once_and_an_idle_one_is_replaced() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let waiting = run(&machine.login(), "echo ran >> log; while echo; do sleep 0.1; done", json!({}));
    let dropping = async {
        eventually("the command", async || fs::read(machine.path("log")).is_ok_and(|it| !it.is_empty()))
            .await;
        machine.hang_up();
    };
    assert_fails(&tokio::join!(site.ask(waiting), dropping).0, "unavailable", "was dropped");
    assert_eq!(fs::read_to_string(machine.path("log")).unwrap(), "ran\n");

    for _ in 0..2 {
        assert_eq!(site.ask(run(&machine.login(), "true", json!({}))).await["ok"]["exitStatus"], 0);
        machine.hang_up();
    }
}

#[tokio::test]
async fn output_is_cut_to_its_end_and_a_slow_command_times_out() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let login = machine.login();
    let [cut, slow] = site
        .take([
            run(&login, "echo why >&2; seq 100000", json!({"maxBytes": 17})),
            run(&login, "while echo; do sleep 0.1; done", json!({"timeoutMs": 5000})),
        ])
        .await;
    let ending = ["stdout", "stderr", "truncated"].map(|member| cut["ok"][member].clone());
    assert_eq!(json!(ending), json!(["99999\n100000\n", "why\n", true]));
    assert_fails(&slow, "timeout", "within 5s");
}

#[tokio::test]
async fn a_file_is_private_until_it_is_whole_and_a_failed_put_leaves_the_old_one() {
    let (site, machine) = (Site::new().await, Machine::start().await);
    let (login, path) = (machine.login(), machine.path("folder/file"));
    assert_eq!(site.ask(put(&login, &path, 0o644, json!({}))).await["ok"], true);
    // A `cat` that shows the mode of what it writes to, and then finds the disk full.
    let cat = "#!/bin/sh\nprintf half; ls -l folder/.capstan.* >&2; echo No space left >&2; exit 1\n";
    fs::write(machine.path("bin/cat"), cat).unwrap();
    fs::set_permissions(machine.path("bin/cat"), fs::Permissions::from_mode(0o755)).unwrap();
    let [full, folder, relative] = site
        .take([
            put(&login, &path, 0o666, json!({})),
            put(&login, &machine.path("folder"), 0o600, json!({})),
            put(&login, Path::new("file"), 0o600, json!({})),
        ])
        .await;
    assert_fails(&full, "invalid", "No space left");
    assert_fails(&full, "invalid", "-rw-------");
    assert_fails(&folder, "invalid", "it is a folder");
    assert_fails(&relative, "invalid", "absolute");
    assert_eq!((&*fs::read_to_string(&path).unwrap(), mode(&path)), (AWKWARD, 0o644));
    assert_eq!(fs::read_dir(machine.path("folder")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_credential_given_as_text_stays_out_of_the_log() {
    let (site, machine, web) = (Site::new().await, Machine::start().await, Web::start().await);
    let request = send("GET", &web.url("/"), json!({"headers": [["Authorization", "Bearer t0ps3cret"]]}));
    let trap = step("panic", [json!(format!("leaked {PASSWORD} and t0ps3cret"))]);
    site.script("careless", json!([run(&machine.login(), "true", json!({})), request, trap])).await;
    let is_hidden =
        |line: &capstan_testbed::LogLine| line.field("error").contains("[redacted] and [redacted]");
    site.host.wait_for_log("the trap", is_hidden).await;

    site.script(
        "mistaken",
        json!([run(&with(machine.login(), json!({"password": PASSWORD})), "true", json!({}))]),
    )
    .await;
    site.host
        .wait_for_log("the misuse", |line| line.field("error").contains("a credential has `text`"))
        .await;
    site.assert_not_logged(PASSWORD);
    site.assert_not_logged("t0ps3cret");
}
