//! The `guards` section.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_protocol::guard::{Check, Dns, Files, Http, Restic, endpoint, split_port};
use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Error, Origin, Result, Text, Value};

use super::section::Section;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// restic first reads its repository's whole index.
const BACKUP_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const COMMON_KEYS: &[&str] = &["name", "hosts", "from", "timeout"];

/// The key that names a kind, the keys that go with it, and its reader.
type Kind = (&'static str, &'static [&'static str], fn(&Section, Place) -> Result<Check<Text>>);

const KINDS: &[Kind] = &[
    ("files", &["identical", "never", "contains", "fresh"], files),
    ("http", &["status", "body", "validate_certs"], http),
    ("tcp", &[], tcp),
    ("dns", &["server", "answer"], dns),
    ("unit", &["fresh"], unit),
    ("command", &[], command),
    ("restic", &["paths", "fresh", "machine", "password", "password_file", "credentials"], restic),
];

#[derive(Clone, Debug)]
pub struct Guard {
    pub name: Text,
    /// A pattern. Without one, the guard runs once.
    pub hosts: Option<Text>,
    /// Always so without `hosts`.
    pub from_controller: bool,
    pub timeout: Duration,
    pub check: Check<Text>,
    /// A sealed file of variables for the program that it runs.
    pub credentials: Option<PathBuf>,
    /// That of the project file.
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    EachHost,
    Controller,
    ControllerForEachHost,
}

impl Guard {
    /// In the order of `names`, each once.
    pub fn named<'g>(all: &'g [Guard], names: &[Text]) -> Result<Vec<&'g Guard>> {
        let by_name: HashMap<&Text, &Guard> = all.iter().map(|guard| (&guard.name, guard)).collect();
        let find = |name: &Text| {
            by_name.get(name).copied().ok_or_else(|| {
                Error::invalid(format!("no guard is named `{name}`"))
                    .at(name.origin())
                    .suggesting(name, all.iter().map(|guard| &guard.name))
            })
        };
        names.iter().collect::<indexmap::IndexSet<_>>().into_iter().map(find).collect()
    }
}

pub fn read(top: &Section, folder: &Path) -> Result<Vec<Guard>> {
    let mut lines = HashMap::new();
    let read_one = |entry| {
        let guard = guard(entry, top.entry("guards").1, folder)?;
        let line = guard.name.origin().map_or(0, |origin| origin.line);
        match lines.insert(guard.name.clone(), line) {
            Some(first) => {
                Err(Error::invalid(format!("a guard on line {first} is already named `{}`", guard.name))
                    .at(guard.name.origin()))
            }
            None => Ok(guard),
        }
    };
    top.items("guards").iter().map(read_one).collect()
}

fn guard(value: &Value, origin: Option<&Origin>, folder: &Path) -> Result<Guard> {
    let of_kinds = KINDS.iter().flat_map(|(key, options, _)| [key].into_iter().chain(*options));
    let keys: indexmap::IndexSet<&str> = COMMON_KEYS.iter().chain(of_kinds).copied().collect();
    let entry = Section::new(value, "a guard", origin, &Vec::from_iter(keys))?;
    // An option that was left blank must not quietly check less.
    let mut pairs = value.as_dict().into_iter().flatten();
    if let Some((key, _)) =
        pairs.find(|(_, value)| value.is_none() || value.as_list().is_some_and(<[_]>::is_empty))
    {
        return Err(entry.fault(&key.to_string(), "has no value"));
    }
    let name = entry.text("name")?.ok_or_else(|| entry.fault("name", "must say what the guard is called"))?;
    let hosts = entry.host_pattern("hosts")?;
    let place = match (entry.text("from")?.as_deref(), &hosts) {
        (None | Some("controller"), None) => Place::Controller,
        (None | Some("host"), Some(_)) => Place::EachHost,
        (Some("controller"), Some(_)) => Place::ControllerForEachHost,
        (Some("host"), None) => return Err(entry.fault("from", "is `host`, and the guard has no `hosts`")),
        _ => return Err(entry.fault("from", "takes `host` or `controller`")),
    };
    let check = check(&entry, &name, place)?;
    let usual = if matches!(check, Check::Restic(_)) { BACKUP_TIMEOUT } else { DEFAULT_TIMEOUT };
    let timeout = period(&entry, "timeout")?.unwrap_or(usual);
    if timeout > MAX_TIMEOUT {
        return Err(entry.fault("timeout", "is at most 1h"));
    }
    let absolute = |file: Text| aplomb_pytext::path::normalize(&folder.join(file.as_str()).to_string_lossy());
    Ok(Guard {
        credentials: entry.text("credentials")?.map(|file| absolute(file).into()),
        name,
        hosts,
        from_controller: place != Place::EachHost,
        timeout,
        check,
        folder: folder.into(),
    })
}

