//! `compose`, `groups` and `keyed_groups`: variables and groups made from a host's variables.

use std::sync::Arc;

use aplomb_template::{Dict, ErrorKind, Result, Value, dict};

use super::edit::sanitized;
use super::options::Options;
use super::{GroupId, HostId, Inventory};

pub(super) const KEYS: [&str; 5] = ["compose", "groups", "keyed_groups", "leading_separator", "strict"];

pub(super) struct Constructed<'a> {
    options: Options<'a>,
    pub is_strict: bool,
    leading_separator: bool,
    keyed: Vec<Options<'a>>,
}

impl<'a> Constructed<'a> {
    pub fn read(options: Options<'a>) -> Result<Constructed<'a>> {
        let keyed = |entry: &'a Value| {
            let written =
                entry.as_dict().ok_or_else(|| options.fault("keyed_groups", "takes a list of mappings"))?;
            let entry = Options { written, ..options };
            if !entry.get("default_value").is_none() && !entry.get("trailing_separator").is_none() {
                return Err(entry.fault("default_value", "cannot go with `trailing_separator`"));
            }
            Ok(entry)
        };
        Ok(Constructed {
            options,
            is_strict: options.flag("strict", false)?,
            leading_separator: options.flag("leading_separator", true)?,
            keyed: options.items("keyed_groups").iter().map(keyed).collect::<Result<_>>()?,
        })
    }

    /// Without `strict`, a failed expression is passed over: silently only if a host lacks a variable.
    fn tolerate<T>(&self, result: Result<T>, what: &str, place: &Value, host: &str) -> Result<Option<T>> {
        let place = place.as_text().and_then(|text| text.origin());
        match result {
            Ok(value) => return Ok(Some(value)),
            Err(error) if self.is_strict || error.is_fatal() => {
                return Err(error.at(place).context(format_args!("{what}, for {}", host.escape_debug())));
            }
            Err(error) if error.kind() == ErrorKind::Undefined => {}
            Err(error) => {
                self.options.loader.warn(error.at(place).context(format_args!("{what} is passed over")))
            }
        }
        Ok(None)
    }

    /// No entry sees what another gives.
    pub fn compose(&self, inventory: &mut Inventory, host: HostId) -> Result<()> {
        let (variables, mut made) = (own_variables(inventory, host), Dict::default());
        for (name, expression) in self.options.entries("compose")? {
            let value = self.options.evaluate(expression, &variables);
            let value =
                self.tolerate(value, &format!("`{name}` in `compose`"), name, inventory.name(host))?;
            made.extend(
                value.filter(|value| !matches!(value, Value::Omit)).map(|value| (name.clone(), value)),
            );
        }
        inventory.set_host_vars(host, &Arc::new(made));
        Ok(())
    }

    pub fn group(&self, inventory: &mut Inventory, host: HostId) -> Result<()> {
        let variables = own_variables(inventory, host);
        for (name, condition) in self.options.entries("groups")? {
            let holds = self.options.with(&variables, |templar| templar.condition(condition));
            if self.tolerate(holds, &format!("`{name}` in `groups`"), name, inventory.name(host))?
                == Some(true)
            {
                let group = ensure(inventory, &name.to_string())?;
                inventory.join(host, group);
            }
        }
        let variables = own_variables(inventory, host);
        self.keyed.iter().try_for_each(|entry| self.group_by_key(entry, &variables, inventory, host))
    }

    fn group_by_key(
        &self,
        entry: &Options,
        variables: &Dict,
        inventory: &mut Inventory,
        host: HostId,
    ) -> Result<()> {
        let found = entry.evaluate(entry.get("key"), variables);
        let found = found.and_then(|key| Ok((key, entry.rendered("parent_group", variables)?)));
        let found =
            self.tolerate(found, "an entry of `keyed_groups`", entry.get("key"), inventory.name(host))?;
        let Some((key, parent)) = found else { return Ok(()) };
        let (prefix, separator) = (entry.text("prefix", ""), entry.text("separator", "_"));
        let names = match bare_names(entry, &key, &separator)? {
            None if self.is_strict => {
                return Err(
                    entry.fault("key", &format!("is empty for {}", inventory.name(host).escape_debug()))
                );
            }
            names => names.unwrap_or_default(),
        };
        let lead = if prefix.is_empty() && !self.leading_separator { "" } else { &separator };
        for name in names {
            let group = ensure(inventory, &format!("{prefix}{lead}{name}"))?;
            inventory.join(host, group);
            if let Some(parent) = &parent {
                let parent = ensure(inventory, parent)?;
                if inventory.add_child(parent, group)? {
                    inventory.members(group).into_iter().for_each(|member| inventory.forget_derived(member));
                }
            }
        }
        Ok(())
    }
}

/// `None` for an empty key.
fn bare_names(entry: &Options, key: &Value, separator: &str) -> Result<Option<Vec<String>>> {
    let is_blank = |value: &Value| value.is_none() || value.as_str() == Some("");
    let default = entry.get("default_value");
    let name =
        |value: &Value| if is_blank(value) && !default.is_none() { default } else { value }.to_string();
    let trails = entry.flag("trailing_separator", true)?;
    let pair = |(key, value): (&Value, &Value)| match is_blank(value) && !trails {
        true => key.to_string(),
        false => format!("{key}{separator}{}", name(value)),
    };
    Ok(Some(match key {
        Value::List(items) | Value::Tuple(items) => items.iter().map(name).collect(),
        Value::Dict(entries) => entries.iter().map(pair).collect(),
        _ if is_blank(key) && !default.is_none() => vec![name(key)],
        _ if !key.is_truthy()? => return Ok(None),
        Value::Str(text) => vec![text.to_string()],
        _ => {
            let problem = format!("must give text, a list or a mapping, not {}", key.type_name());
            return Err(entry.fault("key", &problem).with_hint("add `| string`"));
        }
    }))
}

fn ensure(inventory: &mut Inventory, name: &str) -> Result<GroupId> {
    inventory.ensure_group(&sanitized(name).into())
}

/// Those of its groups and of `host_vars` do not count yet.
fn own_variables(inventory: &Inventory, id: HostId) -> Dict {
    let (host, name) = (&inventory.hosts[id.0], inventory.name(id));
    let mut variables = Dict::clone(&host.source);
    variables.extend(Dict::clone(&host.vars));
    variables.extend(dict! {
        "inventory_hostname" => name.clone(),
        "inventory_hostname_short" => name.split('.').next().unwrap_or_default(),
        "group_names" => inventory.group_names(id),
    });
    variables
}
