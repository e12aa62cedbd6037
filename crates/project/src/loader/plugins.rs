//! The loader's part in the Python bridge.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use aplomb_bridge::{Bridge, Kind, Launch, Question};
use aplomb_template::{Dict, Error, Result, Value, dict};

use super::{Loader, refusal};
use crate::{Environment, Settings};

impl Loader {
    /// Lets Python plugins run and SOPS files be opened, in this environment and with these settings.
    pub fn with_bridge(self, settings: &Settings, environment: &Environment) -> Loader {
        let bridge = Bridge::new(Launch {
            environment: environment.vars.clone(),
            folder: environment.cwd.clone(),
            plugin_folders: settings.plugin_folders(),
            collections_path: settings.collections_path.clone(),
        });
        let is_native = |name: &String| {
            name.rsplit('.').next() == Some("host_group_vars") || name == "community.sops.sops"
        };
        Loader { bridge, names_vars_plugins: !settings.vars_plugins_enabled.iter().all(is_native), ..self }
            .with_sops_keys(settings, environment)
    }

    pub fn bridge(&self) -> &Bridge {
        &self.bridge
    }

    pub(crate) fn has_vars_plugins(&self) -> bool {
        self.passed_over.is_none() && (self.names_vars_plugins || self.bridge.project_has_any(Kind::Vars))
    }

    /// The bridge, running. The error says that `what` needs it, and what to install.
    pub fn bridge_for(&self, what: impl std::fmt::Display) -> Result<&Bridge> {
        let needed = |error: Error| error.context(format_args!("{what} needs ansible-core")).fatal();
        self.bridge.start().map(|()| &self.bridge).map_err(needed)
    }

    /// The full name of a filter, test or lookup that Python has.
    pub fn find_plugin(&self, kind: Kind, name: &str) -> Result<Option<String>> {
        let found =
            self.bridge.look_up("find plugin", dict! { "kind" => kind.to_string(), "name" => name })?;
        Ok(found.as_str().map(str::to_owned))
    }

    /// Calls one that was found. A filter's or a test's input is the first of `args`.
    pub fn call_plugin(
        &self,
        kind: Kind,
        name: &str,
        (args, options): (Vec<Value>, Dict),
        folder: &Path,
        answer: impl FnMut(&Question) -> Result<Value>,
    ) -> Result<Value> {
        self.bridge.note_use(kind, name);
        let job = dict! {
            "kind" => kind.to_string(), "name" => name, "args" => args, "options" => options,
            "folder" => &*folder.to_string_lossy(),
        };
        self.bridge.ask("evaluate", job, answer).map(|value| self.with_secrets_marked(value))
    }

    /// Answers what any plugin may ask. It has no variables.
    pub fn answer(&self, question: &Question) -> Result<Value> {
        match (question.name.as_str(), question.detail(0)) {
            ("decrypt", Value::Bytes(sealed)) => {
                let clear = self.vault.open(sealed).map_err(|error| refusal("what a plugin read", &error))?;
                self.masker.add(&String::from_utf8_lossy(&clear));
                return Ok(Value::Bytes(clear.into()));
            }
            ("secret", secret) => self.masker.add(&secret.to_string()),
            ("warn" | "say", said) => self.warn(Error::invalid(said.to_string())),
            _ => {}
        }
        Ok(Vec::<Value>::new().into())
    }

    /// Marks do not come back from Python, so text in which a secret is recognised gets its mark again.
    pub fn with_secrets_marked(&self, mut value: Value) -> Value {
        if !self.masker.is_empty() {
            self.mark_secrets(&mut value);
        }
        value
    }

    fn mark_secrets(&self, value: &mut Value) {
        match value {
            Value::Str(text) if matches!(self.masker.mask(text), Cow::Owned(_)) => {
                *text = text.clone().into_secret();
            }
            Value::List(items) | Value::Tuple(items) => {
                Arc::make_mut(items).iter_mut().for_each(|item| self.mark_secrets(item));
            }
            Value::Dict(dict) => Arc::make_mut(dict).values_mut().for_each(|item| self.mark_secrets(item)),
            _ => {}
        }
    }
}
