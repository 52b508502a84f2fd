//! Gathers what a machine's instance is made of.

use capstan_capi::{require, secret_text};
use capstan_sdk::{Context, Object, Secret};

use super::published;
use super::scope::Scope;
use crate::api::{InstanceType, LxcMachine};
use crate::balancer::Balancer;
use crate::launch::Purpose;
use crate::reconcile::kinds::is_control_plane_initialized;
use crate::reconcile::profile;
use crate::render::image::{Catalog, Image};
use crate::render::node::{Node, Tuning};
use crate::render::{Blueprint, kind, kube_vip};
use crate::stop::{Step, invalid};

pub fn make(
    cx: &mut Context,
    scope: &Scope,
    object: &LxcMachine,
    data_secret: &str,
    purpose: Purpose,
) -> Step<Blueprint> {
    let Scope { machine, cluster, lxc_cluster, daemon, settings, .. } = scope;
    let is_kind = object.spec.instance_type == InstanceType::Kind;
    if is_kind {
        daemon.server(cx)?.require_oci("the instance type kind")?;
    }
    let secret: Secret = require(cx, None, data_secret)?;
    let bootstrap_data = secret_text(&secret, "value")?;
    let tuning = match lxc_cluster.spec.skip_default_kubeadm_profile {
        true => Tuning::None,
        // The profile turns nesting on, which kind must not have.
        false if settings.uses_profile() && !is_kind => Tuning::Profile(profile::name(lxc_cluster)),
        false => Tuning::Inline(profile::node_settings(cx, daemon, lxc_cluster, settings)?),
    };
    let image = image(cx, scope, object, purpose)?;
    let is_confined = settings.confine;
    let node =
        Node { spec: &object.spec, machine_name: machine.name(), image, bootstrap_data, tuning, is_confined };
    let mut blueprint = node.blueprint()?;

    if is_kind {
        let pods = cluster.spec.cluster_network.pods.cidr_blocks.first();
        kind::adapt(&mut blueprint, object.name(), bootstrap_data, pods.map(String::as_str))?;
    }
    if let Some(spec) =
        lxc_cluster.spec.load_balancer.kube_vip.as_ref().filter(|_| machine.is_control_plane())
    {
        let Balancer { host, port, .. } = Balancer::of(lxc_cluster, daemon, &scope.claim().tags)?;
        kube_vip::add(&mut blueprint, spec, host, port, !is_control_plane_initialized(cx, cluster)?)?;
    }
    Ok(blueprint)
}

fn image(cx: &mut Context, scope: &Scope, object: &LxcMachine, purpose: Purpose) -> Step<Image> {
    let (version, project_server) = (scope.machine.version(), scope.settings.image_server.as_str());
    let catalog = Catalog { daemon: &scope.daemon.server(cx)?.environment.server, project_server };
    if let Some(image) = Image::named(&object.spec.image, version, catalog)? {
        return Ok(image);
    }
    let Some(version) = version else { return invalid("set spec.image, or give the Machine a version") };
    let is_kind = object.spec.instance_type == InstanceType::Kind;
    let image = match is_kind {
        true => Image::kind(version),
        false => Image::simplestreams(project_server, format!("kubeadm/{version}")),
    };
    let is_published = match purpose {
        Purpose::Start => None,
        Purpose::Create if is_kind => published::kind_image(cx, version),
        Purpose::Create => published::alias(cx, project_server, image.alias()),
    };
    if is_published == Some(false) {
        return invalid(format!(
            "there is no default image {}; use another version, or set spec.image",
            image.alias()
        ));
    }
    Ok(image)
}
