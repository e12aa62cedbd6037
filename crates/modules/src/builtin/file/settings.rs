//! The attributes and times that `file` gives to whatever it manages.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use jiff::civil;
use jiff::fmt::strtime;

use super::{Args, Wanted};
use crate::change::file::{FileAction, FileChange, When};
use crate::files::{Account, Attributes, Node};
use crate::host::files::{Kind, Stat, Time};
use crate::{Change, Claims, Failure, Host, Result};

pub struct Settings {
    pub attributes: Attributes,
    pub warnings: Vec<String>,
    access: When,
    modification: When,
}

/// A path that gets the settings, and what is there.
#[derive(Clone)]
pub struct Subject {
    pub path: PathBuf,
    pub node: Option<Node>,
}

impl Subject {
    /// What is missing is made as a file.
    pub fn kind(&self) -> Kind {
        self.node.as_ref().map_or(Kind::File, |node| node.stat.kind)
    }

    /// For the far end of a link, which is managed only as far as attributes are given.
    pub fn claim_attributes(&self, settings: &Settings, claims: &mut Claims) {
        if self.node.is_some() && !settings.are_empty() {
            claims.file(&self.path, settings.attributes.wants(self.kind()));
        }
    }
}

impl Settings {
    pub fn new(args: &Args, wanted: Wanted, host: &mut Host) -> Result<Settings> {
        let when = |time: &Option<String>, format: &str| match time.as_deref() {
            None if wanted == Wanted::Touch => Ok(When::Now),
            None | Some("preserve") => Ok(When::Keep),
            Some("now") => Ok(When::Now),
            Some(text) => local_time(text, format).map(When::At).map_err(|error| {
                Failure::new(format!(
                    "Error while obtaining timestamp for time {text} using format {format}: {error}"
                ))
            }),
        };
        let attributes = args.file.resolve(&args.path, host)?;
        let mut warnings = attributes.warnings();
        if host.checking && !host.pretending {
            warnings.extend(nameless_ids(&attributes, host));
        }
        Ok(Settings {
            attributes,
            warnings,
            access: when(&args.access_time, &args.access_time_format)?,
            modification: when(&args.modification_time, &args.modification_time_format)?,
        })
    }

    pub fn are_empty(&self) -> bool {
        self.attributes == Attributes::default()
            && (self.access, self.modification) == (When::Keep, When::Keep)
    }

    pub fn subject(&self, path: &Path, follow: bool, host: &mut Host) -> Result<Subject> {
        let node = self.attributes.observe(path, host)?;
        if follow && node.as_ref().is_some_and(|node| node.stat.kind == Kind::Link) {
            return self.subject(&host.real_path(path)?, false, host);
        }
        Ok(Subject { path: path.to_owned(), node })
    }

    /// Everything below `folder` that lacks the settings. With `follow`, a link counts as well as what it
    /// leads to, wherever that is.
    pub fn contents_to_change(
        &self,
        folder: &Path,
        stat: &Stat,
        follow: bool,
        host: &mut Host,
    ) -> Result<Vec<Subject>> {
        let mut seen = HashSet::from([stat.identity()]);
        let mut unlisted = Vec::from_iter((!self.are_empty()).then(|| folder.to_owned()));
        let mut found = Vec::new();
        while let Some(folder) = unlisted.pop() {
            let mut paths: Vec<_> = host.list(&folder)?.iter().map(|name| folder.join(name)).collect();
            while let Some(path) = paths.pop() {
                host.progress().map_err(Failure::cannot("search", &folder))?;
                let subject = self.subject(&path, false, host)?;
                match subject.node.as_ref().map(|node| node.stat) {
                    Some(stat) if !seen.insert(stat.identity()) => continue,
                    Some(stat) if stat.is_folder() => unlisted.push(path),
                    Some(stat) if stat.kind == Kind::Link && follow => paths.push(host.real_path(&path)?),
                    _ => {}
                }
                if !self.adjust(&subject).is_empty() {
                    found.push(subject);
                }
            }
        }
        Ok(found)
    }

    /// Nothing for a subject that does not exist.
    pub fn adjust(&self, subject: &Subject) -> Vec<Change> {
        let Some(node) = &subject.node else { return Vec::new() };
        let attributes = FileChange::adjust(&subject.path, node, &self.attributes).map(Change::from);
        self.set_times(&subject.path, Some(node)).into_iter().chain(attributes).collect()
    }

    /// Without a `node`, for something that has just been made.
    pub fn set_times(&self, path: &Path, node: Option<&Node>) -> Option<Change> {
        let needed = |when, current: Option<Time>| match (when, current) {
            (When::Now, None) => When::Keep,
            (When::At(wanted), Some(current)) if wanted == current => When::Keep,
            _ => when,
        };
        let access = needed(self.access, node.map(|node| node.stat.accessed));
        let modification = needed(self.modification, node.map(|node| node.stat.modified));
        ((access, modification) != (When::Keep, When::Keep)).then(|| {
            FileChange::new(path, node.cloned(), FileAction::SetTimes { access, modification }).into()
        })
    }
}

/// A file can have them, but a dry run points them out.
fn nameless_ids(attributes: &Attributes, host: &mut Host) -> impl Iterator<Item = String> + use<> {
    let id_of = |account: &Option<Account>| account.as_ref()?.id;
    let uid = id_of(&attributes.owner).filter(|uid| host.user_by_id(*uid).is_none());
    let gid = id_of(&attributes.group).filter(|gid| host.group_by_id(*gid).is_none());
    let user = uid.map(|uid| format!("failed to look up user with uid {uid}"));
    user.into_iter().chain(gid.map(|gid| format!("failed to look up group with gid {gid}")))
}

/// As Python's `mktime(strptime(text, format))`: in whole seconds, and local whatever offset the text gives.
fn local_time(text: &str, format: &str) -> std::result::Result<Time, jiff::Error> {
    let whole_seconds = |moment: jiff::Timestamp| Time { seconds: moment.as_second(), nanoseconds: 0 };
    let parsed = strtime::parse(format, text)?;
    if let Some(moment) = parsed.timestamp() {
        return Ok(whole_seconds(moment));
    }
    let date = parsed.to_date().or_else(|_| {
        civil::Date::new(
            parsed.year().unwrap_or(1900),
            parsed.month().unwrap_or(1),
            parsed.day().unwrap_or(1),
        )
    })?;
    let time = parsed
        .to_time()
        .or_else(|_| civil::Time::new(0, parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0), 0))?;
    jiff::tz::TimeZone::system().to_timestamp(date.to_datetime(time)).map(whole_seconds)
}
