//! The identity Secret.

use std::cell::RefCell;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capstan_sdk::http::{Request, Trust};
use capstan_sdk::{Credential, Error, code};
use serde_json::json;

use crate::fixture::*;

fn set_key(world: &mut World, key: &str, value: &str) {
    world.host.patch("Secret", "login", json!({"data": {key: BASE64_STANDARD.encode(value)}}));
}

fn requests(world: &mut World) -> Vec<Request> {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let record = seen.clone();
    world.intercept(move |request| {
        record.borrow_mut().push(request.clone());
        None
    });
    world.launch("cp", json!({}));
    seen.take()
}

#[test]
fn every_request_has_the_identity_the_pin_and_the_project() {
    let mut world = World::with_haproxy();
    set_key(&mut world, "project", "a&b");
    for request in requests(&mut world) {
        assert_eq!(request.identity.unwrap().key.expose(), Some("KEY"));
        assert_eq!(request.trust, Some(Trust::Pin(Credential::text("SERVER"))));
        assert!(request.url.ends_with("project=a%26b"), "{}", request.url);
    }
}

#[test]
fn the_plugin_never_reads_the_clients_key() {
    let mut world = World::new("lxd");
    world.host.patch(
        "Secret",
        "login",
        json!({"data": {"client-key": "not base64, so it cannot be decoded"}}),
    );
    set_key(&mut world, "server", "stops the pass after the read");
    world.host.settle();
    assert_has(world.message("demo", "Ready"), "must be an https URL");
}

#[test]
fn trust_follows_the_secret() {
    let pin = Some(Trust::Pin(Credential::text("SERVER")));
    for (key, value, trust) in [
        ("server-crt", "", None),
        ("insecure-skip-verify", "True", Some(Trust::Anyone)),
        ("insecure-skip-verify", "yes", pin),
    ] {
        let mut world = World::new("lxd");
        set_key(&mut world, key, value);
        assert_eq!(requests(&mut world)[0].trust, trust);
    }
}

#[test]
fn the_servers_certificate_may_be_its_authoritys() {
    let untrusted = || Err(Error::new(code::UNTRUSTED, "another certificate"));
    let mut world = World::new("lxd");
    world.intercept(move |request| matches!(request.trust, Some(Trust::Pin(_))).then(untrusted));
    world.launch("w", json!({}));

    world.intercept(move |_| Some(untrusted()));
    world.run();
    assert_has(world.message("w", "ObservationSucceeded"), "another certificate");
}

#[test]
fn a_login_that_does_not_work_says_why_adds_no_finalizer_and_wakes_when_mended() {
    type Fault = fn(&mut World);
    let faults: [(Fault, &str); 4] = [
        (|world| world.host.delete("Secret", "login"), "Secret login does not exist"),
        (|world| set_key(world, "server", "unix://"), "must be an https URL"),
        (|world| world.daemon().is_trusting = false, "does not trust the client-crt of Secret login"),
        (|world| world.patch_cluster(json!({"secretRef": null})), "has no spec.secretRef"),
    ];
    for (fault, cause) in faults {
        let mut world = World::new("lxd");
        world.add("w", json!({}));
        fault(&mut world);
        world.host.settle();
        for name in ["demo", "w"] {
            assert_has(world.message(name, "Ready"), cause);
            assert!(world.object(name)["metadata"]["finalizers"].is_null());
        }

        world.daemon().is_trusting = true;
        world.put_identity("login");
        set_key(&mut world, "project", "mended");
        world.patch_cluster(json!({"secretRef": {"name": "login"}}));
        world.host.settle();
        assert_eq!(
            [world.says("demo", "Ready"), world.says("w", "Ready")],
            ["True", "False CreatingInstance"]
        );
    }
}

#[test]
fn only_the_secret_in_use_is_held_and_not_during_a_pause() {
    let holders = |world: &World, name| {
        world.host.get("Secret", name).unwrap()["metadata"]["finalizers"].as_array().map_or(0, Vec::len)
    };
    let mut world = World::new("lxd");
    world.put_identity("next");
    world.run();
    assert_eq!([holders(&world, "login"), holders(&world, "next")], [1, 0]);
    world.patch_cluster(json!({"secretRef": {"name": "next"}}));
    world.run();
    assert_eq!([holders(&world, "login"), holders(&world, "next")], [0, 1]);
    for (is_paused, count) in [(true, 0), (false, 1)] {
        world.host.patch("Cluster", "demo", json!({"spec": {"paused": is_paused}}));
        world.run();
        assert_eq!(holders(&world, "next"), count);
    }
}
