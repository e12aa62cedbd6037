//! Every command and flag that the manual mentions is in the programs' `--help`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::markdown::{code_spans, manual};
use crate::support::{Project, Run, commands_in};

const PROGRAMS: [&str; 2] = ["aplomb", "aplomb-server"];
/// What follows one of these is not the command's.
const ENDS: [&str; 6] = ["--", "|", "&&", "&", ";", "#"];

/// By the words that name each command, such as `aplomb secret put`.
pub static HELP: LazyLock<BTreeMap<String, Help>> = LazyLock::new(|| {
    let (project, mut all, mut unread) =
        (Project::new(), BTreeMap::new(), PROGRAMS.map(String::from).to_vec());
    while let Some(name) = unread.pop() {
        let words: Vec<_> = name.split(' ').collect();
        let program = Path::new(env!("CARGO_BIN_EXE_aplomb")).with_file_name(words[0]);
        let help = Help(Run::of(project.command(program).args(&words[1..]).arg("-h")).success().stdout);
        unread.extend(commands_in(&help.0).iter().map(|word| format!("{name} {word}")));
        all.insert(name, help);
    }
    all
});

pub struct Help(pub String);

impl Help {
    pub fn summary(&self) -> String {
        self.0.lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// It does nothing without one of the commands below it.
    pub fn is_only_a_group(&self) -> bool {
        self.0.lines().any(|line| line.starts_with("Usage:") && line.contains("<COMMAND>"))
            && self.has_subcommands()
    }

    fn has_subcommands(&self) -> bool {
        !commands_in(&self.0).is_empty()
    }

    fn has_flag(&self, flag: &str) -> bool {
        let names =
            self.0.lines().flat_map(|line| line.split_whitespace().take_while(|it| it.starts_with('-')));
        names.map(|name| name.trim_end_matches([',', '.'])).any(|name| name == flag)
    }
}

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![every_command_and_flag_exists, a_wrong_word_is_found]
}

fn is_name(word: &str) -> bool {
    word.starts_with(|it: char| it.is_ascii_lowercase())
        && word.chars().all(|it| matches!(it, 'a'..='z' | '-'))
}

/// `-json` and its like are other programs' flags.
fn as_flag(word: &str) -> Option<&str> {
    let flag = word.trim_matches(['[', ']', '\'', '"', ')']).split('=').next()?;
    (flag.strip_prefix("--").is_some_and(is_name) || flag.len() == 2 && flag.starts_with('-')).then_some(flag)
}

/// `words` start with a program's name.
fn wrong_word<'w>(words: &[&'w str]) -> Option<&'w str> {
    let name_of = |count: usize| words[..count].join(" ");
    let depth = (1..=words.len()).take_while(|count| HELP.contains_key(&name_of(*count))).last()?;
    let (name, rest) = (name_of(depth), &words[depth..]);
    // `doc` also takes the name of a page.
    let wants_subcommand = HELP[&name].has_subcommands() && name != "aplomb doc";
    let stray = rest.first().copied().filter(|word| wants_subcommand && is_name(word));
    let mut flags = rest.iter().take_while(|word| !ENDS.contains(word)).filter_map(|word| as_flag(word));
    stray.or_else(|| flags.find(|flag| !HELP[&name].has_flag(flag)))
}

/// In running text, `apply --plan` stands for `aplomb apply --plan`.
fn wrong_word_in(code: &str) -> Option<&str> {
    let mut words: Vec<_> = code.split_whitespace().collect();
    if HELP.contains_key(&format!("aplomb {}", words.first()?)) {
        words.insert(0, "aplomb");
    }
    let starts_command = |at: &usize| *at == 0 || ["|", "&&", "sudo", "--"].contains(&words[at - 1]);
    (0..words.len()).filter(starts_command).find_map(|at| wrong_word(&words[at..]))
}

fn every_command_and_flag_exists() {
    let mut faults = Vec::new();
    for page in manual() {
        let commands = page.commands();
        let comments = commands.iter().flat_map(|line| code_spans(line));
        for code in code_spans(&page.prose).chain(commands.iter().map(String::as_str)).chain(comments) {
            faults.extend(wrong_word_in(code).map(|word| format!("{}: `{word}` in `{code}`", page.name())));
        }
    }
    assert!(faults.is_empty(), "the programs lack {faults:#?}");
}

fn a_wrong_word_is_found() {
    for (code, expected) in [
        ("aplomb drift --record -l web # or --nothing", None),
        ("aplomb agent install web [-C REF] -- --interval 1m", None),
        ("cargo install --locked aplomb --quiet", None),
        ("aplomb drfit", Some("drfit")),
        ("aplomb drift --rec", Some("--rec")),
        ("aplomb lint [--overwrite]", Some("--overwrite")),
        ("stack apply -Z", Some("-Z")),
        ("true | aplomb secret get", Some("get")),
        ("sudo aplomb-server token add", Some("add")),
    ] {
        assert_eq!(wrong_word_in(code), expected, "{code}");
    }
}
