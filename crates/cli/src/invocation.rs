//! The flags that the user gave, so that a suggested command reaches the same hosts in the same way.

use aplomb_pytext::shell;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::flags::{ConnectionFlags, ProjectFlags, TaskFlags};
use crate::view::masked;

/// The flags whose values are free text.
const FREE_TEXT: [&str; 4] = ["extra_vars", "ssh_common_args", "ssh_extra_args", "sftp_extra_args"];
const SECRET_WORDS: [&str; 4] = ["pass", "secret", "token", "_key"];

/// Who reads a suggested command.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Own,
    /// The report is sent elsewhere.
    Others,
}

/// What a suggested command needs to be told. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Scope {
    Hosts,
    Playbooks,
    Tasks,
}

/// It adds no flag of its own. It must be the first field of its command, since the others take their values away.
#[derive(Default)]
pub struct Invocation {
    playbooks: Vec<String>,
    flags: Vec<Flag>,
    limit: Option<String>,
}

struct Flag {
    name: String,
    value: Option<String>,
    is_free_text: bool,
    scope: Scope,
}

impl Flag {
    fn words(&self, audience: Audience) -> Vec<String> {
        let Some(value) = &self.value else { return vec![self.name.clone()] };
        let may_be_secret = audience == Audience::Others
            || masked(value) != value.as_str()
            || SECRET_WORDS.iter().any(|word| value.to_lowercase().contains(word));
        match value {
            _ if self.is_free_text && may_be_secret && !value.starts_with('@') => {
                vec![self.name.clone(), "...".to_owned()]
            }
            _ if value.starts_with('-') => vec![format!("{}={value}", self.name)],
            _ => vec![self.name.clone(), value.clone()],
        }
    }
}

impl Invocation {
    pub fn limit(&self) -> Option<&str> {
        self.limit.as_deref()
    }

    /// The flags that left hosts or tasks out.
    pub fn selection(&self) -> Option<String> {
        let limit = self.limit.iter().flat_map(|hosts| ["--limit".to_owned(), hosts.clone()]);
        let tasks = self.flags.iter().filter(|flag| flag.scope == Scope::Tasks && flag.value.is_some());
        let words = limit.chain(tasks.flat_map(|flag| flag.words(Audience::Others)));
        Some(shell::join(words)).filter(|words| !words.is_empty())
    }

    /// `words` start with the command's name. The user's `--limit` is not added.
    pub fn command(&self, words: &[&str], scope: Scope, audience: Audience) -> String {
        let mut all: Vec<String> = ["aplomb"].iter().chain(words).map(|word| (*word).to_owned()).collect();
        if scope >= Scope::Playbooks {
            let first_flag = all.iter().position(|word| word.starts_with("--")).unwrap_or(all.len());
            all.splice(first_flag..first_flag, self.playbooks.clone());
        }
        all.extend(
            self.flags.iter().filter(|flag| flag.scope <= scope).flat_map(|flag| flag.words(audience)),
        );
        shell::join(all)
    }
}

fn values(matches: &ArgMatches, id: &str) -> Vec<String> {
    let given = matches.try_get_raw(id).ok().flatten().into_iter().flatten();
    given.map(|value| value.to_string_lossy().into_owned()).collect()
}

fn given<Flags: Args>(matches: &ArgMatches, scope: Scope) -> Vec<Flag> {
    let of_argument = |argument: &Arg| {
        let id = argument.get_id().as_str();
        let name = match argument.get_short().filter(|_| matches!(id, "inventory" | "extra_vars")) {
            Some(short) => format!("-{short}"),
            None => format!("--{}", argument.get_long().unwrap_or_default()),
        };
        let flag = |value| Flag { name: name.clone(), value, is_free_text: FREE_TEXT.contains(&id), scope };
        match id {
            "limit" | "verbose" => Vec::new(),
            _ if matches.value_source(id) != Some(ValueSource::CommandLine) => Vec::new(),
            _ if argument.get_action().takes_values() => {
                values(matches, id).into_iter().map(Some).map(flag).collect()
            }
            _ => vec![flag(None)],
        }
    };
    Flags::augment_args(Command::new("")).get_arguments().flat_map(of_argument).collect()
}

impl FromArgMatches for Invocation {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Invocation, clap::Error> {
        let mut flags = given::<ProjectFlags>(matches, Scope::Hosts);
        flags.extend(given::<ConnectionFlags>(matches, Scope::Hosts));
        flags.extend(given::<TaskFlags>(matches, Scope::Tasks));
        let as_path = |name: String| if name.starts_with('-') { format!("./{name}") } else { name };
        let playbooks = values(matches, "playbooks").into_iter().map(as_path).collect();
        Ok(Invocation { playbooks, flags, limit: values(matches, "limit").pop() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Invocation::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for Invocation {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::drift::Drift;

    fn invocation(line: &str) -> Invocation {
        let command = Drift::augment_args(Command::new("drift")).no_binary_name(true);
        Invocation::from_arg_matches(&command.get_matches_from(shell::split(line).unwrap())).unwrap()
    }

    #[test]
    fn flags_are_carried_over_and_quoted() {
        for (given, suggested) in [
            ("-v --record --diff -l web", "aplomb apply"),
            (
                "'my site.yml' --inventory a -i 'b c' -bu ops",
                "aplomb apply 'my site.yml' -i a -i 'b c' --user ops --become",
            ),
            ("-t a,b -e x=1 -e @secrets.yml", "aplomb apply -e x=1 -e @secrets.yml --tags a --tags b"),
            ("--ssh-common-args '-J a'", "aplomb apply '--ssh-common-args=-J a'"),
            (r#"-e '{"ansible_become_password": "x"}'"#, "aplomb apply -e ..."),
        ] {
            assert_eq!(invocation(given).command(&["apply"], Scope::Tasks, Audience::Own), suggested);
        }
    }

    #[test]
    fn others_see_no_variable_and_each_command_gets_only_its_own_flags() {
        let invocation = invocation("a.yml -e x=1 -t web -l h1");
        assert_eq!(
            invocation.command(&["run", "h1"], Scope::Hosts, Audience::Others),
            "aplomb run h1 -e ..."
        );
        assert_eq!(invocation.selection().unwrap(), "--limit h1 --tags web");
    }
}
