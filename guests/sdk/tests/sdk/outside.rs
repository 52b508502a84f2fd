//! HTTP, SSH and their credentials.

use std::cell::RefCell;
use std::rc::Rc;

use capstan_sdk::http::{Request, Response, Trust};
use capstan_sdk::ssh::{Call, Command, Download, File, Machine, Output, Progress, Reply};
use capstan_sdk::testing::TestHost;
use capstan_sdk::{Context, Credential, Result, code};
use serde_json::{Value, json};

use crate::widget::{host, host_for, note, plugin, run, secret};

const URL: &str = "https://api.example/things";

fn machine() -> Machine {
    Machine::new("box", "admin").host_keys(["ssh-ed25519 AAAA"])
}

fn trusting(credential: Credential) -> impl Fn(&mut Context) -> Result<Response> {
    move |cx| cx.send(&Request::get(URL).trust(Trust::Ca(credential.clone())))
}

/// A host whose server answers with the CA that the request trusts.
fn echoing(send: impl Fn(&mut Context) -> Result<Response> + 'static) -> TestHost {
    let mut host = host(move |cx, widget| {
        widget.status.note = Some(send(cx)?.json()?);
        Ok(())
    });
    host.on_http(|request| match &request.trust {
        Some(Trust::Ca(ca)) => Ok(Response::new(200).with_json(&ca.expose())),
        _ => Ok(Response::new(200).with_json(&"the system's roots")),
    });
    host
}

fn error_code(host: &mut TestHost) -> String {
    run(host).result.unwrap_err().code().into()
}

