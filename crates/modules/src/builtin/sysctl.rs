use std::collections::HashSet;
use std::path::PathBuf;

use aplomb_protocol::Payload;

use crate::change::setting::Method;
use crate::files::{Passage, Presence, TextFile, join_lines, one_line};
use crate::host::settings::{Setting, Topic, sysctl_value};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Sysctl;

params! {
    pub struct Args {
        /// The kernel's name for the setting, such as `vm.swappiness`.
        name ["key"]: String,
        /// Its value. Words for true and false become `1` and `0`.
        value ["val"]: Option<String>,
        /// Whether the file has the entry. Removing it leaves the running kernel's value as it is.
        state: Presence = "present",
        /// The file that holds the entry.
        sysctl_file: PathBuf = "/etc/sysctl.conf",
        /// Load the whole file into the kernel if the entry or the kernel's value differs.
        reload: bool = "true",
        /// Set this one value in the kernel if it differs, before the file is written.
        sysctl_set: bool = "false",
        /// Do not fail for names that the kernel does not know.
        ignoreerrors: bool = "false",
    }
}

pub struct State {
    file: TextFile,
    live: Setting,
}

impl Module for Sysctl {
    const NAME: &'static str = "sysctl";
    const SUMMARY: &'static str = "Keeps a kernel setting in a file, and in the running kernel.";
    const PART: Part = Part {
        drift: "It compares the file's entry and, with `reload` or `sysctl_set`, the kernel's value. A name that cannot be read back, or is unknown under `ignoreerrors`, is only listed.",
        ownership: "It owns its entry, and `setting:sysctl/NAME`.",
        undo: "The file's old content comes back. The kernel's value does not, and is listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let live = match args.wants_live() {
            true => host.setting(Topic::Sysctl, args.name())?,
            false => Setting { resource: Topic::Sysctl.resource(args.name()), state: Default::default() },
        };
        Ok(State { file: TextFile::open(&args.sysctl_file, host)?, live })
    }

    fn plan(args: &Args, State { file, live }: &State) -> Result<Plan> {
        args.check()?;
        let wanted = sysctl_value(args.value());
        let live_differs = args.wants_live() && live.state != wanted;
        let sysctl = |words: [&str; 2], sets_it: bool| -> Change {
            let flags = args.ignoreerrors.then_some("-e").into_iter().chain(words);
            let method = Method::Sysctl(flags.map(str::to_owned).collect());
            match sets_it {
                true if args.is_comparable(live) => live.change(wanted.clone(), method),
                true => live.act(format!("set {}", args.name()), method),
                false => live.step(method),
            }
        };
        let edited = edit(args, &file.text);
        let reloads = args.reload && (live_differs || edited.is_some());
        let mut changes =
            Vec::from_iter((args.sysctl_set && live_differs).then(|| sysctl(["-w", &args.line()], true)));
        changes.extend(edited.map(|text| file.write(&text).into()));
        // The dot keeps a relative name from being taken for a flag.
        let path = PathBuf::from(".").join(&file.path);
        changes.extend(
            reloads.then(|| sysctl(["-p", &path.to_string_lossy()], live_differs && !args.sysctl_set)),
        );
        Ok(Plan { changes, ..Plan::default() })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        state.file.claim(args.name(), Passage::Lines(&args.line()).or_absent(args.state), claims);
        if args.wants_live() {
            claims.named(state.live.resource.clone(), sysctl_value(args.value()));
        }
    }
}

impl Args {
    fn name(&self) -> &str {
        self.name.trim()
    }

    fn value(&self) -> &str {
        let value = self.value.as_deref().unwrap_or_default();
        match value.to_ascii_lowercase().as_str() {
            "y" | "yes" | "on" | "true" | "t" => "1",
            "n" | "no" | "off" | "false" | "f" => "0",
            _ => value.trim(),
        }
    }

    fn line(&self) -> String {
        format!("{}={}", self.name(), self.value())
    }

    fn wants_live(&self) -> bool {
        self.state == Presence::Present && (self.reload || self.sysctl_set)
    }

    fn is_comparable(&self, live: &Setting) -> bool {
        live.get("state").is_none_or(|state| state == "absent" && !self.ignoreerrors)
    }

    fn check(&self) -> Result<()> {
        one_line("name", self.name())?;
        one_line("value", self.value())?;
        let problem = match self.name() {
            "" => "name cannot be blank",
            name if name.contains('=') || name.starts_with(['#', ';']) => {
                "name must not have = or start a comment"
            }
            name if name.starts_with('-') && self.sysctl_set => "name must not start with - under sysctl_set",
            _ if self.state == Presence::Present && self.value().is_empty() => {
                "value is required with state=present, and cannot be blank"
            }
            _ => return Ok(()),
        };
        Err(Failure::new(problem))
    }
}

fn entry(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';']))?;
    Some((name.trim(), value.trim()))
}

/// As in Ansible, an edit also takes the spaces out of the other entries and keeps only the first of each name.
fn edit(args: &Args, text: &str) -> Option<String> {
    let wanted = (args.state == Presence::Present).then(|| args.value());
    let current = text.lines().filter_map(entry).rfind(|(name, _)| *name == args.name());
    if current.map(|(_, value)| value) == wanted {
        return None;
    }
    let (own, mut seen) = (args.line(), HashSet::new());
    Some(join_lines(text.lines().chain([own.as_str()]).filter_map(|line| match entry(line) {
        None => Some(line.trim().to_owned()),
        Some((name, _)) if !seen.insert(name) => None,
        Some((name, _)) if name == args.name() => wanted.map(|_| own.clone()),
        Some((name, value)) => Some(format!("{name}={value}")),
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::settings::presence;
    use crate::host::snapshot::state_from;
    use crate::host::testing::steps;

    #[test]
    fn plans_the_live_side() {
        let (one, two, closed) =
            (sysctl_value("1"), sysctl_value("2"), state_from([("state", "write-only")]));
        let cases = [
            ("value=1", "a.b = 1\n", &one, ""),
            ("value=yes sysctl_set=yes", "a.b=1\n", &one, ""),
            ("value=1··2", "a.b=1  2\n", &sysctl_value("1\t2\n"), ""),
            ("value=1", "a.b=1\n", &two, "sysctl -p /f (value 2>1)"),
            ("value=1 reload=no", "a.b=1\n", &two, ""),
            ("value=1", "", &one, r"write /f a.b=1\n; sysctl -p /f"),
            (
                "value=1 sysctl_set=yes",
                "",
                &two,
                r"sysctl -w a.b=1 (value 2>1); write /f a.b=1\n; sysctl -p /f",
            ),
            ("value=1 sysctl_set=yes reload=no", "a.b=1\n", &two, "sysctl -w a.b=1 (value 2>1)"),
            ("value=1", "a.b=1\n", &presence(false), "sysctl -p /f (value >1, state absent>)"),
            ("value=1 ignoreerrors=yes", "a.b=1\n", &presence(false), "sysctl -e -p /f (set a.b)"),
            ("value=1", "a.b=1\n", &closed, "sysctl -p /f (set a.b)"),
            ("state=absent sysctl_set=yes", "a.b=1\n", &two, "write /f ; sysctl -p /f"),
            ("value=1\nc.d=2", "", &one, "value of value must not have a line break"),
        ];
        for (args, text, live, expected) in cases {
            let live = Setting { resource: Topic::Sysctl.resource("a.b"), state: live.clone() };
            let state = State { file: TextFile::holding("/f", text), live };
            assert_eq!(steps::<Sysctl>(&format!("name=a.b {args}"), &state), expected, "{args} {text:?}");
        }
    }
}
