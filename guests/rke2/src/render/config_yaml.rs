//! RKE2's `config.yaml` while it is being filled in, and the files that it names.

use std::collections::BTreeMap;

use capstan_user_data::yaml::Map;
use capstan_user_data::{File, Text, Yaml};

use super::{CONFIG_YAML, SETTINGS_DIR};
use crate::api::Component;

#[derive(Default)]
pub(super) struct ConfigYaml {
    settings: Map,
    files: Vec<File>,
}

impl ConfigYaml {
    /// Sets a key, unless the value is empty or false. RKE2's default then holds.
    pub fn set(&mut self, key: &str, value: impl Into<Yaml>) {
        self.settings.insert_nonempty(key, value);
    }

    pub fn set_even_if_false(&mut self, key: &str, value: Option<bool>) {
        self.settings.insert_some(key, value);
    }

    /// Sets a list whose items may hold Jinja, to differ from machine to machine.
    pub fn set_live_list(&mut self, key: &str, items: impl IntoIterator<Item = impl Into<String>>) {
        self.set(key, Yaml::list(items.into_iter().map(Text::live)));
    }

    /// Writes a file beside `config.yaml`, and sets the key to its path.
    pub fn set_file(&mut self, key: &str, name: &str, permissions: &str, content: &[u8]) {
        let path = format!("{SETTINGS_DIR}/{name}");
        self.set(key, &path);
        self.add_file(File::from_bytes(path, content).root(permissions));
    }

    pub fn add_file(&mut self, file: File) {
        self.files.push(file);
    }

    pub fn set_component(&mut self, name: &str, component: &Component) {
        self.set_live_list(&format!("{name}-arg"), &component.extra_args);
        self.set(&format!("{name}-image"), &component.override_image);
        self.set_env_and_mounts(name, component);
    }

    pub fn set_env_and_mounts(&mut self, name: &str, component: &Component) {
        self.set_live_list(&format!("{name}-extra-env"), pairs(&component.extra_env, '='));
        self.set(&format!("{name}-extra-mount"), Yaml::list(pairs(&component.extra_mounts, ':')));
    }

    /// The files that it names, and the file itself.
    pub fn finish(self) -> (Vec<File>, File) {
        let content = Text::live(self.settings.render());
        (self.files, File::new(CONFIG_YAML, content).root("0640"))
    }
}

fn pairs(map: &BTreeMap<String, String>, separator: char) -> impl Iterator<Item = String> {
    map.iter().filter(|(key, _)| !key.is_empty()).map(move |(key, value)| format!("{key}{separator}{value}"))
}
