//! Where a plugin may connect to.
//!
//! A name is only ever as good as what it resolves to, so a granted name opens public addresses
//! alone. A private or loopback address has to be granted as an address.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;
use serde::Deserialize;

use crate::model::Failure;

/// One entry of `grants.network`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    hosts: Vec<Hosts>,
    /// Absent, all of them.
    ports: Option<Vec<u16>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
enum Hosts {
    Addresses(IpNet),
    Name(String),
    /// With its leading dot.
    Below(String),
    Public,
}

impl TryFrom<String> for Hosts {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = canonical(&text);
        let is_name = |name: &str| {
            let is_label = |label: &str| {
                !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
            };
            name.split('.').all(is_label) && !name.bytes().all(|it| it.is_ascii_digit() || it == b'.')
        };
        if let Ok(addresses) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(Self::Addresses(addresses))
        } else if text == "*" {
            Ok(Self::Public)
        } else if let Some(parent) = name.strip_prefix("*.").filter(|parent| is_name(parent)) {
            Ok(Self::Below(format!(".{parent}")))
        } else if is_name(&name) {
            Ok(Self::Name(name))
        } else {
            Err(format!("{text:?} is not an address, a CIDR range, a name, *.NAME or *; ports go in `ports`"))
        }
    }
}

impl Hosts {
    fn names(&self, name: &str) -> bool {
        match self {
            Self::Addresses(_) => false,
            Self::Name(granted) => granted == name,
            Self::Below(parent) => name.ends_with(parent),
            Self::Public => true,
        }
    }

    fn admit(&self, name: &str, address: IpAddr) -> bool {
        match self {
            Self::Addresses(range) => range.contains(&address),
            _ => self.names(name) && is_public(address),
        }
    }
}

/// Lists of destinations, each with the field that it came from. A connection needs all to allow it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reach(pub(super) Vec<(&'static str, Arc<[Destination]>)>);

impl Reach {
    /// For what the operator names directly. Link-local addresses are still refused.
    pub fn anywhere() -> Self {
        Self(Vec::new())
    }

    /// Whether a name may be looked up: it is granted, or might resolve to an address that is.
    pub fn check_name(&self, name: &str, port: Option<u16>) -> Result<(), Failure> {
        let name = canonical(name);
        let lacking = self.lacking(port, |hosts| matches!(hosts, Hosts::Addresses(_)) || hosts.names(&name));
        lacking.map_or(Ok(()), |field| Err(denial(&name, &name, port, field)))
    }

    /// For a name that a proxy will resolve, so that its address stays unknown.
    pub fn check_unresolved(&self, name: &str, port: u16) -> Result<(), Failure> {
        let name = canonical(name);
        let lacking = self.lacking(Some(port), |hosts| hosts.names(&name));
        lacking.map_or(Ok(()), |field| Err(denial(&name, &name, Some(port), field)))
    }

    /// `name` is what was resolved, or the address as it was written.
    pub fn check(&self, name: &str, address: IpAddr, port: u16) -> Result<(), Failure> {
        let (name, address) = (canonical(name), address.to_canonical());
        let subject = match name.parse::<IpAddr>() {
            Ok(_) => address.to_string(),
            Err(_) => format!("{name} ({address})"),
        };
        if is_forbidden(address) {
            return Err(Failure::denied(format!(
                "not allowed to connect to {subject}: link-local and other special addresses cannot be granted"
            )));
        }
        let Some(field) = self.lacking(Some(port), |hosts| hosts.admit(&name, address)) else {
            return Ok(());
        };
        let grant = if is_public(address) { name } else { address.to_string() };
        Err(denial(&subject, &grant, Some(port), field))
    }

    fn lacking(&self, port: Option<u16>, fits: impl Fn(&Hosts) -> bool) -> Option<&'static str> {
        let allows = |Destination { hosts, ports }: &Destination| {
            ports.as_ref().zip(port).is_none_or(|(ports, port)| ports.contains(&port))
                && hosts.iter().any(&fits)
        };
        self.0.iter().find(|(_, destinations)| !destinations.iter().any(allows)).map(|(field, _)| *field)
    }
}

fn denial(subject: &str, grant: &str, port: Option<u16>, field: &str) -> Failure {
    let ports = port.map(|port| format!(", ports: [{port}]")).unwrap_or_default();
    Failure::denied(format!(
        "not allowed to connect to {subject}: add {{hosts: [{grant:?}]{ports}}} to {field}"
    ))
}

