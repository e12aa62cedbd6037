use std::path::PathBuf;

use aplomb_protocol::{Outcome, Payload, fields};

use crate::change::Effect;
use crate::change::file::{FileAction, FileChange};
use crate::files::describe_path;
use crate::host::files::Kind;
use crate::{Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct Tempfile;

choices! {
    pub enum Wanted { Directory = "directory", File = "file" }
}

params! {
    pub struct Args {
        /// What to create.
        state: Wanted = "file",
        /// The folder to create it in. The default is `TMPDIR`, or else `/tmp`.
        path: Option<PathBuf>,
        /// The start of its name.
        prefix: String = "ansible.",
        /// The end of its name.
        suffix: String = "",
    }
}

impl Module for Tempfile {
    const NAME: &'static str = "tempfile";
    const SUMMARY: &'static str = "Creates a private file or folder with an unused name.";
    const PART: Part = Part {
        drift: "It gives a name that later tasks can use, and creates nothing.",
        undo: "What it created is left.",
        ..Part::READS
    };

    type Args = Args;
    /// The folder to create it in.
    type State = PathBuf;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<PathBuf> {
        let usable = |name| {
            let folder = PathBuf::from(host.variable(name)?);
            host.stat(&folder).ok()??.is_folder().then_some(folder)
        };
        let folder = args.path.clone().or_else(|| ["TMPDIR", "TEMP", "TMP"].into_iter().find_map(usable));
        let folder = folder.unwrap_or_else(|| "/tmp".into());
        std::path::absolute(&folder).map_err(Failure::cannot("resolve", &folder))
    }

    fn plan(args: &Args, folder: &PathBuf) -> Result<Plan> {
        for (name, part) in [("prefix", &args.prefix), ("suffix", &args.suffix)] {
            if part.contains('/') {
                return Err(Failure::new(format!(
                    "{name} must be a valid file name component, got '{part}'"
                )));
            }
        }
        let kind = if args.state == Wanted::File { Kind::File } else { Kind::Folder };
        let action =
            FileAction::MakeTemporary { kind, prefix: args.prefix.clone(), suffix: args.suffix.clone() };
        Ok(Plan { changes: vec![FileChange::new(folder, None, action).into()], ..Plan::default() })
    }

    fn report(
        _: &Args,
        _: &PathBuf,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        outcome.fields = match effects.first() {
            Some(effect) => fields! { "path" => effect.path.as_deref() },
            None => fields! { "msg" => "remote module (tempfile) does not support check mode" },
        };
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}
