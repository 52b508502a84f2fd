//! The systemd unit behind Butane's `with_mount_unit`.

use serde_json::{Value, json};

use super::{Error, items, text};

pub(super) fn unit(filesystem: &Value) -> Result<Value, Error> {
    let [device, path, format] = ["device", "path", "format"].map(|key| text(&filesystem[key]));
    let options = items(&filesystem["mountOptions"]).iter().map(text).collect::<Vec<_>>().join(",");
    let invalid = |problem| Err(Error::invalid(format!("the filesystem {device:?}"), problem));
    if format.is_empty() || (format != "swap" && path.is_empty()) {
        return invalid("needs a format and a path for with_mount_unit");
    }
    let breaks_a_line = |value: &str| value.contains(char::is_control) || value.ends_with('\\');
    if [device, path, &options].into_iter().any(breaks_a_line) {
        return invalid("has a value that a mount unit cannot hold");
    }

    let setting = |key: &str, value: &str| match value {
        "" => String::new(),
        _ => format!("{key}={}\n", value.replace('%', "%%")),
    };
    let source = setting("What", device) + &setting("Options", &options);
    let (name, contents) = if format == "swap" {
        (escape(device) + ".swap", format!("[Swap]\n{source}\n[Install]\nRequiredBy=swap.target\n"))
    } else {
        let fsck = format!("systemd-fsck@{}.service", escape(device));
        let target = setting("Where", path) + &setting("Type", format);
        let contents = format!(
            "[Unit]\nRequires={fsck}\nAfter={fsck}\n\n\
             [Mount]\n{source}{target}\n\
             [Install]\nRequiredBy=local-fs.target\n"
        );
        (escape(path) + ".mount", contents)
    };
    Ok(json!({"name": name, "enabled": true, "contents": contents}))
}

/// As `systemd-escape --path`.
fn escape(path: &str) -> String {
    let path = path.trim_matches('/');
    if path.is_empty() {
        return "-".into();
    }
    let escaped = path.bytes().enumerate().map(|(at, byte)| match byte {
        b'/' => "-".into(),
        b'.' if at > 0 => ".".into(),
        _ if byte.is_ascii_alphanumeric() || b":_".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    escaped.collect()
}
