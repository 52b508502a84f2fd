//! The cluster's join token and its certificate authorities.
//!
//! Each is created before the boot data that holds it, in the same plan. If another got there
//! first the plan stops, so a node never has one that differs from its Secret.

use capstan_capi::{Authority, DataSecret, Step};
use capstan_sdk::{Context, Redacted, Secret};
use capstan_user_data::{Document, File};

use super::{Error, Report, Scope};
use crate::api::ControlPlane;

const TOKEN_SUFFIX: &str = "token";
const TOKEN_KEY: &str = "value";
const TOKEN_BYTES: usize = 16;

const TLS_DIR: &str = "/var/lib/rancher/rke2/server/tls";
/// The suffix of each CA's Secret, and the stem of its files.
const KUBERNETES_CAS: [(&str, &str); 2] = [("ca", "server-ca"), ("cca", "client-ca")];
const ETCD_CAS: [(&str, &str); 2] = [("peer-etcd", "etcd/peer-ca"), ("etcd", "etcd/server-ca")];

#[derive(Clone, Default)]
pub struct Token(Redacted<String>);

impl Token {
    pub fn read(cx: &mut Context, scope: &Scope) -> Result<Option<Self>, Error> {
        let name = scope.cluster.object_name(TOKEN_SUFFIX);
        let Some(secret) = cx.get::<Secret>(&name)? else { return Ok(None) };
        match secret.text(TOKEN_KEY) {
            Ok(Some(token)) if !token.is_empty() => Ok(Some(Self(Redacted::new(token.into())))),
            _ => Err(Error::InvalidToken { name }),
        }
    }

    pub fn require(cx: &mut Context, scope: &Scope) -> Result<Self, Error> {
        Self::read(cx, scope)?
            .ok_or_else(|| Error::SecretNotFound { name: scope.cluster.object_name(TOKEN_SUFFIX) })
    }

    pub fn create(cx: &mut Context, scope: &Scope) -> Result<Self, Error> {
        let token: String = cx.random_bytes(TOKEN_BYTES)?.iter().map(|byte| format!("{byte:02x}")).collect();
        let secret = scope.cluster.new_secret(&scope.cluster.object_name(TOKEN_SUFFIX), &scope.cluster);
        cx.create(&secret.with(TOKEN_KEY, token.as_str()));
        Ok(Self(Redacted::new(token)))
    }

    pub fn create_if_absent(cx: &mut Context, scope: &Scope) -> Result<(), Error> {
        if cx.get::<Secret>(&scope.cluster.object_name(TOKEN_SUFFIX))?.is_none() {
            Self::create(cx, scope)?;
        }
        Ok(())
    }

    pub fn expose(&self) -> &str {
        self.0.expose()
    }
}

/// The CAs that the first server starts with. Later servers get them from it.
pub struct Authorities(Vec<Slot>);

struct Slot {
    secret: String,
    stem: &'static str,
    authority: Option<Authority>,
}

impl Authorities {
    pub fn read(cx: &mut Context, scope: &Scope, control_plane: &ControlPlane) -> Step<Self> {
        let etcd = ETCD_CAS.into_iter().filter(|_| !control_plane.is_legacy());
        let slots = KUBERNETES_CAS.into_iter().chain(etcd).map(|(suffix, stem)| {
            let secret = scope.cluster.object_name(suffix);
            Ok(Slot { authority: Authority::read(cx, &secret)?, secret, stem })
        });
        slots.collect::<Step<_>>().map(Self)
    }

    /// Creates those that are missing.
    pub fn complete(mut self, cx: &mut Context, scope: &Scope, report: &mut Report) -> Step<Self> {
        for slot in self.0.iter_mut().filter(|slot| slot.authority.is_none()) {
            let created = Authority::create(cx, &scope.cluster, &slot.secret);
            slot.authority = Some(created.inspect_err(|halt| report.certificates_failed(halt))?);
        }
        report.certificates_available();
        Ok(self)
    }

    pub fn require_all(self) -> Result<Self, Error> {
        match self.0.iter().find(|slot| slot.authority.is_none()) {
            Some(slot) => Err(Error::SecretNotFound { name: slot.secret.clone() }),
            None => Ok(self),
        }
    }

    /// The files of those that exist.
    pub fn files(&self) -> Vec<File> {
        let mut files = Vec::new();
        for Slot { stem, authority, .. } in &self.0 {
            let Some(Authority { certificate, key }) = authority else { continue };
            files.push(File::new(format!("{TLS_DIR}/{stem}.crt"), certificate).root("0640"));
            files.extend(
                key.iter().map(|key| File::new(format!("{TLS_DIR}/{stem}.key"), key.expose()).root("0600")),
            );
        }
        files
    }
}

/// The config's own Secret, unless the token or a CA needs its name.
pub fn claim_data_secret(cx: &mut Context, scope: &Scope) -> Step<DataSecret> {
    let authorities = KUBERNETES_CAS.iter().chain(&ETCD_CAS).map(|(suffix, _)| *suffix);
    let reserved: Vec<_> = authorities.chain([TOKEN_SUFFIX]).collect();
    DataSecret::claim(cx, &scope.cluster, scope.config, &reserved)
}

/// Whether this is the name of one of the Secrets that hold a cluster's CAs.
pub fn is_authority(scope: &Scope, name: &str) -> bool {
    KUBERNETES_CAS.iter().chain(&ETCD_CAS).any(|(suffix, _)| scope.cluster.object_name(suffix) == name)
}

/// Whether this boot data holds the CAs, as the first server's does.
pub fn has_authorities(document: &Document) -> bool {
    KUBERNETES_CAS.iter().all(|(_, stem)| document.file(&format!("{TLS_DIR}/{stem}.crt")).is_some())
}
