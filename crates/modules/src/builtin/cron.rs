use std::path::{Path, PathBuf};

use aplomb_protocol::{Outcome, Payload, fields};
use rustix::process::geteuid;

use crate::change::Effect;
use crate::change::file::{FileAction, FileChange};
use crate::change::setting::Method;
use crate::files::{Passage, Presence, TextFile, backup_of, one_line};
use crate::host::settings::crontab::{Crontab, Entry};
use crate::host::settings::{Setting, Topic};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Cron;

params! {
    pub struct Args {
        /// What the job is known by, in a comment above it. With `env`, the variable's name.
        name: String,
        /// The command, on one line. With `env`, the variable's value.
        job ["value"]: Option<String>,
        /// Whether the job or variable is there.
        state: Presence = "present",
        /// Whose crontab it is in; by default that of the task's user. With `cron_file`, who runs the job.
        user: Option<String>,
        /// Use this file, relative to `/etc/cron.d`, not a user's crontab. It goes when its last job does.
        cron_file: Option<PathBuf>,
        /// The minutes at which it runs, in cron's notation.
        minute: String = "*",
        /// The hours.
        hour: String = "*",
        /// The days of the month.
        day ["dom"]: String = "*",
        /// The months.
        month: String = "*",
        /// The days of the week.
        weekday ["dow"]: String = "*",
        /// A word in place of the five times.
        special_time: Option<SpecialTime>,
        /// Write the job as a comment.
        disabled: bool = "false",
        /// Manage a variable, not a job. A new one goes on top.
        env: bool = "false",
        /// Put a new variable after this one.
        insertafter: Option<String>,
        /// Put a new variable before this one.
        insertbefore: Option<String>,
        /// Keep the old table in a temporary file, and return its name as `backup_file`.
        backup: bool = "false",
    }
}

choices! {
    pub enum SpecialTime {
        Annually = "annually", Daily = "daily", Hourly = "hourly", Monthly = "monthly",
        Reboot = "reboot", Weekly = "weekly", Yearly = "yearly",
    }
}

pub struct State {
    user: String,
    text: String,
    /// For `cron_file`.
    file: Option<TextFile>,
}

impl Module for Cron {
    const NAME: &'static str = "cron";
    const SUMMARY: &'static str = "Keeps a job or a variable in a crontab.";
    const PART: Part = Part {
        drift: "It compares its own job or variable.",
        ownership: "It owns its lines of a `cron_file`, or else `setting:cron/USER/NAME` or `setting:cron-env/USER/NAME`.",
        undo: "The old table comes back, except for a user's crontab that was changed without root.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let user = args.user().map(str::to_owned);
        if let Some(name) = args.cron_file() {
            let file = TextFile::open(&Path::new("/etc/cron.d").join(name), host)?;
            return Ok(State { user: user.unwrap_or_default(), text: file.text.clone(), file: Some(file) });
        }
        host.tool("crontab")?;
        let user = user.or_else(|| Some(host.user_by_id(geteuid().as_raw())?.name));
        let user = user.ok_or_else(|| Failure::new("The task's user has no name, and so no crontab."))?;
        Ok(State { text: host.crontab(&user)?, user, file: None })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        args.check()?;
        let old = Crontab::parse(&state.text);
        let new = edit(args, old.clone())?;
        let mut plan = Plan::default();
        // cron skips a last line that has no end.
        if new != old || !(state.text.is_empty() || state.text.ends_with('\n')) {
            let setting =
                Setting { resource: args.resource(state), state: old.state_of(args.topic(), &args.name) };
            let text = new.text();
            plan.changes.extend(args.backup.then(|| setting.step(Method::KeepCrontab(state.text.clone()))));
            plan.changes.push(match &state.file {
                Some(file) if text.trim().is_empty() && !args.env => {
                    plan.fields = fields! { "state" => "absent" };
                    FileChange::new(&file.path, file.node.clone(), FileAction::Remove).into()
                }
                Some(file) => file.write(&text).into(),
                None => setting.change(
                    new.state_of(args.topic(), &args.name),
                    Method::Crontab { user: state.user.clone(), old: state.text.clone(), new: text },
                ),
            });
        }
        if let Some(path) = args.cron_file() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter)) {
                plan.warnings
                    .push(format!("cron may skip {name}: use only letters, digits, _ and - in its name."));
            }
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let entry = args.entry();
        match &state.file {
            Some(file) => {
                let tag = if args.env { format!("{}=", args.name) } else { args.name.clone() };
                file.claim(&tag, Passage::Lines(&entry.text()).or_absent(args.state), claims);
            }
            None => {
                let wants = Entry::state((args.state == Presence::Present).then_some(&entry));
                claims.named(args.resource(state), wants);
            }
        }
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        // The result of removing the file has no lists.
        if host.detailed && !outcome.fields.contains_key("state") {
            let table = edit(args, Crontab::parse(&state.text))?;
            let names = |topic| table.0.iter().filter_map(|entry| entry.name(topic)).collect::<Vec<_>>();
            outcome.fields =
                fields! { "jobs" => names(Topic::CronJob), "envs" => names(Topic::CronVariable) };
        }
        outcome.fields.extend(args.cron_file().map(|path| ("cron_file".to_owned(), path.into())));
        outcome.fields.extend(backup_of(effects).map(|path| ("backup_file".to_owned(), path.into())));
        Ok(())
    }
}

