//! The flags of `capstan run` for leader election, and running under a lease.

use std::time::Duration;

use anyhow::{bail, ensure};
use clap::ArgAction;
use serde::de::IntoDeserializer;
use serde::de::value::Error;

use crate::cli::args::namespace;
use crate::cluster::{Election, LeaseTerms};
use crate::model::{Failure, check_name, duration};
use crate::reconcile::Reconciler;

#[derive(clap::Args)]
#[command(next_help_heading = "Failover")]
pub struct ElectionArgs {
    /// Act only while holding a Lease, so that other replicas can stand by
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
    leader_elect: bool,
    /// How long a standby waits after the leader's last renewal
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = time)]
    leader_elect_lease_duration: Duration,
    /// How long the leader acts after its last renewal
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = time)]
    leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed, or tried for
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = time)]
    leader_elect_retry_period: Duration,
    /// The Lease's name. Hosts that serve different objects need different ones
    #[arg(long, value_name = "NAME", default_value = "capstan", value_parser = name)]
    leader_elect_resource_name: String,
    /// The Lease's namespace [default: the Pod's, or the kubeconfig context's]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    leader_elect_resource_namespace: Option<String>,
}

fn time(text: &str) -> Result<Duration, Error> {
    duration(text.into_deserializer())
}

fn name(text: &str) -> Result<String, Failure> {
    check_name(text).map(|()| text.to_owned())
}

impl ElectionArgs {
    /// `None` without `--leader-elect`.
    pub fn terms(self) -> anyhow::Result<Option<LeaseTerms>> {
        if !self.leader_elect {
            return Ok(None);
        }
        let terms = LeaseTerms {
            name: self.leader_elect_resource_name,
            namespace: self.leader_elect_resource_namespace,
            duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(
            terms.duration > terms.renew_deadline,
            "--leader-elect-lease-duration must be longer than --leader-elect-renew-deadline"
        );
        ensure!(
            terms.renew_deadline > terms.retry_period.mul_f64(1.2),
            "--leader-elect-renew-deadline must be over 1.2 times --leader-elect-retry-period"
        );
        Ok(Some(terms))
    }
}

/// Runs passes until `stop`, and under an election only while it is won. Losing the lease is an error,
/// which drops the passes in flight: what they have read may be another leader's to change by now.
pub async fn lead(
    election: Option<Election>,
    reconciler: &Reconciler,
    mut stop: impl Future<Output = ()> + Unpin,
) -> anyhow::Result<()> {
    let Some(mut election) = election else {
        reconciler.run(stop).await;
        return Ok(());
    };
    let has_won = tokio::select! {
        () = election.win(&reconciler.cache) => true,
        () = &mut stop => false,
    };
    if has_won {
        tokio::select! {
            biased;
            loss = election.keep() => bail!(loss),
            () = reconciler.run(stop) => {}
        }
    }
    election.release().await;
    Ok(())
}
