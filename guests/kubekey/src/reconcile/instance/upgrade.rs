//! One host's part in an upgrade. All hosts get their files at once. Then, one at a time:
//!
//! 1. Each control plane runs kubeadm. The first upgrades the cluster's own configuration too.
//! 2. Each control plane is drained, and restarts its kubelet.
//! 3. Each worker runs kubeadm, is drained, and restarts its kubelet.
//!
//! A host that fails keeps the lock, so the fault spreads no further.

use capstan_capi::{CONTROL_PLANE_LABEL, Halt};
use capstan_sdk::{Context, Event, LabelRequirement, List, Next, Object, Result};
use serde_json::json;

use super::drain::{self, DRAINED};
use super::scope::Scope;
use crate::api::foreign::Node;
use crate::api::{KK_CLUSTER_LABEL, KKInstance, UPGRADED, annotation, state};
use crate::reconcile::report::{Aspect, Reporter, refused_write, unmet, warn};
use crate::reconcile::{is_upgraded, owners, takes_part_in_upgrade, upgrade_lock};
use crate::remote::Session;
use crate::render::{self, Job};
use crate::stop::{Stop, Work};
use crate::version::{Version, with_v};

pub const BINARIES: Aspect =
    Aspect::new("KKInstanceInPlaceUpgradeBinaries", "KKInstanceInPlaceUpgradeGetBinaryFailed", "Error");
const WHOLE: Aspect = Aspect::new(UPGRADED, "KKInstanceInPlaceUpgradeFailed", "Error");

struct Upgrade<'a> {
    report: &'a Reporter,
    scope: &'a Scope,
    node: &'a Node,
    /// As it goes into URLs and Machines.
    version: String,
    target: Version,
}

pub fn reconcile(
    cx: &mut Context,
    report: &Reporter,
    scope: &Scope,
    instance: &mut KKInstance,
    node: &Node,
    version: &str,
) -> Result<Next> {
    let kubelet = &node.status.node_info.kubelet_version;
    let target = Version::parse(version).ok_or_else(|| format!("{version:?} is not a version x.y.z"));
    let target = match target.and_then(|target| target.check_upgrade_from(kubelet).map(|()| target)) {
        Ok(target) => target,
        Err(cause) => {
            return report.stopped(
                &mut instance.status.conditions,
                WHOLE,
                Halt::invalid("InvalidUpgrade", cause).into(),
            );
        }
    };
    if let Some(write) = refused_write(cx) {
        report.refusal(cx, instance, &instance.status.conditions, WHOLE.failure(write.to_string()));
        if write.kind == node.kind() {
            let reason = if target.is(kubelet) { "FailedUncordonNode" } else { "FailedDrainNode" };
            cx.event(&*instance, Event::warning(reason, write.to_string()));
        }
    }

    let upgrade = Upgrade { report, scope, node, version: with_v(version), target };
    let (aspect, outcome) = if target.is(kubelet) {
        (WHOLE, upgrade.finish(cx, instance))
    } else if instance.status.instance_state != state::UPGRADING {
        (WHOLE, upgrade.begin(instance))
    } else if !instance.status.conditions.is_true(BINARIES.type_) {
        (BINARIES, upgrade.fetch(cx, instance))
    } else {
        (WHOLE, upgrade.advance(cx, instance))
    };
    outcome.map_or_else(
        |stop| report.stopped(&mut instance.status.conditions, aspect, stop),
        |()| Ok(Next::Done),
    )
}

