//! Secrets for outside calls: given as text, or named so that they never enter the plugin.

use serde::Serialize;

use crate::Redacted;

/// A key, a certificate or a password. Its value hides from `Debug`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
#[must_use]
pub struct Credential(pub(crate) Source);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(crate) enum Source {
    Text {
        text: Redacted<String>,
    },
    Secret {
        secret: String,
        key: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        optional: bool,
    },
}

impl Credential {
    /// A value that the plugin holds.
    pub fn text(value: impl Into<String>) -> Self {
        Self(Source::Text { text: Redacted::new(value.into()) })
    }

    /// One key of a Secret, which the host reads. It needs `get` on the Secret, and a change to the
    /// Secret wakes the pass.
    pub fn secret(name: impl Into<String>, key: impl Into<String>) -> Self {
        Self(Source::Secret { secret: name.into(), key: key.into(), namespace: None, optional: false })
    }

    /// Finds the Secret in another namespace than the pass's, which needs a grant.
    pub fn in_namespace(mut self, name: impl Into<String>) -> Self {
        if let Source::Secret { namespace, .. } = &mut self.0 {
            *namespace = Some(name.into());
        }
        self
    }

    /// Counts as not given if the key is missing or empty. The Secret must still exist.
    pub fn optional(mut self) -> Self {
        if let Source::Secret { optional, .. } = &mut self.0 {
            *optional = true;
        }
        self
    }

    /// The value, if it was given as text. A test's handlers get every credential as text.
    pub fn expose(&self) -> Option<&str> {
        match &self.0 {
            Source::Text { text } => Some(text.expose()),
            Source::Secret { .. } => None,
        }
    }
}
