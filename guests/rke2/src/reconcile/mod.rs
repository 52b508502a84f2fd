//! One pass over an RKE2Config.

mod afresh;
mod credentials;
mod error;
mod lock;
mod pool;
mod report;
mod scope;

use capstan_capi::{DataSecret, Halt, Role, Step, StoredData, is_paused};
use capstan_sdk::{Context, Next, Result};

use self::credentials::{Authorities, Token};
use self::error::Error;
use self::report::Report;
use self::scope::Scope;
use crate::api::{ControlPlane, Rke2Config};
use crate::render::{self, Node};

/// Leaves room for the CAs that the first server's data gains after it has been checked.
const MAX_DATA_SIZE: usize = DataSecret::MAX_SIZE - (16 << 10);

pub fn reconcile(cx: &mut Context, config: &mut Rke2Config) -> Result<Next> {
    if let Some(stored) = StoredData::to_remake(cx, config)? {
        let outcome = afresh::remake(cx, config, stored);
        return outcome.map(|()| Next::Done).map_err(|error| Halt::from(error).into_error());
    }
    let mut report = Report::new(cx, config);
    let outcome = pass(cx, config, &mut report);
    config.status = report.into_status();
    outcome.map_or_else(Halt::into_next, |()| Ok(Next::Done))
}

fn pass(cx: &mut Context, config: &Rke2Config, report: &mut Report) -> Step<()> {
    let scope = match Scope::load(cx, config) {
        // Every config is made a moment before its Machine, so this is not worth a write.
        Err(Error::NoOwner) => return Ok(()),
        scope => scope.map_err(Halt::from).inspect_err(|halt| report.without_scope(halt))?,
    };
    if is_paused(Some(&scope.cluster), &config.metadata) {
        report.paused();
        return Ok(());
    }
    report.show_failed_write(cx, &scope);
    let outcome = provide(cx, &scope, report);
    report.conclude(cx, &outcome);
    outcome
}

fn provide(cx: &mut Context, scope: &Scope, report: &mut Report) -> Step<()> {
    if scope.config.metadata.is_deleting() {
        return Err(Error::ConfigGone.into());
    }
    if !report.is_created() && !scope.cluster.status.initialization.infrastructure_provisioned {
        report.data_unavailable();
        return Err(Error::InfrastructurePending.into());
    }
    // A move or a restore loses the status, but the owner still names the Secret.
    if let Some(name) = scope.data_secret_name().filter(|_| !report.is_complete()) {
        report.data_stored(name);
    }
    if report.is_created() {
        return if pool::is_outdated(cx, scope)? { join(cx, scope, report) } else { Ok(()) };
    }

    if lock::clear_if_initialized(cx, scope) {
        return join(cx, scope, report);
    }
    initialize(cx, scope, report)
}

/// Makes this node the first server, unless it is a worker or another server is first.
fn initialize(cx: &mut Context, scope: &Scope, report: &mut Report) -> Step<()> {
    let (machine, control_plane) = scope.server().ok_or(Error::ControlPlanePending)?;
    if let Some(holder) = lock::rival(cx, scope, machine)? {
        return Err(Error::Locked { holder }.into());
    }
    let authorities =
        Authorities::read(cx, scope, control_plane).inspect_err(|halt| report.certificates_failed(halt))?;

    // The lock is never given back, so whatever a user can get wrong is found before it is taken.
    let (secret, token) = match rehearse(cx, scope, control_plane, &authorities) {
        Ok(checked) => checked,
        Err(halt @ Halt::Invalid { .. }) => {
            // They belong to the cluster and are only ever created, so they need no lock.
            authorities.complete(cx, scope, report)?;
            Token::create_if_absent(cx, scope)?;
            return Err(halt);
        }
        Err(halt) => return Err(halt),
    };
    match lock::role(cx, scope, machine)? {
        Role::First => {}
        Role::Joiner => return join(cx, scope, report),
        Role::WaitingFor(holder) => return Err(Error::Locked { holder }.into()),
    }

    let authorities = authorities.complete(cx, scope, report)?.files();
    let token = token.map_or_else(|| Token::create(cx, scope), Ok)?;
    let node = Node { authorities, ..scope.node(control_plane, &token)? };
    let data = render::boot_data(&node, cx).map_err(Error::from)?;
    store(cx, scope, secret, &data, report);
    Ok(())
}

/// Renders the first server's data from what exists so far, and throws it away.
fn rehearse(
    cx: &mut Context,
    scope: &Scope,
    control_plane: &ControlPlane,
    authorities: &Authorities,
) -> Step<(DataSecret, Option<Token>)> {
    let token = Token::read(cx, scope)?;
    let stand_in = token.clone().unwrap_or_default();
    checked_data(cx, &Node { authorities: authorities.files(), ..scope.node(control_plane, &stand_in)? })?;
    Ok((credentials::claim_data_secret(cx, scope)?, token))
}

fn join(cx: &mut Context, scope: &Scope, report: &mut Report) -> Step<()> {
    let control_plane = scope.control_plane(cx)?;
    let token = Token::require(cx, scope)?;
    let server = control_plane.status.servers.first().ok_or(Error::NoServer)?;
    let node = Node { server: Some(server), ..scope.node(&control_plane, &token)? };
    let data = checked_data(cx, &node)?;

    let secret = credentials::claim_data_secret(cx, scope)?;
    store(cx, scope, secret, &data, report);
    pool::record(cx, scope, node.version, server);
    Ok(())
}

fn checked_data(cx: &mut Context, node: &Node) -> Result<Vec<u8>, Error> {
    let data = render::boot_data(node, cx)?;
    if data.len() > MAX_DATA_SIZE { Err(Error::TooLarge { size: data.len() }) } else { Ok(data) }
}

fn store(cx: &mut Context, scope: &Scope, secret: DataSecret, data: &[u8], report: &mut Report) {
    let name = secret.store(cx, &secret_keys(scope.config, data));
    report.data_stored(&name);
}

fn secret_keys<'a>(config: &Rke2Config, data: &'a [u8]) -> [(&'static str, &'a [u8]); 2] {
    [("value", data), ("format", config.spec.agent_config.format.as_str().as_bytes())]
}
