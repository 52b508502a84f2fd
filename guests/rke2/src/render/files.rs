//! The files that a user asks for, and the servers' manifests.

use capstan_user_data::{File, Text};

use super::{Error, Reader};
use crate::api::{self, Encoding, KeyReference, Reference};

const MANIFEST_DIR: &str = "/var/lib/rancher/rke2/server/manifests";

pub(super) fn from_spec(
    files: &[api::File],
    namespace: &str,
    reader: &mut Reader,
) -> Result<Vec<File>, Error> {
    let optional = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let mut out = Vec::new();
    for (index, spec) in files.iter().enumerate() {
        let mut file = content(spec, &format!("files[{index}].contentFrom"), namespace, reader)?;
        // Binary content has just been put in base64, on top of any encoding that it had.
        let encoding = match (spec.encoding, &file.encoding) {
            (Some(Encoding::Gzip), Some(_)) => Some(Encoding::GzipBase64),
            (encoding, _) => encoding,
        };
        file.encoding = encoding.map(|encoding| encoding.as_str().into()).or(file.encoding);
        out.push(File { owner: optional(&spec.owner), permissions: optional(&spec.permissions), ..file });
    }
    Ok(out)
}

fn content(spec: &api::File, field: &str, namespace: &str, reader: &mut Reader) -> Result<File, Error> {
    let object = |source: &KeyReference| {
        Reference::new(if source.namespace.is_empty() { namespace } else { &source.namespace }, &source.name)
    };
    if let Some(source) = &spec.content_from.secret {
        let secret = reader.secret(field, &object(source))?;
        Ok(File::from_bytes(&spec.path, secret.bytes(&source.key)?))
    } else if let Some(source) = &spec.content_from.config_map {
        let map = reader.config_map(field, &object(source))?;
        match map.bytes(&source.key)? {
            [] => Err(map.needs(format!("a value for the key {:?}", source.key))),
            content => Ok(File::from_bytes(&spec.path, content)),
        }
    } else {
        Ok(File::new(&spec.path, Text::live(&spec.content)))
    }
}

pub(super) fn manifests(reference: &Reference, reader: &mut Reader) -> Result<Vec<File>, Error> {
    let Some(reference) = reference.if_set() else { return Ok(Vec::new()) };
    let map = reader.config_map("manifestsConfigMapReference", reference)?;
    Ok(map
        .iter()
        .map(|(name, content)| File::from_bytes(format!("{MANIFEST_DIR}/{name}"), content))
        .collect())
}
