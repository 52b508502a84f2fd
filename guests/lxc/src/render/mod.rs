//! What an instance is made of. Everything here is a pure function.

mod confine;
pub mod haproxy;
pub mod image;
pub mod kind;
pub mod kube_vip;
pub mod node;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::image::Image;
use crate::daemon::{File, Keys};

const CLUSTER_NAME: &str = "user.cluster-name";
const CLUSTER_NAMESPACE: &str = "user.cluster-namespace";
const ROLE: &str = "user.cluster-role";

pub const USER_DATA: &str = "cloud-init.user-data";

pub type Devices = BTreeMap<String, Keys>;

#[derive(Default)]
pub struct Blueprint {
    pub is_virtual_machine: bool,
    pub image: Image,
    pub flavor: String,
    pub profiles: Option<Vec<String>>,
    pub target: String,
    pub config: Keys,
    pub devices: Devices,
    /// Paths, and Pongo2 templates of what to write there.
    pub templates: Vec<(String, String)>,
    pub files: Vec<File>,
    pub edits: Vec<Edit>,
}

/// A replacement in one of the image's files, if it is there.
pub struct Edit {
    pub path: &'static str,
    pub mode: u32,
    pub from: &'static str,
    pub to: String,
}

impl Blueprint {
    /// Adds a template that yields exactly this text.
    pub fn add_text(&mut self, path: &str, text: &str) {
        self.templates.push((path.into(), text.replace('{', r#"{{ "{" }}"#)));
    }

    /// The body of the request that creates it.
    pub fn request(&self, name: &str, tags: &Tags) -> Value {
        let mut config = self.config.clone();
        config.extend(tags.keys());
        json!({
            "name": name,
            "type": if self.is_virtual_machine { "virtual-machine" } else { "container" },
            "instance_type": self.flavor,
            "source": self.image.source(),
            "profiles": self.profiles,
            "config": config,
            "devices": self.devices,
        })
    }
}

/// The keys that say whose something on the daemon is. They hold no UID, since a move changes those.
#[derive(Clone, Debug)]
pub struct Tags {
    pub cluster: String,
    pub namespace: String,
    pub role: Option<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    ControlPlane,
    Worker,
    LoadBalancer,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Worker => "worker",
            Self::LoadBalancer => "loadbalancer",
        }
    }

    pub fn is_in(self, config: &Keys) -> bool {
        config.get(ROLE).is_some_and(|role| role == self.name())
    }
}

impl Tags {
    pub fn with(&self, role: Role) -> Self {
        Self { role: Some(role), ..self.clone() }
    }

    pub fn keys(&self) -> Keys {
        let mut keys = keys([(CLUSTER_NAME, &self.cluster), (CLUSTER_NAMESPACE, &self.namespace)]);
        keys.extend(self.role.map(|role| (ROLE.into(), role.name().into())));
        keys
    }

    /// Whether this config is the cluster's, and a balancer's exactly if these tags are.
    pub fn mark(&self, config: &Keys) -> bool {
        config.get(CLUSTER_NAME) == Some(&self.cluster)
            && config.get(CLUSTER_NAMESPACE) == Some(&self.namespace)
            && Role::LoadBalancer.is_in(config) == (self.role == Some(Role::LoadBalancer))
    }

    /// Whether this config names another cluster.
    pub fn contradict(&self, config: &Keys) -> bool {
        config.contains_key(CLUSTER_NAME) && !self.mark(config)
    }
}

pub fn keys<'a>(pairs: impl IntoIterator<Item = (&'a str, impl ToString)>) -> Keys {
    pairs.into_iter().map(|(key, value)| (key.into(), value.to_string())).collect()
}

/// The first hex digits of a text's SHA-256.
pub fn short_hash(text: &str, digits: usize) -> String {
    let mut hex: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    hex.truncate(digits);
    hex
}
