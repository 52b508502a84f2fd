//! The three objects that make up a Machine, and the template that one of them is cloned from.

use capstan_capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, Cluster, GROUP, Halt, Step, TemplateMetadata};
use capstan_sdk::{Context, DynamicObject, Get, List, Object, ObjectMeta, Resource, Result, group_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::kinds::Machine;
use super::marks;
use super::scope::Scope;
use crate::api::{ConfigSpec, TalosConfig, TalosControlPlane, Version};
use crate::plane::matching::{CLONED_FROM_GROUP_KIND, CLONED_FROM_NAME, group_kind};
use crate::plane::{Draft, Fit};

pub const CLONING_FAILED: &str = "InfrastructureTemplateCloningFailed";

/// A Machine's name may become a hostname, which has at most 63 characters.
const MAX_PREFIX: usize = 57;
const SUFFIX_LENGTH: usize = 5;

/// Kubernetes' own, which spells no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// What a draft's annotation holds.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blueprint {
    /// These three name the infrastructure.
    api_version: String,
    kind: String,
    name: String,
    is_init: bool,
    /// Of the spec that the TalosConfig was given.
    fingerprint: String,
}

impl Blueprint {
    fn new(tcp: &TalosControlPlane, machine: &str, is_init: bool) -> Self {
        let template = &tcp.spec.infrastructure_template;
        Self {
            api_version: template.api_version.clone(),
            kind: template.kind.strip_suffix("Template").unwrap_or(&template.kind).into(),
            name: joined(&template.name, machine.rsplit('-').next().unwrap_or_default()),
            is_init,
            fingerprint: format!("{:016x}", hash(&json!(config_spec(tcp, is_init)).to_string())),
        }
    }

    fn of(draft: &TalosConfig) -> Option<Self> {
        serde_json::from_str(draft.metadata.annotations.get(marks::DRAFT)?).ok()
    }

    fn find(&self, cx: &mut Context) -> Result<Option<DynamicObject>> {
        let fields = ["/metadata/deletionTimestamp", "/metadata/ownerReferences"];
        cx.get_dynamic(&self.api_version, &self.kind, Get::named(&self.name).fields(&fields))
    }
}

pub fn serial(tcp: &TalosControlPlane) -> u64 {
    tcp.metadata.annotations.get(marks::SERIAL).and_then(|text| text.parse().ok()).unwrap_or(0)
}

pub fn next_name(tcp: &TalosControlPlane) -> String {
    let mut rest = hash(&format!("{}/{}", serial(tcp), tcp.metadata.uid));
    let letter = |_| {
        let index = rest % ALPHABET.len() as u64;
        rest /= ALPHABET.len() as u64;
        char::from(ALPHABET[index as usize])
    };
    joined(tcp.name(), &(0..SUFFIX_LENGTH).map(letter).collect::<String>())
}

pub fn drafts(cx: &mut Context, tcp: &TalosControlPlane) -> Result<Vec<TalosConfig>> {
    cx.list(List::all().label(marks::DRAFT, draft_label(tcp)))
}

pub fn describe_draft(tcp: &TalosControlPlane, draft: &TalosConfig) -> Draft {
    let blueprint = Blueprint::of(draft);
    let is_init = blueprint.as_ref().is_some_and(|blueprint| blueprint.is_init);
    let fit = if blueprint != Some(Blueprint::new(tcp, draft.name(), is_init)) {
        Fit::Stale
    } else if draft.spec != *config_spec(tcp, is_init) {
        Fit::Altered
    } else {
        Fit::Current
    };
    Draft { name: draft.name().into(), is_init, fit }
}

pub fn new_draft(tcp: &TalosControlPlane, cluster: &Cluster, name: &str, is_init: bool) -> TalosConfig {
    let metadata = labelled(ObjectMeta::named(name), cluster)
        .label(marks::DRAFT, draft_label(tcp))
        .annotation(marks::DRAFT, json!(Blueprint::new(tcp, name, is_init)).to_string())
        .owner(tcp.owner_reference());
    TalosConfig { metadata, spec: config_spec(tcp, is_init).clone(), ..TalosConfig::default() }
}

pub fn template(cx: &mut Context, tcp: &TalosControlPlane) -> Step<DynamicObject> {
    let reference = &tcp.spec.infrastructure_template;
    let failed =
        |cause| Halt::invalid(CLONING_FAILED, format!("{} {}: {cause}", reference.kind, reference.name));
    let query = Get::named(&reference.name).fields(&["/metadata/ownerReferences", "/spec/template"]);
    match cx.get_dynamic(&reference.api_version, &reference.kind, query) {
        Ok(None) => Err(failed("it does not exist".into())),
        Ok(Some(found)) => content(&found).map(|_| found).map_err(|error| failed(error.to_string())),
        Err(error) => Err(failed(error.to_string())),
    }
}

