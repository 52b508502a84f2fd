//! A config's Machine and Cluster, and the names that follow from them.

use capstan_capi::{Cluster, DataSecret, InitLock, Machine, Step, load_owner};
use capstan_sdk::Context;

use crate::api::EtcdadmConfig;

/// The Cluster's condition that turns true once the first member has an address.
const INITIALIZED: &str = "ManagedEtcdInitialized";
const AUTHORITY_SUFFIX: &str = "managed-etcd";
const INIT_SUFFIX: &str = "etcd-init";

pub struct Scope {
    pub machine: Machine,
    pub cluster: Cluster,
}

impl Scope {
    pub fn load(cx: &mut Context, config: &EtcdadmConfig) -> Step<Self> {
        let machine = load_owner::<Machine>(cx, &config.metadata)?;
        let cluster = Cluster::load_by_label(cx, &machine)?;
        Ok(Self { machine, cluster })
    }

    pub fn init_lock(&self) -> InitLock<'_> {
        InitLock::new(&self.cluster.object_name("etcd-lock"), &self.cluster, &self.machine, INITIALIZED)
    }

    /// The Secret that holds etcd's CA.
    pub fn authority_name(&self) -> String {
        self.cluster.object_name(AUTHORITY_SUFFIX)
    }

    /// The Secret that says where the first member is.
    pub fn init_secret_name(&self) -> String {
        self.cluster.object_name(INIT_SUFFIX)
    }

    pub fn claim_data_secret(&self, cx: &mut Context, config: &EtcdadmConfig) -> Step<DataSecret> {
        DataSecret::claim(cx, &self.cluster, config, &[AUTHORITY_SUFFIX, INIT_SUFFIX])
    }
}