fn check(entry: &Section, name: &Text, place: Place) -> Result<Check<Text>> {
    let has = |key: &str| !entry.entry(key).0.is_none();
    let mut kinds = KINDS.iter().filter(|(key, ..)| has(key));
    let Some((kind, options, read)) = kinds.next() else {
        let kinds: Vec<&str> = KINDS.iter().map(|(key, ..)| *key).collect();
        return Err(Error::invalid(format!("the guard `{name}` checks nothing"))
            .at(name.origin())
            .with_hint(format!("give it one of {}", kinds.join(", "))));
    };
    if let Some((other, ..)) = kinds.next() {
        return Err(entry
            .fault(other, &format!("and `{kind}` cannot be in one guard"))
            .with_hint("write two"));
    }
    let mut all_options = KINDS.iter().flat_map(|(_, options, _)| *options);
    match all_options.find(|key| has(key) && !options.contains(key)) {
        Some(key) if options.is_empty() => Err(entry.fault(key, &format!("does not go with `{kind}`"))),
        Some(key) => Err(entry
            .fault(key, &format!("does not go with `{kind}`"))
            .with_hint(format!("it takes {}", options.join(", ")))),
        None => read(entry, place),
    }
}

fn period(entry: &Section, key: &str) -> Result<Option<Duration>> {
    match entry.duration(key)? {
        Some(Duration::ZERO) => Err(entry.fault(key, "must be longer than zero")),
        period => Ok(period),
    }
}

/// The texts under `key`. Those that are no templates must be `wanted`, which `is_right` tells.
fn checked(entry: &Section, key: &str, wanted: &str, is_right: impl Fn(&str) -> bool) -> Result<Vec<Text>> {
    let texts = entry.texts(key)?;
    match texts.iter().find(|text| !text.is_template() && !is_right(text)) {
        Some(text) => Err(Error::invalid(format!("`{key}` takes {wanted}")).at(text.origin())),
        None => Ok(texts),
    }
}

fn checked_one(entry: &Section, key: &str, wanted: &str, is_right: impl Fn(&str) -> bool) -> Result<Text> {
    checked(entry, key, wanted, is_right)?;
    entry.text(key)?.ok_or_else(|| entry.fault(key, "has no value"))
}

fn expressions(entry: &Section, key: &str) -> Result<Vec<Text>> {
    let texts = entry.texts(key)?;
    for text in texts.iter().filter(|text| !text.is_template()) {
        Regex::new(text, Flags::NONE)
            .map_err(|error| Error::invalid(format!("`{key}`: {error}")).at(text.origin()))?;
    }
    Ok(texts)
}

fn files(entry: &Section, place: Place) -> Result<Check<Text>> {
    let is_placed = |path: &str| path.starts_with('/') || place != Place::EachHost;
    let files = Files {
        patterns: checked(entry, "files", "absolute paths, for a guard that runs on hosts", is_placed)?,
        identical: entry.flag("identical")?.unwrap_or(false),
        never: expressions(entry, "never")?,
        contains: expressions(entry, "contains")?,
        fresh: period(entry, "fresh")?,
    };
    if !files.identical && files.never.is_empty() && files.contains.is_empty() && files.fresh.is_none() {
        return Err(entry.fault("files", "needs `identical`, `never`, `contains` or `fresh`"));
    }
    if files.identical && place != Place::EachHost {
        return Err(entry.fault("identical", "compares hosts, so it needs `hosts` and must run on them"));
    }
    if files.never.iter().any(|never| files.contains.contains(never)) {
        return Err(entry.fault("never", "forbids what `contains` asks for"));
    }
    Ok(Check::Files(files))
}

fn http(entry: &Section, _: Place) -> Result<Check<Text>> {
    let code = |value: &Value| match value {
        Value::Int(code @ 100..600) => Ok(*code as u16),
        _ => Err(entry.fault("status", "takes numbers from 100 to 599")),
    };
    let is_url = |url: &str| url.starts_with("http://") || url.starts_with("https://");
    Ok(Check::Http(Http {
        url: checked_one(entry, "http", "a URL that starts with http:// or https://", is_url)?,
        status: entry.items("status").iter().map(code).collect::<Result<_>>()?,
        body: entry.text("body")?,
        validate_certs: entry.flag("validate_certs")?.unwrap_or(true),
    }))
}