fn canonical(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

/// The IPv4 address that a NAT64 gateway would connect to.
fn translated(address: Ipv6Addr) -> Option<IpAddr> {
    matches!(address.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..])
        .then(|| Ipv4Addr::from_bits(address.to_bits() as u32).into())
}

fn is_forbidden(address: IpAddr) -> bool {
    // Metadata services that are not link-local: Alibaba Cloud's, and those of AWS and Google on IPv6.
    const METADATA: [IpAddr; 3] = [
        IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
        IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
        IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    ];
    let is_special = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_unicast_link_local() || translated(v6).is_some_and(is_forbidden),
    };
    is_special || address.is_unspecified() || address.is_multicast() || METADATA.contains(&address)
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            // Carrier-grade NAT, protocol assignments, benchmarking, and reserved: clusters use them all.
            let is_internal = matches!(
                v4.octets(),
                [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [240..=255, ..]
            );
            !(v4.is_private() || v4.is_loopback() || is_internal)
        }
        IpAddr::V6(v6) => {
            translated(v6).map_or(matches!(v6.segments()[0], 0x2000..=0x2001 | 0x2003..=0x3fff), is_public)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn reach(layers: &[Value]) -> Reach {
        let parse = |layer: &Value| ("grants.network", from_value::<Vec<_>>(layer.clone()).unwrap().into());
        Reach(layers.iter().map(parse).collect())
    }

    fn allows(reach: &Reach, name: &str, address: &str, port: u16) -> bool {
        reach.check(name, address.parse().unwrap(), port).is_ok()
    }

    #[test]
    fn a_granted_name_opens_public_addresses_only() {
        let reach = reach(&[json!([{"hosts": ["*.example.com", "Files.example.org."]}])]);
        assert!(allows(&reach, "a.b.EXAMPLE.com.", "192.0.2.1", 443));
        assert!(allows(&reach, "files.example.org", "2001:db8::1", 443));
        for name in ["example.com", "badexample.com", "a.files.example.org", "192.0.2.1"] {
            assert!(!allows(&reach, name, "192.0.2.1", 443), "{name}");
        }
        for address in
            ["10.0.0.1", "127.0.0.1", "100.64.0.1", "::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1"]
        {
            assert!(!allows(&reach, "a.example.com", address, 443), "{address}");
        }
    }

    #[test]
    fn a_range_opens_its_addresses_under_any_name_on_its_ports() {
        let reach = reach(&[json!([{"hosts": ["10.1.0.0/16"], "ports": [22]}])]);
        assert!(allows(&reach, "node", "10.1.2.3", 22) && allows(&reach, "node", "::ffff:10.1.2.3", 22));
        assert!(!allows(&reach, "node", "10.2.0.1", 22));
        assert_eq!(
            reach.check("node", [10, 1, 2, 3].into(), 80).unwrap_err().message,
            r#"not allowed to connect to node (10.1.2.3): add {hosts: ["10.1.2.3"], ports: [80]} to grants.network"#
        );
        assert!(reach.check_name("node", Some(22)).is_ok() && reach.check_name("node", Some(80)).is_err());
        assert!(reach.check_unresolved("node", 22).is_err());
    }

    #[test]
    fn no_grant_opens_a_link_local_or_metadata_address() {
        for reach in [Reach::anywhere(), reach(&[json!([{"hosts": ["0.0.0.0/0", "::/0", "*"]}])])] {
            assert!(allows(&reach, "a", "127.0.0.1", 80));
            for address in [
                "169.254.169.254",
                "::ffff:169.254.169.254",
                "64:ff9b::a9fe:a9fe",
                "fe80::1",
                "fd00:ec2::254",
                "100.100.100.200",
                "0.0.0.0",
                "::",
                "224.0.0.1",
            ] {
                assert!(!allows(&reach, "a", address, 80), "{address}");
            }
        }
    }

    #[test]
    fn every_list_must_allow_it_and_an_empty_one_allows_nothing() {
        let both = reach(&[json!([{"hosts": ["10.0.0.0/8"]}]), json!([{"hosts": ["10.1.0.0/16", "*"]}])]);
        assert!(allows(&both, "a", "10.1.0.1", 1));
        assert!(!allows(&both, "a", "10.2.0.1", 1) && !allows(&both, "a", "192.0.2.1", 1));
        assert!(reach(&[json!([])]).check_name("example.com", None).is_err());
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in ["", "https://example.com", "example.com:443", "10.0.0.0/33", "10.0.0", "a.*.com", "*."] {
            assert!(Hosts::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
