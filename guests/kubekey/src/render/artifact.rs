//! Where each download comes from, and where its SHA-256 is published.

use crate::api::{Component, or};
use crate::stop::{Stop, Work};

const GITHUB: &str = "https://github.com";
const CN_MIRROR: &str = "https://kubernetes-release.pek3b.qingstor.com";

const ISO_RELEASE: &str = "v2.2.2";
/// What that release has ISOs for, by the ID and VERSION_ID of os-release.
const ISO_SYSTEMS: [&str; 7] =
    ["centos 7", "debian 9", "debian 10", "ubuntu 16.04", "ubuntu 18.04", "ubuntu 20.04", "ubuntu 22.04"];

/// A file for a host.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub id: String,
    pub version: String,
    pub url: String,
    pub sum: Sum,
}

#[derive(Clone, Debug)]
pub enum Sum {
    Given(String),
    /// In the first of these that exists, alone or on the line of one of these names.
    Published {
        urls: Vec<String>,
        names: [String; 2],
    },
}

impl Artifact {
    pub fn staged_name(&self) -> String {
        format!("{}-{}", self.id, self.version)
    }
}

/// Where its makers publish a file.
struct Source {
    url: String,
    /// What `component.host` is followed by, if not the URL's path.
    mirror_path: Option<String>,
    cn_url: Option<String>,
    sums: Sums,
}

enum Sums {
    /// The file's URL with this suffix.
    Suffix(&'static str),
    /// This file in the same folder.
    Beside(String),
    Unpublished,
}

impl Source {
    fn github(project: &str, tag: &str, file: &str, sums: Sums) -> Self {
        let path = format!("/{project}/releases/download/{tag}/{file}");
        let cn_url = Some(format!("{CN_MIRROR}{path}"));
        Self { url: format!("{GITHUB}{path}"), mirror_path: None, cn_url, sums }
    }

    fn in_china(self, cn_url: Option<String>) -> Self {
        Self { cn_url, ..self }
    }

    fn sums_of(&self, url: &str) -> Option<String> {
        match &self.sums {
            Sums::Suffix(suffix) => Some([without_query(url), suffix].concat()),
            Sums::Beside(file) => Some(resolve(url, file)),
            Sums::Unpublished => None,
        }
    }
}

/// A cluster's downloads for one architecture.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub component: &'a Component,
    pub arch: &'a str,
}

