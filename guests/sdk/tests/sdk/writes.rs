//! Plans and locks.

use std::time::Duration;

use capstan_sdk::{ConfigMap, Event, Lock, Object, ObjectMeta, Secret, Target, Verb, code};
use serde_json::json;

use crate::widget::*;

fn map(name: &str) -> ConfigMap {
    ConfigMap::new(ObjectMeta::named(name)).with("key", "value")
}

#[test]
fn a_plan_stops_at_its_first_required_failure_and_the_next_pass_is_told() {
    let mut host = host(|cx, widget| {
        if let Some(write) = cx.failed_write() {
            widget.status.note = Some(format!("{} {write}", write.index));
            return Ok(());
        }
        cx.create(&map("a"));
        cx.create(&map("a")).optional();
        cx.create(&map("b"));
        cx.create(&map("b"));
        cx.create(&map("c"));
        Ok(())
    });
    assert_eq!(run(&mut host).writes, ["create ConfigMap a", "create ConfigMap b"]);
    assert_eq!(note(&mut host), "3 create of ConfigMap b failed: ConfigMap b already exists");
}

#[test]
fn one_denied_write_applies_nothing() {
    let writer = plugin(|cx, widget| {
        cx.create(&map("a"));
        cx.event(widget, Event::normal("Made", "a map"));
        Ok(())
    });
    let pass = run(&mut host_for(writer.allow::<ConfigMap>(&[Verb::Create])));
    assert_eq!((pass.result.unwrap_err().code(), pass.writes), (code::DENIED, vec![]));
}

#[test]
fn the_resource_version_carries_through_a_plans_own_writes() {
    let mut host = host(|cx, widget| {
        cx.patch(&*widget, json!({"spec": {"size": 2}}));
        cx.patch(&*widget, json!({"spec": {"colour": "red"}}));
        widget.status.note = Some("done".into());
        Ok(())
    });
    assert_eq!(run(&mut host).writes, ["patch Widget w", "patch Widget w", "patch-status Widget w"]);
}

#[test]
fn a_write_from_a_stale_read_conflicts_unless_any_version_will_do() {
    let mut host = host(|cx, _| {
        let old = cx.get::<Secret>("login")?.unwrap();
        cx.delete(if cx.failed_write().is_some() { old.target().at_any_version() } else { old.target() });
        Ok(())
    });
    host.put(secret("login"));
    host.hold_back_cache("Secret", "login");
    host.patch("Secret", "login", json!({"stringData": {"key": "new"}}));
    assert_eq!(run(&mut host).failed_write.unwrap().error.code(), code::CONFLICT);
    assert_eq!(run(&mut host).writes, ["delete Secret login"]);
}

#[test]
fn writes_that_would_change_nothing_are_skipped() {
    let mut host = host(|cx, widget| {
        cx.apply(&map("a"));
        cx.patch(&*widget, json!({"spec": {"size": 1, "notInTheSchema": true}}));
        cx.delete(Target::named::<Secret>("absent"));
        cx.evict(Target::new("v1", "Pod", "absent"));
        Ok(())
    });
    assert_eq!(run(&mut host).writes, ["apply ConfigMap a"]);
    assert!(run(&mut host).writes.is_empty());
}

#[test]
fn a_plan_that_replaces_a_list_blindly_is_refused_whole() {
    let pass = run(&mut host(|cx, widget| {
        cx.create(&map("a"));
        cx.patch(Target::named::<ConfigMap>("a"), json!({"metadata": {"finalizers": ["new"]}}));
        cx.patch(widget.target().at_any_version(), json!({"metadata": {"finalizers": []}})).optional();
        Ok(())
    }));
    let refused = pass.failed_write.unwrap();
    assert_eq!((refused.index, refused.error.code(), pass.writes), (2, code::INVALID, vec![]));
}

#[test]
fn a_malformed_name_in_a_write_refuses_the_plan() {
    let pass = run(&mut host(|cx, _| {
        cx.create(&map("a"));
        cx.create(&map("../b"));
        Ok(())
    }));
    assert_eq!((pass.failed_write.unwrap().error.code(), pass.writes), (code::INVALID, vec![]));
}

