//! What the nodes say, and what is made of it.

use std::time::Duration;

use capstan_sdk::Next;
use capstan_sdk::grpc::testing::{refusal, reply};
use capstan_sdk::grpc::{Code, Status};
use capstan_sdk::http::{Request, Response, Trust};
use capstan_talos::talos::messages::*;
use serde_json::json;

use crate::stage::*;
use crate::wire::{self, service, unary};
use crate::world::Spec;

/// Answers some calls in place of the model.
fn intercept(stage: &mut Stage, answer: impl Fn(&Request) -> Option<Response> + 'static) {
    let fleet = stage.management.fleet.clone();
    stage.host().on_http(move |request| {
        answer(request).map_or_else(|| wire::serve(&mut *fleet.borrow_mut(), request), Ok)
    });
}

#[test]
fn a_healthy_control_plane_is_checked_on_a_timer_with_the_talosconfig_s_identity() {
    let mut stage = Stage::running(Spec::of(1));
    intercept(&mut stage, |request| {
        let Some(Trust::Ca(authority)) = &request.trust else { panic!("it trusts no CA") };
        assert_eq!(authority.expose().unwrap(), pem("CERTIFICATE", "ca"));
        assert_eq!(
            request.identity.as_ref().unwrap().key.expose().unwrap(),
            pem("ED25519 PRIVATE KEY", "secret")
        );
        None
    });
    let pass = stage.host().reconcile(KIND, NAME);
    assert_eq!((pass.result, pass.calls.len()), (Ok(Next::After(Duration::from_mins(1))), 2));
}

#[test]
fn a_sick_service_is_named_and_blocks_nothing() {
    let mut stage = Stage::running(Spec::of(3));
    intercept(&mut stage, |request| {
        let services = vec![service("etcd", "Running", true), service("kubelet", "Running", false)];
        request
            .url
            .ends_with(".3:50000/machine.MachineService/ServiceList")
            .then(|| unary(ServiceList { metadata: None, services }))
    });
    stage.change(|spec| spec.replicas = 1);
    stage.converge();
    let cause = "ControlPlaneComponentsUnhealthy: unhealthy on Machine old-2: kubelet";
    assert_eq!(stage.cause("ControlPlaneComponentsHealthy"), cause);
}

#[test]
fn a_learner_is_no_healthy_member() {
    let mut stage = Stage::running(Spec::of(3));
    stage.fleet().members[2].is_learner = true;
    stage.change(|spec| spec.replicas = 1);
    stage.pass(None);
    assert!(stage.cause("EtcdClusterHealthyCondition").contains("old-2 is a learner"));
    assert!(stage.writes("delete").is_empty());
}

#[test]
fn nodes_that_disagree_on_the_members_stop_everything() {
    let mut stage = Stage::running(Spec::of(3));
    intercept(&mut stage, |request| {
        let alone = EtcdMember {
            id: 7,
            hostname: "old-0".into(),
            peer_urls: vec!["https://198.51.100.1:2380".into()],
            is_learner: false,
        };
        request
            .url
            .ends_with(".1:50000/machine.MachineService/EtcdMemberList")
            .then(|| unary(MemberList { metadata: None, members: vec![alone] }))
    });
    stage.change(|spec| spec.replicas = 1);
    stage.linger();
    assert!(stage.cause("Converged").contains("list different members") && stage.writes("delete").is_empty());
}

#[test]
fn only_a_missing_folder_on_a_node_that_has_an_etcd_service_counts_as_no_data() {
    let failed = Some(Metadata { error: "no route".into() });
    for (method, response) in [
        ("List", refusal(&Status::new(Code::Unknown, "input/output error"))),
        ("List", refusal(&Status::new(Code::PermissionDenied, ""))),
        ("List", reply(&[])),
        ("ServiceList", unary(ServiceList { metadata: None, services: vec![] })),
        (
            "ServiceList",
            unary(ServiceList { metadata: failed, services: vec![service("etcd", "Preparing", false)] }),
        ),
        ("ServiceList", reply(&[vec![0xff]])),
    ] {
        let mut stage = Stage::empty(Spec::of(1));
        intercept(&mut stage, move |request| {
            request.url.ends_with(&format!("/{method}")).then(|| response.clone())
        });
        (0..8).for_each(|_| _ = stage.step());
        assert!(stage.names().len() == 1 && stage.calls("Bootstrap").is_empty());
    }
}

#[test]
fn silent_addresses_cannot_use_up_a_pass_s_time() {
    let mut stage = Stage::running(Spec::of(3));
    let many: Vec<_> =
        (100..200).map(|last| json!({"type": "InternalIP", "address": format!("192.0.2.{last}")})).collect();
    stage.host().patch("Machine", "old-0", json!({"status": {"addresses": many}}));
    assert!(stage.step() && stage.calls("ServiceList").len() < 10);

    ["old-1", "old-2"].into_iter().for_each(|name| stage.kill(name));
    assert_eq!(stage.host().reconcile(KIND, NAME).calls.len(), 8);
}

#[test]
fn a_broken_talosconfig_is_named_but_not_quoted() {
    for (text, cause) in [
        ("hunter2: [".to_owned(), "is not YAML"),
        ("context: hunter2".into(), "does not have the context"),
        (talosconfig_text().replace("key: ", "key: hunter2"), "has no key"),
    ] {
        let mut stage = Stage::running(Spec::of(1));
        stage.host().put(secret("demo-talosconfig", json!({"talosconfig": text})));
        stage.step();
        let said = stage.cause("Converged");
        assert!(
            said.contains(&format!("Secret demo-talosconfig {cause}")) && !said.contains("hunter2"),
            "{said}"
        );
    }
}
