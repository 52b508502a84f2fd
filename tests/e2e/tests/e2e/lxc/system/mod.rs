//! Against a real LXD daemon.

mod bed;
mod busybox;
mod systemd;

use std::net::Ipv4Addr;

use capstan_testbed::lxd::{API_ADDRESS, Image, Lxd, Relay};

use super::*;

struct Real {
    site: Site,
    lxd: Lxd,
    _relay: Relay,
}

impl Real {
    async fn start(images: &[Image], settings: Value) -> Self {
        let lxd = Lxd::start().await;
        for image in images {
            lxd.import(*image).await;
        }
        let (relay, keys) = (lxd.forward(API_ADDRESS).await, lxd.identity());
        let identity = json!({
            "server": format!("https://127.0.0.1:{}", relay.port()),
            "server-crt": keys.server_certificate,
            "client-crt": keys.client_certificate,
            "client-key": keys.client_key,
        });
        Self { site: Site::with(identity, settings, |host| host).await, lxd, _relay: relay }
    }

    async fn names(&self) -> Vec<String> {
        let instances = self.lxd.instances().await;
        let mut names: Vec<_> =
            instances.iter().map(|instance| instance["name"].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    async fn config(&self, instance: &str, key: &str) -> String {
        self.lxd.lxc(&["config", "get", instance, key]).await.trim().into()
    }
}
