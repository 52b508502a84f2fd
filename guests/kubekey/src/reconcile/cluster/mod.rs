//! One pass over a KKCluster. A paused Cluster does not stop it, because upgrades run paused.

mod upgrade;

use std::net::IpAddr;
use std::time::Duration;

use capstan_capi::{Cluster, Endpoint, Halt, MANAGED_BY_ANNOTATION, READY, is_paused};
use capstan_sdk::{Context, List, Next, Object, Resource, Result, code};
use serde_json::json;

use super::owners;
use super::report::{Reporter, unmet};
use crate::api::{CLUSTER_FINALIZER, KK_CLUSTER_LABEL, KKCluster, KKInstance};

const BALANCER_READY: &str = "ExternalLoadBalancerReady";
const DNS_RETRY: Duration = Duration::from_secs(15);
const DEFAULT_PORT: i32 = 6443;

pub fn reconcile(cx: &mut Context, kk_cluster: &mut KKCluster) -> Result<Next> {
    let metadata = &kk_cluster.metadata;
    if metadata.annotations.contains_key(MANAGED_BY_ANNOTATION) {
        return Ok(Next::Done);
    }
    let owner = metadata.find_owner(capstan_capi::GROUP, Cluster::KIND);
    let cluster = owners::cluster(cx, owner.map(|owner| owner.name.as_str()))?;
    let report = Reporter::new(cx, kk_cluster)?;
    let is_paused = is_paused(cluster.as_ref().filter(|_| metadata.is_deleting()), metadata);
    report.paused(&mut kk_cluster.status.conditions, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }
    if kk_cluster.metadata.is_deleting() {
        return delete(cx, &report, kk_cluster);
    }
    let Some(cluster) = cluster else {
        let halt = Halt::waiting("WaitingForOwner", "no Cluster owns this object yet");
        report.set(&mut kk_cluster.status.conditions, halt.condition(READY));
        return Ok(Next::Done);
    };

    if !kk_cluster.metadata.has_finalizer(CLUSTER_FINALIZER) {
        cx.add_finalizer(&*kk_cluster, CLUSTER_FINALIZER);
    }
    if let Err(message) = validate(kk_cluster) {
        report.set(&mut kk_cluster.status.conditions, Halt::invalid("InvalidSpec", message).condition(READY));
        return Ok(Next::Done);
    }
    let is_resolved = check_balancer(cx, &report, kk_cluster)?;
    report.summarise(&mut kk_cluster.status.conditions, BALANCER_READY);
    if !is_resolved {
        return Ok(Next::After(DNS_RETRY));
    }

    let endpoint = Endpoint {
        host: kk_cluster.spec.control_plane_load_balancer.host.clone(),
        port: cluster.spec.cluster_network.api_server_port.unwrap_or(DEFAULT_PORT),
    };
    if kk_cluster.spec.control_plane_endpoint != endpoint {
        cx.patch(&*kk_cluster, json!({"spec": {"controlPlaneEndpoint": endpoint}}));
    }
    kk_cluster.status.ready = true;
    kk_cluster.status.initialization = report.initialization();
    upgrade::reconcile(cx, &report, &cluster, kk_cluster)
}

fn validate(kk_cluster: &KKCluster) -> Result<(), String> {
    let spec = &kk_cluster.spec;
    spec.validate()?;
    let published = &spec.control_plane_endpoint.host;
    if kk_cluster.status.ready && !published.is_empty() && *published != spec.control_plane_load_balancer.host
    {
        return Err(format!("controlPlaneLoadBalancer.host is immutable: set it back to {published}"));
    }
    Ok(())
}

/// A name that has resolved once is not asked for again.
fn check_balancer(cx: &mut Context, report: &Reporter, kk_cluster: &mut KKCluster) -> Result<bool> {
    let KKCluster { spec, status, .. } = kk_cluster;
    let host = &spec.control_plane_load_balancer.host;
    if !status.ready && host.parse::<IpAddr>().is_err() {
        match cx.resolve(host) {
            Ok(_) => {}
            Err(error) if error.code() == code::SUSPENDED => return Err(error),
            Err(error) => {
                let waiting = unmet(BALANCER_READY, "WaitForDNSNameResolve", "Info", error.to_string());
                report.set(&mut status.conditions, waiting);
                return Ok(false);
            }
        }
    }
    report.met(&mut status.conditions, BALANCER_READY);
    Ok(true)
}

fn delete(cx: &mut Context, report: &Reporter, kk_cluster: &mut KKCluster) -> Result<Next> {
    // A password or key in the inventory is nowhere else, and cleaning a host needs it.
    if kk_cluster.spec.nodes.hosts().any(|host| host.auth.has_values()) {
        let instances = cx.list::<KKInstance>(instances_of(kk_cluster).fields(&["/spec/auth"]))?;
        if let Some(instance) = instances.iter().find(|instance| !instance.spec.host.auth.has_values()) {
            let message = format!("KKInstance {} still needs the login in this object", instance.name());
            report.set(&mut kk_cluster.status.conditions, unmet(READY, "Deleting", "Info", message));
            return Ok(Next::Done);
        }
    }
    if kk_cluster.metadata.has_finalizer(CLUSTER_FINALIZER) {
        cx.remove_finalizer(&*kk_cluster, CLUSTER_FINALIZER);
    }
    Ok(Next::Done)
}

fn instances_of(kk_cluster: &KKCluster) -> List {
    List::all().label(KK_CLUSTER_LABEL, kk_cluster.name())
}
