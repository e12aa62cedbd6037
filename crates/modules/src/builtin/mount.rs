use std::path::{Path, PathBuf};

use aplomb_protocol::{Fields, Outcome, Payload, fields};
use aplomb_pytext::path::normalize;

use crate::change::Effect;
use crate::change::mount::{MountAction, Mounting, Table};
use crate::change::setting::Method;
use crate::files::{Attributes, Passage, TextFile, backup_of, join_lines, make_folders, missing_folders};
use crate::host::settings::{Setting, Topic, mounted_from, presence};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Mount;

params! {
    pub struct Args {
        /// The mount point, or `none` for swap.
        path ["name"]: PathBuf,
        /// `present` and `absent_from_fstab` see only to the entry in `fstab`; `ephemeral`, `remounted` and
        /// `unmounted` only to the mount. `mounted` sees to both. `absent` removes the entry and, if there was
        /// one, the mount and its empty folder.
        state: Wanted,
        /// The device, share or folder to mount.
        src: Option<PathBuf>,
        /// The type of the file system.
        fstype: Option<String>,
        /// The mount options. Without them the entry has `defaults`.
        opts: Option<String>,
        /// The fifth field of the entry.
        dump: String = "0",
        /// The sixth field: the order in which file systems are checked at boot.
        passno: String = "0",
        /// `false` adds `noauto` to the options.
        boot: bool = "true",
        /// The file that holds the entry.
        fstab: PathBuf = "/etc/fstab",
        /// Keep the old `fstab` beside it, under a name that holds the date and time.
        backup: bool = "false",
    }
}

choices! {
    pub enum Wanted {
        Absent = "absent", AbsentFromFstab = "absent_from_fstab", Mounted = "mounted", Present = "present",
        Unmounted = "unmounted", Remounted = "remounted", Ephemeral = "ephemeral",
    }
}

pub struct State {
    /// Empty unless the task sees to the entry.
    fstab: TextFile,
    /// Without properties unless the task sees to the mount.
    live: Setting,
    missing_folders: Vec<PathBuf>,
    /// What is mounted there is not `src`.
    is_taken: bool,
}

