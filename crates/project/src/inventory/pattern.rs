//! Host patterns, as in `hosts:` and `--limit`.

use std::collections::HashSet;

use aplomb_pytext::{Flags, Regex, wildcard};
use aplomb_template::{Error, Result};
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{GroupId, HostId, Inventory, address};
use crate::settings::Severity;
use crate::{Environment, files};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub hosts: Vec<HostId>,
    /// The terms that name no host and no group, without their `!` or `&`.
    pub unmatched: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Intersect,
    Exclude,
}

struct Term<'a> {
    operator: Operator,
    text: &'a str,
    /// `None` if it names no host and no group.
    hosts: Option<Vec<HostId>>,
}

impl Inventory {
    pub fn select(&self, pattern: &str) -> Result<Selection> {
        let terms = split(pattern).into_iter().map(|term| self.term(term)).collect::<Result<Vec<_>>>()?;
        if terms.is_empty() {
            return Err(Error::invalid("the host pattern is empty"));
        }
        let unmatched: Vec<String> =
            terms.iter().filter(|term| term.hosts.is_none()).map(|term| term.text.into()).collect();
        match unmatched.first() {
            Some(term) if self.host_pattern_mismatch == Severity::Error => Err(self.no_such_name(term)),
            _ => Ok(Selection { hosts: self.apply(&terms), unmatched }),
        }
    }

    /// The hosts that `--limit` allows. `@FILE` stands for the terms on the lines of that file.
    pub fn limit(&self, text: &str, environment: &Environment) -> Result<Vec<HostId>> {
        let texts = limit_terms(text, environment).map_err(|error| error.context("--limit"))?;
        let terms = texts.iter().map(|term| self.term(term)).collect::<Result<Vec<_>>>()?;
        for term in &terms {
            match &term.hosts {
                None => return Err(self.no_such_name(term.text).context("--limit")),
                Some(hosts) if hosts.is_empty() && term.operator != Operator::Exclude => {
                    return Err(Error::invalid(format!("--limit: `{}` has no hosts", term.text)));
                }
                Some(_) => {}
            }
        }
        let hosts = self.apply(&terms);
        if hosts.is_empty() {
            Err(Error::invalid(format!("--limit: `{text}` leaves no host")))
        } else {
            Ok(hosts)
        }
    }

    fn no_such_name(&self, term: &str) -> Error {
        Error::invalid(format!("no host or group matches `{term}`")).suggesting(term, self.names())
    }

    /// Terms that add come first wherever they are written. Without any, the others start from `all`.
    fn apply(&self, terms: &[Term]) -> Vec<HostId> {
        let with = |operator| terms.iter().filter(move |term| term.operator == operator);
        let hosts_of = |operator| with(operator).flat_map(|term| term.hosts.iter().flatten().copied());
        let mut hosts: IndexSet<HostId, RandomState> = match with(Operator::Add).next() {
            Some(_) => hosts_of(Operator::Add).collect(),
            None => self.members(GroupId::ALL).into_iter().collect(),
        };
        for term in with(Operator::Intersect) {
            let kept: HashSet<&HostId> = term.hosts.iter().flatten().collect();
            hosts.retain(|host| kept.contains(host));
        }
        let excluded: HashSet<HostId> = hosts_of(Operator::Exclude).collect();
        hosts.into_iter().filter(|host| !excluded.contains(host)).collect()
    }

