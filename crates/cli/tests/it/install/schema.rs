//! The JSON Schema of `aplomb.yml` against the parser, with a real validator.

use std::collections::BTreeSet;
use std::fs;

use aplomb_project::ProjectFile;
use aplomb_template::{Error, json, yaml};
use libtest_mimic::Trial;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Project, Run, in_repository, python_tool};

const UNKNOWN: &str = "no_such_key";

pub fn tests() -> Vec<Trial> {
    tests![both_know_the_same_keys, both_take_the_same_types, the_examples_and_the_manual_are_valid]
}

#[derive(Deserialize)]
struct Validation {
    errors: Vec<String>,
    /// Those that a mapping with an unknown key may have.
    keys: BTreeSet<String>,
}

fn schema(project: &Project) -> String {
    project.aplomb(&["doc", "schema"]).success().stdout
}

fn validate<'a>(project: &Project, documents: impl IntoIterator<Item = &'a Value>) -> Vec<Validation> {
    project.write("schema.json", schema(project));
    project.write("documents.json", serde_json::to_string(&Vec::from_iter(documents)).unwrap());
    let mut python = project.command(python_tool("python"));
    python.arg(in_repository("crates/cli/tests/it/install/validate-documents"));
    let printed = Run::of(python.args(["schema.json", "documents.json"])).success().stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn refusal(project: &Project, document: &Value) -> Option<Error> {
    project.write("parsed/aplomb.yml", document.to_string());
    ProjectFile::find(&project.path("parsed")).err()
}

fn documents_of(text: &str) -> Vec<Value> {
    let documents = yaml::load_all(text, None, false).unwrap_or_else(|error| panic!("{error}:\n{text}"));
    let texts = documents.iter().map(|it| json::dump(&it.value, &json::Options::default()).unwrap());
    texts.map(|text| serde_json::from_str(&text).unwrap()).collect()
}

/// The JSON pointer of every value.
fn places(value: &Value, at: String) -> Vec<String> {
    let inner: Vec<String> = match value {
        Value::Object(entries) => {
            entries.iter().flat_map(|(key, it)| places(it, format!("{at}/{key}"))).collect()
        }
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(it, n)| places(it, format!("{at}/{n}"))).collect()
        }
        _ => Vec::new(),
    };
    [vec![at], inner].concat()
}

/// Each sample once for each of its values that `change` replaces, with that value's place and old content.
fn variants(change: impl Fn(&Value) -> Vec<Value>) -> Vec<(String, Value, Value)> {
    let mut variants = Vec::new();
    for sample in documents_of(include_str!("every-key.yml")) {
        for place in places(&sample, String::new()) {
            let old = sample.pointer(&place).unwrap();
            for new in change(old) {
                let mut variant = sample.clone();
                *variant.pointer_mut(&place).unwrap() = new;
                variants.push((place.clone(), old.clone(), variant));
            }
        }
    }
    variants
}

/// An unknown key makes each of them list the keys that it knows at that place.
fn both_know_the_same_keys() {
    let project = Project::new();
    let variants = variants(|value| {
        let mut entries = value.as_object().cloned();
        entries.as_mut().map(|entries| entries.insert(UNKNOWN.into(), json!("text")));
        entries.map(Value::Object).into_iter().collect()
    });
    let validations = validate(&project, variants.iter().map(|(.., variant)| variant));
    let (mut known, mut used) = (BTreeSet::new(), BTreeSet::new());
    for ((place, old, variant), validation) in variants.iter().zip(validations) {
        let refusal = refusal(&project, variant).filter(|error| error.message().contains("is not a key of"));
        let listed = refusal.as_ref().map(|error| error.hint().unwrap().strip_prefix("it takes ").unwrap());
        let keys: BTreeSet<String> =
            listed.iter().flat_map(|keys| keys.split(", ")).map(String::from).collect();
        let differing = Vec::from_iter(keys.symmetric_difference(&validation.keys));
        assert!(differing.is_empty(), "only one of the parser and schema.yml has {differing:?} at `{place}`");
        let kind = listed.unwrap_or_default();
        known.extend(keys.into_iter().map(|key| (key, kind.to_owned())));
        used.extend(old.as_object().unwrap().keys().map(|key| (key.clone(), kind.to_owned())));
    }
    // What no sample uses could hide further keys beneath it.
    let unused: Vec<_> = known.difference(&used).map(|(key, _)| key).collect();
    assert!(known.len() > 100 && unused.is_empty(), "every-key.yml lacks {unused:?}");
}

/// The schema may let a bad text pass, but must never mark a file that works.
fn both_take_the_same_types() {
    let project = Project::new();
    let variants = variants(|value| {
        let alone = value.get(0).cloned().unwrap_or_else(|| json!([value]));
        vec![
            value.clone(),
            alone,
            json!(null),
            json!(1),
            json!("on"),
            json!([[true]]),
            json!({UNKNOWN: [true]}),
        ]
    });
    let validations = validate(&project, variants.iter().map(|(.., variant)| variant));
    let mut disagreements = Vec::new();
    for ((place, old, variant), Validation { errors, .. }) in variants.iter().zip(validations) {
        let (new, refusal) = (variant.pointer(place).unwrap(), refusal(&project, variant));
        let is_misshapen = *new == json!([[true]]) || new.get(UNKNOWN).is_some();
        match refusal {
            None if !errors.is_empty() => disagreements.push(format!("{place}: the schema says {errors:?}")),
            Some(error) if new == old || is_misshapen && errors.is_empty() => {
                disagreements.push(format!("{place} = {new}: the parser says {}", error.message()));
            }
            _ => {}
        }
    }
    assert!(disagreements.is_empty(), "{disagreements:#?}");
}

fn the_examples_and_the_manual_are_valid() {
    let project = Project::new();
    let schema: Value = serde_json::from_str(&schema(&project)).unwrap();
    // Workflows and inventory files have a `name` too.
    let is_project_file = |document: &Value| {
        let mut keys = document.as_object().into_iter().flat_map(|entries| entries.keys());
        keys.any(|key| key != "name" && schema["properties"].get(key).is_some())
    };
    let mut documents = Vec::new();
    let files = ["README.md", "docs", "examples"].map(in_repository).into_iter().flat_map(ignore::Walk::new);
    for path in files.map(|entry| entry.unwrap().into_path()) {
        let found = if path.ends_with(ProjectFile::NAME) {
            documents_of(&fs::read_to_string(&path).unwrap())
        } else if path.extension().is_some_and(|extension| extension == "md") {
            let page = fs::read_to_string(&path).unwrap();
            let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
            blocks.flat_map(documents_of).filter(is_project_file).collect()
        } else {
            continue;
        };
        documents.extend(found.into_iter().map(|document| (path.clone(), document)));
    }
    assert!(documents.len() > 10, "{documents:?}");
    for ((path, _), validation) in
        documents.iter().zip(validate(&project, documents.iter().map(|(_, it)| it)))
    {
        assert!(validation.errors.is_empty(), "{}: {:?}", path.display(), validation.errors);
    }
}
