//! The parameters of every module that replaces a file's content.

use std::path::Path;

use aplomb_protocol::Data;
use aplomb_pytext::shell;

use super::FileArgs;
use crate::change::Effect;
use crate::change::file::{Content, Validator, Write};
use crate::params::{FromData, text_of};
use crate::{Failure, Host, Result, params};

params! {
    pub struct WriteArgs {
        /// Keep the old content beside the file, under a name that holds the date and time.
        backup: bool = "false",
        /// A command that must accept the new content before it is put in place. `%s` stands for a temporary
        /// file that holds it. No shell is involved.
        validate: Option<CommandLine>,
    }
    .. file: FileArgs
}

/// Words, with `~` and variables expanded in each.
pub struct CommandLine(Vec<String>);

impl FromData for CommandLine {
    const KIND: &'static str = "string";

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<CommandLine, String> {
        let words = shell::split(&text_of(data))
            .map_err(|error| format!("is wrong. Invalid command syntax: {error}"))?;
        Ok(CommandLine(
            words.iter().map(|word| host.expand_path(word).to_string_lossy().into_owned()).collect(),
        ))
    }
}

impl WriteArgs {
    /// `name` is the path as the user knows it, which may be a link to the file that is written.
    pub fn write(&self, content: Content, name: &Path, output_in_message: bool) -> Result<Write> {
        let argv = self.validate.as_ref().map(|line| &line.0).filter(|argv| !argv.is_empty());
        if let Some(argv) = argv.filter(|argv| !argv.iter().any(|word| word.contains("%s"))) {
            return Err(Failure::new(format!("validate must contain %s: {}", shell::join(argv))));
        }
        Ok(Write {
            content,
            validator: argv.map(|argv| Validator { argv: argv.clone(), output_in_message }),
            backup: self.backup.then(|| name.to_owned()),
            unsafe_writes: self.file.unsafe_writes,
        })
    }
}

pub fn backup_of(effects: &[Effect]) -> Option<&Path> {
    effects.iter().find_map(|effect| effect.path.as_deref())
}