#[test]
fn a_request_reaches_the_handler_and_is_listed_without_its_query() {
    let mut host = host(|cx, widget| {
        let response = cx.send(&Request::new("POST", format!("{URL}?token=x")).json(&json!({"size": 1})))?;
        widget.status.note = response.header("Location").filter(|_| response.is_success()).map(Into::into);
        Ok(())
    });
    assert_eq!(error_code(&mut host), code::DENIED);

    host.on_http(|request| {
        assert_eq!(request.header_value("Content-Type"), Some("application/json"));
        assert_eq!(request.body, br#"{"size":1}"#);
        Ok(Response::new(201).with_header("location", "/things/1"))
    });
    assert_eq!(run(&mut host).calls, [format!("POST {URL}")]);
    assert_eq!(note(&mut host), "/things/1");
}

#[test]
fn a_named_credential_is_looked_up_and_its_secret_wakes_the_pass() {
    let mut host = echoing(trusting(Credential::secret("tls", "key")));
    assert_eq!(error_code(&mut host), code::NOT_FOUND);
    assert!(!host.is_awake("Widget", "w"));

    host.put(secret("tls"));
    assert!(host.is_awake("Widget", "w"));
    assert_eq!(note(&mut host), "hunter2");

    host.settle();
    host.patch("Secret", "tls", json!({"stringData": {"key": ""}}));
    assert!(host.is_awake("Widget", "w"));
    assert_eq!(error_code(&mut host), code::NOT_FOUND);
}

#[test]
fn an_optional_key_may_be_missing_but_its_secret_may_not() {
    let mut host = echoing(trusting(Credential::secret("tls", "other").optional()));
    assert_eq!(error_code(&mut host), code::NOT_FOUND);
    host.put(secret("tls"));
    assert_eq!(note(&mut host), "the system's roots");
}

#[test]
fn naming_a_secret_needs_the_right_to_read_it() {
    let send = trusting(Credential::secret("tls", "key"));
    let mut without_rule = host_for(plugin(move |cx, _| send(cx).map(drop)));
    without_rule.on_http(|_| panic!("nothing may be sent"));
    without_rule.put(secret("tls"));
    assert_eq!(error_code(&mut without_rule), code::DENIED);

    let mut elsewhere = echoing(trusting(Credential::secret("tls", "key").in_namespace("shared")));
    assert_eq!(error_code(&mut elsewhere), code::DENIED);
    elsewhere.grant_namespace("shared");
    assert_eq!(error_code(&mut elsewhere), code::NOT_FOUND);
}

#[test]
fn a_body_must_fit_and_end_unless_part_of_it_will_do() {
    for (request, expected) in [
        (Request::get(URL).partial().max_bytes(3), None),
        (Request::get(URL).partial().max_bytes(2), Some(code::TOO_LARGE)),
        (Request::get(URL), Some(code::TIMEOUT)),
        (Request::get("https://me:hunter2@api.example"), Some(code::INVALID)),
        (Request::get("file:///things"), Some(code::INVALID)),
    ] {
        let mut host = host(move |cx, _| cx.send(&request).map(drop));
        host.on_http(|_| Ok(Response::new(200).with_body("abc").cut_short()));
        assert_eq!(run(&mut host).result.as_ref().err().map(|error| error.code()), expected);
    }
}

#[test]
fn names_go_to_the_resolver_and_addresses_do_not() {
    let mut host = host(|cx, widget| {
        widget.status.note = Some(format!("{:?}", [cx.resolve("api.example")?, cx.resolve("2001:db8::1")?]));
        Ok(())
    });
    host.on_resolve(|_| Ok(vec![[192, 0, 2, 1].into()]));
    assert_eq!(run(&mut host).calls, ["resolve api.example"]);
    assert_eq!(note(&mut host), "[[192.0.2.1], [2001:db8::1]]");
}

#[test]
fn every_ssh_call_reaches_the_handler() {
    let mut host = host(|cx, _| {
        let machine = Machine::new("box", "admin").host_keys([cx.host_key("box", 22)?]);
        let machine = machine.password(Credential::secret("login", "key"));
        let output = cx.run(&machine, &Command::new("cat").stdin("abcdef").max_bytes(2))?;
        assert!(output.is_success() && output.truncated && output.stdout == b"ef");
        let (file, download) = (File::new("/opt/x", 0o755), Download::new(URL, "0".repeat(64)));
        cx.put(&machine, &file, "content")?;
        assert!(cx.download(&download)?.done && !cx.put_download(&machine, &download, &file)?.done);
        Ok(())
    });
    host.put(secret("login"));
    host.on_ssh(|call| {
        let password = call.machine().map(|machine| machine.password.as_ref().and_then(Credential::expose));
        assert!(password.is_none_or(|password| password == Some("hunter2")));
        Ok(match call {
            Call::HostKey { .. } => Reply::HostKey("ssh-ed25519 AAAA".into()),
            Call::Run { command, .. } => Reply::Output(Output::exited(0).with_stdout(&*command.stdin)),
            Call::Download { .. } => Reply::Progress(Progress::finished(9)),
            Call::PutDownload { .. } => Reply::Progress(Progress::under_way(1)),
            _ => Reply::Done,
        })
    });
    let download = format!("download {URL}");
    let expected = ["host-key box", "run box", "put box /opt/x", &download, "put-download box /opt/x"];
    assert_eq!(run(&mut host).calls, expected);
}

#[test]
fn an_ssh_call_that_the_host_would_refuse_reaches_no_handler() {
    let mut host = host(|cx, _| {
        let refusals = [
            cx.run(&Machine::new("box", "admin"), &Command::new("true")).unwrap_err(),
            cx.put(&machine(), &File::new("relative", 0o600), "").unwrap_err(),
            cx.download(&Download::new(URL, "abc")).unwrap_err(),
        ];
        assert!(refusals.iter().all(|error| error.code() == code::INVALID));
        Ok(())
    });
    host.on_ssh(|_| Ok(Reply::Done));
    assert!(run(&mut host).calls.is_empty());
}

#[test]
fn a_crash_can_follow_any_call_or_write() {
    for (after, calls, writes) in [(0, 0, 0), (1, 1, 0), (2, 2, 0), (3, 2, 1)] {
        let mut host = host(|cx, widget| {
            widget.status.note = Some("done".into());
            (0..2).try_for_each(|_| cx.send(&Request::get(URL)).map(drop))
        });
        let served = Rc::new(RefCell::new(0));
        let counter = served.clone();
        host.on_http(move |_| {
            *counter.borrow_mut() += 1;
            Ok(Response::new(200))
        });
        let pass = host.reconcile_and_crash("Widget", "w", after);
        assert_eq!((served.take(), pass.calls.len(), pass.writes.len()), (calls, calls, writes));
    }
}

#[test]
fn a_preview_makes_no_outside_call() {
    let pass = echoing(trusting(Credential::text("ca"))).reconcile_afresh("Widget", "w");
    assert!(pass.result.is_err() && pass.calls.is_empty());
}

#[test]
fn debug_shows_no_secret() {
    let hidden = || Credential::text("hunter2");
    let request = Request::get("https://me:hunter2@api.example/a?hunter2").header("authorization", "hunter2");
    let shown = format!(
        "{:?}",
        (
            request.body("hunter2").identity(hidden(), hidden()),
            Response::new(200).with_header("set-cookie", "hunter2").with_body("hunter2"),
            Trust::Pin(hidden()),
            Command::new("hunter2").stdin("hunter2"),
            Output::exited(1).with_stdout("hunter2").with_stderr("hunter2"),
            Download::new("https://api.example/a?hunter2", ""),
            machine().password(hidden()).private_key(hidden()),
            Call::Put { machine: machine(), file: File::new("/a", 0), content: "hunter2".into() },
        )
    );
    assert!(shown.contains("https://api.example/a"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains("104, 117"), "{shown}");
}

#[test]
fn credentials_and_trust_take_the_contracts_form() {
    let named = Credential::secret("tls", "ca.crt").in_namespace("shared").optional();
    let expected: Value = json!([
        {"ca": {"secret": "tls", "key": "ca.crt", "namespace": "shared", "optional": true}},
        {"pin": {"text": "pem"}},
        "anyone",
    ]);
    assert_eq!(json!([Trust::Ca(named), Trust::Pin(Credential::text("pem")), Trust::Anyone]), expected);
}
