//! Downloads, their cache, and their way to a machine.

use std::fs;
use std::path::{Path, PathBuf};

use capstan_testbed::Party;

use super::commands::mode;
use super::web::file;
use super::*;

fn source(web: &Web, size: usize) -> Value {
    json!({"url": web.url(&format!("/file/{size}")), "sha256": sha256(&file(size))})
}

fn download(source: Value) -> Value {
    step("download", [source])
}

pub fn put_download(web: &Web, size: usize, machine: &Value, path: &Path, more: Value) -> Value {
    let destination = with(json!({"machine": machine, "path": path, "mode": 0o755}), more);
    step("put-download", [with(source(web, size), destination)])
}

fn cached_sizes(site: &Site) -> Vec<u64> {
    fn files(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
    }
    let mut cached = files(&site.host.data_dir());
    cached.retain(|path| path.parent().unwrap().ends_with("downloads"));
    let mut sizes: Vec<_> = cached.iter().filter_map(|path| Some(path.metadata().ok()?.len())).collect();
    sizes.sort_unstable();
    sizes
}

#[tokio::test]
async fn a_download_is_fetched_once_reaches_machines_whole_and_is_not_sent_twice() {
    // More than the plugin could have read itself.
    let (size, limits) = (3 << 20, json!({"limits": {"readSize": "1Mi"}}));
    let (site, web, machine) =
        (Site::with(limits, |host| host).await, Web::start().await, Machine::start().await);
    let paths = ["one/tool", "two/tool"].map(|name| machine.path(name));
    let steps = paths.each_ref().map(|path| put_download(&web, size, &machine.login(), path, json!({})));
    let done = json!({"ok": {"done": true, "bytes": size}});
    assert_eq!(
        tokio::join!(site.finish(steps[0].clone()), site.finish(steps[1].clone())),
        (done.clone(), done.clone())
    );
    for path in &paths {
        assert!(fs::read(path).unwrap() == file(size) && mode(path) == 0o755);
    }
    assert_eq!(web.hits().len(), 1);

    let commands = machine.heard().len();
    assert_eq!(site.finish(steps[0].clone()).await, done);
    assert_eq!(machine.heard().len(), commands + 1, "it should only have looked");
    fs::write(&paths[0], "tampered").unwrap();
    assert_eq!(site.finish(steps[0].clone()).await, done);
    assert!(fs::read(&paths[0]).unwrap() == file(size) && web.hits().len() == 1);
}

#[tokio::test]
async fn a_transfer_that_nobody_collected_is_not_taken_for_done_once_the_file_is_gone() {
    let (site, web, machine) = (Site::new().await, Web::start().await, Machine::start().await);
    let path = machine.path("tool");
    let step = put_download(&web, 10, &machine.login(), &path, json!({"url": web.url("/held/file/10")}));
    assert_eq!(site.ask(step.clone()).await["ok"]["done"], false);
    web.release();
    eventually("the file", async || path.exists()).await;
    fs::remove_file(&path).unwrap();
    assert_eq!(site.finish(step).await["ok"]["done"], true);
    assert_eq!(fs::read(path).unwrap(), file(10));
}

#[tokio::test]
async fn a_wrong_checksum_is_told_once_and_nothing_is_kept_or_sent() {
    let (site, web, machine) = (Site::new().await, Web::start().await, Machine::start().await);
    let step =
        put_download(&web, 10, &machine.login(), &machine.path("tool"), json!({"sha256": sha256(b"")}));
    for attempts in 1..=2 {
        assert_fails(&site.finish(step.clone()).await, "checksum", &sha256(&file(10)));
        assert_eq!(web.hits().len(), attempts);
    }
    assert!(!machine.path("tool").exists() && cached_sizes(&site).is_empty());

    let amiss = |more| site.finish(download(with(source(&web, 1), more)));
    let missing = amiss(json!({"url": web.url("/missing?token=hush")})).await;
    assert_fails(&missing, "not-found", "/missing: 404");
    assert_fails(&amiss(json!({"sha256": "../state"})).await, "invalid", "64 hex digits");
    assert_fails(&amiss(json!({"url": "file:///nothing"})).await, "invalid", "neither http nor https");
}