#[test]
fn a_version_stated_late_in_a_plan_guards_its_earlier_writes_too() {
    let mut host = host(|cx, _| {
        let old = cx.get::<Secret>("login")?.unwrap();
        cx.add_finalizer(old.target().at_any_version(), "a.example/a");
        cx.delete(&old);
        Ok(())
    });
    host.put(secret("login"));
    host.hold_back_cache("Secret", "login");
    host.patch("Secret", "login", json!({"stringData": {"key": "new"}}));
    let failed = run(&mut host).failed_write.unwrap();
    assert_eq!((failed.index, failed.error.code()), (0, code::CONFLICT));
}

#[test]
fn deleting_an_object_that_another_has_replaced_succeeds_and_spares_that() {
    let mut host = host(|cx, _| {
        cx.delete(Target::named::<Secret>("login").with_uid("earlier"));
        Ok(())
    });
    host.put(secret("login"));
    let pass = run(&mut host);
    assert_eq!((pass.writes, pass.failed_write), (vec![], None));
}

#[test]
fn a_write_whose_reply_is_lost_takes_effect_and_stops_the_plan() {
    let mut host = host(|cx, _| {
        cx.create(&map("a"));
        cx.create(&map("b"));
        Ok(())
    });
    host.lose_reply("create ConfigMap a");
    let pass = run(&mut host);
    assert_eq!(pass.writes, ["create ConfigMap a"]);
    assert_eq!(pass.failed_write.unwrap().error.code(), code::UNAVAILABLE);
}

#[test]
fn an_identical_event_is_recorded_once_in_ten_minutes() {
    let mut host = host(|cx, widget| {
        cx.event(widget, Event::normal("Seen", "again"));
        Ok(())
    });
    let counts = [0, 9, 1].map(|minutes| {
        host.advance(Duration::from_mins(minutes));
        run(&mut host).events.len()
    });
    assert_eq!(counts, [1, 0, 1]);
}

#[test]
fn a_grant_of_all_namespaces_does_not_reach_cluster_scoped_objects() {
    let mut host = host(|cx, _| {
        cx.delete(Target::new("v1", "Node", "n"));
        Ok(())
    });
    host.grant_namespace("*");
    assert_eq!(run(&mut host).failed_write.unwrap().error.code(), code::DENIED);
    host.grant_cluster_scoped();
    assert_eq!(run(&mut host).failed_write, None);
}

#[test]
fn a_lock_that_names_an_empty_holder_is_unreadable_and_not_broken() {
    let mut host = host(|cx, widget| cx.acquire(&Lock::new("turn", "widget", widget)).map(drop));
    let data = json!({"lock-information": r#"{"widget":""}"#});
    host.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "turn"}, "data": data}));
    let pass = run(&mut host);
    assert_eq!((pass.result.unwrap_err().code(), pass.writes), (code::INVALID, vec![]));
}

#[test]
fn only_the_holder_releases_a_lock_but_anyone_clears_it() {
    let mut host = host(|cx, widget| {
        let lock = Lock::new("turn", "widget", widget);
        widget.status.note = Some(cx.acquire(&lock)?.holder);
        match widget.spec.colour.as_str() {
            "release" => _ = cx.release_lock(&lock),
            "clear" => _ = cx.clear_lock(&lock),
            _ => {}
        }
        Ok(())
    });
    host.put(widget("holder"));
    host.reconcile("Widget", "holder");
    assert_eq!(note(&mut host), "holder");
    assert_eq!(
        host.get("ConfigMap", "turn").unwrap()["data"],
        json!({"lock-information": r#"{"widget":"holder"}"#})
    );

    host.patch("Widget", "w", json!({"spec": {"colour": "release"}}));
    assert!(run(&mut host).writes.is_empty());
    host.patch("Widget", "w", json!({"spec": {"colour": "clear"}}));
    assert_eq!(run(&mut host).writes, ["clear-lock ConfigMap turn"]);
}

#[test]
fn a_new_lock_is_given_back_if_the_pass_writes_only_events() {
    let mut host = host(|cx, widget| {
        assert!(cx.acquire(&Lock::new("turn", "widget", widget))?.acquired);
        cx.event(widget, Event::warning("Idle", "nothing to do"));
        Ok(())
    });
    let pass = run(&mut host);
    assert_eq!(pass.writes, ["acquire-lock ConfigMap turn", "release-lock ConfigMap turn"]);
    assert_eq!(pass.events, [Event::warning("Idle", "nothing to do")]);
}
