//! Gets downloads onto a host. They never enter the plugin, and the host needs no internet.

use capstan_sdk::http::Request;
use capstan_sdk::{Context, Error, code, ssh};

use super::Session;
use crate::render::{Artifact, Sum};
use crate::stop::{Stop, Work};

const MAX_SUMS_SIZE: usize = 256 << 10;

impl Session {
    /// Sends all the files that the host lacks, side by side. It is `Ok` once they are there.
    pub fn stage(&self, cx: &mut Context, files: &[Artifact]) -> Work {
        let mut under_way = Vec::new();
        for file in files.iter().filter(|file| !self.survey.files.contains(&file.staged_name())) {
            if !self.send(cx, file)? {
                under_way.push(format!("{} {}", file.id, file.version));
            }
        }
        if under_way.is_empty() { Ok(()) } else { Err(Stop::Sending(under_way.join(", "))) }
    }

    fn send(&self, cx: &mut Context, file: &Artifact) -> Work<bool> {
        let (name, sha256) = (file.staged_name(), sha256(cx, file)?);
        let arguments = [name.as_str(), &file.id, &sha256];
        if self.survey.has(&file.id)
            && self.call(cx, include_str!("reuse.sh"), &arguments, Vec::new())?.is_success()
        {
            return Ok(true);
        }
        let place = ssh::File::new(format!("{}/files/{name}", self.folder), 0o600).sudo();
        let progress = cx.put_download(&self.machine, &ssh::Download::new(&file.url, sha256), &place);
        let progress = progress.map_err(|error| match error.code() {
            code::CHECKSUM => failed(error, format!("{} {} has the wrong checksum", file.id, file.version)),
            _ => failed(error, format!("cannot get {} {} to the host", file.id, file.version)),
        });
        Ok(progress?.done)
    }
}

fn sha256(cx: &mut Context, Artifact { id, version, sum, .. }: &Artifact) -> Work<String> {
    let (urls, names) = match sum {
        Sum::Given(value) => return Ok(value.clone()),
        Sum::Published { urls, names } => (urls, names),
    };
    let advice = format!("no SHA-256 is known for {id} {version} (give one in component.overrides)");
    for url in urls {
        let request = Request::get(url).through_proxy().max_bytes(MAX_SUMS_SIZE);
        let response = cx.send(&request).map_err(|error| failed(error, advice.clone()))?;
        let listing = response.is_success().then(|| String::from_utf8_lossy(&response.body));
        if let Some(sum) = listing.and_then(|listing| Sum::find(&listing, names)) {
            return Ok(sum);
        }
    }
    Err(Stop::Failed(advice))
}

fn failed(error: Error, what: String) -> Stop {
    match error.code() {
        code::SUSPENDED => error.into(),
        _ => Stop::Failed(format!("{what}: {error}")),
    }
}
