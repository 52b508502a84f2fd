//! A plugin as one file: on a web server, and perhaps compressed.

use std::io::Read;

use bytes::Bytes;
use bytesize::ByteSize;
use flate2::read::MultiGzDecoder;
use url::Url;

use super::RemoteError;
use super::digest::Digest;
use super::registry::FOR_A_PLUGIN;
use crate::access::Reach;
use crate::outbound::{Fetch, Fetcher};

/// `sha256` is of the file as it is served. Errors leave out the URL's query, which may hold a token.
pub async fn get(
    fetcher: &Fetcher,
    url: &str,
    sha256: &str,
    ca: Option<&[u8]>,
    reach: &Reach,
    most: ByteSize,
) -> Result<Vec<u8>, RemoteError> {
    let invalid = |why: &str| RemoteError::Invalid(why.to_owned());
    let digest = Digest::parse(sha256).or_else(|| Digest::from_hex(sha256));
    let digest = digest.ok_or_else(|| invalid("sha256 is not 64 hexadecimal digits"))?;
    let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
    let url = url.ok_or_else(|| invalid("the URL is not an https:// URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid("the URL holds a login; use a registry and a pull Secret"));
    }
    let request = http::Request::get(url.as_str()).body(Bytes::new());
    let request = request.map_err(|error| invalid(&format!("the URL cannot be requested: {error}")))?;
    let what = url.path();
    let fetch = Fetch { request, reach, ca, timeout: FOR_A_PLUGIN, max_bytes: most.as_u64() };
    let response =
        fetcher.fetch(fetch).await.map_err(|failure| RemoteError::of_request(failure, what, most))?;
    if !response.status().is_success() {
        let (server, what) = (url.authority().to_owned(), what.to_owned());
        return Err(RemoteError::Answer { server, what, status: response.status(), detail: String::new() });
    }
    digest.check(what, response.body())?;
    Ok(response.into_body().into())
}

/// Gunzips what is gzip, and stops at the limit however small the input is.
pub fn unpack(bytes: Vec<u8>, most: ByteSize) -> Result<Vec<u8>, RemoteError> {
    let mut plain = Vec::new();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        MultiGzDecoder::new(&bytes[..])
            .take(most.as_u64().saturating_add(1))
            .read_to_end(&mut plain)
            .map_err(|error| RemoteError::Malformed(format!("it is damaged gzip: {error}")))?;
    } else {
        plain = bytes;
    }
    if plain.len() as u64 > most.as_u64() {
        return Err(RemoteError::TooLarge { what: "the plugin".into(), most });
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_is_unpacked_up_to_the_limit_and_not_a_byte_further() {
        let (plain, mut packed) = (vec![7; 4096], Vec::new());
        flate2::read::GzEncoder::new(&plain[..], Default::default()).read_to_end(&mut packed).unwrap();
        for bytes in [&plain, &packed] {
            assert_eq!(unpack(bytes.clone(), ByteSize(4096)).unwrap(), plain);
            assert!(matches!(unpack(bytes.clone(), ByteSize(4095)), Err(RemoteError::TooLarge { .. })));
        }
        packed.pop();
        assert!(unpack(packed, ByteSize(4096)).unwrap_err().to_string().contains("damaged gzip"));
    }
}
