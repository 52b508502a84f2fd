//! Finds what Ignition would refuse at boot, where nobody sees the reason.

use std::collections::BTreeSet;

use serde_json::Value;

use super::merge::{NODE_LISTS, identity};
use super::{Finding, items, text};
use crate::encoding::from_base64;

const UNIT_TYPES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];
/// Each filesystem format and its longest label.
const FORMATS: [(&str, usize); 6] =
    [("ext4", 16), ("btrfs", 256), ("xfs", 12), ("swap", 15), ("vfat", 11), ("none", usize::MAX)];
/// The partitions that a CoreOS boot disk already has.
const RESERVED_PARTITIONS: [(&str, u64); 5] =
    [("BIOS-BOOT", 1), ("PowerPC-PReP-boot", 1), ("EFI-SYSTEM", 2), ("boot", 3), ("root", 4)];
const SMALLEST_ROOT_MIB: u64 = 8192;

#[derive(Default)]
pub(super) struct Report {
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The entry that is being checked.
    place: String,
}

pub(super) fn config(config: &Value) -> Report {
    let mut report = Report::default();
    let (storage, units) = (&config["storage"], &config["systemd"]["units"]);
    let unit_paths: BTreeSet<String> = items(units).iter().flat_map(unit_paths).collect();

    report.each(storage, &NODE_LISTS, |report, node| {
        report.node(node, storage);
        report.refuse(unit_paths.contains(text(&node["path"])), "is also written by a systemd unit");
    });
    report.each(storage, &["files"], Report::file);
    report.each(storage, &["links"], |report, link| report.link(link, storage));
    report.each(storage, &["disks"], Report::disk);
    report.each(storage, &["filesystems"], |report, filesystem| report.filesystem(filesystem, storage));
    report.each(&config["systemd"], &["units"], Report::unit);
    report.each(&config["passwd"], &["groups"], Report::named);
    report.each(&config["passwd"], &["users"], |report, user| {
        report.named(user);
        report.refuse(repeats(items(&user["groups"])), "lists a group twice");
        report.refuse(repeats(items(&user["sshAuthorizedKeys"])), "lists an SSH key twice");
    });
    report.each(&config["kernelArguments"], &["shouldExist", "shouldNotExist"], |_, _| {});
    report
}

impl Report {
    /// Checks each entry of these lists, and that no two of them are the same thing.
    fn each(&mut self, parent: &Value, lists: &[&str], check: impl Fn(&mut Self, &Value)) {
        let mut seen = BTreeSet::new();
        for list in lists {
            for entry in items(&parent[list]) {
                let id = identity(list, entry).map(Value::to_string).unwrap_or_default();
                self.place = format!("{id} in {list}");
                self.refuse(!seen.insert(id), "is listed twice");
                check(self, entry);
            }
        }
    }

    fn refuse(&mut self, when: bool, problem: &'static str) {
        self.errors.extend(when.then(|| Finding { place: self.place.clone(), problem }));
    }

    fn warn(&mut self, when: bool, problem: &'static str) {
        self.warnings.extend(when.then(|| Finding { place: self.place.clone(), problem }));
    }

    fn named(&mut self, entry: &Value) {
        self.refuse(text(&entry["name"]).is_empty(), "needs a name");
    }

    fn node(&mut self, node: &Value, storage: &Value) {
        let path = text(&node["path"]);
        self.refuse(!is_clean_path(path), "needs an absolute path without ., .. or extra slashes");
        let below =
            |link: &Value| path.strip_prefix(text(&link["path"])).is_some_and(|rest| rest.starts_with('/'));
        self.refuse(items(&storage["links"]).iter().any(below), "is below a link in the same config");
        let ambiguous = |owner: &Value| !owner["id"].is_null() && !text(&owner["name"]).is_empty();
        self.refuse(
            ambiguous(&node["user"]) || ambiguous(&node["group"]),
            "has an owner with both id and name",
        );
        if let Some(mode) = node["mode"].as_u64() {
            self.refuse(mode > 0o7777, "has a mode above 07777");
            self.warn(looks_decimal(mode), "has a mode that seems to lack its leading 0");
            self.warn(mode > 0o777, "has setuid, setgid or sticky bits, which Ignition 3.3 ignores");
        }
    }

    fn file(&mut self, file: &Value) {
        self.refuse(
            file["overwrite"] == true && file["contents"]["source"].is_null(),
            "overwrites with nothing",
        );
        for resource in items(&file["append"]).iter().chain([&file["contents"]]) {
            self.resource(resource);
        }
    }

