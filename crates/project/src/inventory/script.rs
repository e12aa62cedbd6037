//! Inventories that a program prints, when asked with `--list` and `--host`.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use aplomb_pytext::bounded;
use aplomb_template::{Dict, Error, Result, Text, Value, dict, yaml};
use indexmap::IndexSet;

use super::source::Reader;
use super::yaml::{mapping, text};
use super::{HostId, Inventory};

pub(super) fn read(
    reader: &Reader,
    program: &Path,
    source: &Arc<Dict>,
    inventory: &mut Inventory,
) -> Result<()> {
    let listing = run(reader, program, &["--list"])?;
    let mut hosts = IndexSet::new();
    for (name, body) in listing.iter().filter(|(name, _)| name.as_str() != Some("_meta")) {
        let listed = group(text(name, "a group")?, body, source, inventory);
        hosts.extend(listed.map_err(|error| error.context(format_args!("group `{name}`")))?);
    }
    let meta = mapping(listing.get("_meta").unwrap_or(&Value::None), "`_meta`")?;
    let all_vars = meta.get("hostvars").map(|all| mapping(all, "`hostvars`")).transpose()?;
    for host in hosts {
        let name = inventory.name(host).as_str();
        let vars = match &all_vars {
            Some(all) => {
                mapping(all.get(name).unwrap_or(&Value::None), &format!("the variables of `{name}`"))?
            }
            None => run(reader, program, &["--host", name])?,
        };
        inventory.set_host_vars(host, &vars);
    }
    Ok(())
}

/// Adds a group and returns the hosts that it lists.
fn group(name: &Text, body: &Value, source: &Arc<Dict>, inventory: &mut Inventory) -> Result<Vec<HostId>> {
    let body = match body {
        Value::Dict(body) if ["hosts", "vars", "children"].iter().any(|key| body.contains_key(*key)) => body,
        // An old form: the variables of one host, in a group of its own name.
        Value::Dict(_) => &dict! { "hosts" => vec![Value::from(name.clone())], "vars" => body.clone() },
        hosts => &dict! { "hosts" => hosts.clone() },
    };
    let list = |key: &str| match body.get(key) {
        Some(value) => value.as_list().ok_or_else(|| Error::invalid(format!("`{key}` must be a list"))),
        None => Ok(&[][..]),
    };
    let id = inventory.ensure_group(name)?;
    let mut hosts = Vec::new();
    for name in list("hosts")? {
        let (host, _) = inventory.ensure_host(text(name, "a host")?.as_str().into(), source)?;
        inventory.join(host, id);
        hosts.push(host);
    }
    inventory.set_group_vars(id, mapping(body.get("vars").unwrap_or(&Value::None), "`vars`")?)?;
    for child in list("children")? {
        let child = inventory.ensure_group(text(child, "a group")?)?;
        inventory.add_child(id, child)?;
    }
    Ok(hosts)
}

fn run(reader: &Reader, program: &Path, arguments: &[&str]) -> Result<Arc<Dict>> {
    let output = bounded::output(
        reader.environment.command(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::piped()),
    );
    let output = output.map_err(|error| match error.kind() {
        std::io::ErrorKind::FileTooLarge => Error::invalid(error.to_string()),
        _ => Error::invalid(format!("it cannot be run: {error}"))
            .with_hint("check that its first line names an installed program, and does not end in CRLF"),
    })?;
    let (asked, said) = (arguments.join(" "), String::from_utf8_lossy(output.stderr.trim_ascii()));
    if !output.status.success() {
        let failure = format!("`{asked}` failed with {}\n{said}", output.status);
        return Err(Error::invalid(failure.trim_end()));
    }
    if !said.is_empty() {
        reader.loader.warn(Error::invalid(format!("{} said: {said}", program.display())));
    }
    let answer = str::from_utf8(&output.stdout).map_err(|_| Error::invalid("it is not UTF-8"));
    let answer =
        answer.and_then(|answer| yaml::load(answer, None, true)).and_then(|answer| match answer.value {
            Value::Dict(answer) => Ok(answer),
            Value::None if arguments[0] == "--host" => Ok(Arc::default()),
            _ => Err(Error::invalid("it is not a JSON object")),
        });
    answer.map_err(|error| error.context(format_args!("the answer to `{asked}`")))
}
