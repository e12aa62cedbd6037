//! Takes out of an outcome what differs between two correct runs, and nothing else.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use fancy_regex::{Regex, escape};
use serde_json::{Map, Value};

use super::outcome::Outcome;
use crate::support::Run;

/// A failure's wording: any message matches it.
pub const MESSAGE: &str = "<message>";
/// A path in Ansible's staging folder: any path, or none, matches it.
pub const TEMPORARY: &str = "<temporary>";
const VOLATILE: &str = "<volatile>";

const INTERNALS: &[&str] = &[
    "ansible_parsed",
    "invocation",
    "exception",
    "failed_when_suppressed_exception",
    "warnings",
    "deprecations",
];
const TIMES: &[&str] = &["start", "end", "stop", "delta", "cache_update_time"];
const FROM_THE_FILE_SYSTEM: &[&str] = &[
    "atime",
    "mtime",
    "ctime",
    "inode",
    "dev",
    "blocks",
    "block_size",
    "disk_usage_bytes",
    "version",
    "attributes",
    "attr_flags",
];
/// The rest of `systemctl show` is times, ids, counters, this machine's limits, and lists in hash order.
const STABLE_UNIT_PROPERTIES: &[&str] =
    &["Id", "Description", "LoadState", "ActiveState", "SubState", "UnitFileState", "FragmentPath"];

static GENERATED_NAMES: LazyLock<[(Regex, &str); 2]> = LazyLock::new(|| {
    [
        (r"\.\d+\.\d{4}-\d\d-\d\d@\d\d:\d\d:\d\d~", ".<backup>~"),
        (r"/ansible\.[a-z0-9_]{8}", "/ansible.<random>"),
    ]
    .map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
});

/// The rules for every case.
pub struct Normaliser {
    scratch: String,
    /// Keys that tell a file's owner, each with its value for the user who ran a local case.
    user: Vec<(&'static str, Value)>,
}

impl Normaliser {
    pub fn new(scratch: &Path, local: bool) -> Self {
        Self {
            scratch: scratch.display().to_string(),
            user: if local { owner_of(scratch) } else { Vec::new() },
        }
    }

    pub fn apply(&self, outcome: &mut Outcome) {
        for part in [&mut outcome.variables, &mut outcome.files] {
            each_object(part, "", &|object, _| self.normalise(object));
            each_text(part, &|text| self.mask_paths(text));
        }
    }

    fn mask_paths(&self, text: &str) -> String {
        let text = text.replace(&self.scratch, "<scratch>").replace("<scratch>/out", "<out>");
        GENERATED_NAMES.iter().fold(text, |text, (name, mask)| name.replace_all(&text, *mask).into_owned())
    }

    fn normalise(&self, object: &mut Map<String, Value>) {
        if object.contains_key("changed") || object.contains_key("failed") {
            normalise_result(object);
        }
        if object.contains_key("inode") {
            mask(object, FROM_THE_FILE_SYSTEM, VOLATILE);
        }
        if object.contains_key("uid") {
            if has(object, "isdir", true) || has(object, "state", "directory") {
                mask(object, &["size", "nlink"], VOLATILE);
            }
            for (key, own) in &self.user {
                if object.get(*key) == Some(own) {
                    mask(object, &[key], "<user>");
                }
            }
        }
    }
}

fn owner_of(path: &Path) -> Vec<(&'static str, Value)> {
    let format = r#"--format=[%u, %g, "%U", "%G", "%U", "%G"]"#;
    let values = Run::of(Command::new("stat").arg(format).arg(path)).success().stdout;
    let values: Vec<Value> = serde_json::from_str(&values).unwrap();
    ["uid", "gid", "owner", "group", "pw_name", "gr_name"].into_iter().zip(values).collect()
}

fn normalise_result(result: &mut Map<String, Value>) {
    if has(result, "failed", true) || result.contains_key("failed_when_suppressed_exception") {
        mask(result, &["msg"], MESSAGE);
    }
    result.retain(|key, _| !INTERNALS.contains(&key.as_str()));
    mask(result, TIMES, VOLATILE);
    if result
        .get("src")
        .and_then(Value::as_str)
        .is_some_and(|src| src.contains("/.ansible/tmp/") || src.contains("/ansible-tmp-"))
    {
        mask(result, &["src"], TEMPORARY);
    }
    if let Some(Value::Object(facts)) = result.get_mut("ansible_facts")
        && facts.shift_remove("discovered_interpreter_python").is_some()
        && facts.is_empty()
    {
        result.shift_remove("ansible_facts");
    }
    if let Some(Value::Object(unit)) = result.get_mut("status")
        && unit.contains_key("LoadState")
    {
        unit.retain(|key, _| STABLE_UNIT_PROPERTIES.contains(&key.as_str()));
    }
}

fn has(object: &Map<String, Value>, key: &str, value: impl Into<Value>) -> bool {
    object.get(key) == Some(&value.into())
}

/// Whether a key is there stays compared, and so does an empty value of a time or message.
fn mask(object: &mut Map<String, Value>, keys: &[&str], mask: &str) {
    for (key, value) in object.iter_mut().filter(|(key, _)| keys.contains(&key.as_str())) {
        if FROM_THE_FILE_SYSTEM.contains(&key.as_str()) || !(value.is_null() || value == "") {
            *value = mask.into();
        }
    }
}

/// What one case sets aside besides.
pub struct Exceptions {
    ignored: Vec<Regex>,
    masked: Vec<Regex>,
}

impl Exceptions {
    pub fn new<'a>(
        ignored: impl Iterator<Item = &'a String>,
        masked: impl Iterator<Item = &'a String>,
    ) -> fancy_regex::Result<Self> {
        let path_end =
            |pattern: &String| Regex::new(&format!(r"\.{}$", escape(pattern).replace(r"\*", ".*")));
        Ok(Self {
            ignored: ignored.map(path_end).collect::<Result<_, _>>()?,
            masked: masked.map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>()?,
        })
    }

    pub fn apply(&self, outcome: &mut Outcome) {
        for (name, part) in [(".variables", &mut outcome.variables), (".files", &mut outcome.files)] {
            for pattern in &self.masked {
                each_text(part, &|text| pattern.replace_all(text, "<masked>").into_owned());
            }
            each_object(part, name, &|object, path| {
                object.retain(|key, _| !self.ignores(&format!("{path}.{key}")))
            });
        }
    }

    fn ignores(&self, path: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.is_match(path).unwrap())
    }
}

fn each_object(value: &mut Value, path: &str, change: &dyn Fn(&mut Map<String, Value>, &str)) {
    match value {
        Value::Object(object) => {
            change(object, path);
            for (key, child) in object {
                each_object(child, &format!("{path}.{key}"), change);
            }
        }
        Value::Array(items) => {
            for (index, child) in items.iter_mut().enumerate() {
                each_object(child, &format!("{path}.{index}"), change);
            }
        }
        _ => {}
    }
}

/// Changes every string and key, and sorts the keys. Those that become equal are told apart by `'` marks.
fn each_text(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        Value::Object(object) => {
            object.values_mut().for_each(|child| each_text(child, change));
            let mut entries: Vec<_> =
                std::mem::take(object).into_iter().map(|(key, child)| (change(&key), child)).collect();
            entries.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.to_string().cmp(&b.1.to_string())));
            for (mut key, child) in entries {
                while object.contains_key(&key) {
                    key.push('\'');
                }
                object.insert(key, child);
            }
        }
        _ => {}
    }
}
