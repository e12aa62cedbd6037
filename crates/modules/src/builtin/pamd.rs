mod rules;

use std::path::PathBuf;

use aplomb_protocol::{Outcome, Payload, fields};

use self::rules::{Line, Rule, arguments_in};
use crate::change::Effect;
use crate::files::{Passage, TextFile, backup_of, join_lines, one_line};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

/// The second line of a file that was changed. The time follows it.
const STAMP: &str = "# Updated by Ansible - ";

pub struct Pamd;

choices! {
    pub enum Wanted {
        Absent = "absent",
        After = "after",
        ArgsAbsent = "args_absent",
        ArgsPresent = "args_present",
        Before = "before",
        Updated = "updated",
    }
}

params! {
    pub struct Args {
        /// The service, which is the name of its file.
        name: String,
        /// The type of the rules that are meant, such as `auth`.
        r#type: String,
        /// Their control, such as `required` or `[success=1 default=ignore]`.
        control: String,
        /// Their module, such as `pam_unix.so`.
        module_path: String,
        /// Change those rules or their arguments, remove them, or put a new rule beside each.
        state: Wanted = "updated",
        /// The type that they get, or that of the new rule.
        new_type: Option<String>,
        /// The same for the control.
        new_control: Option<String>,
        /// The same for the module.
        new_module_path: Option<String>,
        /// The arguments to set, add or remove.
        module_arguments: Option<Vec<String>>,
        /// The folder that holds the file.
        path: PathBuf = "/etc/pam.d",
        /// Keep the old content beside the file, under a name that holds the date and time.
        backup: bool = "false",
    }
}

pub struct State {
    file: TextFile,
    now: String,
}

impl Module for Pamd {
    const NAME: &'static str = "pamd";
    const SUMMARY: &'static str = "Changes, adds or removes rules of a PAM service.";
    const PART: Part = Part::PASSAGE;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let file = TextFile { backup: args.backup, ..TextFile::open(&args.path.join(&args.name), host)? };
        Ok(State { file, now: host.now().strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string() })
    }

    fn plan(args: &Args, State { file, now }: &State) -> Result<Plan> {
        args.check()?;
        if file.node.is_none() {
            return Err(Failure::lacking(format!("The PAM service {} does not exist", file.path.display())));
        }
        let mut lines: Vec<Line> = file.text.lines().map(Line::parse).collect();
        let count = args.edit(&mut lines);
        let mut plan = Plan::returning(fields! { "change_count" => count, "backupdest" => "" });
        if count > 0 {
            let mut lines: Vec<String> = lines.iter().map(Line::to_string).collect();
            let at = lines.len().min(1);
            let old_stamps = usize::from(lines.get(at).is_some_and(|line| line.starts_with(STAMP)));
            lines.splice(at..at + old_stamps, [format!("{STAMP}{now}")]);
            plan.changes.push(file.write(&join_lines(lines)).into());
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let rule = format!("{} {} {}", args.r#type, args.control, args.module_path);
        let edit = args.new_parts().map(|part| part.as_deref().unwrap_or("-")).join(" ");
        let edit = format!("{edit} {}", args.arguments().join(" "));
        // One rule may get several neighbours, and arguments from several tasks.
        let (tag, passage) = match args.state {
            Wanted::Absent => (rule, Passage::Absent),
            Wanted::Updated => (rule, Passage::Pattern(&edit)),
            state => (format!("{rule} {state} {}", edit.trim_matches(['-', ' '])), Passage::Pattern(&edit)),
        };
        state.file.claim(&tag, passage, claims);
    }

    fn report(_: &Args, _: &State, effects: &[Effect], _: &mut Host, outcome: &mut Outcome) -> Result<()> {
        outcome.fields.extend(backup_of(effects).map(|path| ("backupdest".to_owned(), path.into())));
        Ok(())
    }
}

impl Args {
    fn new_parts(&self) -> [&Option<String>; 3] {
        [&self.new_type, &self.new_control, &self.new_module_path]
    }

    fn arguments(&self) -> Vec<String> {
        self.module_arguments.iter().flatten().flat_map(|text| arguments_in(text)).collect()
    }

    fn check(&self) -> Result<()> {
        let mut texts = self.new_parts().into_iter().flatten().chain(self.module_arguments.iter().flatten());
        texts.try_for_each(|text| one_line("a rule", text))?;
        [&self.r#type].into_iter().chain(&self.new_type).try_for_each(|kind| rules::check_type(kind))?;
        self.new_control.iter().try_for_each(|control| rules::check_control(control))?;
        let needs = |what| Err(Failure::new(format!("state is {} and needs {what}", self.state)));
        match self.state {
            Wanted::Before | Wanted::After if self.new_parts().contains(&&None) => {
                needs("new_type, new_control and new_module_path")
            }
            Wanted::ArgsPresent | Wanted::ArgsAbsent if self.module_arguments.is_none() => {
                needs("module_arguments")
            }
            Wanted::ArgsPresent if self.arguments().iter().any(|argument| argument.starts_with('[')) => {
                needs("arguments without brackets; use `updated`")
            }
            _ => Ok(()),
        }
    }

    /// Gives the number of changes.
    fn edit(&self, lines: &mut Vec<Line>) -> usize {
        let meant = Rule::new(&self.r#type, &self.control, &self.module_path);
        let (mut count, mut edited) = (0, Vec::with_capacity(lines.len()));
        for (at, line) in lines.iter().enumerate() {
            let Some(rule) = line.rule().filter(|rule| rule.is_like(&meant)) else {
                edited.push(line.clone());
                continue;
            };
            let new = self.changed(rule);
            let stands_in = |neighbour: Option<&Rule>| neighbour.is_some_and(|rule| rule.is_like(&new));
            let rules = match self.state {
                Wanted::Absent => vec![],
                Wanted::Before if stands_in(lines[..at].iter().rev().find_map(Line::rule)) => {
                    vec![rule.clone()]
                }
                Wanted::After if stands_in(lines[at + 1..].iter().find_map(Line::rule)) => vec![rule.clone()],
                Wanted::Before => vec![new, rule.clone()],
                Wanted::After => vec![rule.clone(), new],
                _ => vec![new],
            };
            count += usize::from(rules != std::slice::from_ref(rule));
            edited.extend(rules.into_iter().map(Line::Rule));
        }
        *lines = edited;
        count
    }

    /// What becomes of a rule that is meant, or the rule to put beside it.
    fn changed(&self, old: &Rule) -> Rule {
        let [kind, control, module] = self.new_parts().map(Option::as_deref);
        let new = Rule::new(
            kind.unwrap_or(&old.kind),
            control.unwrap_or(&old.control),
            module.unwrap_or(&old.module),
        );
        let (mut rule, given) = (old.clone(), self.arguments());
        match self.state {
            Wanted::ArgsPresent => {
                let (values, flags): (Vec<_>, Vec<_>) =
                    given.into_iter().partition(|argument| argument.contains('='));
                flags.into_iter().chain(values).for_each(|argument| rule.set(argument));
            }
            Wanted::ArgsAbsent => rule.arguments.retain(|argument| !given.contains(argument)),
            Wanted::Updated if self.module_arguments.is_none() => {
                rule = Rule { arguments: rule.arguments, ..new }
            }
            _ => rule = Rule { arguments: given, ..new },
        }
        rule
    }
}
