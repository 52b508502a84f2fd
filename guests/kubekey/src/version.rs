//! Kubernetes versions, as far as an upgrade compares them.

use std::fmt;

/// `x.y.z`. A suffix, such as k3s's `+k3s1`, does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32, u32);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let [major, minor, patch] = capstan_capi::Version::parse(text)?.numbers();
        Some(Self(major, minor, patch))
    }

    /// Whether `text` names this version.
    pub fn is(self, text: &str) -> bool {
        Self::parse(text) == Some(self)
    }

    /// Refuses a step from a kubelet's version to this one that Kubernetes does not allow.
    pub fn check_upgrade_from(self, kubelet: &str) -> Result<(), String> {
        match Self::parse(kubelet) {
            None => Err(format!("its kubelet's version, {kubelet:?}, is not x.y.z")),
            Some(from) if self < from => Err(format!("{self} is older than its kubelet, {from}")),
            Some(from) if self.0 != from.0 || self.1 - from.1 > 1 => {
                Err(format!("{self} is more than one minor version ahead of its kubelet, {from}"))
            }
            Some(_) => Ok(()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.0, self.1, self.2)
    }
}

/// The text with one leading `v`.
pub fn with_v(text: &str) -> String {
    format!("v{}", text.trim_start_matches('v'))
}
