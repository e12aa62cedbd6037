use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Outcome, Payload, Remark, fields};

use crate::change::Effect;
use crate::change::file::{Content, FileAction, FileChange};
use crate::change::package::{Options, PackageAction, PackageChange};
use crate::change::transfer::{Transfer, Work};
use crate::files::{Attributes, Mode, Node, Presence, bytes_from, passage, text_from};
use crate::host::files::umask;
use crate::host::snapshot::state_from;
use crate::http::masked;
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

const MAIN_LIST: &str = "/etc/apt/sources.list";
pub(super) const MORE_LISTS: &str = "/etc/apt/sources.list.d";
const LOCK_SECONDS: u32 = 60;

pub struct AptRepository;

params! {
    pub struct Args {
        /// A line for `sources.list`, which starts with `deb` or `deb-src`. A `ppa:` goes to the Python bridge.
        repo: String,
        /// Whether the line should be in one of apt's lists. A line that is commented out is enabled.
        state: Presence = "present",
        /// The file in `sources.list.d` for a new line, without `.list`. By default it is named after the URL.
        filename: Option<String>,
        /// The permissions of a file that it writes. A new one gets `0644` by default.
        mode: Option<Data>,
        /// Fetch the package lists after a change. If that fails, the change is taken back.
        update_cache ["update-cache"]: bool = "true",
        /// How often to try fetching them.
        update_cache_retries: u32 = "5",
        /// The most seconds between two tries.
        update_cache_retry_max_delay: u32 = "12",
        /// Has no effect on a `deb` line.
        _codename_ignored: Option<String>,
        /// Has no effect on a `deb` line.
        _validate_certs_ignored: bool = "true",
        /// Has no effect, since no Python is needed.
        _install_python_apt_ignored: bool = "true",
    }
}

pub struct State {
    source: String,
    /// The lists that hold the source, or else the one that would get it.
    lists: Vec<List>,
    mode: Option<Mode>,
}

struct List {
    path: PathBuf,
    node: Option<Node>,
    text: String,
}

/// Apt passes over a file in one of its `.d` folders that has any other name.
pub(super) fn is_read_by_apt(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    !name.starts_with(b".") && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte))
}

pub(super) fn warning_if_unread(path: &Path) -> Option<String> {
    (path.starts_with(MORE_LISTS) && !is_read_by_apt(path)).then(|| {
        format!("apt ignores {}. Use only letters, digits, `_`, `-` and `.` in its name.", path.display())
    })
}

/// The source that a line names, and whether it is enabled.
fn source_of(line: &str) -> Option<(&str, bool)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let source = line.strip_prefix('#').unwrap_or(line).split('#').next()?.trim();
    matches!(source.split_whitespace().next()?, "deb" | "deb-src").then_some((source, !line.starts_with('#')))
}

