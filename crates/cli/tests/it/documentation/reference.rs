//! `commands.md` and `project-file.md` list all that the programs have, and no more.

use std::collections::BTreeSet;
use std::fs;

use fancy_regex::Regex;
use serde_json::Value;

use super::help::HELP;
use super::markdown::{Page, code_spans};
use crate::support::{Project, in_repository};

/// Aplomb's own processes pass these to each other, or only tests read them.
const INTERNAL_VARIABLES: [&str; 6] = [
    "APLOMB_AGENT_SETUP",
    "APLOMB_ASKPASS_SOCKET",
    "APLOMB_FUZZ_CASES",
    "APLOMB_FUZZ_SEED",
    "APLOMB_GUARD",
    "APLOMB_LINE",
];

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![every_command_is_listed, every_exit_code_is_listed, every_variable_is_listed, every_key_is_listed]
}

fn page(name: &str) -> Page {
    Page::read(in_repository(&format!("docs/{name}.md")))
}

#[track_caller]
fn compare(listed: impl IntoIterator<Item = String>, real: impl IntoIterator<Item = String>) {
    let (listed, real) = (BTreeSet::from_iter(listed), BTreeSet::from_iter(real));
    let (missing, stale) = (&real - &listed, &listed - &real);
    assert!(!real.is_empty() && listed == real, "the page lacks {missing:#?}\nand should drop {stale:#?}");
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.unwrap()[1].to_owned()).collect()
}

fn every_command_is_listed() {
    let page = page("commands");
    let listed = page.rows().filter_map(|cells| {
        let name = code_spans(cells[0]).next().filter(|name| name.starts_with("aplomb"))?;
        Some(format!("{name}: {}", cells[1]))
    });
    let real = HELP.iter().filter(|(name, help)| name.contains(' ') && !help.is_only_a_group());
    compare(listed, real.map(|(name, help)| format!("{name}: {}", help.summary())));
}

fn every_exit_code_is_listed() {
    let source = fs::read_to_string(in_repository("crates/cli/src/exit.rs")).unwrap();
    let page = page("commands");
    let listed = page.rows().filter_map(|cells| cells[0].parse::<u8>().ok()).filter(|code| *code > 0);
    compare(listed.map(|code| code.to_string()), captures(r"const \w+: u8 = (\d+);", &source));
}

fn every_variable_is_listed() {
    let files = ignore::Walk::new(in_repository("crates")).map(|entry| entry.unwrap().into_path());
    let sources = files.filter(|path| path.extension().is_some_and(|it| it == "rs"));
    let sources = sources.filter(|path| path.ancestors().take(5).any(|folder| folder.ends_with("src")));
    let source: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();
    let mentions: String = source.lines().filter(|line| line.contains("APLOMB_")).collect();
    // A variable that stands for a flag of the server is in that flag's help.
    let of_flags = captures(r"(APLOMB_SERVER_\w+)", &HELP["aplomb-server serve"].0);
    let mut real = captures(r#""(APLOMB_\w+)""#, &mentions);
    real.retain(|name| !INTERNAL_VARIABLES.contains(&name.as_str()) && !of_flags.contains(name));
    let first_cells: String = page("commands").rows().map(|cells| cells[0]).collect();
    compare(captures(r"`(APLOMB_\w+)`", &first_cells), real);
}

fn keys_in(schema: &Value, prefix: &str) -> Vec<String> {
    let mut keys = Vec::new();
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{key}");
        keys.extend(keys_in(inner, &format!("{path}.")));
        keys.extend(keys_in(&inner["additionalProperties"], &format!("{path}.NAME.")));
        keys.push(path);
    }
    keys
}

fn every_key_is_listed() {
    let schema = serde_json::from_str(&Project::new().aplomb(&["doc", "schema"]).success().stdout).unwrap();
    let mut listed = Vec::new();
    for cells in page("project-file").rows() {
        for section in code_spans(cells[0]) {
            listed.push(section.trim_end_matches(".NAME").to_owned());
            listed.extend(code_spans(cells[1]).map(|key| format!("{section}.{key}")));
        }
    }
    compare(listed, keys_in(&schema, ""));
}
