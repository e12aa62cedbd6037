//! The `proxmox` section.

use std::path::{Path, PathBuf};

use aplomb_pytext::wildcard;
use aplomb_template::{Error, Origin, Result, Text, Value};

use super::Stacks;
use super::section::Section;

const KEYS: &[&str] = &[
    "name",
    "inventory",
    "url",
    "credentials",
    "validate_certs",
    "ca",
    "stacks",
    "ignore",
    "no_stack",
    "no_backup",
];

/// A cluster, or a node on its own. Paths are absolute.
#[derive(Clone, Debug)]
pub struct ProxmoxEntry {
    pub origin: Option<Origin>,
    pub name: Option<Text>,
    /// An inventory file, which gives the next three.
    pub inventory: Option<PathBuf>,
    pub url: Option<Text>,
    pub credentials: Option<PathBuf>,
    pub validate_certs: bool,
    pub ca: Option<PathBuf>,
    /// The stacks or instances that declare its guests. With none, all do.
    pub stacks: Vec<String>,
    /// Patterns for the ids and names of guests. Both hold those of `ignore`.
    pub no_stack: Vec<String>,
    pub no_backup: Vec<String>,
}

pub fn read(top: &Section, root: &Path, stacks: &Stacks) -> Result<Vec<ProxmoxEntry>> {
    let section = |value| Section::new(value, "`proxmox`", top.entry("proxmox").1, KEYS);
    top.items("proxmox").iter().map(|value| entry(&section(value)?, root, stacks)).collect()
}

fn entry(section: &Section, root: &Path, stacks: &Stacks) -> Result<ProxmoxEntry> {
    let is_given = |key: &&str| !section.entry(key).0.is_none();
    if let Some(key) = ["url", "credentials", "validate_certs"].into_iter().find(is_given)
        && is_given(&"inventory")
    {
        return Err(section.fault(key, "cannot go with `inventory`, whose file gives it"));
    }
    let url = section.text("url")?;
    if url.as_ref().is_some_and(|url| !url.starts_with("https://")) {
        return Err(section.fault("url", "must start with https://"));
    }
    let path = |key: &str| Result::Ok(section.text(key)?.map(|name| root.join(name.as_str())));
    let guests = |key: &str| Result::Ok([patterns(section, "ignore")?, patterns(section, key)?].concat());
    Ok(ProxmoxEntry {
        origin: section.entry("name").1.cloned(),
        name: section.text("name")?,
        inventory: path("inventory")?,
        url,
        credentials: path("credentials")?,
        validate_certs: section.flag("validate_certs")?.unwrap_or(true),
        ca: path("ca")?,
        stacks: section
            .texts("stacks")?
            .iter()
            .map(|name| known_stack(name, stacks))
            .collect::<Result<_>>()?,
        no_stack: guests("no_stack")?,
        no_backup: guests("no_backup")?,
    })
}

fn patterns(section: &Section, key: &str) -> Result<Vec<String>> {
    let pattern = |value: &Value| match value {
        Value::Int(_) | Value::Str(_) => Ok(value.to_string()),
        other => Err(section.fault(key, &format!("takes ids and names, not {}", other.type_name()))),
    };
    section.items(key).iter().map(pattern).collect()
}

fn known_stack(name: &Text, stacks: &Stacks) -> Result<String> {
    let names = || stacks.instances.iter().flat_map(|entry| [entry.name.as_str(), &entry.stack]);
    match names().any(|own| wildcard::matches(name, own)) {
        true => Ok(name.to_string()),
        false => Err(Error::invalid(format!("no stack is named `{name}`"))
            .at(name.origin())
            .suggesting(name, names())),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;

    #[test]
    fn a_mistake_has_its_line_and_cause() {
        for (text, line, message) in [
            ("proxmox: pve", 1, "`proxmox` must be a mapping, not str"),
            ("proxmox:\n  token: a", 2, "`token` is not a key of `proxmox`"),
            ("proxmox:\n- inventory: a\n  url: https://a", 3, "`url` cannot go with `inventory`"),
            ("proxmox:\n  url: http://a", 2, "`url` must start with https://"),
            ("proxmox:\n  ignore: [1, off]", 2, "`ignore` takes ids and names, not bool"),
            ("proxmox:\n  stacks:\n  - lxc", 3, "no stack is named `lxc`"),
        ] {
            let error = read(text).1.unwrap_err();
            assert!(error.message().starts_with(message), "{text}: {}", error.message());
            assert_eq!(error.origin().map(|origin| origin.line), Some(line), "{text}");
        }
    }
}
