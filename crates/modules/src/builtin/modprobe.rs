use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use aplomb_protocol::{Fields, Payload, fields};
use aplomb_pytext::shell;

use crate::change::setting::Method;
use crate::files::{Attributes, Passage, Presence, TextFile, join_lines, one_line};
use crate::host::settings::{Setting, Topic, presence};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Modprobe;

params! {
    pub struct Args {
        /// The kernel module.
        name: String,
        /// Whether it is loaded.
        state: Presence = "present",
        /// Its parameters, as `name=value` words. A module that is already loaded does not get them.
        params: String = "",
        /// `present` has it loaded at boot, with `params`, through `/etc/modules-load.d` and `/etc/modprobe.d`.
        /// `absent` comments out its lines there. `disabled` leaves those files alone.
        persistent: Persistence = "disabled",
    }
}

choices! {
    pub enum Persistence { Disabled = "disabled", Absent = "absent", Present = "present" }
}

pub struct State {
    live: Setting,
    /// The files of each folder, with the one that is named after the module first. Empty unless `persistent`.
    at_boot: Vec<TextFile>,
    options: Vec<TextFile>,
}

impl Module for Modprobe {
    const NAME: &'static str = "modprobe";
    const SUMMARY: &'static str = "Loads or unloads a kernel module, now and at boot.";
    const PART: Part = Part {
        drift: "It compares whether the module is loaded, but not the parameters that it runs with; and with `persistent`, its lines.",
        ownership: "It owns `setting:module/NAME`, and with `persistent` its lines.",
        undo: "The files' old content comes back. Loading and unloading do not, and are listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        one_line("params", args.params.trim())?;
        if args.name.is_empty() || args.name.starts_with('-') || args.name.contains(['/', ' ', '\n']) {
            return Err(Failure::new(format!("'{}' is not the name of a kernel module", args.name)));
        }
        let mut live = host.setting(Topic::KernelModule, &args.name)?;
        if args.state == Presence::Present && !live.is_present() && is_alias_of_loaded(&args.name, host)? {
            live.state = presence(true);
        }
        let mut files = |folder: &str| match args.persistent {
            Persistence::Disabled => Ok(Vec::new()),
            _ => files_in(folder.as_ref(), &args.name, host),
        };
        Ok(State { live, at_boot: files("/etc/modules-load.d")?, options: files("/etc/modprobe.d")? })
    }

    fn plan(args: &Args, State { live, at_boot, options }: &State) -> Result<Plan> {
        let mut changes = Vec::new();
        let is_wanted = args.state == Presence::Present;
        if is_wanted != live.is_present() {
            let params = shell::split(&args.params)
                .map_err(|error| Failure::new(format!("value of params is wrong: {error}")))?;
            let words = ["--".to_owned(), args.name.clone()];
            let words = if is_wanted {
                [&words[..], &params].concat()
            } else {
                [&["-r".to_owned()], &words[..]].concat()
            };
            changes.push(live.change(presence(is_wanted), Method::Modprobe(words)));
        }
        let loads = |line: &str| {
            let name = line.split('#').next().unwrap_or_default().trim();
            args.is_named(name).then(|| vec![args.name.clone()])
        };
        let sets = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["options", name, ref params @ ..] if args.is_named(name) => {
                Some(args.option_lines(params.iter().copied()))
            }
            _ => None,
        };
        let [load_lines, option_lines] = args.lines();
        changes.extend(keep(at_boot, &load_lines, loads));
        changes.extend(keep(options, &option_lines, sets));
        Ok(Plan { changes, ..Plan::returning(args.fields()) })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        for (files, lines) in [&state.at_boot, &state.options].into_iter().zip(args.lines()) {
            let text = join_lines(lines);
            if let Some(own) = files.first() {
                own.claim(
                    &args.name,
                    if text.is_empty() { Passage::Absent } else { Passage::Lines(&text) },
                    claims,
                );
            }
        }
        claims.named(state.live.resource.clone(), presence(args.state == Presence::Present));
    }
}

impl Args {
    fn is_named(&self, name: &str) -> bool {
        name.replace('-', "_") == self.name.replace('-', "_")
    }

    fn option_lines<'a>(&self, params: impl Iterator<Item = &'a str>) -> Vec<String> {
        params.map(|param| format!("options {} {param}", self.name)).collect()
    }

    /// What each of the two folders is to have.
    fn lines(&self) -> [Vec<String>; 2] {
        match self.persistent {
            Persistence::Present => {
                [vec![self.name.clone()], self.option_lines(self.params.split_whitespace())]
            }
            _ => Default::default(),
        }
    }

    fn fields(&self) -> Fields {
        fields! { "name" => &self.name, "params" => &self.params, "state" => self.state.to_string() }
    }
}

