//! The files that both formats write.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use capstan_capi::Authority;
use capstan_user_data::{File, Text};

use super::{Error, Member};
use crate::api::{self, Encoding, Format};

pub fn authority_files(directory: &str, authority: &Authority) -> Vec<File> {
    let certificate = File::new(format!("{directory}/ca.crt"), &authority.certificate).root("0640");
    let key = |key: &String| File::new(format!("{directory}/ca.key"), key).root("0600");
    [certificate].into_iter().chain(authority.key.as_ref().map(|value| key(value.expose()))).collect()
}

/// The provider's own files, then those of the spec.
pub fn with_user_files(mut files: Vec<File>, member: &Member) -> Result<Vec<File>, Error> {
    let placeholder = "This file makes the directory for the success marker exist.\n";
    files.push(File::new("/run/cluster-api/placeholder", placeholder).root("0640"));

    let own = files.len();
    for (index, (file, referenced)) in member.spec.files.iter().zip(&member.file_contents).enumerate() {
        let referenced = referenced.as_ref().map(|value| value.expose().as_slice());
        let converted =
            check(file, &files[..own]).and_then(|()| match member.spec.format.unwrap_or_default() {
                Format::CloudConfig => for_cloud_init(file, referenced),
                Format::Bottlerocket => for_bootstrap_container(file, referenced),
            });
        files.push(converted.map_err(|problem| Error::File { index, problem })?);
    }
    Ok(files)
}

type Problem = &'static str;

fn check(file: &api::File, own: &[File]) -> Result<(), Problem> {
    if file.content.is_some() && file.content_from.is_some() {
        Err("has both content and contentFrom")
    } else if file
        .permissions
        .iter()
        .any(|mode| !u16::from_str_radix(mode, 8).is_ok_and(|mode| mode <= 0o7777))
    {
        Err("has permissions that are not an octal mode")
    } else if !file.append && own.iter().any(|own| own.path == file.path) {
        Err("would replace a file that the provider writes")
    } else {
        Ok(())
    }
}

fn for_cloud_init(file: &api::File, referenced: Option<&[u8]>) -> Result<File, Problem> {
    let inline = file.content.as_deref().unwrap_or_default();
    let (content, encoding) = match referenced {
        None => (Text::live(inline), file.encoding),
        Some(bytes) => match (str::from_utf8(bytes), file.encoding) {
            (Ok(text), encoding) => (Text::literal(text), encoding),
            (Err(_), None) => (STANDARD.encode(bytes).into(), Some(Encoding::Base64)),
            (Err(_), Some(Encoding::Gzip)) => (STANDARD.encode(bytes).into(), Some(Encoding::GzipBase64)),
            (Err(_), Some(_)) => return Err(NOT_BASE64),
        },
    };
    let encoding = encoding.map(|encoding| match encoding {
        Encoding::Base64 => "base64".into(),
        Encoding::Gzip => "gzip".into(),
        Encoding::GzipBase64 => "gzip+base64".into(),
    });
    let (path, owner, permissions) = (file.path.clone(), file.owner.clone(), file.permissions.clone());
    Ok(File { path, owner, permissions, encoding, append: file.append, content })
}

const NOT_BASE64: Problem = "has content that is not base64";

/// Bottlerocket's bootstrap container knows no encodings and no appending, and needs an owner.
fn for_bootstrap_container(file: &api::File, referenced: Option<&[u8]>) -> Result<File, Problem> {
    if file.append {
        return Err("sets append, which Bottlerocket does not support");
    }
    let mut bytes = referenced.unwrap_or(file.content.as_deref().unwrap_or_default().as_bytes()).to_vec();
    match file.encoding {
        None => {}
        Some(Encoding::Base64) => {
            bytes.retain(|byte| !byte.is_ascii_whitespace());
            bytes = STANDARD.decode(bytes).map_err(|_| NOT_BASE64)?;
        }
        Some(_) => return Err("has a gzip encoding, which Bottlerocket does not support"),
    }
    let text = String::from_utf8(bytes).map_err(|_| "is not text, which Bottlerocket does not support")?;
    let plain = File::new(&file.path, text).owner(file.owner.as_deref().unwrap_or("root:root"));
    Ok(File { permissions: file.permissions.clone(), ..plain })
}
