//! Addresses in URLs.

/// `host:port`, with an IPv6 address in brackets.
pub fn host_port(host: &str, port: u16) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_ipv6_address_gains_brackets() {
        assert_eq!(host_port("192.0.2.1", 1), "192.0.2.1:1");
        assert_eq!(host_port("node.example", 1), "node.example:1");
        assert_eq!(host_port("2001:db8::1", 1), "[2001:db8::1]:1");
        assert_eq!(host_port("[2001:db8::1]", 1), "[2001:db8::1]:1");
    }
}