    fn resource(&mut self, resource: &Value) {
        let source = text(&resource["source"]);
        let scheme =
            source.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).unwrap_or_default();
        let is_http = ["http", "https"].contains(&scheme.as_str());
        let is_valid = match scheme.as_str() {
            "data" => is_data_url(source),
            "http" | "https" | "tftp" | "s3" | "gs" => !source.contains(char::is_control),
            _ => source.is_empty(),
        };
        self.refuse(!is_valid, "needs a valid http, https, tftp, s3, gs or data URL as its source");
        self.refuse(
            !["", "gzip"].contains(&text(&resource["compression"])),
            "has a compression other than gzip",
        );
        if let Some(hash) = resource["verification"]["hash"].as_str() {
            let well_formed = hash.split_once('-').is_some_and(|(function, sum)| {
                matches!((function, sum.len()), ("sha256", 64) | ("sha512", 128)) && is_hex(sum)
            });
            self.refuse(!well_formed, "needs a hash of the form sha256-HEX or sha512-HEX");
            self.refuse(source.is_empty(), "has a hash and no source");
        }
        let headers = items(&resource["httpHeaders"]);
        self.refuse(!headers.is_empty() && !is_http, "has HTTP headers and no HTTP source");
        let is_empty = |header: &Value| text(&header["name"]).is_empty() || header["value"] == "";
        self.refuse(headers.iter().any(is_empty), "has an empty HTTP header");
        self.refuse(repeats(headers.iter().map(|header| &header["name"])), "lists an HTTP header twice");
    }

    fn link(&mut self, link: &Value, storage: &Value) {
        self.refuse(text(&link["target"]).is_empty(), "needs a target");
        if link["hard"] == true {
            let to_directory = items(&storage["directories"]).iter().any(|dir| dir["path"] == link["target"]);
            self.refuse(to_directory, "is a hard link to a directory");
            self.warn(!link["user"].is_null() || !link["group"].is_null(), "is a hard link with an owner");
        }
    }

    fn disk(&mut self, disk: &Value) {
        self.refuse(!is_clean_path(text(&disk["device"])), "needs an absolute path as its device");
        let partitions = items(&disk["partitions"]);
        self.refuse(repeats(partitions.iter().filter_map(|p| p.get("label"))), "uses a label twice");
        let deletes = partitions.iter().any(|partition| partition["shouldExist"] == false);
        let unnumbered = partitions.iter().any(|partition| partition["number"].is_null());
        self.refuse(deletes && unnumbered, "deletes a partition, so all of them need numbers");

        let extent = |partition: &Value| {
            let start = partition["startMiB"].as_u64().filter(|start| *start > 0)?;
            Some((start, start + partition["sizeMiB"].as_u64()?.max(1)))
        };
        let mut extents: Vec<_> = partitions.iter().filter_map(extent).collect();
        extents.sort_unstable();
        self.refuse(extents.windows(2).any(|pair| pair[1].0 < pair[0].1), "has partitions that overlap");
        self.each(disk, &["partitions"], |report, partition| report.partition(partition, disk));
    }

    fn partition(&mut self, partition: &Value, disk: &Value) {
        let (label, number) = (text(&partition["label"]), partition["number"].as_u64());
        self.refuse(number.is_none() && partition["label"].is_null(), "needs a number or a label");
        self.refuse(label.len() > 36 || label.contains(':'), "needs a label of up to 36 bytes with no colon");
        let guids = [&partition["guid"], &partition["typeGuid"]].map(text);
        self.refuse(guids.iter().any(|guid| !guid.is_empty() && !is_guid(guid)), "has a malformed GUID");
        let described = ["label", "guid", "typeGuid", "startMiB", "sizeMiB"].map(|key| partition.get(key));
        let deleted = partition["shouldExist"] == false;
        self.refuse(deleted && described.iter().any(Option::is_some), "is both deleted and described");

        let misplaced = RESERVED_PARTITIONS.iter().any(|(name, at)| *name == label && number != Some(*at));
        self.warn(misplaced && disk["wipeTable"] != true, "has a boot disk's label under another number");
        if label == "root" {
            let mib = |value: &Value| value.as_u64().unwrap_or(0);
            let size = mib(&partition["sizeMiB"]);
            let crowds = |other: &Value| other != partition && mib(&other["startMiB"]) == 0;
            self.warn((1..SMALLEST_ROOT_MIB).contains(&size), "is a root partition below 8 GiB");
            self.warn(size == 0 && items(&disk["partitions"]).iter().any(crowds), "has no room to grow");
        }
    }

    fn filesystem(&mut self, filesystem: &Value, storage: &Value) {
        let [device, path, format, label] =
            ["device", "path", "format", "label"].map(|key| text(&filesystem[key]));
        let paths_are_clean = is_clean_path(device) && (path.is_empty() || is_clean_path(path));
        self.refuse(!paths_are_clean, "needs absolute paths without ., .. or extra slashes");
        let wipes = filesystem["wipeFilesystem"] == true;
        if let Some((_, longest)) = FORMATS.iter().find(|(name, _)| *name == format) {
            self.refuse(label.len() > *longest, "has a label that is too long for its format");
        } else {
            let described =
                [format, path, label, text(&filesystem["uuid"])].iter().any(|text| !text.is_empty())
                    || ["options", "mountOptions"].iter().any(|key| !items(&filesystem[key]).is_empty());
            self.refuse(described || wipes, "needs the format ext4, btrfs, xfs, vfat, swap or none");
        }
        for disk in items(&storage["disks"]).iter().filter(|disk| disk["device"] == device) {
            self.warn(!items(&disk["partitions"]).is_empty(), "would overwrite the partitions of its disk");
            self.warn(disk["wipeTable"] == true && !wipes, "is wiped along with its disk's table");
        }
    }

    fn unit(&mut self, unit: &Value) {
        let has_type = text(&unit["name"]).rsplit_once('.').is_some_and(|(_, end)| UNIT_TYPES.contains(&end));
        self.refuse(!has_type, "needs a name that ends in a unit type, such as .service");
        let contents = text(&unit["contents"]);
        self.refuse(!is_unit_file(contents), "is not a well-formed unit file");
        let installable = contents.is_empty() || contents.lines().any(|line| line.trim() == "[Install]");
        self.warn(unit["enabled"] == true && !installable, "is enabled, but has no [Install] section");
        self.each(unit, &["dropins"], |report, dropin| {
            report.refuse(!text(&dropin["name"]).ends_with(".conf"), "needs a name that ends in .conf");
            report.refuse(!is_unit_file(text(&dropin["contents"])), "is not a well-formed unit file");
        });
    }
}

