//! Reads the command line, under the program's own name or one of Ansible's.

use std::ffi::OsString;
use std::path::Path;

use aplomb_engine::ANSIBLE_VERSION;
use clap::error::ErrorKind;
use clap::{Arg, Command, Parser};

use crate::exit;

/// Linked under one of these names, the program is that command.
const TWINS: [(&str, &str); 4] = [
    ("ansible-playbook", "apply"),
    ("ansible-pull", "pull"),
    ("ansible", "run"),
    ("ansible-inventory", "inventory"),
];

/// Prints help, the version or the mistake, and gives the exit code instead.
pub fn parse<Cli: Parser>(headings: &[(&str, &str)]) -> Result<Cli, u8> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let program = words.first().and_then(|program| Path::new(program).file_name());
    let twin = TWINS.into_iter().find(|(name, _)| program.is_some_and(|program| program == *name));
    let twin = twin.or(is_packers_call(&words).then_some(TWINS[0]));
    let mut command = with_headings(Cli::command(), headings);
    if let Some((program, name)) = twin {
        words.insert(1, name.into());
        command = command.mut_subcommand(name, |twin| as_twin(twin, program));
    }
    let name = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    let parsed = refuse_single_dash(&command, name, &words)
        .and_then(|()| command.try_get_matches_from(&words))
        .and_then(|matches| Cli::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let _ = error.print();
        match error.use_stderr() {
            false => 0,
            // Scripts expect Ansible's code of these, and none of them gives a verdict by its code.
            true if TWINS.iter().any(|(_, twin)| *twin == name) => exit::BAD_USAGE,
            true => exit::ERROR,
        }
    })
}

/// clap lists commands under one heading only.
fn with_headings(program: Command, headings: &[(&str, &str)]) -> Command {
    let (header, literal) = (*program.get_styles().get_header(), *program.get_styles().get_literal());
    let width = program.get_subcommands().map(|command| command.get_name().len()).max().unwrap_or(0);
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for command in program.get_subcommands() {
        let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
        if let Some((heading, _)) = headings.iter().find(|(_, first)| *first == name) {
            template += &format!("\n{header}{heading}:{header:#}\n");
        }
        template += &format!("  {literal}{name:width$}{literal:#}  {about}\n");
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}\n\n`aplomb COMMAND --help` says more.");
    program.help_template(template)
}

/// As the `command` of Packer's `ansible` provisioner, which starts with a flag where a command's name belongs.
fn is_packers_call(words: &[OsString]) -> bool {
    words.get(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"))
        && std::env::var_os("PACKER_PLUGIN_MAGIC_COOKIE").is_some()
}

/// The release whose language templates follow. Some roles ask `ansible --version` for it.
const JINJA_FOLLOWED: &str = "3.1.6";

/// Tools read the first line of the version to learn which of Ansible's features they may use.
fn as_twin(command: Command, program: &'static str) -> Command {
    let [major, minor, revision] = ANSIBLE_VERSION;
    let own = env!("CARGO_PKG_VERSION");
    let version = format!(
        "[core {major}.{minor}.{revision}]\n  aplomb version = {own}\n  jinja version = {JINJA_FOLLOWED}"
    );
    let usage = command.clone().name(program).render_usage().to_string().replace("Usage: ", "");
    command.display_name(program).override_usage(usage).version(version)
}

/// `-check` would be read as `-c heck`, and the run would not be a dry one.
fn refuse_single_dash(program: &Command, name: &str, words: &[OsString]) -> Result<(), clap::Error> {
    let Some(command) = program.find_subcommand(name) else { return Ok(()) };
    let is_named = |flag: &Arg, word: &str| {
        word.strip_prefix("--").is_some_and(|long| flag.get_long() == Some(long))
            || flag.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    let takes_any_text = |word: &str| {
        command.get_arguments().any(|flag| flag.is_allow_hyphen_values_set() && is_named(flag, word))
    };
    let words: Vec<_> =
        words.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--").collect();
    for pair in words.windows(2) {
        let long = pair[1].strip_prefix('-').and_then(|rest| rest.split('=').next());
        let mut known = command.get_arguments().filter_map(Arg::get_long).chain(["help", "version", "check"]);
        if let Some(long) = known.find(|known| Some(*known) == long).filter(|_| !takes_any_text(&pair[0])) {
            return Err(clap::Error::raw(
                ErrorKind::UnknownArgument,
                format!("`-{long}` needs two dashes: `--{long}`\n"),
            ));
        }
    }
    Ok(())
}