fn name_for(source: &str) -> String {
    let rest =
        source.split_once(']').or(source.split_once(char::is_whitespace)).map_or(source, |(_, rest)| rest);
    let url = rest.split_whitespace().next().unwrap_or_default();
    let place = url.split_once("://").map_or(url, |(_, place)| place);
    let place = place.split_once('@').map_or(place, |(_, place)| place);
    let words = place.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// `None` if `text` is as wanted.
fn edited(text: &str, source: &str, state: Presence) -> Option<String> {
    let mut is_there = false;
    let mut new = String::new();
    for line in text.split_inclusive('\n') {
        match source_of(line).filter(|(own, _)| *own == source) {
            None => new += line,
            Some((_, is_enabled)) if state == Presence::Absent => new += if is_enabled { "" } else { line },
            Some((_, is_enabled)) => {
                is_there = true;
                new += if is_enabled { line } else { line.trim_start().trim_start_matches('#').trim_start() };
            }
        }
    }
    if state == Presence::Present && !is_there {
        new.extend((!new.is_empty() && !new.ends_with('\n')).then_some('\n'));
        new += &format!("{source}\n");
    }
    (new != text).then_some(new)
}

impl State {
    /// The lists that change, with their new text.
    fn edits(&self, args: &Args) -> impl Iterator<Item = (&List, String)> {
        self.lists.iter().filter_map(|list| Some((list, edited(&list.text, &self.source, args.state)?)))
    }
}

impl List {
    fn read(path: &Path, host: &mut Host) -> Result<List> {
        let path = host.real_path(path)?;
        let node = host.stat(&path)?.map(Node::from);
        let bytes = node.as_ref().map(|_| host.read(&path)).transpose()?.unwrap_or_default();
        Ok(List { path, node, text: text_from(bytes) })
    }

    /// A list with no lines is no file.
    fn holding(&self, text: &str, before: Option<Node>, mode: Option<Mode>) -> Change {
        if text.is_empty() {
            return FileChange::new(&self.path, before, FileAction::Remove).into();
        }
        let change = FileChange::new(&self.path, before, Content::Bytes(bytes_from(text)));
        change.with(Attributes::default().with_mode(mode)).into()
    }
}

impl Module for AptRepository {
    const NAME: &'static str = "apt_repository";
    const SUMMARY: &'static str = "Adds or removes a line in apt's lists of sources.";
    const PART: Part = Part {
        drift: "It compares whether a list has the line.",
        ownership: "It owns the line, not the rest of its file.",
        undo: "The list's old content comes back. The package lists are not fetched again.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let invalid = || Failure::new(format!("Invalid repository string: {}", masked(&args.repo)));
        let source =
            source_of(&args.repo).filter(|(source, is_enabled)| *is_enabled && !source.contains('\n'));
        let source = source.ok_or_else(invalid)?.0;
        let mut names = host.list(MORE_LISTS.as_ref())?;
        names.sort();
        let more = names.iter().map(|name| Path::new(MORE_LISTS).join(name));
        let more = more.filter(|path| path.extension().is_some_and(|end| end == "list"));
        let more = more.filter(|path| args.state == Presence::Absent || is_read_by_apt(path));
        let mut lists = Vec::new();
        for path in [PathBuf::from(MAIN_LIST)].into_iter().chain(more) {
            let list = List::read(&path, host)?;
            lists.extend(
                list.text.lines().filter_map(source_of).any(|(own, _)| own == source).then_some(list),
            );
        }
        if lists.is_empty() {
            let name = args.filename.clone().unwrap_or_else(|| name_for(source));
            lists.push(List::read(&Path::new(MORE_LISTS).join(format!("{name}.list")), host)?);
        }
        let mode = args.mode.as_ref().map(|mode| Mode::parse(mode, umask())).transpose()?;
        Ok(State { source: source.to_owned(), lists, mode })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let (mut changes, mut undo) = (Vec::new(), Vec::new());
        for (list, text) in state.edits(args) {
            let old_mode = list.node.as_ref().map(|node| Mode::Bits(node.stat.mode));
            let mode = state.mode.clone().or(old_mode.is_none().then_some(Mode::Bits(0o644)));
            changes.push(list.holding(&text, list.node.clone(), mode));
            undo.push(list.holding(&list.text, None, old_mode));
        }
        if args.update_cache && !changes.is_empty() {
            let (attempts, longest_delay) = (args.update_cache_retries, args.update_cache_retry_max_delay);
            let refresh = PackageChange {
                action: PackageAction::Refresh { attempts, longest_delay },
                steps: Vec::new(),
                options: Options { lock_timeout: LOCK_SECONDS, ..Options::default() },
            };
            let remark = Some(Remark::Action("fetch the package lists".to_owned()));
            changes.push(
                Transfer { work: Work::Refresh { refresh, undo }, differences: Vec::new(), remark }.into(),
            );
        }
        let wanted = state.lists.iter().filter(|_| args.state == Presence::Present);
        let warnings = wanted.filter_map(|list| warning_if_unread(&list.path)).collect();
        Ok(Plan { changes, warnings, ..Plan::default() })
    }

    fn report(args: &Args, state: &State, _: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        let paths = |is_one: fn(&(&List, String)) -> bool| {
            state.edits(args).filter(is_one).map(|(list, _)| &*list.path).collect::<Vec<_>>()
        };
        outcome.fields = fields! {
            "repo" => &args.repo,
            "state" => args.state.to_string(),
            "sources_added" => paths(|(list, _)| list.text.is_empty()),
            "sources_removed" => paths(|(_, text)| text.is_empty()),
        };
        Ok(())
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let mut wants = state_from([("state", args.state.to_string())]);
        if args.state == Presence::Present {
            wants.extend(state_from(passage::properties(&state.source)));
        }
        state.lists.iter().for_each(|list| claims.line(&list.path, &masked(&state.source), wants.clone()));
    }
}

#[cfg(test)]
mod tests {
    use crate::files::Presence::{Absent, Present};

    #[test]
    fn edits() {
        for (text, state, expected) in [
            ("", Present, Some("deb u s\n")),
            ("# Note", Present, Some("# Note\ndeb u s\n")),
            ("\u{feff}deb u s # why\r\n", Present, None),
            ("# deb u s # why\n", Present, Some("deb u s # why\n")),
            ("deb u  s\n", Present, Some("deb u  s\ndeb u s\n")),
            ("deb u s\n#deb u s\ndeb-src u s\ndeb u s", Absent, Some("#deb u s\ndeb-src u s\n")),
        ] {
            assert_eq!(super::edited(text, "deb u s", state).as_deref(), expected, "{text}");
        }
    }
}
