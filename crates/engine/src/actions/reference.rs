//! The reference of native modules, in Markdown, made from the modules themselves.

use aplomb_modules::params::Param;
use aplomb_modules::{Entry, MODULES};
use aplomb_template::{Error, Result};

use super::{ALIASES, LOCAL, canonical};

/// Every module's page, behind an index.
pub fn all_modules() -> String {
    let mut modules: Vec<&Entry> = MODULES.iter().collect();
    modules.sort_by_key(|entry| entry.name);
    let links: Vec<String> = modules.iter().map(|entry| format!("[{0}](#{0})", entry.name)).collect();
    let local: Vec<String> = LOCAL.iter().map(|(name, _)| format!("`{name}`")).collect();
    let index = format!(
        "# Native modules\n\nMade by `aplomb doc modules`. Return values are Ansible's.\n\n{}\n\n\
         These run on the controller, with Ansible's parameters: {}.\n",
        links.join(", "),
        local.join(", ")
    );
    modules.into_iter().fold(index, |text, entry| text + "\n" + &page(entry))
}

pub fn one_module(name: &str) -> Result<String> {
    aplomb_modules::find(canonical(name)).map(page).ok_or_else(|| {
        Error::invalid(format!("`{name}` is not a native module that runs on hosts"))
            .with_hint("`aplomb doc modules` lists them")
            .suggesting(name, MODULES.iter().map(|entry| entry.name))
    })
}

fn page(entry: &Entry) -> String {
    let aliases = ALIASES.iter().filter(|(_, module)| *module == entry.name);
    let aliases: Vec<String> = aliases.map(|(alias, _)| format!("`{alias}`")).collect();
    let also =
        if aliases.is_empty() { String::new() } else { format!(" Also named {}.", aliases.join(", ")) };
    let rows: String =
        (entry.params)().iter().filter(|param| !param.name.starts_with('_')).map(row).collect();
    let table = if rows.is_empty() {
        rows
    } else {
        format!("\n| Parameter | Type | Default | Meaning |\n|---|---|---|---|\n{rows}")
    };
    let part = entry.part;
    format!(
        "## {}\n\n{}{also}\n\n- **Drift:** {}\n- **Ownership:** {}\n- **Undo:** {}\n{table}",
        entry.name, entry.summary, part.drift, part.ownership, part.undo
    )
}

fn row(param: &Param) -> String {
    let quoted = |words: &[&str]| words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ");
    let kind = if param.choices.is_empty() { param.kind.to_owned() } else { quoted(param.choices) };
    let default = match param.default {
        _ if param.required => "required".to_owned(),
        default => quoted(Vec::from_iter(default.filter(|default| !default.is_empty())).as_slice()),
    };
    let cells = [quoted(&[&[param.name], param.aliases].concat()), kind, default, param.doc.to_owned()];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|").replace('\n', "\\n")).join(" | "))
}
