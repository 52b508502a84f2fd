//! Reads boot data back, whoever wrote it.

use serde_json::Value;

use crate::encoding::{from_base64, from_percent, gunzip};
use crate::yaml::{self, Map, Yaml};

/// A stored cloud-config or Ignition config. It may hold secrets, so it has no `Debug`.
pub struct Document(Format);

enum Format {
    CloudConfig(Map),
    Ignition(Value),
}

impl Document {
    /// Takes either format, compressed or not. Jinja is not evaluated.
    pub fn parse(data: &[u8]) -> Option<Self> {
        let unpacked = gunzip(data);
        let text = str::from_utf8(unpacked.as_deref().unwrap_or(data)).ok()?;
        if !text.trim_start().starts_with('{') {
            let Yaml::Map(map) = yaml::parse(text).ok()? else { return None };
            return Some(Self(Format::CloudConfig(map)));
        }
        let mut config: Value = serde_json::from_str(text).ok()?;
        if let Some(replacement) = resource(&config["ignition"]["config"]["replace"]) {
            config = serde_json::from_slice(&replacement).ok()?;
        }
        Some(Self(Format::Ignition(config)))
    }

    /// The text that is last written to this path. A cloud-config's `encoding` is not undone.
    pub fn file(&self, path: &str) -> Option<String> {
        match &self.0 {
            Format::CloudConfig(map) => {
                let Yaml::List(files) = map.get("write_files")? else { return None };
                let file = files.iter().rfind(|file| file.text_at("path") == Some(path))?;
                file.text_at("content").map(Into::into)
            }
            Format::Ignition(config) => {
                let file =
                    config["storage"]["files"].as_array()?.iter().rfind(|file| file["path"] == path)?;
                String::from_utf8(resource(&file["contents"])?).ok()
            }
        }
    }

    /// A cloud-config's `runcmd`.
    pub fn commands(&self) -> Vec<&str> {
        let Format::CloudConfig(map) = &self.0 else { return Vec::new() };
        match map.get("runcmd") {
            Some(Yaml::List(commands)) => commands.iter().filter_map(Yaml::as_str).collect(),
            command => command.and_then(Yaml::as_str).into_iter().collect(),
        }
    }
}

/// The bytes of an Ignition resource that is given as a data URL.
fn resource(resource: &Value) -> Option<Vec<u8>> {
    let (media_type, body) = resource["source"].as_str()?.strip_prefix("data:")?.split_once(',')?;
    let data = if media_type.ends_with(";base64") { from_base64(body) } else { from_percent(body) }?;
    if resource["compression"] == "gzip" { gunzip(&data) } else { Some(data) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::encoding::{base64, gzip};

    #[test]
    fn the_last_write_to_a_path_counts() {
        let text = b"write_files:\n- {path: /a, content: one}\n- {path: /a, content: two}\nruncmd: halt";
        let document = Document::parse(&gzip(text)).unwrap();
        assert_eq!((document.file("/a").as_deref(), document.file("/b")), (Some("two"), None));
        assert_eq!(document.commands(), ["halt"]);
    }

    #[test]
    fn every_kind_of_data_url_that_butane_writes_is_read() {
        let packed = |data: &[u8]| json!({"compression": "gzip", "source": format!("data:text/plain;base64,{}", base64(&gzip(data)))});
        for contents in [json!({"compression": "", "source": "data:,a%3A%20b%0A"}), packed(b"a: b\n")] {
            let config = json!({"storage": {"files": [{"path": "/a", "contents": contents}]}}).to_string();
            let wrapper = json!({"ignition": {"config": {"replace": packed(config.as_bytes())}}}).to_string();
            for data in [config, wrapper] {
                assert_eq!(Document::parse(data.as_bytes()).unwrap().file("/a").unwrap(), "a: b\n");
            }
        }
    }

    #[test]
    fn anything_else_is_no_document() {
        let bomb = gzip(&[b"a: ", &vec![b'a'; 9 << 20][..]].concat());
        for data in [&b""[..], b"word", b"{", b"\xff", b"\x1f\x8b\x08", &bomb] {
            assert!(Document::parse(data).is_none());
        }
    }
}