impl Upgrade<'_> {
    /// Forgets the last upgrade.
    fn begin(&self, instance: &mut KKInstance) -> Work {
        instance.status.instance_state = state::UPGRADING.into();
        let conditions = &mut instance.status.conditions;
        conditions.remove(DRAINED);
        conditions.remove(BINARIES.type_);
        let message = format!("waiting for the files of {}", self.version);
        self.report.set(conditions, unmet(UPGRADED, "WaitingForBinaries", "Info", message));
        Ok(())
    }

    fn fetch(&self, cx: &mut Context, instance: &mut KKInstance) -> Work {
        let mut files = self.restart_job()?.files;
        if self.needs_kubeadm() {
            files.extend(render::upgrade::kubeadm(self.scope.catalog(), &self.version, false)?.files);
        }
        Session::open(cx, instance, &self.scope.auth)?.stage(cx, &files)?;
        self.report.met(&mut instance.status.conditions, BINARIES.type_);
        let message = format!("the host has the files of {}", self.version);
        cx.event(&*instance, Event::normal("InPlaceUpgradeDownloadBinaries", message));
        Ok(())
    }

    fn advance(&self, cx: &mut Context, instance: &mut KKInstance) -> Work {
        let is_control_plane = self.scope.machine.is_control_plane();
        let lock = upgrade_lock(&self.scope.cluster, instance);
        if let Some(awaited) = self.awaited_control_plane(cx)? {
            self.undo_drain(cx, instance);
            cx.release_lock(&lock);
            return Err(Stop::waiting("WaitingForControlPlane", format!("KKInstance {awaited} goes first")));
        }
        let turn = cx.acquire(&lock).map_err(|error| error.context("cannot take the upgrade lock"))?;
        if !turn.acquired {
            self.undo_drain(cx, instance);
            // Without the holder's name, which would cost every waiting host a write at each turn.
            return Err(Stop::waiting("WaitingForTurn", "another KKInstance is being upgraded"));
        }

        let session = Session::open(cx, instance, &self.scope.auth)?;
        if self.needs_kubeadm() {
            let outcome = session.run(cx, &format!("kubeadm-{}", self.target), |cx| {
                let is_first =
                    is_control_plane && self.control_planes(cx)?.iter().all(|it| !it.has_run_kubeadm);
                render::upgrade::kubeadm(self.scope.catalog(), &self.version, is_first)
            });
            outcome.map_err(|stop| warn(cx, instance, "FailedInPlaceUpgradeControlPlane", stop))?;
            self.set_machine_version(cx);
            return Err(Stop::Recorded);
        }
        drain::drain(cx, self.report, self.scope, instance, self.node)?;
        let outcome = session.run(cx, &format!("restart-{}", self.target), |_| self.restart_job());
        outcome.map_err(|stop| warn(cx, instance, "FailedInPlaceRestartingKubelet", stop))?;
        Err(Stop::waiting("KubeletNotUpgraded", format!("the Node does not report {} yet", self.target)))
    }

    /// Only the holder of the lock keeps its Node cordoned. A new version can make a drained host wait.
    fn undo_drain(&self, cx: &mut Context, instance: &mut KKInstance) {
        if self.node.metadata.annotations.contains_key(annotation::UNCORDON) {
            drain::uncordon(cx, self.scope, self.node);
            instance.status.conditions.remove(DRAINED);
        }
    }

    fn finish(&self, cx: &mut Context, instance: &mut KKInstance) -> Work {
        if instance.status.instance_state == state::UPGRADING && !self.node.status.conditions.is_true("Ready")
        {
            return Err(Stop::waiting("NodeNotReady", "the Node has the new version, and is not Ready yet"));
        }
        drain::uncordon(cx, self.scope, self.node);
        self.set_machine_version(cx);
        cx.release_lock(&upgrade_lock(&self.scope.cluster, instance));
        instance.status.instance_state = state::RUNNING.into();
        self.report.met(&mut instance.status.conditions, UPGRADED);
        Ok(())
    }

    /// As upstream, a Machine gets the version once kubeadm has run on its host.
    fn needs_kubeadm(&self) -> bool {
        !self.scope.is_k3s() && !self.target.is(&self.scope.machine.spec.version)
    }

    fn set_machine_version(&self, cx: &mut Context) {
        let machine = &self.scope.machine;
        if machine.spec.version != self.version {
            cx.patch(machine.target().at_any_version(), json!({"spec": {"version": self.version}}));
        }
    }

    fn restart_job(&self) -> Work<Job> {
        match self.scope.is_k3s() {
            true => render::upgrade::k3s(
                self.scope.catalog(),
                &self.version,
                self.scope.machine.is_control_plane(),
            ),
            false => render::upgrade::kubelet(self.scope.catalog(), &self.version),
        }
    }

    /// No kubelet may be newer than an API server.
    fn awaited_control_plane(&self, cx: &mut Context) -> Result<Option<String>> {
        let is_control_plane = self.scope.machine.is_control_plane();
        if is_control_plane && (self.scope.is_k3s() || self.needs_kubeadm()) {
            return Ok(None);
        }
        let is_awaited = |it: &Peer| if is_control_plane { !it.has_run_kubeadm } else { !it.is_upgraded };
        Ok(self.control_planes(cx)?.into_iter().find(is_awaited).map(|peer| peer.name))
    }

    fn control_planes(&self, cx: &mut Context) -> Result<Vec<Peer>> {
        let query = List::all()
            .label(KK_CLUSTER_LABEL, self.scope.kk_cluster.name())
            .require(LabelRequirement::exists(CONTROL_PLANE_LABEL));
        let instances = cx.list::<KKInstance>(query)?.into_iter().filter(takes_part_in_upgrade);
        instances
            .map(|instance| {
                let machine = owners::machine_of(cx, &instance)?;
                Ok(Peer {
                    has_run_kubeadm: machine.is_some_and(|machine| self.target.is(&machine.spec.version)),
                    is_upgraded: is_upgraded(&instance, self.target),
                    name: instance.metadata.name,
                })
            })
            .collect()
    }
}

/// How far a control plane is.
struct Peer {
    name: String,
    has_run_kubeadm: bool,
    is_upgraded: bool,
}
