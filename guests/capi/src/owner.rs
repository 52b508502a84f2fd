//! From a provider's object to its Machine, MachinePool or Cluster.

use capstan_sdk::{Context, Object, ObjectMeta, Resource, group_of};

use crate::{CLUSTER_NAME_LABEL, Cluster, Halt, Machine, MachinePool, MachineSpec, PAUSED_ANNOTATION, Step};

const WAITING_FOR_OWNER: &str = "WaitingForOwner";
const WAITING_FOR_CLUSTER: &str = "WaitingForCluster";

/// The object's owner of kind `T`, matched by group and kind at any version. Waits for it.
pub fn load_owner<T: Resource>(cx: &mut Context, object: &ObjectMeta) -> Step<T> {
    let Some(owner) = object.find_owner(group_of(T::API_VERSION), T::KIND) else {
        return Err(Halt::waiting(WAITING_FOR_OWNER, format!("no {} owns this object yet", T::KIND)));
    };
    let absent = || format!("its owner, {} {}, does not exist", T::KIND, owner.name);
    cx.get(&owner.name)?.ok_or_else(|| Halt::waiting(WAITING_FOR_OWNER, absent()))
}

/// Whether the object must be left alone: it is annotated, or its Cluster, if known, is paused.
pub fn is_paused(cluster: Option<&Cluster>, object: &ObjectMeta) -> bool {
    cluster.is_some_and(|cluster| cluster.spec.paused) || object.annotations.contains_key(PAUSED_ANNOTATION)
}

impl Cluster {
    /// The Cluster of this name. Waits for it.
    pub fn load(cx: &mut Context, name: &str) -> Step<Self> {
        let absent = || Halt::waiting(WAITING_FOR_CLUSTER, format!("Cluster {name} does not exist"));
        cx.get(name)?.ok_or_else(absent)
    }

    /// The Cluster that an object's cluster label names. Waits for both.
    pub fn load_by_label(cx: &mut Context, object: &impl Object) -> Step<Self> {
        match object.meta().labels.get(CLUSTER_NAME_LABEL).filter(|name| !name.is_empty()) {
            Some(name) => Self::load(cx, name),
            None => Err(Halt::waiting(
                WAITING_FOR_CLUSTER,
                format!("{} {} has no label {CLUSTER_NAME_LABEL}", object.kind(), object.name()),
            )),
        }
    }
}

/// What a bootstrap config belongs to.
#[derive(Clone, Debug)]
pub enum Owner {
    /// One machine.
    Machine(Machine),
    /// Many machines that share their boot data.
    Pool(MachinePool),
}

impl Owner {
    /// The object's Machine or MachinePool. Waits for it.
    pub fn load(cx: &mut Context, object: &ObjectMeta) -> Step<Self> {
        let is_owned_by = |kind| object.find_owner(crate::GROUP, kind).is_some();
        if is_owned_by(Machine::KIND) {
            load_owner(cx, object).map(Self::Machine)
        } else if is_owned_by(MachinePool::KIND) {
            load_owner(cx, object).map(Self::Pool)
        } else {
            Err(Halt::waiting(WAITING_FOR_OWNER, "no Machine or MachinePool owns this object yet"))
        }
    }

    /// The Machine, unless the owner is a pool.
    pub fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Machine(machine) => Some(machine),
            Self::Pool(_) => None,
        }
    }

    /// The Machine's spec, or the pool's template for one.
    pub fn machine_spec(&self) -> &MachineSpec {
        match self {
            Self::Machine(machine) => &machine.spec,
            Self::Pool(pool) => &pool.spec.template.spec,
        }
    }

    /// The owner's `spec.clusterName`.
    pub fn cluster_name(&self) -> &str {
        match self {
            Self::Machine(machine) => &machine.spec.cluster_name,
            Self::Pool(pool) => &pool.spec.cluster_name,
        }
    }
}