impl Module for Mount {
    const NAME: &'static str = "mount";
    const SUMMARY: &'static str = "Keeps an entry in `fstab`, and mounts or unmounts it.";
    const PART: Part = Part {
        drift: "It compares the entry, and whether something is mounted there, but not the live mount's options. A remount is only listed.",
        ownership: "It owns its entry, and `setting:mount/PATH`.",
        undo: "The old `fstab` comes back. Mounting and unmounting do not, and are listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let point = std::path::absolute(&args.path).map_err(Failure::cannot("resolve", &args.path))?;
        let point = normalize(&point.to_string_lossy());
        let live = match args.state {
            Wanted::Present | Wanted::AbsentFromFstab => {
                Setting { resource: Topic::Mount.resource(&point), state: Default::default() }
            }
            _ => host.setting(Topic::Mount, &point)?,
        };
        let fstab = if args.keeps_entry() { TextFile::open(&args.fstab, host)? } else { TextFile::default() };
        let fstab = TextFile { backup: args.backup, ..fstab };
        let mut state = State { fstab, live, missing_folders: Vec::new(), is_taken: false };
        match (args.state, state.live.get("source"), &args.src) {
            (Wanted::Mounted | Wanted::Ephemeral, None, _) => {
                state.missing_folders = missing_folders(&args.path, host)?;
            }
            (Wanted::Ephemeral, Some(source), Some(src)) => {
                state.is_taken = !is_source(src, source.as_ref(), &args.path, host)?;
            }
            _ => {}
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        args.check()?;
        if state.is_taken {
            return Err(Failure::cannot("mount", &args.path)("another source is mounted there"));
        }
        let edited = args.keeps_entry().then(|| edit(args, &state.fstab.text)).flatten();
        let mut changes = live_changes(args, state, edited.is_some());
        if let Some(text) = edited {
            changes.extend(state.fstab.write_with_folders(&text, &Attributes::default()));
            if args.state == Wanted::Absent && args.path.is_absolute() {
                changes.push(state.live.step(args.method(MountAction::RemovePoint)));
            }
        }
        Ok(Plan { changes, ..Plan::default() })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let mounted = match args.state {
            Wanted::Mounted | Wanted::Ephemeral => Some(true),
            Wanted::Unmounted | Wanted::Absent => Some(false),
            Wanted::Present | Wanted::AbsentFromFstab | Wanted::Remounted => None,
        };
        if let Some(mounted) = mounted {
            claims.named(state.live.resource.clone(), presence(mounted));
        }
        if args.keeps_entry() {
            let (words, line) = (args.words(), args.line());
            let tag = if words[1] == "none" && args.src.is_some() { &words[0] } else { &words[1] };
            state.fstab.claim(
                tag,
                if args.wants_entry() { Passage::Lines(&line) } else { Passage::Absent },
                claims,
            );
        }
    }

    fn report(args: &Args, _: &State, effects: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        outcome.fields = args.fields();
        outcome.fields.extend(fields! { "backup_file" => backup_of(effects).unwrap_or("".as_ref()) });
        Ok(())
    }
}

/// By its name, by a link to the device, or as the folder that is bound there.
fn is_source(src: &Path, mounted: &Path, point: &Path, host: &mut Host) -> Result<bool> {
    let mut identity = |path| host.stat(path).ok().flatten().map(|stat| stat.identity());
    Ok(src == mounted || identity(src).is_some_and(|src| [mounted, point].map(identity).contains(&Some(src))))
}

fn live_changes(args: &Args, State { live, missing_folders, .. }: &State, is_edited: bool) -> Vec<Change> {
    let remount = |table, options, or_cycle| args.method(MountAction::Remount { table, options, or_cycle });
    let every_time = |method| live.act(format!("remount {}", args.path.display()), method);
    let entry = Table::Entry(args.line());
    vec![match (args.state, live.is_present()) {
        (Wanted::Mounted | Wanted::Ephemeral, false) => {
            let mount = args.method(MountAction::Mount { table: entry, made: missing_folders.clone() });
            let mut changes = make_folders(missing_folders, &Attributes::default());
            changes.push(live.change(mounted_from(&args.src()), mount));
            return changes;
        }
        (Wanted::Mounted, true) if is_edited => live.step(remount(entry, None, true)),
        (Wanted::Ephemeral, true) => every_time(remount(entry, None, false)),
        (Wanted::Remounted, _) => {
            let options = args.opts.clone().filter(|opts| opts != "defaults");
            every_time(remount(Table::File(args.fstab.clone()), options.clone(), options.is_none()))
        }
        (Wanted::Unmounted | Wanted::Absent, true) if is_edited || args.state == Wanted::Unmounted => {
            live.change(presence(false), args.method(MountAction::Unmount))
        }
        _ => return Vec::new(),
    }]
}

impl Args {
    fn wants_entry(&self) -> bool {
        matches!(self.state, Wanted::Present | Wanted::Mounted)
    }

    fn keeps_entry(&self) -> bool {
        self.wants_entry() || matches!(self.state, Wanted::Absent | Wanted::AbsentFromFstab)
    }

    fn method(&self, action: MountAction) -> Method {
        Method::Mount(Mounting { path: self.path.clone(), action })
    }

    fn src(&self) -> String {
        self.src.as_deref().map(Path::to_string_lossy).unwrap_or_default().into_owned()
    }

    fn has_noauto(&self) -> bool {
        self.opts.as_ref().is_some_and(|opts| opts.split(',').any(|option| option == "noauto"))
    }

    fn adds_noauto(&self) -> bool {
        !self.boot && !self.has_noauto() && self.state != Wanted::Ephemeral
    }

    fn options(&self) -> String {
        let given = self.opts.as_deref().filter(|opts| !opts.is_empty()).unwrap_or("defaults");
        format!("{given}{}", if self.adds_noauto() { ",noauto" } else { "" })
    }