fn unit_paths(unit: &Value) -> Vec<String> {
    let path = format!("/etc/systemd/system/{}", text(&unit["name"]));
    let is_written = |entry: &&Value| !text(&entry["contents"]).is_empty();
    let dropins = items(&unit["dropins"]).iter().filter(is_written);
    let mut paths: Vec<_> = dropins.map(|dropin| format!("{path}.d/{}", text(&dropin["name"]))).collect();
    paths.extend(is_written(&unit).then_some(path));
    paths
}

/// From the first section on, a line is a section, a comment, a setting or the rest of one.
fn is_unit_file(contents: &str) -> bool {
    const LONGEST_LINE: usize = 2047;
    let mut continued = false;
    let mut lines = contents.lines().map(str::trim).skip_while(|line| !line.starts_with('['));
    lines.all(|line| {
        let is_section = line.starts_with('[') && line.ends_with(']');
        let is_setting = !line.starts_with('[') && line.contains('=');
        let is_valid =
            continued || line.is_empty() || line.starts_with(['#', ';']) || is_section || is_setting;
        continued = line.ends_with('\\');
        is_valid && line.len() <= LONGEST_LINE
    })
}

fn is_data_url(url: &str) -> bool {
    match url.split_once(',') {
        Some((head, data)) if head.ends_with(";base64") => {
            from_base64(data).is_some() && !data.contains([' ', '\n'])
        }
        Some((_, data)) => {
            data.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>#\"{}|\\^[]`".contains(&byte))
                && data.split('%').skip(1).all(|rest| rest.get(..2).is_some_and(is_hex))
        }
        None => false,
    }
}

fn is_clean_path(path: &str) -> bool {
    let is_name = |part| !["", ".", ".."].contains(&part);
    path == "/" || path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

/// True for a mode such as 644, which makes sense only if its decimal digits are read as octal.
fn looks_decimal(mode: u64) -> bool {
    !is_usual_mode(mode) && u64::from_str_radix(&mode.to_string(), 8).is_ok_and(is_usual_mode)
}

/// Whoever has any access can read, and nobody has more than the group or the owner before them.
pub(super) fn is_usual_mode(mode: u64) -> bool {
    let [user, group, other] = [mode >> 6, (mode >> 3) & 7, mode & 7];
    let readable = |bits: u64| bits == 0 || bits & 4 != 0;
    (4..=7).contains(&user) && readable(group) && readable(other) && group & !user == 0 && other & !group == 0
}

fn repeats<'a>(values: impl IntoIterator<Item = &'a Value>) -> bool {
    let mut seen = BTreeSet::new();
    values.into_iter().any(|value| !seen.insert(text(value)))
}
