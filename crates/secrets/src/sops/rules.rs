//! The creation rules of `.sops.yaml`: for whom a file is sealed, and which of its values.

use std::path::{Path, PathBuf};

use aplomb_pytext::Regex;

use super::recipients::{self, OTHER_KINDS};
use super::scope::{self, Scope};
use super::tree::Node;
use super::{Content, Format, Keys};
use crate::fault::{Fault, Result};

const OTHER_KEY_SETTINGS: [&str; 3] = ["azure_keyvault", "hc_vault_transit_uri", "merge"];
const PLAIN_SETTINGS: [&str; 6] =
    ["path_regex", "age", "key_groups", "shamir_threshold", "mac_only_encrypted", "aws_profile"];

#[derive(Clone)]
pub struct Rule {
    pub(super) config: Option<PathBuf>,
    pattern: Option<Regex>,
    /// As a rule or as a file's metadata has them.
    pub(super) settings: Node,
    pub(super) groups: Vec<Vec<String>>,
    pub(super) has_other_keys: bool,
}

pub struct Rules {
    config: PathBuf,
    rules: Vec<Rule>,
}

impl Rules {
    pub const NAME: &'static str = ".sops.yaml";

    /// The file that `SOPS_CONFIG` names, or else the nearest one in `folder` or above it.
    pub fn config_for(folder: &Path, keys: &Keys) -> Option<PathBuf> {
        let named = keys.variable("SOPS_CONFIG").map(|name| keys.folder.join(name));
        named.or_else(|| folder.ancestors().map(|folder| folder.join(Rules::NAME)).find(|file| file.exists()))
    }

    pub fn read(config: &Path) -> Result<Rules> {
        let bytes = aplomb_pytext::bounded::read(config).map_err(|error| Fault::new(error.to_string()))?;
        let content = Content::parse(Format::Yaml, &bytes)?;
        let rule = |(settings, number): (&Node, usize)| {
            Rule::read(&merged(settings), config)
                .map_err(|fault| Fault { message: format!("rule {number}: {fault}"), ..fault })
        };
        let rules =
            content.documents[0].listed("creation_rules").zip(1..).map(rule).collect::<Result<_>>()?;
        Ok(Rules { config: config.to_owned(), rules })
    }

    /// Whether a rule says that this file is secret. One for any file at all only says how to seal.
    pub fn declare(&self, path: &Path) -> bool {
        let pattern = self.for_file(path).and_then(|rule| rule.pattern.as_ref());
        pattern.is_some_and(|pattern| !pattern.is_match("~").unwrap_or(true))
    }

    /// The first that matches an absolute path.
    pub fn for_file(&self, path: &Path) -> Option<&Rule> {
        let relative = self.config.parent().and_then(|folder| path.strip_prefix(folder).ok());
        let name = relative.unwrap_or(path).to_string_lossy();
        self.rules
            .iter()
            .find(|rule| rule.pattern.iter().all(|pattern| pattern.is_match(&name).unwrap_or(false)))
    }
}

impl Rule {
    /// For the recipients in `SOPS_AGE_RECIPIENTS`.
    pub fn from_environment(keys: &Keys) -> Option<Rule> {
        let settings = Node::map([("age", Node::text(keys.variable("SOPS_AGE_RECIPIENTS")?))]);
        Some(Rule::new(vec![age_keys(&settings)], settings, false))
    }

    pub(super) fn new(groups: Vec<Vec<String>>, settings: Node, has_other_keys: bool) -> Rule {
        let is_for_plugin = |name: &String| {
            name.starts_with("ssh-") || name.strip_prefix("age1").is_some_and(|rest| rest.contains('1'))
        };
        let has_other_keys = has_other_keys
            || groups.iter().flatten().any(|name| is_for_plugin(name) && !recipients::is_native(name));
        Rule { config: None, pattern: None, settings, groups, has_other_keys }
    }

    fn read(settings: &Node, config: &Path) -> Result<Rule> {
        let other_keys = || OTHER_KINDS.iter().map(|(kind, _)| *kind).chain(OTHER_KEY_SETTINGS);
        let is_known =
            |key: &str| other_keys().chain(PLAIN_SETTINGS).chain(scope::SETTINGS).any(|known| known == key);
        let mut groups: Vec<Node> = settings.listed("key_groups").map(merged).collect();
        if let Some((key, _)) =
            groups.iter().chain([settings]).flat_map(Node::entries).find(|(key, _)| !is_known(key))
        {
            return Err(Fault::new(format!("`{key}` is not a setting of SOPS")));
        }
        Scope::of(settings)?;
        if groups.is_empty() {
            groups.push(settings.clone());
        }
        let names_key = |node: &Node| node.any_scalar(&|name| !name.is_empty());
        let has_other_keys =
            groups.iter().any(|group| other_keys().any(|kind| group.get(kind).is_some_and(names_key)));
        Ok(Rule {
            config: Some(config.to_owned()),
            pattern: settings
                .field("path_regex")
                .map(|pattern| scope::regex("path_regex", pattern))
                .transpose()?,
            ..Rule::new(groups.iter().map(age_keys).collect(), settings.clone(), has_other_keys)
        })
    }
}

/// A mapping with what its `<<` brings. Its own keys come first, and so win.
fn merged(mapping: &Node) -> Node {
    let sources = match mapping.get("<<") {
        Some(Node::List(_)) => mapping.listed("<<").map(merged).collect(),
        source => source.map(merged).into_iter().collect::<Vec<_>>(),
    };
    let all = mapping.entries().filter(|(key, _)| *key != "<<").chain(sources.iter().flat_map(Node::entries));
    Node::map(all.map(|(key, node)| (key, node.clone())))
}

/// A list, or text with commas.
fn age_keys(group: &Node) -> Vec<String> {
    let texts = group.field("age").into_iter().chain(group.listed("age").filter_map(Node::as_str));
    let mut names: Vec<String> = Vec::new();
    for name in texts.flat_map(|text| text.split(',')).map(str::trim) {
        if !name.is_empty() && !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    names
}