    fn term<'a>(&self, written: &'a str) -> Result<Term<'a>> {
        let (operator, text) = match written.split_at_checked(1) {
            Some(("&", text)) => (Operator::Intersect, text),
            Some(("!", text)) => (Operator::Exclude, text),
            _ => (Operator::Add, written),
        };
        if text.is_empty() {
            return Err(Error::invalid(format!("`{written}` needs a host or a group right after it")));
        }
        let hosts = match (self.listed(text), split_subscript(text)) {
            // A host's own name wins over a group of that name.
            (Some(host), _) if operator == Operator::Add => Some(vec![host]),
            (_, Some((name, subscript))) => {
                self.named(name)?.map(|hosts| subscript.pick(&hosts, text)).transpose()?
            }
            (_, None) => self.named(text)?,
        };
        Ok(Term { operator, text, hosts })
    }

    /// The members of the groups that match, then the hosts that do.
    /// Repeats stay, because Ansible's subscripts count them.
    fn named(&self, name: &str) -> Result<Option<Vec<HostId>>> {
        if let Some(source) = name.strip_prefix('~') {
            let invalid = |error| Error::invalid(format!("the host pattern `{name}` is not valid: {error}"));
            let regex = Regex::cached(source, Flags::default()).map_err(invalid)?;
            return self
                .matching(|name| regex.match_start(name).map(|found| found.is_some()).map_err(invalid));
        }
        if wildcard::has_wildcard(name) {
            return self.matching(|candidate| Ok(wildcard::matches(name, candidate)));
        }
        Ok(self.find_group(name).map(|group| self.members(group)).or_else(|| Some(vec![self.find(name)?])))
    }

    fn matching(&self, matches: impl Fn(&str) -> Result<bool>) -> Result<Option<Vec<HostId>>> {
        let mut found: Option<Vec<HostId>> = None;
        for group in self.group_ids() {
            if matches(self.group_name(group))? {
                found.get_or_insert_default().extend(self.members(group));
            }
        }
        for host in self.hosts() {
            if matches(self.name(host))? {
                found.get_or_insert_default().push(host);
            }
        }
        Ok(found)
    }
}

fn limit_terms(text: &str, environment: &Environment) -> Result<Vec<String>> {
    let mut terms = Vec::new();
    for term in split(text) {
        let Some(path) = term.strip_prefix('@') else {
            terms.push(term.to_owned());
            continue;
        };
        let file = environment.absolute(path).into();
        let bytes = files::read(&environment.absolute(path))?;
        let before = terms.len();
        terms.extend(
            files::decode(&bytes, &file)?
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(String::from),
        );
        if terms.len() == before {
            return Err(Error::invalid(format!("{} names no host", file.display())));
        }
    }
    if terms.is_empty() {
        return Err(
            Error::invalid("the pattern is empty").with_hint("to run on every host, leave the option out")
        );
    }
    Ok(terms)
}

/// Commas separate terms. Where there is none, colons and blanks outside brackets do.
fn split(pattern: &str) -> Vec<&str> {
    let mut in_brackets = false;
    let separates = |c: char| {
        in_brackets = c == '[' || in_brackets && c != ']';
        !in_brackets && (c == ':' || c.is_whitespace())
    };
    let terms: Vec<&str> = match pattern.contains(',') || address::is_address(pattern.trim()) {
        true => pattern.split(',').collect(),
        false => pattern.split(separates).collect(),
    };
    terms.into_iter().map(str::trim).filter(|term| !term.is_empty()).collect()
}

enum Subscript {
    Index(isize),
    /// Both ends are included.
    Range(usize, usize),
}

fn split_subscript(text: &str) -> Option<(&str, Subscript)> {
    let (name, inside) = text.strip_suffix(']')?.rsplit_once('[')?;
    let subscript = match inside.parse() {
        Ok(index) => Subscript::Index(index),
        Err(_) => {
            let (first, last) = inside.split_once([':', '-'])?;
            Subscript::Range(
                first.parse().ok()?,
                if last.is_empty() { usize::MAX } else { last.parse().ok()? },
            )
        }
    };
    (!name.is_empty() && !name.starts_with('~')).then_some((name, subscript))
}

impl Subscript {
    fn pick(&self, hosts: &[HostId], term: &str) -> Result<Vec<HostId>> {
        match *self {
            _ if hosts.is_empty() => Ok(Vec::new()),
            Subscript::Range(first, last) => {
                Ok(hosts.iter().copied().take(last.saturating_add(1)).skip(first).collect())
            }
            Subscript::Index(index) => {
                let at = if index < 0 { hosts.len().checked_add_signed(index) } else { Some(index as usize) };
                let host = at.and_then(|at| hosts.get(at));
                let missing =
                    || Error::invalid(format!("`{term}` is out of range: there are {} hosts", hosts.len()));
                Ok(vec![*host.ok_or_else(missing)?])
            }
        }
    }
}
