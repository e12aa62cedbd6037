//! What a rulebook's templates can see.

use std::sync::Arc;

use aplomb_project::Loader;
use aplomb_template::{Dict, Result, Scope, Templar, Text, Value};

/// The variables of `--vars` and `--env-vars`.
#[derive(Clone, Default)]
pub struct Variables {
    pub values: Arc<Dict>,
    pub loader: Arc<Loader>,
}

impl Variables {
    pub(crate) fn render(&self, value: &Value) -> Result<Value> {
        self.render_with(&Dict::default(), value)
    }

    pub(crate) fn render_with(&self, matched: &Dict, value: &Value) -> Result<Value> {
        Templar::new(&WithMatched { variables: self, matched }).resolve(value)
    }

    pub(crate) fn get(&self, name: &str) -> Result<Option<Value>> {
        self.values.get(name).map(|value| self.render(value)).transpose()
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        self.loader.masker().mask(text).into_owned()
    }
}

struct WithMatched<'a> {
    variables: &'a Variables,
    matched: &'a Dict,
}

impl Scope for WithMatched<'_> {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        let alias = match name {
            "fact" => "event",
            "facts" => "events",
            name => name,
        };
        Ok(self.matched.get(alias).or_else(|| self.variables.values.get(name)).cloned())
    }

    fn names(&self) -> Vec<Text> {
        self.matched.keys().chain(self.variables.values.keys()).filter_map(Value::as_text).cloned().collect()
    }

    fn unseal(&self, sealed: &Text) -> Result<Text> {
        self.variables.loader.unseal(sealed)
    }

    fn note_secret(&self, text: &str) {
        self.variables.loader.masker().add(text);
    }
}
