//! The file of an inventory plugin that runs natively: its options, and what its templates can reach.

use aplomb_bridge::Kind;
use aplomb_template::{Dict, Error, Origin, Plugin, PluginKind, Result, Scope, Templar, Text, Value};

use crate::{Environment, Loader};

#[derive(Clone, Copy)]
pub(super) struct Options<'a> {
    pub written: &'a Dict,
    pub loader: &'a Loader,
    pub environment: &'a Environment,
}

impl<'a> Options<'a> {
    pub fn get(&self, key: &str) -> &'a Value {
        self.written.get(key).unwrap_or(&Value::None)
    }

    pub fn place(&self, key: &str) -> Option<&'a Origin> {
        self.written.get_key_value(key)?.0.as_text()?.origin()
    }

    pub fn fault(&self, key: &str, problem: &str) -> Error {
        Error::invalid(format!("`{key}` {problem}")).at(self.place(key))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        match self.get(key) {
            Value::None => Ok(default),
            flag => crate::boolean(flag).map_err(|_| self.fault(key, "takes true or false")),
        }
    }

    pub fn count(&self, key: &str) -> Result<Option<u32>> {
        let count =
            Some(self.get(key)).filter(|value| !value.is_none()).map(|value| value.to_string().parse());
        count.transpose().map_err(|_| self.fault(key, "takes a whole number"))
    }

    /// As it is written.
    pub fn text(&self, key: &str, default: &str) -> String {
        if self.get(key).is_none() { default.to_owned() } else { self.get(key).to_string() }
    }

    /// A list, or one value alone.
    pub fn items(&self, key: &str) -> &'a [Value] {
        self.get(key).as_items()
    }

    pub fn entries(&self, key: &str) -> Result<impl Iterator<Item = (&'a Value, &'a Value)> + use<'a>> {
        match self.get(key) {
            value @ (Value::None | Value::Dict(_)) => Ok(value.as_dict().into_iter().flatten()),
            _ => Err(self.fault(key, "takes a mapping")),
        }
    }

    /// Rendered or decrypted. `None` if that gives nothing.
    pub fn rendered(&self, key: &str, variables: &Dict) -> Result<Option<String>> {
        let value = self.with(variables, |templar| templar.resolve(self.get(key)));
        match value.map_err(|error| error.context(format_args!("`{key}`")).at(self.place(key)))? {
            Value::None | Value::Omit => Ok(None),
            value => Ok(Some(value.to_string()).filter(|text| !text.is_empty())),
        }
    }

    pub fn with<T>(&self, variables: &Dict, work: impl FnOnce(&Templar) -> T) -> T {
        work(&Templar::new(&Reach { options: *self, variables }))
    }

    pub fn evaluate(&self, expression: &Value, variables: &Dict) -> Result<Value> {
        let Some(source) = expression.as_text() else {
            return Err(
                Error::invalid(format!("{expression} is no expression")).with_hint("put it in quotes")
            );
        };
        self.with(variables, |templar| templar.expression(source))?.fully_defined().cloned()
    }
}

/// The native filters and tests and the `env` lookup. Any other plugin is asked of the bridge.
struct Reach<'a> {
    options: Options<'a>,
    variables: &'a Dict,
}

impl Reach<'_> {
    fn bridged(&self, kind: Kind, name: &str, args: Vec<Value>, options: Dict) -> Result<Value> {
        let Options { loader, environment, .. } = self.options;
        loader.call_plugin(kind, name, (args, options), &environment.cwd, |question| loader.answer(question))
    }

    fn find(&self, kind: Kind, name: &str, missing: Error) -> Result<()> {
        self.options.loader.bridge_for(format_args!("the {kind} `{name}` in an inventory"))?;
        self.options.loader.find_plugin(kind, name)?.map(drop).ok_or(missing)
    }
}

impl Scope for Reach<'_> {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.variables.get(name).cloned())
    }

    fn names(&self) -> Vec<Text> {
        self.variables.keys().filter_map(Value::as_text).cloned().collect()
    }

    fn lookup(&self, name: &str, terms: &[Value], options: &Dict) -> Result<Vec<Value>> {
        if crate::playbook::short_name(name) == "env" {
            return terms.iter().map(|name| self.options.environment.look_up(name, options)).collect();
        }
        self.find(Kind::Lookup, name, Error::invalid(format!("there is no lookup `{name}`")).fatal())?;
        let found = self.bridged(Kind::Lookup, name, terms.to_vec(), options.clone())?;
        Ok(found.as_list().unwrap_or(std::slice::from_ref(&found)).to_vec())
    }

    fn plugin(&self, kind: PluginKind, name: &str, missing: Error) -> Result<Plugin<'_>> {
        let (kind, name) =
            (if kind == PluginKind::Filter { Kind::Filter } else { Kind::Test }, name.to_owned());
        self.find(kind, &name, missing)?;
        Ok(Box::new(move |args| {
            let options = args.keyword.into_iter().map(|(name, value)| (name.into(), value));
            self.bridged(kind, &name, args.positional, options.collect())
        }))
    }

    fn unseal(&self, sealed: &Text) -> Result<Text> {
        self.options.loader.unseal(sealed)
    }

    fn note_secret(&self, text: &str) {
        self.options.loader.masker().add(text);
    }
}
