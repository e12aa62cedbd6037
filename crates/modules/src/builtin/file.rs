mod diff;
mod links;
mod settings;
#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Difference, Fields, Outcome, Payload, Remark, fields};

use self::links::{HardLink, SymbolicLink};
use self::settings::{Settings, Subject};
use crate::change::Effect;
use crate::change::file::{Content, FileAction, FileChange};
use crate::files::{FileArgs, Node, describe_path, make_folders, missing_folders, state_of};
use crate::host::files::{Kind, Stat};
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct File;

choices! {
    pub enum Wanted {
        Absent = "absent", Directory = "directory", File = "file", Hard = "hard", Link = "link", Touch = "touch"
    }
}

params! {
    pub struct Args {
        /// What to manage.
        path ["dest", "name"]: PathBuf,
        /// `absent` removes it, a folder with all that it holds. `directory` creates it and its parents.
        /// `file` only sets attributes and fails if it is missing. `touch` creates an empty file or renews
        /// the times. `link` and `hard` link it to `src`. The default is what is there.
        state: Option<Wanted>,
        /// What the link leads to. For a symbolic link, a relative path starts at the link's folder.
        src: Option<PathBuf>,
        /// Link even if `src` is missing, or if a file or an empty folder is in the way.
        force: bool = "false",
        /// Set the attributes on what a link leads to, not on the link.
        follow: bool = "true",
        /// Set the attributes on everything in the folder too.
        recurse: bool = "false",
        /// `now`, `preserve`, or a local time. The default is `now` for `touch`, else `preserve`.
        modification_time: Option<String>,
        /// How `modification_time` is written, as for `strptime`.
        modification_time_format: String = "%Y%m%d%H%M.%S",
        /// `now`, `preserve`, or a local time. The default is `now` for `touch`, else `preserve`.
        access_time: Option<String>,
        /// How `access_time` is written, as for `strptime`.
        access_time_format: String = "%Y%m%d%H%M.%S",
    }
    .. file: FileArgs
}

pub enum State {
    /// With what a folder holds, if the result is to list it.
    Absent(Option<Stat>, Option<Fields>),
    /// To be absent, in a folder that is closed to this user.
    Hidden,
    Directory {
        settings: Settings,
        folder: Subject,
        missing: Vec<PathBuf>,
        contents: Vec<Subject>,
    },
    File(Settings, Subject),
    Touch(Settings, Subject),
    Link(Settings, SymbolicLink),
    Hard(Settings, HardLink),
}

impl Module for File {
    const NAME: &'static str = "file";
    const SUMMARY: &'static str = "Creates folders and links, sets attributes and times, or removes a path.";
    const PART: Part = Part {
        drift: "It compares the type, a link's target and the attributes that are given. Touching is only listed.",
        ownership: "It owns those properties of the path, not the content or the folders above it.",
        undo: "The old attributes, and a file or link that was removed, come back.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let wanted = wanted(args, host)?;
        let settings = |host: &mut Host| Settings::new(args, wanted, host);
        Ok(match wanted {
            Wanted::Absent => observe_removal(&args.path, host)?,
            Wanted::Directory => observe_directory(args, settings(host)?, host)?,
            Wanted::File | Wanted::Touch => {
                let settings = settings(host)?;
                let subject = settings.subject(&args.path, args.follow, host)?;
                if wanted == Wanted::File {
                    State::File(settings, subject)
                } else {
                    State::Touch(settings, subject)
                }
            }
            Wanted::Link => {
                let settings = settings(host)?;
                let link = SymbolicLink::observe(args, &settings, host)?;
                State::Link(settings, link)
            }
            Wanted::Hard => {
                let settings = settings(host)?;
                let link = HardLink::observe(args, &settings, host)?;
                State::Hard(settings, link)
            }
        })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let (settings, mut plan) = match state {
            State::Absent(found, _) => return Ok(plan_removal(&args.path, *found)),
            State::Hidden => {
                let warning = format!("{}. Treating as absent.", closed(&args.path));
                return Ok(Plan { warnings: vec![warning], ..plan_removal(&args.path, None) });
            }
            State::Directory { settings, folder, missing, contents } => {
                (settings, plan_directory(settings, folder, missing, contents)?)
            }
            State::File(settings, subject) => (settings, plan_file(settings, subject)?),
            State::Touch(settings, subject) => (settings, plan_touch(args, settings, subject)),
            State::Link(settings, link) => (settings, link.plan(args, settings)?),
            State::Hard(settings, link) => (settings, link.plan(args, settings)?),
        };
        plan.warnings.extend(settings.warnings.clone());
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        match state {
            State::Hidden => claims.remarks.push(Remark::NotCompared(closed(&args.path))),
            State::Absent(..) => claims.file(&args.path, state_from([("type", "absent")])),
            State::Directory { settings, folder, .. } => {
                claims.file(&folder.path, args.wants(settings, Kind::Folder));
            }
            State::File(settings, subject) | State::Touch(settings, subject) => {
                claims.file(&subject.path, args.wants(settings, subject.kind()));
            }
            State::Link(settings, link) => link.claim(args, settings, claims),
            State::Hard(settings, link) => link.claim(args, settings, claims),
        }
    }

