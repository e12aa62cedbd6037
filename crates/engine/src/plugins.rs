//! Filters, tests and lookups that run in the Python bridge, and the variables that any plugin asks for.

use aplomb_bridge::{Kind, Question};
use aplomb_template::{Dict, Error, ErrorKind, Plugin, PluginKind, Result, Scope, Value};

use crate::variables::Vars;

impl Vars<'_> {
    /// The project's plugins only seem to have the name until Python is asked.
    pub fn replaces_plugin(&self, kind: PluginKind, name: &str) -> bool {
        let kind = kind_of(kind);
        self.is_replaced(kind, name)
            && self.find_plugin(kind, name, Error::invalid("")).map_or_else(
                |_| self.run.loader.bridge().start().is_err(),
                |found| !found.starts_with("ansible.builtin."),
            )
    }

    pub fn filter_or_test(&self, kind: PluginKind, name: &str, missing: Error) -> Result<Plugin<'_>> {
        let (kind, name) = (kind_of(kind), name.to_owned());
        self.find_plugin(kind, &name, missing)?;
        Ok(Box::new(move |args| {
            let options = args.keyword.into_iter().map(|(name, value)| (name.into(), value));
            self.call_plugin(kind, &name, args.positional, options.collect())
        }))
    }

    /// `missing` is the error if Python has no such lookup.
    pub fn bridged_lookup(
        &self,
        name: &str,
        terms: &[Value],
        options: &Dict,
        missing: Error,
    ) -> Result<Vec<Value>> {
        self.find_plugin(Kind::Lookup, name, missing)?;
        self.before_effect()?;
        let templar = self.templar();
        let terms = terms.iter().map(|term| templar.materialize(term)).collect::<Result<_>>()?;
        let found = self.call_plugin(Kind::Lookup, name, terms, options.clone());
        let found = found.map_err(|error| error.context(format_args!("the lookup `{name}` failed")))?;
        Ok(found.as_items().to_vec())
    }

    /// Whether the project's own plugin takes the place of a native one.
    pub fn is_replaced(&self, kind: Kind, name: &str) -> bool {
        self.run.loader.bridge().project_has(kind, name.strip_prefix("ansible.legacy.").unwrap_or(name))
    }

    /// The full name of a plugin that Python has. `missing` is the error if it has none.
    fn find_plugin(&self, kind: Kind, name: &str, missing: Error) -> Result<String> {
        let bridge = self.run.loader.bridge();
        if self.is_replaced(kind, name) {
            self.run.loader.bridge_for(format_args!("the project's {kind} `{name}`"))?;
        } else if let Err(lack) = bridge.start() {
            return Err(without_bridge(missing, &lack));
        }
        self.run.loader.find_plugin(kind, name)?.ok_or(missing)
    }

    fn call_plugin(&self, kind: Kind, name: &str, args: Vec<Value>, options: Dict) -> Result<Value> {
        let folder = self.run.playbook_dir.borrow().clone();
        let result =
            self.run.loader.call_plugin(kind, name, (args, options), &folder, |asked| self.answer(asked));
        self.run.pass_on_warnings();
        result
    }

    pub fn answer(&self, question: &Question) -> Result<Value> {
        let view = if let Value::View(view) = question.detail(0) { Some(view) } else { None };
        Ok(match question.name.as_str() {
            "names" => {
                view.map_or_else(|| Ok(self.names()), |view| self.view_keys(view))?.into_iter().collect()
            }
            "variable" => {
                let name = question.detail(1).to_string();
                let found = match view {
                    Some(view) => self.view_item(view, &name)?.filter(|value| !is_partly_undefined(value)),
                    None => self.for_plugin(&name)?,
                };
                found.into_iter().collect()
            }
            _ => self.run.loader.answer(question)?,
        })
    }

    /// One that cannot be rendered goes as it was written, and fails only where a plugin renders it.
    fn for_plugin(&self, name: &str) -> Result<Option<Value>> {
        let written = match self.variable(name)? {
            None | Some(Value::Omit) => return Ok(None),
            Some(view @ Value::View(_)) => return Ok(Some(view)),
            Some(written) => written,
        };
        match self.nested(name, || self.resolve(&written)) {
            Err(error) if error.kind() != ErrorKind::Unknown => Ok(Some(written)),
            rendered => rendered.map(|value| Some(value).filter(|value| !matches!(value, Value::Omit))),
        }
    }
}

fn kind_of(kind: PluginKind) -> Kind {
    if kind == PluginKind::Filter { Kind::Filter } else { Kind::Test }
}

fn is_partly_undefined(value: &Value) -> bool {
    value.fully_defined().is_err_and(|error| error.kind() != ErrorKind::Unknown)
}

/// The error for a name that is not native, where ansible-core cannot be asked about it.
pub fn without_bridge(missing: Error, lack: &Error) -> Error {
    let remedy = lack.hint().map(|hint| format!(": {hint}")).unwrap_or_default();
    let advice = format!("Ansible may have it, but {}{remedy}", lack.message());
    let hint = missing.hint().map_or_else(|| advice.clone(), |hint| format!("{hint}\n{advice}"));
    missing.with_hint(hint)
}
