//! The Cluster API core: a stand-in, or the real manager where the environment names one.

mod real;
mod stand_in;

use anyhow::Result;
use futures::future::try_join_all;

use self::real::{Manager, RealCore};
pub use self::stand_in::StandIn;
use crate::api::expect;
use crate::fixtures::{CORE, open_crd};
use crate::{Api, ControlPlane};

/// The core for one namespace, until dropped: the real one if `CAPSTAN_CORE_MANAGER` and
/// `CAPSTAN_CORE_CRDS` are set, and otherwise the [`StandIn`].
pub struct Core {
    real: Option<Manager>,
    _stand_in: Option<StandIn>,
}

impl Core {
    pub async fn start(plane: &ControlPlane, namespace: &str) -> Self {
        match expect(RealCore::from_env()) {
            Some(core) => Self { real: Some(expect(core.start(plane, namespace).await)), _stand_in: None },
            None => Self { real: None, _stand_in: Some(StandIn::start(plane.api(), namespace)) },
        }
    }

    pub fn is_real(&self) -> bool {
        self.real.is_some()
    }
}

pub(crate) async fn install_crds(api: &Api) -> Result<()> {
    let crds = match RealCore::from_env()? {
        Some(core) => core.crds()?,
        None => ["Cluster", "Machine", "MachinePool"].map(|kind| open_crd(CORE, kind)).into(),
    };
    try_join_all(crds.into_iter().map(|crd| api.try_install_crd(crd))).await.map(drop)
}