    fn excuse(_: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        let is_touch = matches!(state, State::Touch(..)) || difference.wanted.as_deref() == Some("now");
        (is_touch && difference.property.ends_with("_time")).then(|| Remark::Action("touch".to_owned()))
    }

    fn report(
        args: &Args,
        state: &State,
        _: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if host.diffing && !matches!(state, State::Absent(None, _) | State::Hidden) {
            let content = if let State::Absent(_, content) = state { content.clone() } else { None };
            let diff = diff::of(&args.path, &outcome.differences, content, host);
            outcome.fields.insert("diff".to_owned(), diff.into());
        }
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}

/// A failure whose result describes `path`.
fn refusal(path: &Path, message: impl Into<String>) -> Failure {
    Failure::new(message).with("path", path)
}

fn wanted(args: &Args, host: &mut Host) -> Result<Wanted> {
    let wanted = match args.state {
        Some(wanted) => wanted,
        None => match host.lstat(&args.path)? {
            Some(stat) if stat.kind == Kind::Link => Wanted::Link,
            Some(stat) if stat.is_folder() => Wanted::Directory,
            Some(stat) if stat.links > 1 => Wanted::Hard,
            None if args.recurse => Wanted::Directory,
            _ => Wanted::File,
        },
    };
    if args.recurse && wanted != Wanted::Directory {
        return Err(refusal(&args.path, "recurse option requires state to be 'directory'"));
    }
    if args.source().is_some() && !matches!(wanted, Wanted::Link | Wanted::Hard) {
        return Err(refusal(&args.path, "src option requires state to be 'link' or 'hard'"));
    }
    Ok(wanted)
}

impl Args {
    /// Without a `state`, any type will do.
    fn wants(&self, settings: &Settings, kind: Kind) -> aplomb_protocol::State {
        if self.state.is_some() {
            settings.attributes.wants_typed(kind)
        } else {
            settings.attributes.wants(kind)
        }
    }