#[tokio::test]
async fn the_cache_keeps_to_its_limit_by_dropping_what_was_used_longest_ago_and_outlasts_a_restart() {
    let mut site = Site::with(json!({}), |host| host.arg("--download-cache-size=100KB")).await;
    let web = Web::start().await;
    for size in [40_001, 40_002, 40_001, 40_003] {
        assert_eq!(site.finish(download(source(&web, size))).await["ok"]["bytes"], size);
    }
    assert_fails(&site.finish(download(source(&web, 100_001))).await, "too-large", "--download-cache-size");
    assert_eq!((cached_sizes(&site), web.hits().len()), (vec![40_001, 40_003], 4));

    site.0.host.restart().await;
    assert_eq!(site.finish(download(source(&web, 40_003))).await["ok"]["done"], true);
    assert_eq!(web.hits().len(), 4);
    let endless = with(source(&web, 0), json!({"url": web.url("/endless")}));
    assert_fails(&site.finish(download(endless)).await, "too-large", "--download-cache-size");
    assert!(cached_sizes(&site).iter().sum::<u64>() <= 100_000);
}

#[tokio::test]
async fn a_suspension_stops_a_download_between_passes() {
    let (site, web) = (Site::new().await, Web::start().await);
    let step = download(with(source(&web, 0), json!({"url": web.url("/drip")})));
    eventually("progress", async || site.ask(step.clone()).await["ok"]["bytes"].as_u64() > Some(0)).await;
    site.suspend(true).await;
    eventually("the download to stop", async || web.connections() == [false]).await;
    eventually("its file to go", async || cached_sizes(&site).is_empty()).await;

    site.suspend(false).await;
    assert_eq!(site.ask(step).await["ok"]["done"], false);
    eventually("it to start again", async || web.hits().len() == 2).await;
}

#[tokio::test]
async fn downloads_and_requests_that_ask_for_it_go_through_the_proxy_within_their_grants() {
    let (proxy, ca) = (Web::start().await, Party::authority("ca"));
    let (plain, secure, ungranted) =
        (Web::start().await, Web::secure(&ca.issue("localhost"), &ca).await, Web::start().await);
    let roots = tempfile::NamedTempFile::new().unwrap();
    fs::write(&roots, ca.pem()).unwrap();
    let grants =
        json!({"grants": {"network": [{"hosts": ["127.0.0.1"], "ports": [plain.port, secure.port]}]}});
    let address = proxy.url("").replace("://", "://user:hush@");
    let site = Site::with(grants, |host| {
        let host = host.env("HTTP_PROXY", &address).env("HTTPS_PROXY", &address).env("NO_PROXY", "127.0.0.1");
        host.env("SSL_CERT_FILE", roots.path())
    })
    .await;

    let by_name =
        |web: &Web, size| with(source(web, size), json!({"url": web.url_by_name(&format!("/file/{size}"))}));
    for source in [by_name(&plain, 1), by_name(&secure, 2), source(&plain, 3)] {
        let answer = site.finish(download(source)).await;
        assert_eq!(answer["ok"]["done"], true, "{answer}");
    }
    let proxied = |web: &Web| send("GET", &web.url_by_name("/asked"), json!({"proxy": true}));
    let [_, _, denied] =
        site.take([get(&plain.url_by_name("/direct")), proxied(&plain), proxied(&ungranted)]).await;
    assert_fails(&denied, "denied", "grants.network");

    // Only the address is granted, so the proxy is not left to resolve the name.
    let mut hits = proxy.hits();
    hits.retain(|hit| {
        [plain.port, secure.port, ungranted.port].iter().any(|port| hit.line.contains(&format!(":{port}")))
    });
    let expected = [
        format!("GET {}", plain.url("/file/1")),
        format!("CONNECT 127.0.0.1:{}", secure.port),
        format!("GET {}", plain.url("/asked")),
    ];
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit.line.clone())), expected);
    assert!(hits.iter().all(|hit| hit.headers["proxy-authorization"] == "Basic dXNlcjpodXNo"));
    assert_eq!(plain.lines(), ["GET /file/3", "GET /direct"]);
    assert!(!secure.hits()[0].headers.contains_key("proxy-authorization"));
}
