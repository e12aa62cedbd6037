//! The rules that every command of both programs follows.

use std::collections::BTreeMap;
use std::path::Path;

use fancy_regex::Regex;

use crate::support::{Project, Run, Server, commands_in};

/// They exit 2 on a bad flag, as Ansible's programs do, and give no verdict by their code. All others exit 1.
const ANSIBLE_TWINS: [&str; 4] = ["aplomb apply", "aplomb inventory", "aplomb pull", "aplomb run"];
/// Spelled as `ansible-pull` and `ansible-rulebook` have them.
const DICTATED: [(&str, &str); 5] = [
    ("aplomb agent", "forks"),
    ("aplomb pull", "forks"),
    ("aplomb pull", "check"),
    ("aplomb react", "extra-vars"),
    ("aplomb react", "vars"),
];
/// The same word for different things, such as Ansible's roles and the server's.
const HOMONYMS: [&str; 5] = ["baseline", "from", "host", "role", "url"];
/// Ansible's flags that take bare seconds. Ours take a `TIME` with its unit.
const IN_SECONDS: [&str; 6] = ["background", "poll", "shutdown-delay", "sleep", "task-timeout", "timeout"];
/// They reach hosts and have no `--format`: the agent's events are JSON already.
const WITHOUT_FORMAT: [&str; 1] = ["aplomb agent"];
const OTHER_WORDS: [(&str, &str); 3] = [("DIR", "FOLDER"), ("DURATION", "TIME"), ("N", "COUNT")];

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![all_commands_follow_the_same_rules, a_missing_flag_gives_the_listed_code]
}

struct Walk {
    project: Project,
    flag: Regex,
    /// By a flag's name: the first command that has it, with its short form and its value.
    first: BTreeMap<String, [String; 3]>,
    faults: Vec<String>,
}

impl Walk {
    fn visit(&mut self, program: &Path, words: &[&str]) {
        let run = |flag| Run::of(self.project.command(program).args(&words[1..]).arg(flag));
        let (command, help, refusal) = (words.join(" "), run("-h").success().stdout, run("--no-such-flag"));
        let code = if ANSIBLE_TWINS.contains(&&*command) { 2 } else { 1 };
        if refusal.code != code || !refusal.stdout.is_empty() || !refusal.stderr.starts_with("error: ") {
            self.faults.push(format!("{command}: a bad flag gives {refusal}"));
        }
        if help.contains("--become-user")
            && !help.contains("--format")
            && !WITHOUT_FORMAT.contains(&&*command)
        {
            self.faults.push(format!("{command}: it reaches hosts, and has no --format"));
        }
        // A long flag has its help on the next line.
        let entries = help.replace("\n          ", "  ");
        for line in
            entries.lines().filter(|line| line.starts_with("  ") && !line.starts_with("       aplomb"))
        {
            let (name, text) = line.trim().split_once("  ").unwrap_or((line, ""));
            if text.trim().is_empty() || text.trim().starts_with('[') {
                self.faults.push(format!("{command}: {name} has no help"));
            }
            self.judge_flag(&command, name, text);
        }
        for name in commands_in(&help) {
            self.visit(program, &[words, &[&name]].concat());
        }
    }

    fn judge_flag(&mut self, command: &str, spelling: &str, text: &str) {
        let Some(parts) = self.flag.captures(spelling).unwrap() else { return };
        let [short, name, value] = [1, 2, 3].map(|at| parts.get(at).map_or("", |part| part.as_str()));
        if DICTATED.contains(&(command, name)) {
            return;
        }
        let mut fault = |what: String| self.faults.push(format!("{command}: {spelling} {what}"));
        let [other, other_short, other_value] =
            self.first.entry(name.to_owned()).or_insert([command, short, value].map(String::from));
        if (short != other_short || value != other_value) && !HOMONYMS.contains(&name) {
            fault(format!("is `-{other_short}` and <{other_value}> in {other}"));
        }
        if value == "SECONDS" && !IN_SECONDS.contains(&name) {
            fault("should take a TIME".to_owned());
        }
        if let Some((_, word)) = OTHER_WORDS.iter().find(|(other, _)| *other == value) {
            fault(format!("should say {word}"));
        }
        if name == "verbose" && !spelling.ends_with("...") {
            fault("should be repeatable".to_owned());
        }
        let has_usual_formats = ["values: text, json", "values: terminal, plain, json"];
        if name == "format" && !has_usual_formats.iter().any(|start| text.contains(start)) {
            fault("should offer text and json first".to_owned());
        }
    }
}

fn all_commands_follow_the_same_rules() {
    let flag = Regex::new(r"^(?:-(\w), )?--([\w-]+)(?: <(.+)>)?").unwrap();
    let mut walk = Walk { project: Project::new(), flag, first: BTreeMap::new(), faults: Vec::new() };
    walk.visit(Path::new(env!("CARGO_BIN_EXE_aplomb")), &["aplomb"]);
    walk.visit(&Server::program(), &["aplomb-server"]);
    assert!(walk.faults.is_empty(), "{}", walk.faults.join("\n"));
    for (flag, command) in
        [("allow-destroy", "aplomb stack apply"), ("baseline", "aplomb-server policy check")]
    {
        assert_eq!(walk.first[flag][0], command);
    }
}

fn a_missing_flag_gives_the_listed_code() {
    let project = Project::new();
    project.aplomb(&["inventory"]).ends_with(2).says("--list");
    project.aplomb(&["pull"]).ends_with(1).says("give it with -U");
}
