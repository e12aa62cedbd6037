//! Who can open a file: its data key, wrapped for each of them in its metadata.

use zeroize::Zeroizing;

use super::keys::Keys;
use super::shamir::{self, Bytes};
use super::tree::Node;
use crate::fault::{Fault, Result};

/// The kinds of key other than age, each with the field that names one.
pub const OTHER_KINDS: [(&str, &str); 6] = [
    ("pgp", "fp"),
    ("kms", "arn"),
    ("gcp_kms", "resource_id"),
    ("hckms", "key_id"),
    ("azure_kv", "name"),
    ("hc_vault", "key_name"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub name: String,
    /// Else only the `sops` program can use it.
    pub is_native: bool,
}

#[expect(deprecated, reason = "nearly every SOPS file is sealed for X25519 keys")]
pub(super) fn parse(recipient: &str) -> Option<Box<dyn age::Recipient>> {
    match recipient.parse::<age::x25519::Recipient>() {
        Ok(classic) => Some(Box::new(classic)),
        Err(_) => Some(Box::new(recipient.parse::<age::pq::Recipient>().ok()?)),
    }
}

pub fn is_native(recipient: &str) -> bool {
    parse(recipient).is_some()
}

/// A file with one group has its keys at the top.
fn groups(metadata: &Node) -> Vec<&Node> {
    let groups: Vec<&Node> = metadata.listed("key_groups").collect();
    if groups.is_empty() { vec![metadata] } else { groups }
}

pub fn of(metadata: &Node) -> Vec<Recipient> {
    let mut all = Vec::new();
    for group in groups(metadata) {
        let names = group.listed("age").filter_map(|entry| entry.field("recipient"));
        all.extend(names.map(|name| Recipient { name: name.to_owned(), is_native: is_native(name) }));
        for (kind, field) in OTHER_KINDS {
            let name = |entry: &Node| format!("{kind} {}", entry.field(field).unwrap_or_default());
            all.extend(group.listed(kind).map(|entry| Recipient { name: name(entry), is_native: false }));
        }
    }
    all
}

/// How many groups must each open their share.
pub fn threshold(settings: &Node, groups: usize) -> usize {
    settings
        .field("shamir_threshold")
        .and_then(|count| count.parse().ok())
        .filter(|count| *count > 0)
        .unwrap_or(groups)
}

pub fn data_key(metadata: &Node, keys: &Keys) -> Option<Bytes> {
    let open = |group: &&Node| {
        let wrapped =
            group.listed("age").filter_map(|entry| entry.field("recipient").zip(entry.field("enc")));
        keys.unwrap_any(&wrapped.collect::<Vec<_>>())
    };
    match &groups(metadata)[..] {
        [group] => open(group),
        groups => {
            let needed = threshold(metadata, groups.len());
            let shares: Vec<Bytes> = groups.iter().filter_map(open).take(needed).collect();
            (shares.len() == needed).then(|| shamir::combine(&shares))
        }
    }
}

/// The age recipients of each group.
pub fn age_groups(metadata: &Node) -> Vec<Vec<String>> {
    let names = |group: &Node| {
        group.listed("age").filter_map(|entry| entry.field("recipient")).map(str::to_owned).collect()
    };
    groups(metadata).into_iter().map(names).collect()
}

/// A new data key, and the entry of the metadata that holds it.
pub fn new_data_key(groups: &[Vec<String>], threshold: usize) -> Result<(Bytes, (&'static str, Node))> {
    let mut key = Zeroizing::new(vec![0; 32]);
    getrandom::fill(&mut key)?;
    let entry = match (groups, u8::try_from(groups.len())) {
        ([group], _) => ("age", wrap_for(group, &key)?),
        (_, Ok(count)) if (2..=groups.len()).contains(&threshold) => {
            let shares = shamir::split(&key, count, threshold)?;
            let group =
                |(group, share): (&Vec<String>, &Bytes)| Ok(Node::map([("age", wrap_for(group, share)?)]));
            ("key_groups", Node::list(groups.iter().zip(&shares).map(group).collect::<Result<Vec<_>>>()?))
        }
        _ => {
            return Err(Fault::new(
                "`shamir_threshold` must be from 2 to the number of key groups, which is at most 255",
            ));
        }
    };
    Ok((key, entry))
}

fn wrap_for(group: &[String], key: &[u8]) -> Result<Node> {
    let entry = |name: &String| {
        let wrapped = super::envelope::seal(key, std::slice::from_ref(name))?;
        Ok(Node::map([("enc", Node::text(wrapped)), ("recipient", Node::text(name.as_str()))]))
    };
    group.iter().map(entry).collect::<Result<Vec<_>>>().map(Node::list)
}
