//! Reads, and what they wake.

use capstan_sdk::{Get, LabelRequirement, List, Object, Secret, Verb, code};
use serde_json::json;

use crate::widget::*;

#[test]
fn only_the_selected_fields_are_read_and_only_they_wake_the_pass() {
    let mut host = host(|cx, widget| {
        let other = cx.get::<Widget>(Get::named("other").in_namespace("far").fields(&["/spec/size"]))?;
        widget.status.note = Some(format!("{:?}", other.map(|other| other.spec)));
        Ok(())
    });
    host.grant_namespace("far");
    host.settle();
    let mut other = widget("other");
    other["metadata"]["namespace"] = "far".into();
    other["spec"]["colour"] = "red".into();
    host.put(other);
    assert!(host.is_awake("Widget", "w"), "an absent object is in the read set too");
    assert_eq!(note(&mut host), r#"Some(Spec { size: 1, colour: "" })"#);

    run(&mut host);
    host.patch("Widget", "far/other", json!({"spec": {"colour": "blue"}}));
    assert!(!host.is_awake("Widget", "w"));
    host.patch("Widget", "far/other", json!({"spec": {"size": 2}}));
    assert!(host.is_awake("Widget", "w"));
}

#[test]
fn a_list_applies_every_selector() {
    let mut host = host(|cx, widget| {
        let query = List::all()
            .label("team", "x")
            .require(LabelRequirement::absent("old"))
            .field_equals("/spec/size", 1);
        widget.status.note = Some(cx.list::<Widget>(query)?.iter().map(Object::name).collect());
        Ok(())
    });
    for (name, labels, size) in [
        ("a", json!({"team": "x"}), 1),
        ("b", json!({"team": "y"}), 1),
        ("c", json!({"team": "x", "old": ""}), 1),
        ("d", json!({"team": "x"}), 2),
        ("e", json!({"team": "x"}), 1),
    ] {
        host.put(widget(name));
        host.patch("Widget", name, json!({"metadata": {"labels": labels}, "spec": {"size": size}}));
    }
    assert_eq!(note(&mut host), "ae");
}

#[test]
fn not_in_selects_other_values_and_objects_without_the_label() {
    let mut host = host(|cx, widget| {
        let query = List::all().require(LabelRequirement::not_in("team", &["x", "y"]));
        widget.status.note = Some(cx.list::<Widget>(query)?.iter().map(Object::name).collect());
        Ok(())
    });
    for (name, team) in [("a", "x"), ("b", "y"), ("c", "z")] {
        host.put(widget(name));
        host.patch("Widget", name, json!({"metadata": {"labels": {"team": team}}}));
    }
    assert_eq!(note(&mut host), "cw");
}

#[test]
fn a_live_read_sees_past_a_stale_cache() {
    let mut host = host(|cx, widget| {
        let mut size = |query| cx.get::<Widget>(query).map(|other| other.unwrap().spec.size);
        widget.status.note =
            Some(format!("{} {}", size(Get::named("other"))?, size(Get::named("other").live())?));
        Ok(())
    });
    host.put(widget("other"));
    host.hold_back_cache("Widget", "other");
    host.patch("Widget", "other", json!({"spec": {"size": 2}}));
    assert_eq!(note(&mut host), "1 2");
    host.catch_up();
    assert_eq!(note(&mut host), "2 2");
}

#[test]
fn a_kind_can_be_looked_up_and_read_at_run_time() {
    let mut host = host(|cx, widget| {
        let info = cx.kind("example.com", "Widget")?.unwrap();
        let object =
            cx.get_dynamic(&format!("example.com/{}", info.storage_version), "Widget", "w")?.unwrap();
        let (size, absent) = (object.field::<i32>("/spec/size")?, object.field::<i32>("/spec/none")?);
        widget.status.note = Some(format!("{size:?} {absent:?} {:?}", cx.kind("example.com", "Gadget")?));
        Ok(())
    });
    assert_eq!(note(&mut host), "Some(1) None None");
}

#[test]
fn a_secret_read_without_a_type_stays_out_of_debug_output() {
    let mut host = host(|cx, widget| {
        widget.status.note = Some(format!("{:?}", cx.get_dynamic("v1", "Secret", "login")?));
        Ok(())
    });
    host.put(secret("login"));
    let shown = note(&mut host) + &format!("{:?}", run(&mut host));
    assert!(shown.contains("login") && !shown.contains("aHVudGVyMg"), "{shown}");
}

#[test]
fn a_malformed_name_in_a_read_is_an_error() {
    let names = ["", "..", "a/b", "a%2Fb"].map(|name| ("v1", "Secret", Get::named(name)));
    let namespaces =
        ["", "*", "Team", "a.b"].map(|space| ("v1", "Secret", Get::named("x").in_namespace(space)));
    let kinds =
        [("a/b/v1", "Box"), ("/v1", "Box"), ("v1", "A Box")].map(|(api, kind)| (api, kind, Get::named("x")));
    for (api_version, kind, query) in names.into_iter().chain(namespaces).chain(kinds) {
        let mut host = host(move |cx, _| cx.get_dynamic(api_version, kind, query.clone()).map(drop));
        assert_eq!(run(&mut host).result.unwrap_err().code(), code::INVALID);
    }
}

#[test]
fn a_read_beyond_the_manifest_or_the_namespace_is_denied() {
    let reader = |query: Get| plugin(move |cx, _| cx.get::<Secret>(query.clone()).map(drop));
    let elsewhere = reader(Get::named("login").in_namespace("far")).allow::<Secret>(&[Verb::Get]);
    for plugin in [reader("login".into()), elsewhere] {
        assert_eq!(run(&mut host_for(plugin)).result.unwrap_err().code(), code::DENIED);
    }
}
