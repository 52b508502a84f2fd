//! The part of Butane that is translated, under Butane's names.

use Shape::{Bool, Integer, List, Object, Resource, Text};

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Bool,
    Integer,
    Text,
    List(&'static Shape),
    Object(Fields),
    /// An object of [`RESOURCE`] fields, or with `inline` in place of `source`.
    Resource,
}

pub(super) type Fields = &'static [(&'static str, Shape)];

const TEXTS: Shape = List(&Text);
const OWNER: Shape = Object(&[("id", Integer), ("name", Text)]);

pub(super) const CONFIG: Fields = &[
    ("variant", Text),
    ("version", Text),
    ("kernel_arguments", Object(&[("should_exist", TEXTS), ("should_not_exist", TEXTS)])),
    ("passwd", Object(&[("users", List(&USER)), ("groups", List(&GROUP))])),
    ("storage", STORAGE),
    ("systemd", Object(&[("units", List(&UNIT))])),
];

pub(super) const RESOURCE: Fields = &[
    ("source", Text),
    ("compression", Text),
    ("http_headers", List(&Object(&[("name", Text), ("value", Text)]))),
    ("verification", Object(&[("hash", Text)])),
];

const STORAGE: Shape = Object(&[
    ("directories", List(&DIRECTORY)),
    ("disks", List(&Object(&[("device", Text), ("partitions", List(&PARTITION)), ("wipe_table", Bool)]))),
    ("files", List(&FILE)),
    ("filesystems", List(&FILESYSTEM)),
    ("links", List(&LINK)),
]);

const FILE: Shape = Object(&[
    ("path", Text),
    ("overwrite", Bool),
    ("user", OWNER),
    ("group", OWNER),
    ("mode", Integer),
    ("contents", Resource),
    ("append", List(&Resource)),
]);

const DIRECTORY: Shape =
    Object(&[("path", Text), ("overwrite", Bool), ("user", OWNER), ("group", OWNER), ("mode", Integer)]);

const LINK: Shape = Object(&[
    ("path", Text),
    ("overwrite", Bool),
    ("user", OWNER),
    ("group", OWNER),
    ("target", Text),
    ("hard", Bool),
]);

const PARTITION: Shape = Object(&[
    ("label", Text),
    ("number", Integer),
    ("size_mib", Integer),
    ("start_mib", Integer),
    ("type_guid", Text),
    ("guid", Text),
    ("wipe_partition_entry", Bool),
    ("should_exist", Bool),
    ("resize", Bool),
]);

const FILESYSTEM: Shape = Object(&[
    ("device", Text),
    ("format", Text),
    ("path", Text),
    ("wipe_filesystem", Bool),
    ("label", Text),
    ("uuid", Text),
    ("options", TEXTS),
    ("mount_options", TEXTS),
    ("with_mount_unit", Bool),
]);

const UNIT: Shape = Object(&[
    ("name", Text),
    ("enabled", Bool),
    ("mask", Bool),
    ("contents", Text),
    ("dropins", List(&Object(&[("name", Text), ("contents", Text)]))),
]);

const USER: Shape = Object(&[
    ("name", Text),
    ("password_hash", Text),
    ("ssh_authorized_keys", TEXTS),
    ("uid", Integer),
    ("gecos", Text),
    ("home_dir", Text),
    ("no_create_home", Bool),
    ("primary_group", Text),
    ("groups", TEXTS),
    ("no_user_group", Bool),
    ("no_log_init", Bool),
    ("shell", Text),
    ("should_exist", Bool),
    ("system", Bool),
]);

const GROUP: Shape = Object(&[
    ("name", Text),
    ("gid", Integer),
    ("password_hash", Text),
    ("should_exist", Bool),
    ("system", Bool),
]);

/// Ignition's spelling of a field: `size_mib` is `sizeMiB`.
pub(super) fn ignition_name(name: &str) -> String {
    let mut words = name.split('_');
    let mut out = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = if word == "mib" { "MiB" } else { word }.chars();
        out.extend(letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters));
    }
    out
}