impl Args {
    fn user(&self) -> Option<&str> {
        self.user.as_deref().filter(|user| !user.is_empty())
    }

    fn cron_file(&self) -> Option<&Path> {
        self.cron_file.as_deref().filter(|path| !path.as_os_str().is_empty())
    }

    fn job(&self) -> &str {
        self.job.as_deref().unwrap_or_default().trim_matches(['\r', '\n'])
    }

    fn topic(&self) -> Topic {
        if self.env { Topic::CronVariable } else { Topic::CronJob }
    }

    fn resource(&self, state: &State) -> aplomb_protocol::Resource {
        self.topic().resource(&format!("{}/{}", state.user, self.name))
    }

    fn times(&self) -> String {
        [&self.minute, &self.hour, &self.day, &self.month, &self.weekday].map(String::as_str).join(" ")
    }

    fn entry(&self) -> Entry {
        if self.env {
            return Entry::Other(format!("{}=\"{}\"", self.name, self.job()));
        }
        let when = self.special_time.map_or_else(|| self.times(), |word| format!("@{word}"));
        let who = self.cron_file().and(self.user()).map(|user| format!(" {user}")).unwrap_or_default();
        let line = format!("{}{when}{who} {}", if self.disabled { "#" } else { "" }, self.job());
        Entry::Job { name: self.name.clone(), line }
    }

    /// The variable that a new one goes next to, and how far past it.
    fn anchor(&self) -> Option<(&str, usize)> {
        let anchors = [(&self.insertafter, 1), (&self.insertbefore, 0)];
        anchors
            .into_iter()
            .find_map(|(name, past)| Some((name.as_deref().filter(|name| !name.is_empty())?, past)))
    }

    fn check(&self) -> Result<()> {
        Failure::if_both(("insertafter", &self.insertafter), ("insertbefore", &self.insertbefore))?;
        let lines = [("name", &*self.name), ("job", self.job()), ("user", self.user().unwrap_or_default())];
        lines.into_iter().try_for_each(|(name, value)| one_line(name, value))?;
        one_line("a time", &self.times())?;
        let is_present = self.state == Presence::Present;
        let problems = [
            (
                self.cron_file() == Some("/etc/crontab".as_ref()),
                "cron_file must not be /etc/crontab, which is the system's own",
            ),
            (
                self.special_time.is_some() && self.times() != "* * * * *",
                "give either special_time or the times, not both",
            ),
            (is_present && self.job.is_none(), "job is required with state=present"),
            (
                is_present && self.cron_file().is_some() && self.user().is_none(),
                "user is required with cron_file",
            ),
            (
                is_present && !self.env && self.anchor().is_some(),
                "insertafter and insertbefore need env=true",
            ),
            (
                self.env && self.entry().name(Topic::CronVariable) != Some(&self.name),
                "a variable's name must not be empty, or have a space or =",
            ),
        ];
        problems
            .into_iter()
            .find(|(found, _)| *found)
            .map_or(Ok(()), |(_, problem)| Err(Failure::new(problem)))
    }
}

fn edit(args: &Args, mut table: Crontab) -> Result<Crontab> {
    let (topic, wanted) = (args.topic(), args.entry());
    let is_it = |entry: &Entry| entry.name(topic) == Some(&args.name);
    if args.state == Presence::Absent {
        table.0.retain(|entry| !is_it(entry));
    } else if table.0.iter().any(is_it) {
        table.0.iter_mut().filter(|entry| is_it(entry)).for_each(|entry| *entry = wanted.clone());
    } else if let Entry::Job { line, .. } = &wanted {
        // The same job without a name gets one, and does not run twice.
        match table.0.iter().position(|entry| matches!(entry, Entry::Other(other) if other == line)) {
            Some(at) => table.0[at] = wanted,
            None => table.0.push(wanted),
        }
    } else {
        let place = args.anchor().map_or(Ok(0), |(name, past)| {
            let missing = || Failure::new(format!("The crontab has no variable named '{name}'."));
            table.position(topic, name).map(|at| at + past).ok_or_else(missing)
        })?;
        table.0.insert(place, wanted);
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans_a_users_table() {
        let daily = "name=a job=x special_time=daily";
        let cases = [
            (daily, "#Ansible: a\n@daily x\n", ""),
            (daily, "", r"crontab u #Ansible: a\n@daily x\n (state absent>present, text >)"),
            (
                daily,
                "#Ansible: a\n#Ansible: b\n@hourly y\n",
                r"crontab u #Ansible: a\n@daily x\n#Ansible: b\n@hourly y\n (text >)",
            ),
            (
                daily,
                "#Ansible: a\n@daily x\n#Ansible: a\n@daily y\n",
                r"crontab u #Ansible: a\n@daily x\n#Ansible: a\n@daily x\n (text >)",
            ),
            (
                "name=A env=yes state=absent",
                "A=1\nAB=2\n",
                r"crontab u AB=2\n (state present>absent, text >)",
            ),
            ("name=a job=x\ny", "", "value of job must not have a line break"),
        ];
        for (args, text, expected) in cases {
            let state = State { user: "u".into(), text: text.into(), file: None };
            assert_eq!(steps::<Cron>(args, &state), expected, "{args} {text:?}");
        }
    }
}