    /// The fields of the entry.
    fn words(&self) -> [String; 6] {
        let (path, fstype) = (self.path.to_string_lossy(), self.fstype.as_deref().unwrap_or_default());
        [&*self.src(), &path, fstype, &self.options(), &self.dump, &self.passno].map(escape)
    }

    fn line(&self) -> String {
        self.words().join(" ")
    }

    fn fields(&self) -> Fields {
        let mut result = fields! {
            "name" => &*self.path,
            "opts" => self.options(),
            "dump" => &self.dump,
            "passno" => &self.passno,
            "fstab" => &*self.fstab,
            "boot" => if self.adds_noauto() { "no" } else { "yes" },
        };
        result.extend(self.src.as_deref().map(|src| ("src".to_owned(), src.into())));
        result.extend(self.fstype.as_ref().map(|fstype| ("fstype".to_owned(), fstype.into())));
        result
    }

    fn check(&self) -> Result<()> {
        let names = ["src", "path", "fstype", "opts", "dump", "passno"];
        let missing = names.into_iter().zip(self.words()).find(|(_, word)| word.is_empty());
        match missing.filter(|_| self.wants_entry() || self.state == Wanted::Ephemeral) {
            Some((name, _)) => Err(Failure::new(format!("{name} is required with state={}", self.state))),
            None => Ok(()),
        }
    }
}

fn escape(word: &str) -> String {
    word.chars().fold(String::new(), |mut escaped, letter| {
        match letter {
            '\\' | ' ' | '&' | '\t' | '\n' | '\r' => escaped += &format!("\\{:03o}", letter as u32),
            _ => escaped.push(letter),
        }
        escaped
    })
}

fn edit(args: &Args, text: &str) -> Option<String> {
    let (words, own) = (args.words(), args.line());
    let (mut lines, mut is_found, mut is_changed) = (Vec::new(), false, false);
    for line in text.lines() {
        let fields: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        // Swap has no mount point to tell its entries apart.
        let is_other_swap =
            || fields[1..3] == ["none", "swap"] && args.src.is_some() && fields[0] != words[0];
        let is_own = (4..=6).contains(&fields.len()) && fields[1] == words[1] && !is_other_swap();
        is_found |= is_own;
        if !is_own || args.wants_entry() && fields == words {
            lines.push(line);
        } else {
            is_changed = true;
            lines.extend(args.wants_entry().then_some(own.as_str()));
        }
    }
    let is_missing = args.wants_entry() && !is_found;
    lines.extend(is_missing.then_some(own.as_str()));
    // As in Ansible, removing an entry adds no line end.
    let is_open =
        !args.wants_entry() && lines.last().is_some_and(|last| !last.is_empty() && text.ends_with(last));
    (is_changed || is_missing).then(|| if is_open { lines.join("\n") } else { join_lines(lines) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let entry = "s /m t defaults 0 0\n";
        let cases = [
            ("state=mounted", entry, true, ""),
            ("state=mounted", entry, false, "Mount (source >s, state absent>present)"),
            ("state=mounted opts=ro", entry, true, r"Remount; write /f s /m t ro 0 0\n"),
            ("state=ephemeral", "", true, "Remount (remount /m)"),
            ("state=unmounted", entry, false, ""),
            ("state=absent", "", true, ""),
            (
                "state=absent",
                entry,
                true,
                "Unmount (state present>absent, source s>); write /f ; RemovePoint",
            ),
            // Ansible leaves an entry that has not exactly six words.
            ("state=absent_from_fstab", "s /m t ro\ns /m t ro 0 0 # why\n", true, "write /f "),
            ("state=present opts=a\nb", "", false, r"write /f s /m t a\\012b 0 0\n"),
        ];
        for (args, text, is_mounted, expected) in cases {
            let live = if is_mounted { mounted_from("s") } else { presence(false) };
            let live = Setting { resource: Topic::Mount.resource("/m"), state: live };
            let state = State {
                fstab: TextFile::holding("/f", text),
                live,
                missing_folders: vec![],
                is_taken: false,
            };
            assert_eq!(steps::<Mount>(&format!("path=/m src=s fstype=t {args}"), &state), expected, "{args}");
        }
    }
}
