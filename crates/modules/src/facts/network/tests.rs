use serde_json::{Value, json};

use super::*;
use crate::facts::folder::tree;

fn address(link: u32, range: &str, label: Option<&str>, secondary: bool) -> Address {
    let (ip, prefix) = range.split_once('/').unwrap();
    let (ip, prefix) = (ip.parse().unwrap(), prefix.parse().unwrap());
    Address { link, ip, prefix, scope: 0, secondary, label: label.map(str::to_owned), broadcast: None }
}

fn gathered() -> Value {
    let link = |index, name: &str, hardware, address: &[u8]| Link {
        index,
        name: name.to_owned(),
        hardware,
        address: address.to_vec(),
        mtu: 1500,
        ..Link::default()
    };
    let mut network = Network {
        links: vec![
            link(1, "lo", 772, &[0; 6]),
            link(2, "eth0", 1, &[2, 0, 0, 0, 0, 0xab]),
            Link { down: true, ..link(3, "br0", 1, &[2; 6]) },
            link(4, "bond0", 1, &[2; 6]),
        ],
        addresses: vec![
            address(1, "127.0.0.1/8", Some("lo"), false),
            Address {
                broadcast: "10.1.0.255".parse().ok(),
                ..address(2, "10.1.0.2/24", Some("eth0"), false)
            },
            address(2, "10.2.0.2/16", Some("eth0"), false),
            address(2, "10.3.0.2/32", Some("eth0:1"), false),
            address(2, "10.1.0.9/24", Some("eth0:2"), true),
            Address { scope: 253, ..address(2, "fe80::1/64", None, false) },
        ],
        defaults: [
            Some(Route { link: 2, source: "10.3.0.2".parse().ok(), gateway: "10.3.0.1".parse().ok() }),
            None,
        ],
    };
    let (devices, _top) = tree(&[
        ("eth0/speed", "-1\n"),
        ("br0/bridge/bridge_id", "8000.01\n"),
        ("br0/brif/eth0", ""),
        ("bond0/bonding/slaves", "a b\n"),
        ("bond0/bonding/mode", "802.3ad 4\n"),
    ]);
    network.sort_as(["bond0", "br0", "eth0", "lo"].map(str::to_owned).into_iter());
    crate::facts::json(network.facts(&devices))
}

#[test]
fn interfaces_and_addresses() {
    let secondary = json!({"address": "10.1.0.9", "broadcast": "", "netmask": "255.255.255.0", "network": "10.1.0.0", "prefix": "24"});
    let cases = [
        ("/interfaces", json!(["bond0", "br0", "eth0", "eth0_1", "eth0_2", "lo"])),
        ("/all_ipv4_addresses", json!(["10.1.0.2", "10.2.0.2", "10.3.0.2", "10.1.0.9"])),
        ("/eth0/ipv4/broadcast", json!("10.1.0.255")),
        ("/eth0/ipv4_secondaries/0/network", json!("10.2.0.0")),
        ("/eth0/ipv4_secondaries/1", secondary.clone()),
        ("/eth0/ipv6", json!([{"address": "fe80::1", "prefix": "64", "scope": "link"}])),
        ("/eth0/speed", json!(-1)),
        ("/eth0_1/ipv4/address", json!("10.3.0.2")),
        ("/eth0_2", json!({"ipv4_secondaries": [secondary]})),
        (
            "/br0",
            json!({"device": "br0", "macaddress": "02:02:02:02:02:02", "mtu": 1500, "active": false, "type": "bridge",
                   "interfaces": ["eth0"], "id": "8000.01", "stp": false, "promisc": false}),
        ),
        ("/bond0/slaves", json!(["a", "b"])),
        ("/bond0/mode", json!("802.3ad")),
        (
            "/default_ipv4",
            json!({"gateway": "10.3.0.1", "interface": "eth0", "address": "10.3.0.2", "broadcast": "",
                   "netmask": "255.255.255.255", "network": "10.3.0.2", "prefix": "32",
                   "macaddress": "02:00:00:00:00:ab", "mtu": 1500, "type": "ether", "alias": "eth0:1"}),
        ),
        ("/default_ipv6", json!({})),
    ];
    let facts = gathered();
    for (place, expected) in cases {
        assert_eq!(facts.pointer(place), Some(&expected), "{place}");
    }
    assert_eq!(facts.pointer("/lo/macaddress"), None);
}
