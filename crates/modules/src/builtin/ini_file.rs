mod sections;

use std::path::PathBuf;

use aplomb_protocol::{Data, Outcome, Payload, fields};

use crate::change::Effect;
use crate::change::file::FileChange;
use crate::files::{Attributes, FileArgs, Passage, Presence, TextFile, backup_of, describe_path};
use crate::host::files::Kind;
use crate::params::{FromData, Params};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct IniFile;

params! {
    pub struct Args {
        /// The file to edit.
        path ["dest"]: PathBuf,
        /// The section, which is added if it is missing. Without it, the lines above the first section.
        section: Option<String>,
        /// Among sections of one name, take the first that has all these. Each has an `option`, and may
        /// have a `value` or a choice of `values`.
        section_has_values: Option<Vec<Condition>>,
        /// The option's name. Without it, `state: absent` removes the section.
        option: Option<String>,
        /// The option's value.
        value: Option<String>,
        /// Several values, each on a line of its own.
        values: Option<Vec<String>>,
        /// Whether the option or section is there.
        state: Presence = "present",
        /// Replace or remove the option's lines whatever their value. With `false`, other values stay.
        exclusive: bool = "true",
        /// Write `name=value`, not `name = value`.
        no_extra_spaces: bool = "false",
        /// Leave a line that differs only in the spaces around its name.
        ignore_spaces: bool = "false",
        /// Allow an option that is only a name.
        allow_no_value: bool = "false",
        /// Treat a line on which the option is commented out as one to replace.
        modify_inactive_option: bool = "true",
        /// Create the file and its folders if they are missing.
        create: bool = "true",
        /// If the file is a link, edit the file behind it, and do not replace the link.
        follow: bool = "false",
        /// Keep the old content beside the file, under a name that holds the date and time.
        backup: bool = "false",
    }
    .. file: FileArgs
}

params! {
    pub struct Condition {
        option: String,
        value: Option<String>,
        values: Option<Vec<String>>,
    }
}

impl FromData for Condition {
    const KIND: &'static str = "mapping";

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Condition, String> {
        Condition::parse_mapping(data, host)
    }
}

pub struct State {
    file: TextFile,
    attributes: Attributes,
}

impl Module for IniFile {
    const NAME: &'static str = "ini_file";
    const SUMMARY: &'static str = "Adds, changes or removes an option or a section of an INI file.";
    const PART: Part = Part::PASSAGE;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let attributes = args.file.resolve(&args.path, host)?;
        let file = TextFile::open_with(&args.path, args.follow, &attributes, host)?;
        let file = TextFile { backup: args.backup, unsafe_writes: args.file.unsafe_writes, ..file };
        Ok(State { file, attributes })
    }

    fn plan(args: &Args, State { file, attributes }: &State) -> Result<Plan> {
        args.check()?;
        if file.node.is_none() && !args.create {
            let message = format!("Destination {} does not exist!", args.path.display());
            return Err(Failure::lacking(message).with("rc", 257));
        }
        let (edited, message) = sections::edit(args, file.text.trim_start_matches('\u{feff}'));
        let changes = match (edited, &file.node) {
            (Some(text), _) => file.write_with_folders(&text, attributes),
            (None, Some(node)) => {
                Vec::from_iter(FileChange::adjust(&file.path, node, attributes).map(Into::into))
            }
            (None, None) => Vec::new(),
        };
        let fields = fields! { "msg" => message, "path" => &*args.path };
        Ok(Plan { changes, fields, warnings: attributes.warnings() })
    }

    fn claim(args: &Args, State { file, attributes }: &State, claims: &mut Claims) {
        let values = args.values().join("\n");
        let mut tag = format!("[{}]{}", args.section(), args.option());
        for condition in args.conditions() {
            tag += &format!(" where {}={}", condition.option, condition.values().join(","));
        }
        // Other tasks may keep other values of the option.
        if !args.exclusive {
            tag += &format!(" {}", &aplomb_protocol::Digest::of(values.as_bytes()).to_string()[..6]);
        }
        // The same line may stand in another section, so it cannot be traced by its text.
        file.claim(&tag, Passage::Pattern(&values).or_absent(args.state), claims);
        let wants = attributes.wants(Kind::File);
        if !wants.is_empty() {
            claims.file(&file.path, wants);
        }
    }

    fn report(_: &Args, _: &State, effects: &[Effect], host: &mut Host, outcome: &mut Outcome) -> Result<()> {
        outcome.fields.extend(backup_of(effects).map(|path| ("backup_file".to_owned(), path.into())));
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}

fn distinct<'a>(value: &'a Option<String>, values: &'a Option<Vec<String>>) -> Vec<&'a str> {
    let all = value.iter().chain(values.iter().flatten()).map(String::as_str);
    indexmap::IndexSet::<&str>::from_iter(all).into_iter().collect()
}

impl Condition {
    fn values(&self) -> Vec<&str> {
        distinct(&self.value, &self.values)
    }
}

impl Args {
    fn section(&self) -> &str {
        self.section.as_deref().unwrap_or_default()
    }

    fn option(&self) -> &str {
        self.option.as_deref().unwrap_or_default()
    }

    fn values(&self) -> Vec<&str> {
        distinct(&self.value, &self.values)
    }

    fn conditions(&self) -> &[Condition] {
        self.section_has_values.as_deref().unwrap_or_default()
    }

    fn check(&self) -> Result<()> {
        Failure::if_both(("value", &self.value), ("values", &self.values))?;
        for condition in self.conditions() {
            Failure::if_both(("value", &condition.value), ("values", &condition.values))?;
        }
        if self.state == Presence::Present && !self.allow_no_value && self.values().is_empty() {
            return Err(Failure::new(
                "value or values is required with state=present, unless allow_no_value is set",
            ));
        }
        Ok(())
    }
}
