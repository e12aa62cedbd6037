//! The `agent` section.

use std::time::Duration;

use aplomb_template::{Error, Origin, Result, Text, Value};

use super::section::Section;

const KEYS: &[&str] = &["repair", "interval", "check", "metrics", "notify", "orderable", "follow_rollouts"];
const PUBLIC_NTFY: &str = "ntfy.sh";

#[derive(Clone, Debug, Default)]
pub struct AgentRules {
    /// Absolute paths and `unit:NAME`, with wildcards.
    pub repair: Vec<String>,
    /// Between pulls.
    pub interval: Option<Duration>,
    /// Between full checks.
    pub check: Option<Duration>,
    pub metrics: Option<String>,
    pub notify: Vec<Recipient>,
    /// The playbooks that a server may have run, as they are written.
    pub orderable: Vec<String>,
    /// An enrolled agent takes a new revision only from a server's rollout.
    pub follow_rollouts: bool,
}

#[derive(Clone, Debug)]
pub struct Recipient {
    pub is_ntfy: bool,
    pub url: String,
    /// On the host.
    pub token_file: Option<String>,
}

pub fn read((value, origin): (&Value, Option<&Origin>)) -> Result<AgentRules> {
    let agent = Section::new(value, "`agent`", origin, KEYS)?;
    let period = |key| match agent.duration(key)? {
        Some(period) if period < Duration::from_secs(1) => Err(agent.fault(key, "must be at least 1s")),
        period => Ok(period),
    };
    let recipients = agent.items("notify").iter().map(|entry| recipient(entry, agent.entry("notify").1));
    Ok(AgentRules {
        repair: agent.texts("repair")?.iter().map(pattern).collect::<Result<_>>()?,
        interval: period("interval")?,
        check: period("check")?,
        metrics: path(&agent, "metrics")?,
        notify: recipients.collect::<Result<_>>()?,
        orderable: agent.texts("orderable")?.iter().map(orderable).collect::<Result<_>>()?,
        follow_rollouts: agent.flag("follow_rollouts")?.unwrap_or_default(),
    })
}

/// No signature covers a file outside the repository.
fn orderable(text: &Text) -> Result<String> {
    if text.is_empty() || text.starts_with(['/', '~']) || text.split('/').any(|name| name == "..") {
        let message = format!("`orderable` takes playbooks within the repository, not `{text}`");
        return Err(Error::invalid(message).at(text.origin()));
    }
    Ok(text.to_string())
}

fn path(section: &Section, key: &str) -> Result<Option<String>> {
    section.text(key)?;
    Ok(section.absolute_paths(key)?.pop().map(|path| path.to_string()))
}

fn pattern(text: &Text) -> Result<String> {
    match text.strip_prefix("file:").unwrap_or(text) {
        path if path.starts_with('/') => Ok(aplomb_pytext::path::normalize(path)),
        unit if unit.strip_prefix("unit:").is_some_and(|name| !name.is_empty()) => Ok(unit.to_owned()),
        _ => Err(Error::invalid(format!("`repair` takes absolute paths and unit:NAME, not `{text}`"))
            .at(text.origin())),
    }
}

fn recipient(value: &Value, origin: Option<&Origin>) -> Result<Recipient> {
    let entry = Section::new(value, "an entry of `notify`", origin, &["ntfy", "webhook", "token_file"])?;
    let (key, url) = match (entry.text("ntfy")?, entry.text("webhook")?) {
        (Some(url), None) => ("ntfy", url),
        (None, Some(url)) => ("webhook", url),
        _ => return Err(entry.fault("ntfy", "or `webhook` must give the address, and only one of them")),
    };
    let url = url.trim();
    let Some(rest) = url.strip_prefix("https://").or(url.strip_prefix("http://")) else {
        return Err(entry.fault(key, "takes a whole address, from http:// or https:// on"));
    };
    let place = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if place.contains('@') {
        return Err(entry.fault(key, "must hold no login").with_hint("put a token in `token_file`"));
    }
    let host = place.split(':').next().unwrap_or_default().trim_end_matches('.').to_lowercase();
    let token_file = path(&entry, "token_file")?;
    if token_file.is_none() && host.trim_start_matches("www.") == PUBLIC_NTFY {
        return Err(entry
            .fault(key, "names a public topic, which anyone who guesses its name can read")
            .with_hint("reserve the topic and give `token_file`, or use a server of your own"));
    }
    Ok(Recipient { is_ntfy: key == "ntfy", url: url.to_owned(), token_file })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(text: &str) -> Result<AgentRules> {
        read((&aplomb_template::yaml::load(text, None, true).unwrap().value, None))
    }

    #[test]
    fn it_is_read() {
        let text = "{repair: [/etc//ssh/**, 'unit:cron*'], interval: 90s, notify: {ntfy: 'https://ntfy.sh/a', token_file: /t}}";
        let rules = rules(text).unwrap();
        assert_eq!(rules.repair, ["/etc/ssh/**", "unit:cron*"]);
        assert_eq!((rules.interval, rules.check), (Some(Duration::from_secs(90)), None));
        assert_eq!(rules.notify[0].token_file.as_deref(), Some("/t"));
    }

    #[test]
    fn a_mistake_has_its_cause() {
        for (text, message) in [
            ("repair: etc/*", "`repair` takes absolute paths and unit:NAME"),
            ("interval: 0s", "`interval` must be at least 1s"),
            ("metrics: a.prom", "`metrics` takes absolute paths"),
            ("notify: {ntfy: alerts}", "`ntfy` takes a whole address"),
            ("notify: {token_file: /t}", "`ntfy` or `webhook` must give the address"),
            ("notify: {ntfy: 'https://ntfy.sh/a'}", "`ntfy` names a public topic"),
            ("notify: {webhook: 'http://NTFY.sh.:80/a'}", "`webhook` names a public topic"),
            ("notify: {ntfy: 'https://:@ntfy.sh/a'}", "`ntfy` must hold no login"),
        ] {
            let error = rules(text).unwrap_err();
            assert!(error.message().starts_with(message), "{text}: {}", error.message());
        }
    }
}
