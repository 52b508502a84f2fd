use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use aws_lc_rs::digest::{SHA256, digest};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::*;

const PROGRAM: &[u8] = b"#!/bin/sh\necho tool\n";

fn tarball() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in [("bin/other", &b"other"[..]), ("bin/tool", PROGRAM)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path, content).unwrap();
    }
    tar.into_inner().unwrap()
}

fn tar_bz2() -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(&tarball()).unwrap();
    encoder.finish().unwrap()
}

fn conda() -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("pkg-tool.tar.zst", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&compress_to_vec(&tarball()[..], CompressionLevel::Fastest)).unwrap();
    zip.finish().unwrap().into_inner()
}

fn pin(path: &'static str, archive: &[u8]) -> Package<'static> {
    let sha256 = hex::encode(digest(&SHA256, archive)).leak();
    Package { program: "tool", path, sha256, size: archive.len() as u64 }
}

/// Answers one request for each body, always promising `size` bytes, and then stops listening.
fn channel(size: u64, bodies: Vec<Vec<u8>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for body in bodies {
            let (mut socket, _) = listener.accept().unwrap();
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(socket, "HTTP/1.1 200 OK\r\ncontent-length: {size}\r\n\r\n").unwrap();
            socket.write_all(&body).unwrap();
        }
    });
    url
}

#[test]
fn a_program_is_taken_from_either_package_format() {
    for (path, archive) in [("linux-64/tool.tar.bz2", tar_bz2()), ("linux-64/tool.conda", conda())] {
        let (package, cache) = (pin(path, &archive), tempfile::tempdir().unwrap());
        let program = package.install(&channel(package.size, vec![archive]), cache.path()).unwrap();
        assert_eq!(fs::read(&program).unwrap(), PROGRAM);
        assert_eq!(program.metadata().unwrap().permissions().mode() & 0o777, 0o755);
    }
}

#[test]
fn concurrent_first_uses_share_one_download() {
    let (package, cache) = (pin("tool.conda", &conda()), tempfile::tempdir().unwrap());
    let channel = channel(package.size, vec![conda()]);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let program = package.install(&channel, cache.path()).unwrap();
                assert_eq!(fs::read(program).unwrap(), PROGRAM);
            });
        }
    });
}

#[test]
fn a_broken_or_altered_download_installs_nothing_and_the_next_one_works() {
    let archive = tar_bz2();
    let (package, cache) = (pin("tool.tar.bz2", &archive), tempfile::tempdir().unwrap());
    let channel = channel(package.size, vec![archive[..20].to_vec(), vec![0; archive.len()], archive]);
    let install = || package.install(&channel, cache.path()).map_err(|error| format!("{error:#}"));

    assert!(install().unwrap_err().starts_with("downloading http://127.0.0.1"));
    assert!(install().unwrap_err().contains("not the pinned"));
    assert_eq!(fs::read(install().unwrap()).unwrap(), PROGRAM);
}

#[test]
fn a_program_missing_from_the_users_folder_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("etcd"), PROGRAM).unwrap();
    let error = Assets::in_folder(folder.path()).unwrap_err().to_string();
    assert!(error.starts_with("KUBEBUILDER_ASSETS") && error.ends_with("has no kube-apiserver"), "{error}");
}

#[test]
fn a_platform_without_pins_is_told_what_to_set() {
    assert!(pinned("macos", "aarch64").unwrap_err().to_string().contains("set KUBEBUILDER_ASSETS"));
}
