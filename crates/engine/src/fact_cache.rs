//! The `jsonfile` fact cache, in the form that ansible-core 2.19 and later read and write.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_pytext::whole;
use aplomb_secrets::Masker;
use aplomb_template::{Dict, Error, Result, Value, dict, json};

use crate::run::Run;
use crate::sources::unreadable;
use crate::variables::Learning;

const SCHEMA: &str = "s1_";
const PAYLOAD: &str = "__payload__";
/// What Ansible's `smart` gathering looks for.
const GATHERED: &str = "_ansible_facts_gathered";

impl Run {
    fn cache_file(&self, host: HostId) -> Option<PathBuf> {
        let settings = &self.options.settings;
        let folder = settings.fact_caching_connection.as_ref().filter(|_| settings.caches_facts)?;
        let prefix = settings.fact_caching_prefix.as_deref().unwrap_or_default();
        Some(folder.join(format!("{prefix}{SCHEMA}{}", self.name(host).replace('/', "%2F"))))
    }

    /// Gives a host that is new to the run its cached facts. A damaged file counts as none.
    pub(crate) fn recall_facts(&self, host: HostId) {
        let settings = &self.options.settings;
        let Some(path) = self.cache_file(host).filter(|_| !settings.flush_cache) else { return };
        let Ok(written) = path.metadata().and_then(|file| file.modified()) else { return };
        let limit = u64::from(settings.fact_caching_timeout);
        if limit > 0 && written.elapsed().is_ok_and(|age| age.as_secs() >= limit) {
            return;
        }
        match read(&path) {
            Ok(facts) => {
                let mut state = self.host_mut(host);
                state.learned.learn(Learning::Gathered, &facts, false);
                state.recalled_facts = state.learned.injected.clone();
            }
            Err(error) => {
                self.warn(error.context(format_args!("the cached facts in {} are not used", path.display())))
            }
        }
    }

    /// What was gathered about a host, or set as `cacheable`.
    pub fn cacheable_facts(&self, host: &str) -> Dict {
        let found = self.inventory.borrow().find(host);
        found.map(|host| Dict::clone(&self.host(host).learned.injected)).unwrap_or_default()
    }

    /// Writes the facts that this run changed.
    pub(crate) fn keep_facts(&self) {
        let count = if self.compares() { 0 } else { self.inventory.borrow().len() };
        for (host, path) in (0..count).map(HostId).filter_map(|host| Some((host, self.cache_file(host)?))) {
            let (facts, recalled) = {
                let state = self.host(host);
                (state.learned.injected.clone(), state.recalled_facts.clone())
            };
            let kept = match facts.is_empty() {
                true if path.exists() && (self.options.settings.flush_cache || !recalled.is_empty()) => {
                    std::fs::remove_file(&path)
                }
                false if !Arc::ptr_eq(&facts, &recalled) => write(&path, &facts, self.loader.masker()),
                _ => Ok(()),
            };
            if let Err(error) = kept {
                self.warn(Error::invalid(format!(
                    "cannot update the cached facts in {}: {error}",
                    path.display()
                )));
            }
        }
    }
}

fn read(path: &Path) -> Result<Arc<Dict>> {
    let wrapper = json::parse(&aplomb_pytext::bounded::read_to_string(path).map_err(unreadable(path))?)?;
    let payload = wrapper.as_dict().and_then(|wrapper| wrapper.get(PAYLOAD)?.as_str());
    match untagged(&payload.map_or(Ok(wrapper.clone()), json::parse)?) {
        Value::Dict(facts) => Ok(facts),
        _ => Err(Error::invalid("they are not a mapping")),
    }
}

/// Ansible wraps a value to say where it came from, and whether to trust it. Nothing cached is trusted here.
fn untagged(value: &Value) -> Value {
    match value {
        Value::Dict(dict) => match dict.get("value").filter(|_| dict.contains_key("__ansible_type")) {
            Some(inner) => untagged(inner),
            None => dict.iter().map(|(key, item)| (key.clone(), untagged(item))).collect::<Dict>().into(),
        },
        Value::List(items) => items.iter().map(untagged).collect(),
        _ => value.clone(),
    }
}

/// Secrets stay out of the file, which only its owner can read.
fn write(path: &Path, facts: &Dict, masker: &Masker) -> io::Result<()> {
    // A smaller number is likely to be a gathered fact that only happens to equal a sealed one.
    let is_secret_number =
        |value: &Value| matches!(value, Value::Int(number @ 100_000..) if masker.has_number(*number));
    let mut facts = facts.clone();
    facts.retain(|_, value| !value.holds_secret() && !is_secret_number(value));
    if facts.contains_key("module_setup") {
        facts.insert(GATHERED.into(), true.into());
    }
    let dump = |dict: Dict| json::dump(&dict.into(), &json::Options::default()).map_err(io::Error::other);
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    whole::write(path, dump(dict! { PAYLOAD => dump(facts)? })?, whole::PRIVATE)
}
