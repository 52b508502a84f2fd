//! `capstan rbac`.

mod rights;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;
use serde_json::{Value, json};

use self::rights::{Holder, Needs, Rights, Rule};
use super::args::SandboxArgs;
use super::output::print;
use crate::access::Access;
use crate::model::{Failure, check_name, check_namespace};
use crate::plugin::load;

const GROUP: &str = "rbac.authorization.k8s.io";
const DEPLOYED_ACCOUNT: &str = "capstan-system:capstan";
const TENANT_ACCOUNT: &str = "capstan-plugin";

/// Print the least RBAC that a plugin needs, for the host's account or a tenant's
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  capstan rbac plugins/widgets.wasm | kubectl apply -f -\n  \
                        capstan rbac plugins/widgets.wasm --tenant team-a | kubectl apply -f -")]
pub struct Rbac {
    /// The plugins' .wasm files. A NAME.yaml beside one can narrow its role
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// For this namespace's own Plugin: a Role for its ServiceAccount capstan-plugin
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    #[arg(conflicts_with_all = ["service_account", "namespace", "cache_only", "no_crds"])]
    tenant: Option<String>,
    /// The host's account
    #[arg(long, value_name = "NAMESPACE:NAME", default_value = DEPLOYED_ACCOUNT, value_parser = account)]
    service_account: (String, String),
    /// For a host that runs with this --namespace; may be repeated [default: all]
    #[arg(short, long, value_parser = namespace, value_delimiter = ',')]
    namespace: Vec<String>,
    /// Only the reads that the host makes for tenants who run the plugin
    #[arg(long)]
    cache_only: bool,
    /// Leave out the right to install the plugin's CRDs
    #[arg(long)]
    no_crds: bool,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

fn namespace(text: &str) -> Result<String, Failure> {
    check_namespace(text).map(|()| text.to_owned())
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
        let holder = match self.tenant {
            Some(_) => Holder::Tenant,
            None if self.cache_only => Holder::Cache,
            None => Holder::Host,
        };
        let (sandbox, mut plugins) = (self.sandbox.start()?, BTreeMap::<String, Needs>::new());
        for file in &self.files {
            let loaded =
                load(&sandbox, file).await.with_context(|| format!("{} is refused", file.display()))?;
            let manifest = &loaded.version.manifest;
            let access = Access::new(manifest.access.clone().into(), loaded.policy.grants.clone());
            // Two versions of a plugin share a role, as they must during a rollout.
            let needs = plugins.entry(manifest.name.clone()).or_default();
            needs.add(holder, manifest, &access);
            if holder == Holder::Host && !self.no_crds {
                needs.add_installing(manifest, &access);
            }
        }

        let mut objects = Vec::new();
        objects.extend(
            self.tenant.as_deref().map(|it| Object::new("v1", "ServiceAccount", Some(it), TENANT_ACCOUNT)),
        );
        let (home, account) = &self.service_account;
        // Each host has roles of its own, so that applying one's never takes from another's.
        let owner = Some(format!("{home}:{account}")).filter(|owner| owner != DEPLOYED_ACCOUNT);
        let owner = owner.map(|owner| format!(":{owner}")).unwrap_or_default();
        for (plugin, Needs { namespaced, cluster }) in plugins {
            if namespaced.has_wildcard() {
                eprintln!(
                    "warning: {plugin} asks for every kind of an API group, or more, and so does its role"
                );
            }
            let name =
                format!("capstan:{}:{plugin}{owner}", if self.cache_only { "cache" } else { "plugin" });
            if let Some(tenant) = self.tenant.as_deref() {
                let name = format!("capstan:tenant:{plugin}");
                objects.extend(bound(&name, Some(tenant), &namespaced, (tenant, TENANT_ACCOUNT)));
            } else if self.namespace.is_empty() {
                objects.extend(bound(&name, None, &namespaced.with(&cluster), (home, account)));
            } else {
                objects.extend(bound(&name, None, &cluster, (home, account)));
                let in_namespace = |it: &String| bound(&name, Some(it), &namespaced, (home, account));
                objects.extend(self.namespace.iter().flat_map(in_namespace));
            }
        }
        for object in &objects {
            print(&format!("---\n{}", serde_saphyr::to_string(object)?))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