fn tcp(entry: &Section, place: Place) -> Result<Check<Text>> {
    const WANTED: &str = "HOST:PORT, or a port of the machine that the guard runs on";
    match entry.entry("tcp").0 {
        Value::Int(_) if place == Place::ControllerForEachHost => Err(entry
            .fault("tcp", "would be the controller's own port")
            .with_hint("name the host too: \"{{ ansible_host }}:PORT\"")),
        Value::Int(port @ 1..65536) => Ok(Check::Tcp(port.to_string().into())),
        Value::Int(_) => Err(entry.fault("tcp", &format!("takes {WANTED}"))),
        _ => checked_one(entry, "tcp", WANTED, |address| endpoint(address).is_some()).map(Check::Tcp),
    }
}

fn dns(entry: &Section, _: Place) -> Result<Check<Text>> {
    checked(entry, "server", "HOST or HOST:PORT", |server| split_port(server).is_some())?;
    let is_name = |name: &str| name.parse::<IpAddr>().is_err() && !name.contains([' ', '/', ':']);
    Ok(Check::Dns(Dns {
        name: checked_one(entry, "dns", "a name to look up", is_name)?,
        server: entry.text("server")?,
        answer: checked(entry, "answer", "IP addresses", |answer| answer.parse::<IpAddr>().is_ok())?,
    }))
}

fn unit(entry: &Section, _: Place) -> Result<Check<Text>> {
    let name = checked_one(entry, "unit", "the name of one unit", |name| !name.contains([' ', '*', '?']))?;
    Ok(Check::Unit { name, fresh: period(entry, "fresh")? })
}

fn command(entry: &Section, place: Place) -> Result<Check<Text>> {
    let mut words = entry.texts("command")?;
    if entry.entry("command").0.as_list().is_some() {
        return Ok(Check::Program(words));
    }
    // A host chooses its own facts, which must not become the controller's shell code.
    if place != Place::EachHost && words[0].is_template() {
        return Err(entry
            .fault(
                "command",
                "takes templates on the controller only as a list of words, which no shell reads",
            )
            .with_hint("write it as [ping, -c1, \"{{ ansible_host }}\"]"));
    }
    Ok(Check::Shell(words.remove(0)))
}

fn restic(entry: &Section, place: Place) -> Result<Check<Text>> {
    let is_placed = |path: &str| path.starts_with('/') || place == Place::Controller;
    let is_elsewhere = place == Place::ControllerForEachHost;
    let own_name = is_elsewhere.then(|| Text::trusted("{{ inventory_hostname }}", None));
    let restic = Restic {
        repository: entry.text("restic")?.ok_or_else(|| entry.fault("restic", "has no value"))?,
        paths: checked(entry, "paths", "absolute paths, for a guard with `hosts`", is_placed)?,
        fresh: period(entry, "fresh")?
            .ok_or_else(|| entry.fault("fresh", "must say how old a snapshot may be, such as 1d"))?,
        machine: entry.text("machine")?.or(own_name),
        is_elsewhere,
        password: entry.text("password")?,
        password_file: entry.text("password_file")?,
        environment: Vec::new(),
        drill: None,
    };
    if restic.paths.is_empty() && place != Place::Controller {
        return Err(entry.fault("paths", "must say what the hosts' snapshots have to hold"));
    }
    if restic.password.is_some() && restic.password_file.is_some() {
        return Err(entry.fault("password", "and `password_file` cannot be in one guard"));
    }
    // It has no place, whose line would be shown.
    if restic.password.as_ref().is_some_and(|password| !password.is_template()) {
        return Err(Error::invalid("a guard's `password` takes a sealed variable, not the password itself")
            .with_hint("write it as \"{{ restic_password }}\", or use `password_file` or `credentials`"));
    }
    Ok(Check::Restic(restic.into()))
}

#[cfg(test)]
mod tests {
    use super::super::tests::read;
    use super::*;

