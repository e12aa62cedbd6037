//! The reference of settings, in Markdown, made from their tables.

use std::collections::BTreeMap;

use super::{ACCEPTED, Settings, UNSUPPORTED};

pub fn reference() -> String {
    let refused: String = UNSUPPORTED
        .iter()
        .map(|setting| {
            let name = setting.names.split_whitespace().next().unwrap_or_default();
            format!("| `{name}` | {} | {} |\n", quoted(setting.harmless.iter().copied()), setting.hint)
        })
        .collect();
    format!(
        "# Settings\n\nMade by `aplomb doc settings`. Aplomb finds `ansible.cfg` as Ansible does, and reads the `ANSIBLE_*` \
         variable of each key.\n\n## These take effect\n\n{}\n## These are accepted and have none\n\n\
         They tune Ansible's own internals or looks. `*` stands for any text.\n\n{}\n## These are refused\n\n\
         | Key | Unless it is | Why |\n|---|---|---|\n{refused}",
        by_section(Settings::honoured()),
        by_section(ACCEPTED.iter().copied()),
    )
}

fn quoted<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}

fn by_section<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut sections = BTreeMap::<&str, Vec<&str>>::new();
    names
        .filter_map(|name| name.rsplit_once('.'))
        .for_each(|(section, key)| sections.entry(section).or_default().push(key));
    let rows = sections.into_iter().map(|(section, mut keys)| {
        keys.sort_unstable();
        keys.dedup();
        format!("| `[{section}]` | {} |\n", quoted(keys.into_iter()))
    });
    format!("| Section | Keys |\n|---|---|\n{}", rows.collect::<String>())
}
