//! Kubernetes versions.

use std::fmt;

/// `vMAJOR.MINOR.PATCH` and any suffix. A pre-release sorts before its release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: [u32; 3],
    is_release: bool,
    suffix: String,
}

impl Version {
    /// The `v` may be missing.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
        let numbers: Option<Vec<_>> = numbers.split('.').map(|number| number.parse().ok()).collect();
        let numbers = numbers?.try_into().ok()?;
        Some(Self { numbers, is_release: !suffix.starts_with('-'), suffix: suffix.into() })
    }

    /// The major, minor and patch numbers.
    pub fn numbers(&self) -> [u32; 3] {
        self.numbers
    }

    /// Whether API servers of the two versions may run side by side.
    pub fn is_next_to(&self, other: &Self) -> bool {
        self.numbers[0] == other.numbers[0] && self.numbers[1].abs_diff(other.numbers[1]) <= 1
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "v{major}.{minor}.{patch}{}", self.suffix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_by_number_and_gain_their_v() {
        let mut versions = ["v1.10.0", "1.9.2+a", "v1.10.0-rc.1"].map(|text| Version::parse(text).unwrap());
        versions.sort();
        assert_eq!(versions.map(|version| version.to_string()), ["v1.9.2+a", "v1.10.0-rc.1", "v1.10.0"]);
        assert_eq!(["", "v1.2", "v1.2.3.4", "v1.2.x"].map(Version::parse), [None, None, None, None]);
    }
}