    #[test]
    fn guards_are_read_and_found_by_name() {
        let text = "guards:\n- {name: a, hosts: [x, y], files: /a, fresh: 8d, timeout: 200ms}\n\
                    - {name: b, tcp: 22}\n- {name: c, hosts: x, from: controller, command: [ping, '{{ a }}']}";
        let guards = read(text).1.unwrap().guards;
        let places: Vec<_> = guards.iter().map(|it| (it.hosts.as_deref(), it.from_controller)).collect();
        assert_eq!(places, [(Some("x,y"), false), (None, true), (Some("x"), true)]);
        assert_eq!([guards[0].timeout.as_millis(), guards[1].timeout.as_millis()], [200, 10_000]);
        assert!(
            matches!(&guards[0].check, Check::Files(it) if it.fresh == Some(Duration::from_secs(691_200)))
        );
        assert_eq!(guards[1].check, Check::Tcp("22".into()));
        let named = Guard::named(&guards, &["c".into(), "a".into(), "c".into()]).unwrap();
        assert_eq!(named.iter().map(|guard| guard.name.as_str()).collect::<Vec<_>>(), ["c", "a"]);
        assert_eq!(Guard::named(&guards, &["d".into()]).unwrap_err().message(), "no guard is named `d`");
    }

    #[test]
    fn a_mistake_has_its_line_and_cause() {
        for (guard, message) in [
            ("tcp: 1", "`name` must say"),
            ("name: first, tcp: 1", "a guard on line 2 is already named `first`"),
            ("name: g, host: a, tcp: 1", "`host` is not a key of a guard"),
            ("name: g, hosts: a", "the guard `g` checks nothing"),
            ("name: g, hosts: , tcp: 1", "`hosts` has no value"),
            ("name: g, hosts: a, files: [], never: x", "`files` has no value"),
            ("name: g, http: 'http://a', tcp: 1", "`tcp` and `http` cannot be in one guard"),
            ("name: g, http: 'http://a', contains: x", "`contains` does not go with `http`"),
            ("name: g, from: host, tcp: 1", "`from` is `host`, and"),
            ("name: g, from: outside, tcp: 1", "`from` takes `host` or `controller`"),
            ("name: g, tcp: 1, timeout: 5", "`timeout`: write a time with its unit"),
            ("name: g, tcp: 1, timeout: 0s", "`timeout` must be longer than zero"),
            ("name: g, tcp: 1, timeout: 2h", "`timeout` is at most 1h"),
            ("name: g, hosts: a, files: a, never: x", "`files` takes absolute paths"),
            ("name: g, hosts: a, files: /a, identical: false", "`files` needs"),
            ("name: g, hosts: a, files: /a, identical: maybe", "`identical` takes true or false"),
            ("name: g, files: /a, identical: true", "`identical` compares hosts"),
            ("name: g, files: /a, never: '('", "`never`: "),
            ("name: g, files: /a, never: x, contains: x", "`never` forbids what `contains` asks for"),
            ("name: g, files: /a, fresh: weekly", "`fresh`: write a time with its unit"),
            ("name: g, http: 'file:///a'", "`http` takes a URL"),
            ("name: g, http: 'http://a', status: [200, ok]", "`status` takes numbers"),
            ("name: g, tcp: db", "`tcp` takes HOST:PORT"),
            ("name: g, tcp: 70000", "`tcp` takes HOST:PORT"),
            ("name: g, hosts: a, from: controller, tcp: 22", "`tcp` would be the controller's own port"),
            ("name: g, dns: 10.0.0.1", "`dns` takes a name"),
            ("name: g, dns: a, answer: b", "`answer` takes IP addresses"),
            ("name: g, dns: a, server: 'a:b'", "`server` takes HOST or HOST:PORT"),
            ("name: g, restic: /r, paths: /a", "`fresh` must say how old"),
            ("name: g, hosts: a, restic: /r, fresh: 1d", "`paths` must say what"),
            ("name: g, hosts: a, restic: /r, fresh: 1d, paths: a", "`paths` takes absolute paths"),
            ("name: g, restic: /r, fresh: 1d, password: '{{ a }}', password_file: b", "`password` and"),
            ("name: g, tcp: 1, credentials: a.env", "`credentials` does not go with `tcp`"),
            ("name: g, unit: 'ssh*'", "`unit` takes the name of one unit"),
            ("name: g, hosts: a, from: controller, command: 'ping {{ a }}'", "`command` takes templates on"),
        ] {
            let error = read(&format!("guards:\n- {{name: first, tcp: 1}}\n- {{{guard}}}")).1.unwrap_err();
            assert!(error.message().starts_with(message), "{guard}: {}", error.message());
            assert_eq!(error.origin().map(|origin| origin.line), Some(3), "{guard}");
        }
    }
}
