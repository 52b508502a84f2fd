//! A kubeconfig from a Secret. It is data: it can name a server and hold credentials, and no more.
//!
//! No error here quotes it. Each finishes the sentence "the kubeconfig ...".

use std::net::IpAddr;
use std::sync::Arc;

use http::header::USER_AGENT;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use crate::access::Reach;
use crate::cluster::api::{self, WORKLOAD_TIMEOUT};
use crate::model::Failure;
use crate::outbound::dial;

const LARGEST: usize = 256 << 10;

pub(super) struct Kubeconfig {
    config: kube::Config,
    pub server: Server,
}

#[derive(Clone)]
pub(super) struct Server {
    host: Arc<str>,
    port: u16,
}

impl Server {
    fn of(url: &http::Uri) -> Option<Self> {
        let usual_port = match url.scheme_str()? {
            "https" => 443,
            "http" => 80,
            _ => return None,
        };
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@'))?;
        let host = Some(authority.host().trim_matches(['[', ']'])).filter(|host| !host.is_empty())?;
        // A port that is out of range must not pass for an absent one.
        let port = if authority.as_str() == authority.host() { usual_port } else { authority.port_u16()? };
        url.query().is_none().then(|| Self { host: host.into(), port })
    }

    pub fn is_address(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }

    /// What a name resolves to is checked at each connection.
    pub fn check(&self, reach: &Reach) -> Result<(), Failure> {
        match self.host.parse() {
            Ok(address) => reach.check(&self.host, address, self.port),
            Err(_) => reach.check_name(&self.host, Some(self.port)),
        }
    }
}

impl Kubeconfig {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > LARGEST {
            return Err(format!("is over {LARGEST} bytes"));
        }
        let parsed =
            str::from_utf8(bytes).ok().and_then(|text| kube::config::Kubeconfig::from_yaml(text).ok());
        let mut file = parsed.ok_or("cannot be parsed")?;
        if let Some(field) = active_field(&mut file) {
            return Err(format!("has {field}, which is not allowed: it must hold its credentials as data"));
        }
        if let [only] = &file.contexts[..] {
            file.current_context.take_if(|name| name.is_empty());
            file.current_context.get_or_insert_with(|| only.name.clone());
        }
        let config = kube::Config::try_from(file).map_err(|error| {
            use kube::config::KubeconfigError::*;
            match error {
                CurrentContextNotSet | LoadContext(_) => "has no current context",
                LoadClusterOfContext(_) | MissingClusterUrl | ParseClusterUrl(_) => "names no valid server",
                _ => "has an unreadable certificate authority",
            }
        })?;
        let server = Server::of(&config.cluster_url)
            .ok_or("names a server that is not an http or https URL without a user or query")?;
        Ok(Self { config, server })
    }

    /// It connects to this server only, directly, and where `reach` allows.
    pub fn client(&self, reach: Reach) -> Result<kube::Client, String> {
        let mut config = self.config.clone();
        config.headers.push((USER_AGENT, http::HeaderValue::from_static(api::USER_AGENT)));
        let server = self.server.clone();
        let dialer = tower::service_fn(move |_: http::Uri| {
            let (Server { host, port }, reach) = (server.clone(), reach.clone());
            async move {
                let stream =
                    tokio::time::timeout(WORKLOAD_TIMEOUT, dial::connect(&host, port, &reach)).await??;
                Ok::<_, BoxError>(TokioIo::new(stream))
            }
        });
        let tls = config
            .rustls_https_connector_with_connector(dialer)
            .or(Err("has a certificate, key or server name that cannot be used"))?;
        let unusable = "has a user that cannot be sent as a header";
        api::can_send_token(&config).then_some(()).ok_or(unusable)?;
        let pool =
            legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build::<_, Body>(tls);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().or(Err(unusable))?)
            .layer(config.extra_headers_layer().or(Err(unusable))?)
            .map_err(BoxError::from)
            .service(pool);
        Ok(kube::Client::new(service, "default"))
    }
}

/// The first field, in any entry, that would have the host run a program, read a file or go by a
/// proxy. Empty ones are removed.
fn active_field(file: &mut kube::config::Kubeconfig) -> Option<&'static str> {
    let is_set = |field: &mut Option<String>| field.take().is_some_and(|text| !text.is_empty());
    let clusters = file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()).flat_map(|cluster| {
        [
            ("proxy-url", is_set(&mut cluster.proxy_url)),
            ("certificate-authority", is_set(&mut cluster.certificate_authority)),
        ]
    });
    let users = file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()).flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", is_set(&mut user.token_file)),
            ("client-certificate", is_set(&mut user.client_certificate)),
            ("client-key", is_set(&mut user.client_key)),
        ]
    });
    let found = clusters.chain(users).find(|(_, is_set)| *is_set);
    found.map(|(field, _)| field)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(server: &str, token: &str) -> Result<Kubeconfig, String> {
        let file = json!({
            "clusters": [{"name": "c", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "u", "user": {"token": token, "tokenFile": ""}}],
            "contexts": [{"name": "only", "context": {"cluster": "c", "user": "u"}}],
        });
        Kubeconfig::parse(file.to_string().as_bytes())
    }

    #[test]
    fn the_server_is_a_host_and_a_port_and_nothing_doubtful() {
        let server = |url| parse(url, "t").ok().map(|it| format!("{} {}", it.server.host, it.server.port));
        assert_eq!(server("https://api.example.com/k8s/c-1").as_deref(), Some("api.example.com 443"));
        assert_eq!(server("https://[2001:db8::1]:6443").as_deref(), Some("2001:db8::1 6443"));
        for url in
            ["", "example.com", "ftp://a", "https://u:p@a", "https://a:99999", "https://a/?x=1", "https://:1"]
        {
            assert_eq!(server(url), None, "{url}");
        }
    }

    #[tokio::test]
    async fn a_token_that_is_no_header_is_an_error_that_does_not_quote_it() {
        let client = |token| parse("https://a", token)?.client(Reach::anywhere()).map(drop);
        assert_eq!(client("fine"), Ok(()));
        assert!(!client("hunter2\nX: y").unwrap_err().contains("hunter2"));
    }
}
