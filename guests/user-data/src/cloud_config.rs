//! The cloud-config model.

use crate::Text;
use crate::encoding::base64;
use crate::yaml::{Map, Yaml};

const HEADER: &str = "## template: jinja\n#cloud-config\n";

/// A cloud-config document. Jinja is evaluated only in the [`Text`] values that are live; every
/// `String` is literal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CloudConfig {
    pub write_files: Vec<File>,
    pub runcmd: Commands,
    pub ntp: Option<Ntp>,
    pub users: Vec<User>,
    /// Further top-level keys. One that a field above also sets is left out.
    pub extra: Map,
}

impl CloudConfig {
    pub fn render(&self) -> String {
        let mut document = Map::default();
        document.insert_nonempty("write_files", Yaml::list(self.write_files.iter().map(File::to_map)));
        document.insert_nonempty("runcmd", self.runcmd.to_yaml());
        document.insert_some("ntp", self.ntp.as_ref().map(Ntp::to_map));
        document.insert_nonempty("users", Yaml::list(self.users.iter().map(User::to_map)));
        for (key, value) in self.extra.clone() {
            if document.get(&key).is_none() {
                document.insert(key, value);
            }
        }
        format!("{HEADER}{}", document.render())
    }
}

/// An entry of `write_files`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct File {
    pub path: String,
    /// `user` or `user:group`.
    pub owner: Option<String>,
    /// Octal, such as `0640`.
    pub permissions: Option<String>,
    /// How `content` is already encoded: `base64`, `gzip` or `gzip+base64`.
    pub encoding: Option<String>,
    pub append: bool,
    pub content: Text,
}

impl File {
    /// A file with the machine's default owner and mode.
    pub fn new(path: impl Into<String>, content: impl Into<Text>) -> Self {
        Self { path: path.into(), content: content.into(), ..Self::default() }
    }

    /// A file of [literal](Text::Literal) data, in base64 if it is not text.
    pub fn from_bytes(path: impl Into<String>, data: &[u8]) -> Self {
        match str::from_utf8(data) {
            Ok(text) => Self::new(path, text),
            Err(_) => Self { encoding: Some("base64".into()), ..Self::new(path, base64(data)) },
        }
    }

    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    pub fn permissions(self, permissions: impl Into<String>) -> Self {
        Self { permissions: Some(permissions.into()), ..self }
    }

    /// Owned by `root:root`, with these permissions.
    pub fn root(self, permissions: impl Into<String>) -> Self {
        self.owner("root:root").permissions(permissions)
    }

    fn to_map(&self) -> Map {
        let mut map = Map::default();
        map.insert("path", &self.path);
        map.insert_some("owner", self.owner.as_ref());
        map.insert_some("permissions", self.permissions.as_ref());
        map.insert_some("encoding", self.encoding.as_ref());
        map.insert_nonempty("append", self.append);
        map.insert("content", self.content.clone());
        map
    }
}

/// The value of `runcmd`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commands {
    /// Lines of one shell script.
    List(Vec<Text>),
    /// A single string, as Bottlerocket's bootstrap container expects. cloud-init does not.
    One(Text),
}

impl Commands {
    /// Adds a command at the end. A single string becomes the first of a list.
    pub fn push(&mut self, command: impl Into<Text>) {
        match self {
            Self::List(commands) => commands.push(command.into()),
            Self::One(first) => *self = Self::List(vec![std::mem::take(first), command.into()]),
        }
    }

    fn to_yaml(&self) -> Yaml {
        match self {
            Self::List(commands) => Yaml::list(commands.iter().cloned()),
            Self::One(command) => command.clone().into(),
        }
    }
}

impl Default for Commands {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl<T: Into<Text>> Extend<T> for Commands {
    fn extend<I: IntoIterator<Item = T>>(&mut self, commands: I) {
        commands.into_iter().for_each(|command| self.push(command));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ntp {
    pub enabled: Option<bool>,
    pub servers: Vec<String>,
}

impl Ntp {
    fn to_map(&self) -> Map {
        let mut map = Map::default();
        map.insert_some("enabled", self.enabled);
        // Null and not absent, as the Go providers write it. cloud-init then uses its own pools.
        map.insert("servers", if self.servers.is_empty() { Yaml::Null } else { Yaml::list(&self.servers) });
        map
    }
}

/// An entry of `users`. The fields have cloud-init's names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub passwd: Option<String>,
    pub gecos: Option<String>,
    /// Separated by commas.
    pub groups: Option<String>,
    pub homedir: Option<String>,
    pub inactive: Option<bool>,
    pub lock_passwd: Option<bool>,
    pub shell: Option<String>,
    pub primary_group: Option<String>,
    /// A sudoers rule, or the word `false` for none.
    pub sudo: Option<String>,
    pub ssh_authorized_keys: Vec<String>,
}

impl User {
    fn to_map(&self) -> Map {
        let mut map = Map::default();
        map.insert("name", &self.name);
        map.insert_some("passwd", self.passwd.as_ref());
        map.insert_some("gecos", self.gecos.as_ref());
        map.insert_some("groups", self.groups.as_ref());
        map.insert_some("homedir", self.homedir.as_ref());
        map.insert_some("inactive", self.inactive);
        map.insert_some("lock_passwd", self.lock_passwd);
        map.insert_some("shell", self.shell.as_ref());
        map.insert_some("primary_group", self.primary_group.as_ref());
        // As text, the word would be written to sudoers as a rule, and break it.
        let sudo =
            |rule: &String| if rule.eq_ignore_ascii_case("false") { false.into() } else { Yaml::from(rule) };
        map.insert_some("sudo", self.sudo.as_ref().map(sudo));
        map.insert_nonempty("ssh_authorized_keys", Yaml::list(&self.ssh_authorized_keys));
        map
    }
}