/// Makes the Cluster an owner, so that the template moves and goes with it.
pub fn own_template(cx: &mut Context, scope: &Scope) {
    let Ok(template) = &scope.template else { return };
    let mut owners = template.metadata.owner_references.clone();
    let is_owned =
        owners.iter().any(|owner| owner.is(GROUP, Cluster::KIND) && owner.name == scope.cluster.name());
    if !is_owned && template.kind.ends_with("Template") {
        owners.push(scope.cluster.owner_reference());
        cx.patch(template, json!({"metadata": {"ownerReferences": owners}})).optional();
    }
}

/// Clones the template, unless an earlier pass did.
pub fn create_infrastructure(
    cx: &mut Context,
    tcp: &TalosControlPlane,
    scope: &Scope,
    machine: &str,
) -> Step<()> {
    let blueprint = Blueprint::new(tcp, machine, false);
    if let Some(found) = blueprint.find(cx)? {
        if found.metadata.is_deleting() || !is_unclaimed(&found, tcp) {
            let message = format!("another {} named {} is in the way", found.kind, found.name());
            return Err(Halt::waiting(CLONING_FAILED, message));
        }
        return Ok(());
    }
    let Content { metadata: given, mut body } = content(scope.template.as_ref().map_err(Clone::clone)?)?;
    let reference = &tcp.spec.infrastructure_template;
    let mut metadata = ObjectMeta::named(blueprint.name).owner(tcp.owner_reference());
    (metadata.labels, metadata.annotations) = (given.labels, given.annotations);
    let metadata = labelled(metadata, &scope.cluster)
        .annotation(CLONED_FROM_NAME, &reference.name)
        .annotation(CLONED_FROM_GROUP_KIND, group_kind(reference));
    let mut clone = DynamicObject::new(blueprint.api_version, blueprint.kind, metadata);
    clone.body.append(&mut body);
    cx.create(&clone);
    Ok(())
}

/// Deletes what was cloned for a draft, if anything was.
pub fn delete_infrastructure(cx: &mut Context, tcp: &TalosControlPlane, draft: &TalosConfig) -> Result<()> {
    let found = match Blueprint::of(draft).map(|blueprint| blueprint.find(cx)) {
        Some(Err(error)) if error.code() == capstan_sdk::code::UNKNOWN_KIND => None,
        found => found.transpose()?.flatten(),
    };
    if let Some(found) = found.filter(|found| is_unclaimed(found, tcp)) {
        cx.delete(&found);
    }
    Ok(())
}

pub fn new_machine(
    tcp: &TalosControlPlane,
    cluster: &Cluster,
    name: &str,
    domain: Option<&str>,
    is_hooked: bool,
) -> DynamicObject {
    let mut metadata = labelled(ObjectMeta::named(name), cluster).owner(tcp.controller_reference());
    if is_hooked {
        metadata = metadata.annotation(marks::HOOK, "");
    }
    let infrastructure = Blueprint::new(tcp, name, false);
    let reference =
        |api_version, kind, name| json!({"apiGroup": group_of(api_version), "kind": kind, "name": name});
    let mut spec = json!({
        "clusterName": cluster.name(),
        "version": Version::parse(&tcp.spec.version).map(|version| version.to_string()),
        "bootstrap": {"configRef": reference(TalosConfig::API_VERSION, TalosConfig::KIND, name)},
        "infrastructureRef": reference(&infrastructure.api_version, &infrastructure.kind, &infrastructure.name),
    });
    if let Some(domain) = domain {
        spec["failureDomain"] = domain.into();
    }
    DynamicObject::new(Machine::API_VERSION, Machine::KIND, metadata).with("spec", spec)
}

/// A template's `spec.template`.
#[derive(Deserialize)]
struct Content {
    #[serde(default)]
    metadata: TemplateMetadata,
    #[serde(flatten)]
    body: Map<String, Value>,
}

fn content(template: &DynamicObject) -> Result<Content> {
    template.field("/spec/template")?.ok_or_else(|| capstan_sdk::Error::invalid("it has no spec.template"))
}

/// Ours, and not yet a Machine's.
fn is_unclaimed(part: &DynamicObject, tcp: &TalosControlPlane) -> bool {
    let owner = part.metadata.find_owner(group_of(tcp.api_version()), tcp.kind());
    owner.is_some_and(|owner| owner.name == tcp.name())
        && part.metadata.find_owner(GROUP, Machine::KIND).is_none()
}

fn config_spec(tcp: &TalosControlPlane, is_init: bool) -> &ConfigSpec {
    let config = &tcp.spec.control_plane_config;
    config.init().filter(|_| is_init).unwrap_or(&config.controlplane)
}

fn labelled(metadata: ObjectMeta, cluster: &Cluster) -> ObjectMeta {
    metadata.label(CLUSTER_NAME_LABEL, cluster.name()).label(CONTROL_PLANE_LABEL, "")
}

/// A name may be too long for a label.
fn draft_label(tcp: &TalosControlPlane) -> String {
    format!("{:016x}", hash(tcp.name()))
}

fn joined(prefix: &str, suffix: &str) -> String {
    let prefix = &prefix[..prefix.floor_char_boundary(MAX_PREFIX)];
    format!("{}-{suffix}", prefix.trim_end_matches(['-', '.']))
}

/// FNV-1a. Names depend on it, so it must be the same in every build.
fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
