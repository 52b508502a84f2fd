//! Why a pass stores no data, and the reason that each cause has in a condition.

use capstan_capi::Halt;

use crate::render;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A config that is wholly gone gets no pass at all.
    #[error("this config is being deleted")]
    ConfigGone,
    #[error("no Machine or MachinePool owns this config")]
    NoOwner,
    #[error("{owner} has no version; set {field}")]
    VersionNotFound { owner: String, field: &'static str },
    #[error("the Cluster's infrastructure is not provisioned yet")]
    InfrastructurePending,
    #[error("the control plane is not initialized yet")]
    ControlPlanePending,
    #[error("the Cluster has no spec.controlPlaneRef")]
    NoControlPlaneRef,
    #[error("RKE2ControlPlane {name} does not exist")]
    ControlPlaneNotFound { name: String },
    #[error("Machine {holder} is initializing the control plane")]
    Locked { holder: String },
    #[error(
        "ConfigMap {name} names no holder, and Machine {first} may be initializing the control plane; \
         delete that Machine if it has failed"
    )]
    CorruptLock { name: String, first: String },
    #[error("ConfigMap {name} named no holder, and is being replaced")]
    LockRemoved { name: String },
    #[error("the RKE2ControlPlane has no status.availableServerIPs yet")]
    NoServer,
    #[error("Secret {name} does not exist")]
    SecretNotFound { name: String },
    #[error("Secret {name} needs text under the key \"value\"")]
    InvalidToken { name: String },
    #[error("the boot data is {size} bytes, too much for a Secret; set gzipUserData or leave files out")]
    TooLarge { size: usize },
    #[error("the stored data shows neither a server to join nor the first server's CAs")]
    UnknownRole,
    #[error(transparent)]
    Render(#[from] render::Error),
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<capstan_sdk::Error> for Error {
    fn from(error: capstan_sdk::Error) -> Self {
        Self::Halt(error.into())
    }
}

/// Waits are the normal course of things. The rest are faults, and hold back `observedGeneration`.
impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        use render::Error as Render;

        let message = error.to_string();
        match error {
            Error::ConfigGone => Self::waiting("Deleting", message),
            Error::NoOwner => Self::waiting("WaitingForOwner", message),
            Error::InfrastructurePending => Self::waiting("WaitingForClusterInfrastructure", message),
            Error::ControlPlanePending | Error::NoControlPlaneRef | Error::ControlPlaneNotFound { .. } => {
                Self::waiting("WaitingForControlPlane", message)
            }
            Error::Locked { .. } => Self::waiting("WaitingForInitLock", message),
            Error::CorruptLock { .. } | Error::LockRemoved { .. } => {
                Self::waiting("CorruptInitLock", message)
            }
            Error::NoServer => Self::waiting("WaitingForServer", message),

            Error::VersionNotFound { .. } => Self::invalid("VersionNotFound", message),
            Error::UnknownRole => Self::invalid("InvalidSecret", message),
            Error::TooLarge { .. } => Self::invalid("DataTooLarge", message),
            Error::SecretNotFound { .. } | Error::Render(Render::NotFound { .. }) => {
                Self::invalid("ReferenceNotFound", message)
            }
            Error::InvalidToken { .. }
            | Error::Render(Render::MissingKey { .. } | Render::NotText { .. }) => {
                Self::invalid("InvalidReference", message)
            }
            Error::Render(Render::Read { source, field }) if source.code() != capstan_sdk::code::INVALID => {
                source.context(field).into()
            }
            Error::Render(_) => Self::invalid("InvalidSpec", message),
            Error::Halt(halt) => halt,
        }
    }
}
