//! The objects around a KKInstance.

use capstan_capi::{CLUSTER_NAME_LABEL, Cluster, Halt, Step, is_paused};
use capstan_sdk::{Context, Object, Result, Workload};

use crate::api::foreign::Machine;
use crate::api::{Auth, KK_CLUSTER_LABEL, KKCluster, KKInstance, KKMachine, annotation, state};
use crate::reconcile::{owners, workload};
use crate::render::Catalog;

/// Those that exist.
pub struct Owners {
    pub kk_machine: Option<KKMachine>,
    machine: Option<Machine>,
    cluster: Option<Cluster>,
    kk_cluster: Option<KKCluster>,
}

/// All of them, for a KKInstance that its KKMachine is bound to.
pub struct Scope {
    pub provider_id: String,
    pub machine: Machine,
    pub cluster: Cluster,
    pub kk_cluster: KKCluster,
    pub auth: Auth,
    pub workload: Workload,
    arch: String,
}

impl Owners {
    pub fn load(cx: &mut Context, instance: &KKInstance) -> Result<Self> {
        let label = |key| instance.metadata.labels.get(key).map(String::as_str).filter(|it| !it.is_empty());
        let kk_machine = owners::kk_machine(cx, instance)?;
        let machine = kk_machine.as_ref().map_or(Ok(None), |it| owners::machine(cx, &it.metadata))?;
        let cluster_name = machine.as_ref().map(|machine| machine.spec.cluster_name.as_str());
        let cluster = owners::cluster(cx, cluster_name.or(label(CLUSTER_NAME_LABEL)))?;
        let kk_cluster = match (label(KK_CLUSTER_LABEL), &cluster) {
            (Some(name), _) => cx.get(name)?,
            (None, Some(cluster)) => owners::kk_cluster(cx, cluster)?,
            (None, None) => None,
        };
        Ok(Self { kk_machine, machine, cluster, kk_cluster })
    }

    /// Whether it must be left alone. An upgrade runs while its Cluster is paused, and waits for
    /// every host that has been started on.
    pub fn pause(&self, instance: &KKInstance) -> bool {
        let is_in_upgrade = |cluster: &Cluster| {
            instance.annotation(annotation::UPGRADE).is_some()
                || instance.status.instance_state == state::UPGRADING
                || cluster.metadata.annotations.contains_key(annotation::RESUME) && !instance.is_untouched()
        };
        let cluster =
            self.cluster.as_ref().filter(|it| instance.metadata.is_deleting() || !is_in_upgrade(it));
        is_paused(cluster, &instance.metadata)
    }

    /// A create that arrives late, from a host that has died, can give a KKMachine a second one, or
    /// outlive its KKMachine.
    pub fn is_surplus(&self, instance: &KKInstance) -> bool {
        let bound = self.kk_machine.as_ref().and_then(KKMachine::instance_name);
        instance.is_untouched()
            && bound.map_or_else(|| self.has_lost_claimant(instance), |name| name != instance.name())
    }

    /// The KKCluster's UID rules out a restore, which changes UIDs and may bring the KKMachine later.
    fn has_lost_claimant(&self, instance: &KKInstance) -> bool {
        let is_owner = |uid: &str| instance.metadata.owner_references.iter().any(|it| it.uid == uid);
        self.kk_cluster.as_ref().is_some_and(|it| is_owner(&it.metadata.uid))
            && self.kk_machine.as_ref().is_none_or(|it| !is_owner(&it.metadata.uid))
    }

    /// The inventory's login comes first, so that a new password there takes effect.
    pub fn auth(&self, instance: &KKInstance) -> Auth {
        let own = &instance.spec.host;
        let nodes = self.kk_cluster.as_ref().map(|kk_cluster| &kk_cluster.spec.nodes);
        let listed = nodes.and_then(|nodes| nodes.hosts().find(|host| host.address == own.address));
        match (listed, nodes) {
            (Some(host), _) if host.auth.has_credential() => host.auth,
            (_, Some(nodes)) if !own.auth.has_credential() => {
                own.auth.clone().or(&nodes.auth).with_defaults()
            }
            _ => own.auth.clone().with_defaults(),
        }
    }

    pub fn into_scope(self, instance: &KKInstance) -> Step<Scope> {
        let auth = self.auth(instance);
        let absent = |kind: &str| Halt::waiting("WaitingForOwner", format!("it has no {kind}"));
        let kk_machine = self.kk_machine.filter(|it| it.instance_name() == Some(instance.name()));
        let provider_id = kk_machine.ok_or_else(|| absent("KKMachine that is bound to it"))?.spec.provider_id;
        let machine = self.machine.ok_or_else(|| absent("Machine"))?;
        let cluster = self.cluster.ok_or_else(|| absent("Cluster"))?;
        let kk_cluster = self.kk_cluster.ok_or_else(|| absent("KKCluster"))?;
        let (workload, arch) = (workload(&cluster), instance.spec.host.arch().into());
        Ok(Scope { provider_id, machine, cluster, kk_cluster, auth, workload, arch })
    }
}

impl Scope {
    pub fn catalog(&self) -> Catalog<'_> {
        Catalog { component: &self.kk_cluster.spec.component, arch: &self.arch }
    }

    pub fn is_k3s(&self) -> bool {
        self.kk_cluster.spec.is_k3s()
    }
}
