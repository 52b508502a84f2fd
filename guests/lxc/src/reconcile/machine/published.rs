//! Whether a default image exists, so that a version without one is told at once.
//!
//! None means that the server could not be asked: it is down, or outside the plugin's grants. The
//! daemon may reach it all the same.

use std::collections::BTreeMap;

use capstan_sdk::Context;
use capstan_sdk::http::{Request, Response};
use serde::Deserialize;

use crate::daemon::escape;

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
                         application/vnd.docker.distribution.manifest.list.v2+json, \
                         application/vnd.docker.distribution.manifest.v2+json";

pub fn alias(cx: &mut Context, server: &str, alias: &str) -> Option<bool> {
    #[derive(Deserialize)]
    struct Stream {
        products: BTreeMap<String, Product>,
    }
    #[derive(Deserialize)]
    struct Product {
        #[serde(default)]
        aliases: String,
    }
    let url = format!("{}/streams/v1/images.json", server.trim_end_matches('/'));
    let stream: Stream = send(cx, Request::get(url)).filter(Response::is_success)?.json().ok()?;
    Some(
        stream.products.values().any(|product| product.aliases.split(',').any(|known| known.trim() == alias)),
    )
}

pub fn kind_image(cx: &mut Context, version: &str) -> Option<bool> {
    #[derive(Deserialize)]
    struct Login {
        token: String,
    }
    let url = "https://auth.docker.io/token?service=registry.docker.io&scope=repository:kindest/node:pull";
    let Login { token } = send(cx, Request::get(url))?.json().ok()?;
    let url = format!("https://registry-1.docker.io/v2/kindest/node/manifests/{}", escape(version));
    let request = Request::new("HEAD", url)
        .header("authorization", format!("Bearer {token}"))
        .header("accept", MANIFESTS);
    match send(cx, request)?.status {
        200 => Some(true),
        400 | 404 => Some(false),
        _ => None,
    }
}

fn send(cx: &mut Context, request: Request) -> Option<Response> {
    cx.send(&request.through_proxy()).ok()
}
