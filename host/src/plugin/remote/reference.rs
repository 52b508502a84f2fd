//! `REGISTRY/PATH[:TAG][@DIGEST]`, read as Docker reads it.

use url::Url;

use super::RemoteError;
use super::digest::Digest;

const DOCKER_HUB: &str = "docker.io";

#[derive(Clone, Debug)]
pub struct Reference {
    /// With its port, if it has one.
    pub registry: String,
    pub path: String,
    tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, RemoteError> {
        let refuse = |why| Err(malformed(text, why));
        let rest = text.strip_prefix("oci://").unwrap_or(text);
        if rest.contains("://") {
            return refuse("leave out the scheme");
        }
        let (rest, digest) = match rest.split_once('@').map(|(rest, digest)| (rest, Digest::parse(digest))) {
            Some((_, None)) => return refuse("a digest is sha256: and 64 hexadecimal digits"),
            Some(parts) => parts,
            None => (rest, None),
        };
        let (registry, rest) = match rest.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
            _ => (DOCKER_HUB, rest),
        };
        let (path, tag) = rest.split_once(':').map_or((rest, None), |(path, tag)| (path, Some(tag)));
        let Some(registry) = canonical_registry(registry) else {
            return refuse("its registry is not a host name or an address, with an optional port");
        };
        if path.len() > 255 || !path.split('/').all(is_component) {
            return refuse("each part of a path is lower-case letters and digits, joined by `.`, `_` or `-`");
        }
        if !tag.is_none_or(is_tag) {
            return refuse(
                "a tag is up to 128 letters, digits, `_`, `.` and `-`, and starts with neither of the last two",
            );
        }
        let is_official = registry == DOCKER_HUB && !path.contains('/');
        let path = if is_official { format!("library/{path}") } else { path.to_owned() };
        Ok(Self { registry, path, tag: tag.map(str::to_owned), digest })
    }

    pub fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry, self.path)
    }

    pub fn pinned(&self, digest: &Digest) -> String {
        format!("{}@{digest}", self.repository())
    }

    /// What to connect to.
    pub fn server(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    /// The name under which `docker login` keeps this registry's password.
    pub fn login_name(&self) -> &str {
        if self.registry == DOCKER_HUB { "https://index.docker.io/v1/" } else { &self.registry }
    }
}

pub fn malformed(text: &str, why: &str) -> RemoteError {
    // What stands before an @ might be a password.
    let has_user = text.split_once('@').is_some_and(|(_, after)| after.contains('/'));
    let shown = if has_user { "a name with a user in it".to_owned() } else { format!("{text:?}") };
    RemoteError::Invalid(format!(
        "{shown} is not a reference such as registry.example.com/team/plugin:v1: {why}"
    ))
}

pub fn canonical_registry(text: &str) -> Option<String> {
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte)) {
        return None;
    }
    // A scheme with no default port, so that a stated one is kept.
    let port = Url::parse(&format!("oci://{text}")).ok()?.port();
    let url = Url::parse(&format!("https://{text}")).ok()?;
    Some(match (url.host_str()?, port) {
        ("index.docker.io" | "registry-1.docker.io", None) => DOCKER_HUB.to_owned(),
        (host, None) => host.to_owned(),
        (host, Some(port)) => format!("{host}:{port}"),
    })
}

fn is_component(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let joins = |it: &str| matches!(it, "." | "_" | "__") || it.bytes().all(|byte| byte == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(joins)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_repository_comes_to_the_same_name() {
        let pinned = format!("ghcr.io/a/b:v1@sha256:{}", "0".repeat(64));
        for (text, repository, tag) in [
            ("widgets", "docker.io/library/widgets", "latest"),
            ("team/widgets:1", "docker.io/team/widgets", "1"),
            ("index.docker.io/team/widgets", "docker.io/team/widgets", "latest"),
            ("oci://GHCR.io/a/b--c__d.e:V_1.0-rc", "ghcr.io/a/b--c__d.e", "V_1.0-rc"),
            ("localhost/a", "localhost/a", "latest"),
            ("registry:443/a", "registry:443/a", "latest"),
            ("[::1]:5000/a:b", "[::1]:5000/a", "b"),
            (&pinned, "ghcr.io/a/b", "v1"),
        ] {
            let reference = Reference::parse(text).unwrap();
            assert_eq!((reference.repository().as_str(), reference.tag()), (repository, tag));
        }
    }

    #[test]
    fn what_could_leave_its_repository_is_refused_and_a_password_is_not_repeated() {
        for text in [
            "",
            "a.io/",
            "a.io/trusted/../other",
            "a.io/a//b",
            "a.io/a%2fb",
            "a.io/A",
            "a.io/a?b",
            "a.io/a:",
            "a.io/a:b/../c",
            "a.io#.b.io/a",
            "a.io:99999/a",
            "a.io/a@sha256:12",
            "https://a.io/a",
            "me:hunter2@a.io/a",
        ] {
            let error = Reference::parse(text).unwrap_err().to_string();
            assert!(error.contains("is not a reference") && !error.contains("hunter2"), "{error}");
        }
    }
}
