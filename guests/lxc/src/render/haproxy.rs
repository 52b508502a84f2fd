//! haproxy's configuration, written and read back. Only checked names and numbers enter it.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

/// Where the API servers listen.
pub const API_PORT: u16 = 6443;
const STATISTICS_PORT: u16 = 8404;

const HEADER: &str = "# Written by Capstan. Changes are overwritten.\n";
/// In the file from before a reload until after it, so that a pass that is cut off is made up for.
pub const PENDING: &str = "# Not loaded yet.\n";

/// Instances' names and addresses.
pub type Members = BTreeMap<String, IpAddr>;

const COMMON: &str = "
global
  log /dev/log local0 notice
  maxconn 100000
  no strict-limits

defaults
  log global
  mode tcp
  timeout connect 5s
  timeout client 50s
  timeout server 50s
";

/// The endpoint's port, and the usual one, to which something in front of the balancer may forward.
pub fn ports(endpoint_port: u16) -> Vec<u16> {
    let mut ports = vec![endpoint_port, API_PORT];
    ports.dedup();
    ports
}

pub fn render(members: &Members, endpoint_port: u16, is_ipv6: bool) -> String {
    let bind = |port| if is_ipv6 { format!("  bind :::{port} v4v6\n") } else { format!("  bind *:{port}\n") };
    let mut text = [HEADER, COMMON].concat();
    if endpoint_port != STATISTICS_PORT {
        let port = bind(STATISTICS_PORT);
        text += &format!("\nfrontend stats\n  mode http\n{port}  stats enable\n  stats uri /stats\n");
    }
    text += "\nfrontend control-plane\n";
    text.extend(ports(endpoint_port).into_iter().map(bind));
    text += "  default_backend kube-apiservers\n\nbackend kube-apiservers\n  option httpchk GET /healthz\n";
    for (name, address) in members {
        let address = SocketAddr::new(*address, API_PORT);
        text += &format!("  server {name} {address} weight 100 check check-ssl verify none\n");
    }
    text
}

/// The servers in a file of ours, of the Go provider's or of an image's.
pub fn members(text: &str) -> Members {
    let server = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["server", name, address, ..] => Some((name.to_owned(), address.parse::<SocketAddr>().ok()?.ip())),
        _ => None,
    };
    text.lines().filter_map(server).collect()
}

pub fn is_ours(text: &str) -> bool {
    text.starts_with(HEADER)
}
