//! A registry's challenge, and the request to its token service.

use std::collections::HashMap;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, Request};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::RemoteError;
use super::login::Login;

#[derive(Debug, PartialEq)]
pub enum Challenge {
    Basic,
    Bearer(TokenService),
}

#[derive(Debug, PartialEq)]
pub struct TokenService {
    realm: String,
    service: Option<String>,
}

impl Challenge {
    /// Bearer, if both are offered.
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let offers =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| Self::parse(value.to_str().ok()?));
        offers.max_by_key(|offer| matches!(offer, Self::Bearer(_)))
    }

    fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.split_once(' ').unwrap_or((header, ""));
        if scheme.eq_ignore_ascii_case("basic") {
            return Some(Self::Basic);
        }
        let mut parameters = HashMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let value;
            (value, rest) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            parameters.insert(name.trim_matches([' ', ',']).to_ascii_lowercase(), value.to_owned());
        }
        let service =
            TokenService { realm: parameters.remove("realm")?, service: parameters.remove("service") };
        scheme.eq_ignore_ascii_case("bearer").then_some(Self::Bearer(service))
    }
}

impl TokenService {
    /// The scope is ours and not the challenge's, so that a token opens no more than the task needs.
    pub fn request(
        &self,
        scope: &str,
        login: Option<&Login>,
        plain_http: bool,
    ) -> Result<Request<Bytes>, RemoteError> {
        let unusable =
            || RemoteError::Malformed("the registry's token service is not at an HTTPS URL".into());
        let is_safe = |url: &Url| url.scheme() == "https" || (plain_http && url.scheme() == "http");
        let mut url = Url::parse(&self.realm).ok().filter(is_safe).ok_or_else(unusable)?;
        let fields =
            self.service.iter().map(|service| ("service", service.as_str())).chain([("scope", scope)]);
        let request = if let Some(Login::Refresh(token)) = login {
            let grant = [("grant_type", "refresh_token"), ("client_id", "capstan"), ("refresh_token", token)];
            let form =
                form_urlencoded::Serializer::new(String::new()).extend_pairs(fields.chain(grant)).finish();
            Request::post(url.as_str())
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.into())
        } else {
            url.query_pairs_mut().extend_pairs(fields);
            let request = Request::get(url.as_str());
            match login {
                Some(Login::Basic(pair)) => request.header(AUTHORIZATION, format!("Basic {pair}")),
                _ => request,
            }
            .body(Bytes::new())
        };
        request.map_err(|_| unusable())
    }
}

pub fn token_in(answer: &[u8]) -> Result<String, RemoteError> {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let token =
        ["token", "access_token"].iter().find_map(|name| answer[name].as_str().filter(|it| !it.is_empty()));
    token.map(str::to_owned).ok_or_else(|| RemoteError::Malformed("the token service gave no token".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_with_commas_in_its_values() {
        let header = r#"bearer scope="repository:a:pull,push", Realm="https://a.io/token?x=1",service=a.io"#;
        let Some(Challenge::Bearer(service)) = Challenge::parse(header) else { panic!("not read") };
        let request = service.request("repository:a:pull", None, false).unwrap();
        assert_eq!(request.uri(), "https://a.io/token?x=1&service=a.io&scope=repository%3Aa%3Apull");
        assert_eq!(Challenge::parse(r#"Basic realm="x""#), Some(Challenge::Basic));
        assert_eq!(Challenge::parse(r#"Bearer realm="unclosed"#), None);
    }

    #[test]
    fn an_https_registry_cannot_send_a_login_over_http() {
        let service = TokenService { realm: "http://a.io/token".into(), service: None };
        let login = Login::Basic("YTpi".into());
        assert!(service.request("scope", Some(&login), false).is_err());
        assert_eq!(
            service.request("scope", Some(&login), true).unwrap().headers()[AUTHORIZATION],
            "Basic YTpi"
        );
    }
}
