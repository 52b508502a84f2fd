//! One pass over a config. No wait needs a timer: the host wakes the pass when what it read changes.

use capstan_capi::{Cluster, ConditionWriter, DataSecret, Halt, Machine, READY, Step, is_paused, load_owner};
use capstan_sdk::{Condition, Context, Next, Result};

use crate::api::Config;
use crate::{CONTRACT, render};

/// Secrets named `CLUSTER-SUFFIX` that belong to the cluster, so that no config may take their names.
const RESERVED: [&str; 5] = ["ca", "etcd", "kubeconfig", "proxy", "sa"];

pub fn reconcile(cx: &mut Context, config: &mut Config) -> Result<Next> {
    // The config owns its Secret, so there is nothing to clean up.
    if config.metadata.is_deleting() {
        return Ok(Next::Done);
    }
    let owners = owners(cx, config);
    let conditions = ConditionWriter::new(cx, CONTRACT, &config.metadata);
    let paused = is_paused(owners.as_ref().ok().map(|(_, cluster)| cluster), &config.metadata);
    conditions.set_paused(&mut config.status.conditions, paused);
    if paused || config.status.initialization.data_secret_created {
        return Ok(Next::Done);
    }

    match owners.and_then(|(machine, cluster)| store_data(cx, config, &machine, &cluster)) {
        Ok(secret) => {
            config.status.data_secret_name = Some(secret);
            config.status.initialization.data_secret_created = true;
            conditions.set(&mut config.status.conditions, Condition::new(READY, true).reason("Ready"));
            Ok(Next::Done)
        }
        Err(halt) => {
            conditions.set(&mut config.status.conditions, halt.condition(READY));
            halt.into_next()
        }
    }
}

fn owners(cx: &mut Context, config: &Config) -> Step<(Machine, Cluster)> {
    let machine: Machine = load_owner(cx, &config.metadata)?;
    let cluster = Cluster::load(cx, &machine.spec.cluster_name)?;
    Ok((machine, cluster))
}

/// Returns the Secret's name.
fn store_data(cx: &mut Context, config: &Config, machine: &Machine, cluster: &Cluster) -> Step<String> {
    // A move or a restore drops the status. The machine may have booted, so its data must stay.
    if let Some(taken) = machine.spec.data_secret_name() {
        return Ok(taken.into());
    }
    if !cluster.status.initialization.infrastructure_provisioned {
        return Err(Halt::waiting("WaitingForInfrastructure", "the Cluster's infrastructure is not ready"));
    }
    let secret = DataSecret::claim(cx, cluster, config, &RESERVED)?;
    let script = render::script(&config.spec);
    Ok(secret.store(cx, &[("value", script.as_bytes()), ("format", b"cloud-config")]))
}
