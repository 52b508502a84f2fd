//! One pass over one config.
//!
//! No wait has a timer: each step reads what it waits for, and a change to that wakes the config.

mod afresh;
mod inputs;
mod scope;
mod status;

use capstan_capi::{Authority, Contract, DataSecret, Halt, Role, Step, StoredData, is_paused};
use capstan_sdk::{Context, Next, Result};

use self::scope::Scope;
use self::status::Reporter;
use crate::api::EtcdadmConfig;
use crate::render::{self, Action, Member};

/// More than a new CA adds to the data, even in base64.
const ROOM_FOR_A_NEW_CA: usize = 8 << 10;

pub fn reconcile(cx: &mut Context, config: &mut EtcdadmConfig) -> Result<Next> {
    if let Some(stored) = StoredData::to_remake(cx, config)? {
        return afresh::remake(cx, config, stored).map(|()| Next::Done).map_err(Halt::into_error);
    }
    let contract = Contract::installed::<EtcdadmConfig>(cx)?;
    // Under the older contract a finished config has nothing left to report, not even a pause.
    if config.metadata.is_deleting() || (config.status.ready && contract == Contract::V1Beta1) {
        return Ok(Next::Done);
    }
    let report = Reporter::new(cx, contract, config);

    let scope = Scope::load(cx, config);
    let is_paused = is_paused(scope.as_ref().ok().map(|scope| &scope.cluster), &config.metadata);
    report.paused(config, is_paused);
    if is_paused {
        return Ok(Next::Done);
    }
    if config.status.ready {
        report.ready(config);
        return Ok(Next::Done);
    }

    report.failed_write(cx, config);
    match scope.and_then(|scope| provide_data(cx, &scope, config)) {
        Ok(secret_name) => {
            config.status.data_secret_name = Some(secret_name);
            report.ready(config);
            Ok(Next::Done)
        }
        Err(halt) => {
            report.halted(cx, config, &halt);
            halt.into_next()
        }
    }
}

/// Stores the member's data, and returns the name of its Secret.
fn provide_data(cx: &mut Context, scope: &Scope, config: &EtcdadmConfig) -> Step<String> {
    // A move or a restore loses the status, but the machine has booted with its data.
    if let Some(name) = scope.machine.spec.data_secret_name() {
        return Ok(name.into());
    }
    let mut lock = scope.init_lock();
    let is_initialized = lock.clear_if_initialized(cx);

    // Whatever can fail on a user's input comes before the lock, so a broken member blocks nobody.
    let secret = scope.claim_data_secret(cx, config)?;
    let member = inputs::member(cx, scope, &config.spec)?;
    let authority = Authority::read(cx, &scope.authority_name())?;
    if !is_initialized {
        rehearse_init(&member, authority.as_ref())?;
    }

    let data = match lock.role(cx)? {
        Role::First => init(cx, scope, &member, authority)?,
        Role::Joiner => {
            let address = inputs::join_address(cx, scope)?;
            render(
                &member,
                &authority.ok_or_else(|| no_authority(scope))?,
                Action::Join { address: &address },
            )?
        }
        Role::WaitingFor(machine) => {
            let message = format!("Machine {machine} is initializing the etcd cluster");
            return Err(Halt::waiting("WaitingForFirstMember", message));
        }
    };
    let name = secret.store(cx, &[("value", data.as_bytes())]);
    for warning in render::warnings(&config.spec) {
        cx.event(config, warning);
    }
    Ok(name)
}

fn rehearse_init(member: &Member, authority: Option<&Authority>) -> Step<()> {
    let blank = Authority { certificate: String::new(), key: Some(Default::default()) };
    let data = member.render(authority.unwrap_or(&blank), Action::Init)?;
    check_size(data.len() + ROOM_FOR_A_NEW_CA)
}

fn init(cx: &mut Context, scope: &Scope, member: &Member, authority: Option<Authority>) -> Step<String> {
    let authority = match authority {
        Some(authority) => authority,
        None => Authority::create(cx, &scope.cluster, &scope.authority_name())?,
    };
    Ok(member.render(&authority, Action::Init)?)
}

fn no_authority(scope: &Scope) -> Halt {
    let message = format!("Secret {}, with etcd's CA, does not exist", scope.authority_name());
    Halt::waiting("WaitingForCA", message)
}

fn render(member: &Member, authority: &Authority, action: Action) -> Step<String> {
    let data = member.render(authority, action)?;
    check_size(data.len())?;
    Ok(data)
}

fn check_size(size: usize) -> Step<()> {
    if size > DataSecret::MAX_SIZE {
        return Err(Halt::invalid(
            "DataTooLarge",
            "the boot data does not fit in a Secret, which holds 1 MiB",
        ));
    }
    Ok(())
}

impl From<render::Error> for Halt {
    fn from(error: render::Error) -> Self {
        Self::invalid("InvalidSpec", error.to_string())
    }
}