    fn source(&self) -> Option<&Path> {
        self.src.as_deref().filter(|source| !source.as_os_str().is_empty())
    }
}

/// Refuses the paths whose removal would empty something other than what they seem to name.
fn observe_removal(path: &Path, host: &mut Host) -> Result<State> {
    let written = path.as_os_str().as_bytes();
    let problem = match written.split(|byte| *byte == b'/').rfind(|name| !name.is_empty()) {
        None if written.is_empty() => "the path is empty",
        None => "it is the root directory",
        Some(b"." | b"..") => "name the directory itself",
        Some(_) if written.ends_with(b"/") && leads_through_link(path, host)? => {
            "it is a link to a directory. Leave out the final slash to remove the link"
        }
        Some(_) => {
            let found = match host.lstat(path) {
                Err(error) if error.cause.kind() == ErrorKind::PermissionDenied => return Ok(State::Hidden),
                found => found?,
            };
            let is_listed = host.diffing && found.is_some_and(|stat| stat.is_folder());
            return Ok(State::Absent(found, is_listed.then(|| diff::content_of(path, host)).flatten()));
        }
    };
    Err(Failure::new(format!("refusing to remove '{}': {problem}", path.display())))
}

fn closed(path: &Path) -> String {
    format!("Insufficient permissions to access {}", path.display())
}

fn leads_through_link(path: &Path, host: &mut Host) -> Result<bool> {
    let is_link = host.lstat(path.components().as_path())?.is_some_and(|stat| stat.kind == Kind::Link);
    Ok(is_link && host.stat(path)?.is_some())
}

fn plan_removal(path: &Path, found: Option<Stat>) -> Plan {
    let removal = found.map(|stat| FileChange::new(path, Some(stat.into()), FileAction::Remove).into());
    Plan {
        changes: Vec::from_iter(removal),
        ..Plan::returning(fields! { "path" => path, "state" => "absent" })
    }
}

fn observe_directory(args: &Args, settings: Settings, host: &mut Host) -> Result<State> {
    if args.path.as_os_str().is_empty() {
        return Err(refusal(&args.path, "Cannot create a directory with an empty path"));
    }
    let mut folder = settings.subject(&args.path, args.follow, host)?;
    if folder.node.is_none() {
        // A final slash hides a file that is in the way.
        folder.node = host.stat(folder.path.components().as_path())?.map(Node::from);
    }
    let (mut missing, mut contents) = (Vec::new(), Vec::new());
    match &folder.node {
        None => missing = missing_folders(&folder.path, host)?,
        Some(node) if args.recurse && node.stat.is_folder() => {
            contents = settings.contents_to_change(&folder.path, &node.stat, args.follow, host)?;
        }
        Some(_) => {}
    }
    Ok(State::Directory { settings, folder, missing, contents })
}

fn plan_directory(
    settings: &Settings,
    folder: &Subject,
    missing: &[PathBuf],
    contents: &[Subject],
) -> Result<Plan> {
    let path = &*folder.path;
    if let Some(node) = folder.node.as_ref().filter(|node| !node.stat.is_folder()) {
        return Err(refusal(
            path,
            format!("{} already exists as a {}", path.display(), state_of(&node.stat)),
        ));
    }
    let mut changes = make_folders(missing, &settings.attributes);
    changes.extend(missing.iter().filter_map(|folder| settings.set_times(folder, None)));
    changes.extend([folder].into_iter().chain(contents).flat_map(|subject| settings.adjust(subject)));
    Ok(Plan { changes, ..Plan::returning(fields! { "path" => path }) })
}

fn plan_file(settings: &Settings, subject: &Subject) -> Result<Plan> {
    let path = &*subject.path;
    match subject.node.as_ref().map_or("absent", |node| state_of(&node.stat)) {
        "file" | "hard" => {
            Ok(Plan { changes: settings.adjust(subject), ..Plan::returning(fields! { "path" => path }) })
        }
        state => {
            let failure = refusal(path, format!("file ({}) is {state}, cannot continue", path.display()));
            let warnings =
                (!settings.warnings.is_empty()).then(|| fields! { "warnings" => settings.warnings.clone() });
            Err(Failure {
                lacks: state == "absent",
                ..failure.with("state", state).with_all(warnings.unwrap_or_default())
            })
        }
    }
}

fn plan_touch(args: &Args, settings: &Settings, subject: &Subject) -> Plan {
    let mut changes = settings.adjust(subject);
    if subject.node.is_none() {
        let creation = FileChange::new(&subject.path, None, Content::Bytes(Vec::new()));
        changes.push(creation.with(settings.attributes.clone()).into());
        changes.extend(settings.set_times(&subject.path, None));
    }
    Plan { changes, ..Plan::returning(fields! { "dest" => &*args.path }) }
}
