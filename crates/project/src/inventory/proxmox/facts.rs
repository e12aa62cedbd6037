//! A guest's variables, by their names without the prefix.

use aplomb_proxmox::{Api, Guest, field, text};
use aplomb_template::{Dict, Result, Value, dict};

/// A setting that starts so names its volume without a key.
const DISKS: [&str; 5] = ["ide", "rootfs", "sata", "scsi", "virtio"];

/// What the list of guests tells.
pub(super) fn basic(guest: &Guest) -> Dict {
    let mut facts = dict! {
        "node" => guest.node(), "vmid" => guest.vmid, "vmtype" => guest.kind(), "name" => guest.name(),
        "status" => text(&guest.resource, "status"), "template" => guest.is_template(),
    };
    facts
        .extend(picked(&guest.resource, &["tags"]).into_iter().filter(|(_, tags)| tags.as_str() != Some("")));
    facts
}

/// Keeps what it has learned before an error.
pub(super) fn gather(api: &Api, guest: &Guest, facts: &mut Dict) -> Result<()> {
    let status = api.get(&guest.path("status/current"))?;
    facts.extend(picked(&status, &["status", "qmpstatus"]));
    let config = api.get(&guest.path("config"))?;
    facts.extend(of_config(&config));
    let snapshots = api.list(&guest.path("snapshot"))?;
    let names = snapshots.iter().map(|snapshot| text(snapshot, "name")).filter(|name| *name != "current");
    facts.insert("snapshots".into(), names.collect());
    if text(&status, "status") == "running" {
        let (name, interfaces) = interfaces(api, guest, &config);
        facts.extend((!interfaces.is_empty()).then(|| (name.into(), interfaces.into())));
    }
    Ok(())
}

fn picked(answer: &Value, names: &[&str]) -> Dict {
    let present = names.iter().filter(|name| !field(answer, name).is_none());
    present.map(|name| (Value::from(*name), field(answer, name).clone())).collect()
}

/// A guest whose agent does not answer has none.
fn interfaces(api: &Api, guest: &Guest, config: &Value) -> (&'static str, Vec<Value>) {
    if guest.kind() == "lxc" {
        let listed = api.list(&guest.path("interfaces")).unwrap_or_default();
        let brief = |interface: &Value| Value::from(picked(interface, &["name", "hwaddr", "inet", "inet6"]));
        return ("lxc_interfaces", listed.iter().map(brief).collect());
    }
    let has_agent =
        field(config, "agent").to_string().split(',').any(|part| matches!(part, "1" | "enabled=1"));
    let answer = has_agent.then(|| api.get(&guest.path("agent/network-get-interfaces")).ok());
    let answer = answer.flatten().unwrap_or_default();
    let brief = |interface: &Value| {
        let addresses = field(interface, "ip-addresses").as_list().unwrap_or_default().iter();
        let addresses = addresses.map(|it| format!("{}/{}", text(it, "ip-address"), field(it, "prefix")));
        Value::from(dict! {
            "name" => text(interface, "name"), "mac-address" => text(interface, "hardware-address"),
            "ip-addresses" => addresses.collect::<Value>(),
        })
    };
    ("agent_interfaces", field(&answer, "result").as_list().unwrap_or_default().iter().map(brief).collect())
}

fn of_config(config: &Value) -> Dict {
    let mut facts = Dict::default();
    let tags = text(config, "tags").trim();
    if !tags.is_empty() {
        facts.insert("tags_parsed".into(), tags.split([',', ';']).map(str::trim).collect());
    }
    for (key, value) in config.as_dict().into_iter().flatten() {
        let fact = match (key.as_str().unwrap_or_default(), value) {
            ("description", _) => value.clone(),
            ("lxc", Value::List(pairs)) => pairs.iter().filter_map(raw_setting).collect::<Dict>().into(),
            (key, Value::Str(text)) if DISKS.iter().any(|disk| key.starts_with(disk)) => {
                parsed(&format!("disk_image={text}"))
            }
            (_, Value::Str(text)) => parsed(text),
            _ => value.clone(),
        };
        facts.insert(key.clone(), fact);
    }
    facts
}

fn raw_setting(pair: &Value) -> Option<(Value, Value)> {
    let [key, value] = pair.as_list()? else { return None };
    Some((key.as_str()?.trim_start_matches("lxc.").into(), value.clone()))
}

/// `a=1,b=2` is a mapping. Any other text stays as it is.
fn parsed(text: &str) -> Value {
    let pair = |part: &str| part.split_once('=').map(|(key, value)| (Value::from(key), Value::from(value)));
    text.split(',').map(pair).collect::<Option<Dict>>().map_or_else(|| text.into(), Value::from)
}
