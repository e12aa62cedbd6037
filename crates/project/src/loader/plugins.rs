//! The loader's part in the Python bridge.

use std::borrow::Cow;
use std::sync::Arc;

use aplomb_bridge::{Bridge, Kind, Launch, Question};
use aplomb_template::{Error, Result, Value};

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
