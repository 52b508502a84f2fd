//! The daemon that the system tests stand on.

use std::net::Ipv4Addr;

use capstan_testbed::eventually;
use capstan_testbed::lxd::{GATEWAY, Image, Lxd};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
#[ignore = "a system test: cargo xtask test --system"]
async fn containers_and_tests_reach_each_other_and_nothing_stays_behind() {
    let lxd = Lxd::start().await;
    lxd.import(Image::Busybox).await;
    let address = lxd.launch("one", Image::Busybox, &[]).await;
    assert!(!lxd.sh("one", "ip route").await.contains("default"));

    lxd.sh("one", "echo inside >/greeting; httpd -h / </dev/null >/dev/null 2>&1").await;
    let inward = lxd.forward((address, 80)).await;
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, inward.port())).await.unwrap();
    stream.write_all(b"GET /greeting HTTP/1.0\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.ends_with("inside\n"), "{reply}");

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let outward = lxd.expose(listener.local_addr().unwrap().port()).await;
    tokio::spawn(async move { listener.accept().await.unwrap().0.write_all(b"outside").await.unwrap() });
    assert_eq!(lxd.sh("one", &format!("sleep 5 | nc {GATEWAY} {}", outward.port())).await, "outside");

    let folder = lxd.command("lxc").get_current_dir().unwrap().to_owned();
    drop(lxd);
    eventually("the files to go", async || !folder.exists()).await;
}
