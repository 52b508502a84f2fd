//! Whose code a policy accepts, and from where.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use url::Url;

use super::source::Location;
use crate::plugin::remote::{self, PublicKey};

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    /// PEM. If there are any, one of them must have signed the code.
    keys: BTreeSet<String>,
    /// Absent, any will do.
    sources: Option<Sources>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Sources {
    config_map: bool,
    oci: BTreeSet<String>,
    https: BTreeSet<String>,
}

impl Trust {
    pub fn keys(&self) -> Result<Vec<PublicKey>, String> {
        let parse = |pem: &String| PublicKey::from_pem(pem).map_err(|error| format!("trust.keys: {error}"));
        self.keys.iter().map(parse).collect()
    }

    pub fn check(&self, location: &Location) -> Result<(), String> {
        let Some(sources) = &self.sources else { return Ok(()) };
        let (is_trusted, what) = match location {
            Location::ConfigMap { .. } => (sources.config_map, "ConfigMaps".to_owned()),
            Location::Oci { reference, .. } => {
                let repository = remote::repository(reference).map_err(|error| error.to_string())?;
                (is_below_any(&repository, &sources.oci), repository)
            }
            Location::Https { url, .. } => {
                let url = Url::parse(url).map_err(|error| format!("source.https.url: {error}"))?;
                let place = format!("{}{}", url.origin().ascii_serialization(), url.path());
                // A server might read these as steps up and out of the trusted folder.
                let is_plain = !["%2f", "%5c", ";"].iter().any(|it| place.to_ascii_lowercase().contains(it));
                (is_plain && is_below_any(&place, &sources.https), place)
            }
        };
        if is_trusted { Ok(()) } else { Err(format!("the PluginPolicy's trust.sources leaves out {what}")) }
    }

    /// Whether `other` accepts all code that this does, so that nothing needs checking again.
    pub fn is_within(&self, other: &Self) -> bool {
        let keys = other.keys.is_empty() || (!self.keys.is_empty() && self.keys.is_subset(&other.keys));
        keys && other.sources.as_ref().is_none_or(|wider| {
            self.sources.as_ref().is_some_and(|own| {
                own.config_map <= wider.config_map
                    && own.oci.is_subset(&wider.oci)
                    && own.https.is_subset(&wider.https)
            })
        })
    }
}

/// A prefix ends at a slash, so that `example.com/a` does not open `example.com/ab`.
fn is_below_any(place: &str, prefixes: &BTreeSet<String>) -> bool {
    let mut rests = prefixes.iter().filter_map(|prefix| place.strip_prefix(prefix.trim_end_matches('/')));
    rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn trust(value: Value) -> Trust {
        from_value(value).unwrap()
    }

    #[test]
    fn a_trusted_prefix_opens_only_what_is_below_it() {
        let trust =
            trust(json!({"sources": {"oci": ["example.com/team"], "https": ["https://example.com/team/"]}}));
        let accepts = |source: Value| trust.check(&from_value(source).unwrap()).is_ok();
        let url = |url: &str| accepts(json!({"https": {"url": url, "sha256": ""}}));
        assert!(url("https://EXAMPLE.com:443/team/a.wasm?x=1"));
        for other in [
            "https://example.com/teams/a",
            "https://example.com/team/../a",
            "https://example.com/team/%2e%2e/a",
            "https://example.com/team/..%2Fa",
            "https://example.com@example.org/team/a",
        ] {
            assert!(!url(other), "{other}");
        }
        assert!(accepts(json!({"oci": {"reference": "example.com/team/a:1"}})));
        assert!(!accepts(json!({"oci": {"reference": "example.com/teams/a:1"}})));
        assert!(!accepts(json!({"configMap": {"name": "a", "key": "b"}})));
    }

    #[test]
    fn adding_a_key_widens_trust_unless_it_is_the_first() {
        let [none, one, two] =
            [json!([]), json!(["a"]), json!(["a", "b"])].map(|it| trust(json!({"keys": it})));
        assert!(one.is_within(&two) && one.is_within(&none));
        assert!(!two.is_within(&one) && !none.is_within(&one));
        assert!(!none.is_within(&trust(json!({"sources": {"configMap": true}}))));
    }
}