/// The kernel lists a module only under its own name.
fn is_alias_of_loaded(name: &str, host: &mut Host) -> Result<bool> {
    let dry_run = host.tool("modprobe")?.args(["-n", "--first-time", "--", name]).env("LC_ALL", "C");
    Ok(host.run(&dry_run)?.stderr.contains("already in kernel"))
}

fn files_in(folder: &Path, module: &str, host: &mut Host) -> Result<Vec<TextFile>> {
    let mut names = if host.stat(folder)?.is_some() { host.list(folder)? } else { Vec::new() };
    names.sort();
    let paths =
        [folder.join(format!("{module}.conf"))].into_iter().chain(names.iter().map(|name| folder.join(name)));
    let mut files = indexmap::IndexMap::<PathBuf, TextFile>::new();
    for path in paths.filter(|path| path.extension().is_some_and(|extension| extension == "conf")) {
        // A link to /dev/null switches off a package's file of that name.
        if host.stat(&path)?.is_none_or(|stat| stat.kind == crate::host::files::Kind::File)
            || files.is_empty()
        {
            let file = TextFile::open(&path, host)?;
            files.entry(file.path.clone()).or_insert(file);
        }
    }
    Ok(files.into_values().collect())
}

/// Unless the files together say `wanted`, comments out what they say and adds `wanted` to the first.
/// `meaning` gives what one line says of the module, spelled as `wanted` is.
fn keep(files: &[TextFile], wanted: &[String], meaning: impl Fn(&str) -> Option<Vec<String>>) -> Vec<Change> {
    let said: BTreeSet<String> =
        files.iter().flat_map(|file| file.text.lines()).filter_map(&meaning).flatten().collect();
    if said == wanted.iter().cloned().collect() {
        return Vec::new();
    }
    let edit = |(at, file): (usize, &TextFile)| {
        let is_own = at == 0;
        let lines = file.text.lines().filter_map(|line| match meaning(line) {
            Some(_) if is_own && !wanted.is_empty() => None,
            Some(_) => Some(format!("#{line}")),
            None => Some(line.to_owned()),
        });
        let text = join_lines(lines.chain(wanted.iter().filter(|_| is_own).cloned()));
        let is_changed = !text.lines().eq(file.text.lines());
        is_changed.then(|| file.write_with_folders(&text, &Attributes::default()))
    };
    files.iter().enumerate().filter_map(edit).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            ("", true, ["", "", "", ""], ""),
            (
                "params=a=1·b='x·y'",
                false,
                ["", "", "", ""],
                "modprobe -- m-x a=1 b=x y (state absent>present)",
            ),
            ("state=absent params=a=1", true, ["", "", "", ""], "modprobe -r -- m-x (state present>absent)"),
            ("persistent=present", true, ["", "", "", ""], r"write /load/own m-x\n"),
            (
                "persistent=present params=b=2·a=1",
                true,
                ["", " m_x # why\n", "", "options m-x a=1 b=2\n"],
                "",
            ),
            (
                "persistent=present params=a=2·b=3",
                true,
                ["m-x\n", "", "softdep m-x pre: y\noptions m-x b=1\n", "options m-x a=1\noptions y a=1\n"],
                r"write /options/own softdep m-x pre: y\noptions m-x a=2\noptions m-x b=3\n; write /options/other #options m-x a=1\noptions y a=1\n",
            ),
            (
                "persistent=absent",
                true,
                ["m-x\n", "y\n", "", "options m-x a=1\n"],
                r"write /load/own #m-x\n; write /options/other #options m-x a=1\n",
            ),
        ];
        for (args, is_loaded, texts, expected) in cases {
            let files = |folder: &str, at: usize| {
                let file =
                    |(name, text): (&str, &&str)| TextFile::holding(&format!("/{folder}/{name}"), text);
                ["own", "other"].into_iter().zip(&texts[at..]).map(file).collect()
            };
            let live = Setting { resource: Topic::KernelModule.resource("m-x"), state: presence(is_loaded) };
            let state = State { live, at_boot: files("load", 0), options: files("options", 2) };
            assert_eq!(steps::<Modprobe>(&format!("name=m-x {args}"), &state), expected, "{args}");
        }
    }
}
