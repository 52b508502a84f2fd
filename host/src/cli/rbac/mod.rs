//! `capstan rbac`.

mod rights;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};

use self::rights::{Holder, Needs, Rights, Rule};
use super::args::SandboxArgs;
use super::loading::load;
use super::output::{complain, print};
use crate::access::Access;
use crate::cli::args::namespace;
use crate::cluster::TENANT_ACCOUNT;
use crate::model::{Failure, check_name};

const GROUP: &str = "rbac.authorization.k8s.io";
const DEPLOYED_ACCOUNT: (&str, &str) = ("capstan-system", "capstan");

/// Print the least RBAC that a plugin needs, for the host's account or a tenant's
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  capstan rbac plugins/widgets.wasm | kubectl apply -f -\n  \
                        capstan rbac plugins/widgets.wasm --namespace team-a | kubectl apply -f -")]
pub struct Rbac {
    /// The plugins' .wasm files. A NAME.yaml beside one can narrow its role
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Grant it in these namespaces only. On its own, this is for a tenant's account, capstan-plugin
    #[arg(short, long, value_parser = namespace, value_delimiter = ',')]
    namespace: Vec<String>,
    /// The host's account [default: capstan-system:capstan]
    #[arg(long, value_name = "NAMESPACE:NAME", value_parser = account)]
    service_account: Option<(String, String)>,
    /// Only the reads that the host makes for tenants who run the plugin
    #[arg(long)]
    cache_only: bool,
    /// Leave out the right to install the plugin's CRDs
    #[arg(long)]
    no_crds: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

fn account(text: &str) -> Result<(String, String), Failure> {
    let parts = text.split_once([':', '/']).ok_or_else(|| Failure::invalid("write it as NAMESPACE:NAME"));
    parts.and_then(|(place, name)| check_name(name).and(Ok((namespace(place)?, name.to_owned()))))
}

/// A struct, so that members come in the usual order.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Object {
    api_version: String,
    kind: String,
    metadata: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Rule>,
    #[serde(skip_serializing_if = "Value::is_null")]
    role_ref: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subjects: Vec<Value>,
}

impl Object {
    fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let mut metadata = json!({"name": name});
        if let Some(namespace) = namespace {
            metadata["namespace"] = namespace.into();
        }
        Self { api_version: api_version.into(), kind: kind.into(), metadata, ..Self::default() }
    }
}

/// A role and its binding: in a namespace, or for the whole cluster.
fn bound(name: &str, namespace: Option<&str>, rights: &Rights, (home, account): (&str, &str)) -> [Object; 2] {
    let (version, kind) = (format!("{GROUP}/v1"), if namespace.is_some() { "Role" } else { "ClusterRole" });
    [
        Object { rules: rights.rules(), ..Object::new(&version, kind, namespace, name) },
        Object {
            role_ref: json!({"apiGroup": GROUP, "kind": kind, "name": name}),
            subjects: vec![json!({"kind": "ServiceAccount", "namespace": home, "name": account})],
            ..Object::new(&version, &format!("{kind}Binding"), namespace, name)
        },
    ]
}

impl Rbac {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let holder = match self.service_account {
            _ if self.cache_only => Holder::Cache,
            None if !self.namespace.is_empty() => Holder::Tenant,
            _ => Holder::Host,
        };
        let (sandbox, mut plugins) = (self.sandbox.start()?, BTreeMap::<String, Needs>::new());
        for file in &self.files {
            let loaded = load(&sandbox, file).await?;
            let manifest = &loaded.version.manifest;
            let access = Access::new(manifest.access.clone().into(), loaded.policy.grants.clone());
            // Two versions of a plugin share a role, as they must during a rollout.
            let needs = plugins.entry(manifest.name.clone()).or_default();
            needs.add(holder, manifest, &access);
            if holder == Holder::Host && !self.no_crds {
                needs.add_installing(manifest, &access);
            }
        }

        let (mut objects, namespaces) =
            (Vec::new(), BTreeSet::from_iter(self.namespace.iter().map(String::as_str)));
        if holder == Holder::Tenant {
            objects.extend(
                namespaces.iter().map(|it| Object::new("v1", "ServiceAccount", Some(it), TENANT_ACCOUNT)),
            );
        }
        let host = self.service_account.as_ref().map_or(DEPLOYED_ACCOUNT, |(home, name)| (home, name));
        // Each host has roles of its own, so that applying one's never takes from another's.
        let owner = if host == DEPLOYED_ACCOUNT { String::new() } else { format!(":{}:{}", host.0, host.1) };
        for (plugin, Needs { namespaced, cluster }) in plugins {
            if namespaced.has_wildcard() {
                complain(&format!(
                    "warning: {plugin} asks for every kind of an API group, or more, and so does its role"
                ));
            }
            let name = match holder {
                Holder::Host => format!("capstan:plugin:{plugin}{owner}"),
                Holder::Cache => format!("capstan:cache:{plugin}{owner}"),
                Holder::Tenant => format!("capstan:tenant:{plugin}"),
            };
            if holder != Holder::Tenant {
                let everywhere = if namespaces.is_empty() { cluster.with(&namespaced) } else { cluster };
                objects.extend(bound(&name, None, &everywhere, host));
            }
            for namespace in &namespaces {
                let account = if holder == Holder::Tenant { (*namespace, TENANT_ACCOUNT) } else { host };
                objects.extend(bound(&name, Some(namespace), &namespaced, account));
            }
        }
        for object in &objects {
            print(&format!("---\n{}", serde_saphyr::to_string(object)?))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