impl Catalog<'_> {
    /// kubeadm, kubelet or kubectl.
    pub(super) fn kubernetes(&self, id: &str, version: &str) -> Work<Artifact> {
        let path = format!("/release/{version}/bin/linux/{}/{id}", self.arch);
        // Mirrors copy the layout of the bucket that upstream names, which gets no new versions.
        let source = Source {
            url: format!("https://dl.k8s.io{path}"),
            mirror_path: Some(format!("/kubernetes-release{path}")),
            cn_url: Some(format!("{CN_MIRROR}{path}")),
            sums: Sums::Suffix(".sha256"),
        };
        self.artifact(id, version, source)
    }

    pub(super) fn k3s(&self, version: &str) -> Work<Artifact> {
        let arch = self.arch;
        let tag = if version.contains('+') { version.into() } else { format!("{version}+k3s1") };
        let file = if arch == "amd64" { "k3s".into() } else { format!("k3s-{arch}") };
        let source = Source::github("k3s-io/k3s", &tag, &file, Sums::Beside(format!("sha256sum-{arch}.txt")));
        let cn_url = format!("{CN_MIRROR}/k3s/releases/download/{tag}/linux/{arch}/k3s");
        self.artifact("k3s", version, source.in_china(Some(cn_url)))
    }

    pub(super) fn cni(&self) -> Work<Artifact> {
        let version = "v1.2.0";
        let file = format!("cni-plugins-linux-{}-{version}.tgz", self.arch);
        let source = Source::github("containernetworking/plugins", version, &file, Sums::Suffix(".sha256"));
        let cn_url = format!(
            "https://containernetworking.pek3b.qingstor.com/plugins/releases/download/{version}/{file}"
        );
        self.artifact("kubecni", version, source.in_china(Some(cn_url)))
    }

    pub(super) fn containerd(&self, version: &str) -> Work<Artifact> {
        let (tag, file) = (format!("v{version}"), format!("containerd-{version}-linux-{}.tar.gz", self.arch));
        let source = Source::github("containerd/containerd", &tag, &file, Sums::Suffix(".sha256sum"));
        self.artifact("containerd", version, source)
    }

    pub(super) fn runc(&self) -> Work<Artifact> {
        let (version, file) = ("v1.1.1", format!("runc.{}", self.arch));
        let sums = Sums::Beside("runc.sha256sum".into());
        self.artifact("runc", version, Source::github("opencontainers/runc", version, &file, sums))
    }

    pub(super) fn crictl(&self, version: &str) -> Work<Artifact> {
        let file = format!("crictl-{version}-linux-{}.tar.gz", self.arch);
        let source = Source::github("kubernetes-sigs/cri-tools", version, &file, Sums::Suffix(".sha256"));
        let cn_url = format!("{CN_MIRROR}/cri-tools/releases/download/{version}/{file}");
        self.artifact("crictl", version, source.in_china(Some(cn_url)))
    }

    pub(super) fn docker(&self, version: &str) -> Work<Artifact> {
        let arch = match self.arch {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        let path = format!("/linux/static/stable/{arch}/docker-{version}.tgz");
        let source = Source {
            url: format!("https://download.docker.com{path}"),
            mirror_path: None,
            cn_url: Some(format!("https://mirrors.aliyun.com/docker-ce{path}")),
            sums: Sums::Unpublished,
        };
        self.artifact("docker", version, source)
    }

    pub(super) fn cri_dockerd(&self, version: &str) -> Work<Artifact> {
        let (tag, file) = (format!("v{version}"), format!("cri-dockerd-{version}.{}.tgz", self.arch));
        let source = Source::github("Mirantis/cri-dockerd", &tag, &file, Sums::Unpublished);
        self.artifact("cri-dockerd", version, source.in_china(None))
    }

    /// `name` is `auto` or a file's name.
    pub(super) fn iso(&self, name: &str, os: &str, version: &str) -> Work<Artifact> {
        let arch = self.arch;
        let file = match (name, os) {
            ("auto", "ubuntu") => format!("ubuntu-{version}-debs-{arch}.iso"),
            ("auto", "debian") => format!("debian{version}-debs-{arch}.iso"),
            ("auto", "centos") => format!("centos{version}-rpms-{arch}.iso"),
            ("auto", _) => format!("{os}-{version}-{arch}.iso"),
            _ => name.into(),
        };
        check_word(&file)?;
        let stem = file.rsplit_once('-').map_or(file.trim_end_matches(".iso"), |(stem, _arch)| stem);
        let sums = Sums::Beside(format!("{stem}.iso.sha256sum.txt"));
        let source = Source::github("kubesphere/kubekey", ISO_RELEASE, &file, sums).in_china(None);
        let (makers_url, system) = (source.url.clone(), format!("{os} {version}"));
        let iso = self.artifact(os, version, source)?;
        if name == "auto" && iso.url == makers_url && !ISO_SYSTEMS.contains(&system.as_str()) {
            return Err(Stop::invalid(format!(
                "KubeKey {ISO_RELEASE} has no ISO for {system}, only for {}: give an ISO's url in \
                 component.overrides (id {os}, version {version}, arch {arch}), or replace the Machine with \
                 one whose repository.iso is none",
                ISO_SYSTEMS.join(", ")
            )));
        }
        Ok(iso)
    }

    fn artifact(&self, id: &str, version: &str, source: Source) -> Work<Artifact> {
        [id, version, self.arch].into_iter().try_for_each(check_word)?;
        let Component { zone, host, overrides } = self.component;
        let chosen =
            overrides.iter().rfind(|it| it.id == id && it.version == version && it.arch == self.arch);
        let chosen = chosen.cloned().unwrap_or_default();

        let usual = if !host.is_empty() {
            resolve(host, source.mirror_path.as_deref().unwrap_or(split_origin(&source.url).1))
        } else {
            source.cn_url.as_ref().filter(|_| zone.eq_ignore_ascii_case("cn")).unwrap_or(&source.url).clone()
        };
        let url = or(&chosen.url, &resolve(&usual, &chosen.path)).to_owned();

        let value = chosen.checksum.value.to_ascii_lowercase();
        let names = [&url, &source.url].map(|url| file_name(url).to_owned());
        let sum = if is_sha256(&value) {
            Sum::Given(value)
        } else if !value.is_empty() {
            return Err(Stop::invalid(format!("the checksum.value of {id} {version} is not 64 hex digits")));
        } else if !chosen.checksum.path.is_empty() {
            Sum::Published { urls: vec![resolve(&url, &chosen.checksum.path)], names }
        } else {
            // A mirror may hold the files alone.
            let mut urls: Vec<_> = [&url, &source.url].iter().filter_map(|url| source.sums_of(url)).collect();
            urls.dedup();
            Sum::Published { urls, names }
        };
        Ok(Artifact { id: id.into(), version: version.into(), url, sum })
    }
}

impl Sum {
    /// The digest of one of these names in a file of sums, or its only digest.
    pub fn find(listing: &str, names: &[String]) -> Option<String> {
        let lines = listing.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let lines: Vec<_> = lines.filter(|words| words.first().is_some_and(|sum| is_sha256(sum))).collect();
        let of = |name: &String| {
            let is_named = |listed: &&str| file_name(listed.trim_start_matches('*')) == name;
            lines.iter().find(|words| lines.len() == 1 || words.get(1).is_some_and(is_named))
        };
        // The makers' name comes first: a mirror may give every architecture's file the same one.
        names.iter().rev().find_map(of).map(|words| words[0].to_ascii_lowercase())
    }
}

fn is_sha256(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// These become parts of URLs and of file names.
fn check_word(word: &str) -> Work {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    if word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Stop::invalid(format!(
        "{word:?} is no version, architecture or file name: use letters, digits and ._+-"
    )))
}

/// As a browser follows a link.
fn resolve(base: &str, reference: &str) -> String {
    let (origin, path) = split_origin(without_query(base));
    match reference {
        "" => base.into(),
        _ if without_query(reference).contains("://") => reference.into(),
        _ if reference.starts_with('/') => [origin, reference].concat(),
        _ => format!("{origin}{}/{reference}", path.rsplit_once('/').map_or("", |(folder, _)| folder)),
    }
}

fn split_origin(url: &str) -> (&str, &str) {
    let start = url.find("://").map_or(0, |scheme| scheme + 3);
    url.split_at(url[start..].find('/').map_or(url.len(), |length| start + length))
}

fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or_default()
}

fn file_name(url: &str) -> &str {
    without_query(url).rsplit('/').next().unwrap_or_default()
}
