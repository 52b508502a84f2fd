//! A config's Machine and Cluster, and the names that follow from them.

use capstan_capi::{Cluster, DataSecret, Halt, InitLock, Machine, Step, load_owner};
use capstan_sdk::{Context, Object};

use crate::api::EtcdadmConfig;

/// The Cluster's condition that turns true once the first member has an address.
const INITIALIZED: &str = "ManagedEtcdInitialized";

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
        InitLock::new(
            &format!("{}-etcd-lock", self.cluster.name()),
            &self.cluster,
            &self.machine,
            INITIALIZED,
        )
    }

    /// The Secret that holds etcd's CA.
    pub fn authority_name(&self) -> String {
        format!("{}-managed-etcd", self.cluster.name())
    }

    /// The Secret that says where the first member is.
    pub fn init_secret_name(&self) -> String {
        format!("{}-etcd-init", self.cluster.name())
    }

    pub fn claim_data_secret(&self, cx: &mut Context, config: &EtcdadmConfig) -> Step<DataSecret> {
        if [self.authority_name(), self.init_secret_name()].contains(&config.metadata.name) {
            let message = format!("the Cluster needs the name {} for a Secret of its own", config.name());
            return Err(Halt::invalid("SecretNameTaken", message));
        }
        DataSecret::claim(cx, &self.cluster, config)
    }
}
