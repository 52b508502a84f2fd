//! From an image as users name it to one that the daemon can find.

use serde_json::{Value, json};

use crate::api::ImageSpec;
use crate::stop::{Step, invalid};

const PREFIXES: [&str; 6] = ["ubuntu", "debian", "images", "capi", "capi-stg", "kind"];
const SIMPLESTREAMS: &str = "simplestreams";
const OCI: &str = "oci";

#[derive(Default)]
pub struct Image(ImageSpec);

/// What a prefix means depends on these.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    /// `incus` or `lxd`.
    pub daemon: &'a str,
    pub project_server: &'a str,
}

impl Image {
    /// None if the spec is empty, so that a default applies.
    pub fn named(spec: &ImageSpec, version: Option<&str>, catalog: Catalog) -> Step<Option<Self>> {
        if *spec == ImageSpec::default() {
            return Ok(None);
        }
        let name = match version {
            _ if !spec.name.contains("VERSION") => spec.name.clone(),
            Some(version) => spec.name.replace("VERSION", version),
            None => return invalid(format!("the image {:?} needs a Machine that has a version", spec.name)),
        };
        match prefix_form(&name).filter(|(prefix, _)| PREFIXES.contains(prefix)) {
            Some((prefix, rest)) => catalog.expand(prefix, rest).map(Some),
            None if name.is_empty() && spec.fingerprint.is_empty() => {
                invalid("the image needs a name or a fingerprint")
            }
            None => Ok(Some(Self(ImageSpec { name, ..spec.clone() }))),
        }
    }

    pub fn simplestreams(server: &str, alias: impl Into<String>) -> Self {
        Self::remote(SIMPLESTREAMS, server, alias.into())
    }

    pub fn oci(server: &str, alias: impl Into<String>) -> Self {
        Self::remote(OCI, server, alias.into())
    }

    pub fn kind(version: &str) -> Self {
        Self::oci("https://docker.io", format!("kindest/node:{version}"))
    }

    pub fn alias(&self) -> &str {
        &self.0.name
    }

    /// What to add when the daemon has no such image of its own, and the name may be a slip.
    pub fn unknown_prefix(&self) -> Option<String> {
        let (prefix, _) = prefix_form(&self.0.name).filter(|_| self.0.server.is_empty())?;
        Some(format!("{prefix:?} is none of the image prefixes {}", PREFIXES.join(", ")))
    }

    pub fn source(&self) -> Value {
        let ImageSpec { name, fingerprint, server, protocol } = &self.0;
        // The daemon cannot pull by a tag and a digest at once.
        let alias = match name.split_once('@').filter(|_| protocol == OCI) {
            Some((tagged, digest)) => {
                let untagged = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
                format!("{}@{digest}", untagged.map_or(tagged, |(repository, _)| repository))
            }
            None => name.clone(),
        };
        json!({"type": "image", "alias": alias, "fingerprint": fingerprint, "server": server, "protocol": protocol})
    }

    fn remote(protocol: &str, server: &str, name: String) -> Self {
        Self(ImageSpec { name, server: server.into(), protocol: protocol.into(), ..ImageSpec::default() })
    }
}

impl Catalog<'_> {
    fn expand(self, prefix: &str, rest: &str) -> Step<Image> {
        let (is_incus, general) = match self.daemon {
            "incus" => (true, "https://images.linuxcontainers.org"),
            "lxd" => (false, "https://images.lxd.canonical.com"),
            other => return invalid(format!("image prefixes work on Incus and LXD, not on {other:?}")),
        };
        Ok(match prefix {
            "ubuntu" if !is_incus => Image::simplestreams("https://cloud-images.ubuntu.com/releases/", rest),
            "ubuntu" | "debian" => Image::simplestreams(general, format!("{prefix}/{rest}/cloud")),
            "capi" => Image::simplestreams(self.project_server, rest),
            "capi-stg" => Image::simplestreams("https://images-stg.capn.open-cloud.xyz/capn/staging/", rest),
            "kind" if is_incus => Image::kind(rest),
            "kind" => return invalid("the image prefix kind needs Incus"),
            _ => Image::simplestreams(general, rest),
        })
    }
}

fn prefix_form(name: &str) -> Option<(&str, &str)> {
    name.split_once(':').filter(|(_, rest)| !rest.contains(':'))
}
