//! Which contract a CRD follows, as its labels say.

use capstan_sdk::crd::Crd;
use capstan_sdk::{Context, KindInfo, Resource, Result, group_of};

/// A version of the contract between the core and providers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contract {
    /// `status.ready`, and old-form conditions.
    V1Beta1,
    /// `status.initialization`, and standard conditions.
    V1Beta2,
}

impl Contract {
    /// The contract of `T`'s installed CRD, which decides the shape of its status. Without a label
    /// it is the older one.
    pub fn installed<T: Resource>(cx: &mut Context) -> Result<Self> {
        let info = cx.kind(group_of(T::API_VERSION), T::KIND)?;
        Ok(info.as_ref().and_then(Self::declared).map_or(Self::V1Beta1, |(contract, _)| contract))
    }

    /// The newest contract that a CRD declares, and the highest version that it lists for it. That
    /// is the core's choice too.
    pub fn declared(info: &KindInfo) -> Option<(Self, &str)> {
        [Self::V1Beta2, Self::V1Beta1].into_iter().find_map(|contract| {
            let versions =
                info.labels.get(contract.label())?.split('_').filter(|version| !version.is_empty());
            Some((contract, versions.max_by_key(|version| (rank(version), std::cmp::Reverse(*version)))?))
        })
    }

    /// The CRD label that declares it.
    pub fn label(self) -> &'static str {
        match self {
            Self::V1Beta1 => "cluster.x-k8s.io/v1beta1",
            Self::V1Beta2 => "cluster.x-k8s.io/v1beta2",
        }
    }
}

/// Marks a CRD as a provider's: its stored version follows these contracts, and `clusterctl move`
/// takes its objects along.
pub fn provider_crd(crd: Crd, contracts: &[Contract]) -> Crd {
    let version = crd.storage_version().to_owned();
    let crd = crd.category("cluster-api").label("clusterctl.cluster.x-k8s.io", "");
    contracts.iter().fold(crd, |crd, contract| crd.label(contract.label(), &version))
}

/// Kubernetes' order: stable above beta above alpha, then by number. Other names come last.
fn rank(version: &str) -> Option<(u8, u32, u32)> {
    let numbers = version.strip_prefix('v')?;
    for (stability, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = numbers.split_once(word) {
            return Some((stability, major.parse().ok()?, minor.parse().ok()?));
        }
    }
    Some((2, numbers.parse().ok()?, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declared(v1beta1: &str, v1beta2: &str) -> Option<(Contract, String)> {
        let mut info = KindInfo::default();
        info.labels.insert(Contract::V1Beta1.label().into(), v1beta1.into());
        info.labels.insert(Contract::V1Beta2.label().into(), v1beta2.into());
        Contract::declared(&info).map(|(contract, version)| (contract, version.into()))
    }

    #[test]
    fn the_newest_contract_with_a_value_wins() {
        assert_eq!(declared("v1", "v1alpha2"), Some((Contract::V1Beta2, "v1alpha2".into())));
        assert_eq!(declared("v1", ""), Some((Contract::V1Beta1, "v1".into())));
        assert_eq!(declared("", ""), None);
    }

    #[test]
    fn versions_are_ordered_as_kubernetes_orders_them() {
        for (listed, highest) in
            [("v1beta10_v1beta2", "v1beta10"), ("v2alpha1_v1beta1", "v1beta1"), ("odd_v1_v2beta1", "v1")]
        {
            assert_eq!(declared("", listed).unwrap().1, highest);
        }
    }
}
