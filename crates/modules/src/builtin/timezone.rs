use std::path::{Component, Path, PathBuf};

use aplomb_protocol::Payload;

use crate::change::file::{FileAction, FileChange};
use crate::files::{Attributes, Node, Passage, TextFile};
use crate::host::files::Kind;
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

const LOCAL_TIME: &str = "/etc/localtime";
const ZONES: &str = "/usr/share/zoneinfo";

pub struct Timezone;

params! {
    pub struct Args {
        /// The zone, such as `Europe/Paris`. The host must have its file, from the `tzdata` package.
        name: String,
    }
}

pub struct State {
    local_time: Option<Node>,
    /// `/etc/localtime` is no link, and has the zone's content.
    is_copy: bool,
    /// Debian's `/etc/timezone`, where there is one.
    name_file: Option<TextFile>,
}

impl Module for Timezone {
    const NAME: &'static str = "timezone";
    const SUMMARY: &'static str = "Sets the host's time zone.";
    const PART: Part = Part {
        drift: "It compares `/etc/localtime`, and `/etc/timezone` where there is one.",
        ownership: "It owns those two.",
        undo: "The old zone comes back.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let zone = Path::new(ZONES).join(&args.name);
        let is_plain = Path::new(&args.name).components().all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || host.stat(&zone)?.is_none_or(|stat| stat.kind != Kind::File) {
            return Err(Failure::lacking(format!("There is no time zone '{}' in {ZONES}.", args.name)));
        }
        let local_time = Attributes::default().observe(LOCAL_TIME.as_ref(), host)?;
        let is_file = local_time.as_ref().is_some_and(|node| node.stat.kind == Kind::File);
        let is_copy = is_file && host.digest(LOCAL_TIME.as_ref())? == host.digest(&zone)?;
        let name_file =
            Some(TextFile::open("/etc/timezone".as_ref(), host)?).filter(|file| file.node.is_some());
        Ok(State { local_time, is_copy, name_file })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let target = state.local_time.as_ref().and_then(|node| node.target.as_ref());
        let is_linked = target.is_some_and(|target| target.ends_with(Path::new("zoneinfo").join(&args.name)));
        let mut changes = Vec::new();
        if !is_linked && !state.is_copy {
            let link = FileAction::Link { target: args.target() };
            changes.push(FileChange::new(LOCAL_TIME, state.local_time.clone(), link).into());
        }
        let stale = state.name_file.as_ref().filter(|file| file.text.trim() != args.name);
        changes.extend(stale.map(|file| file.write(&format!("{}\n", args.name)).into()));
        let said = if changes.is_empty() {
            Plan::default()
        } else {
            Plan::saying(format!("set the time zone to {}", args.name))
        };
        Ok(Plan { changes, ..said })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        claims.file(LOCAL_TIME.as_ref(), state_from([("target", args.target().to_string_lossy())]));
        if let Some(file) = &state.name_file {
            file.claim("zone", Passage::Pattern(&args.name), claims);
        }
    }
}

impl Args {
    /// Relative, as systemd writes it.
    fn target(&self) -> PathBuf {
        format!("..{ZONES}/{}", self.name).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            (Some("/usr/share/zoneinfo/UTC"), false, Some("UTC\n"), ""),
            (
                Some("/usr/share/zoneinfo/Etc/UTC"),
                false,
                None,
                "link /etc/localtime ../usr/share/zoneinfo/UTC",
            ),
            (None, true, Some("Asia/Tokyo\n"), r"write /etc/timezone UTC\n"),
        ];
        for (target, is_copy, name, expected) in cases {
            let local_time = Some(Node { target: target.map(Into::into), ..Node::default() });
            let name_file = name.map(|name| TextFile::holding("/etc/timezone", name));
            assert_eq!(steps::<Timezone>("name=UTC", &State { local_time, is_copy, name_file }), expected);
        }
    }
}
