//! `aplomb secret seal`.

use std::io;
use std::path::{Path, PathBuf};

use aplomb_template::{Error, Result};
use clap::Args;

use super::sealed::{NewFileFlags, Sealed, looks_sealed};
use super::target::Target;
use super::{Context, cannot, say};
use crate::flags::VaultFlags;
use crate::view::page::counted;
use crate::view::{self, Tone};

#[derive(Args)]
pub struct Seal {
    /// Files to seal: from the clear copy that aplomb.yml names, or else in place [default: all with a clear copy]
    files: Vec<PathBuf>,
    /// Take the clear content of one file from here, or with - from a pipe
    #[arg(long, value_name = "CLEAR")]
    from: Option<PathBuf>,
    #[command(flatten)]
    new_file: NewFileFlags,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

impl Seal {
    pub fn execute(self) -> Result<()> {
        if self.from.is_some() && self.files.len() != 1 {
            return Err(Error::invalid("--from is for exactly one file"));
        }
        let piped = self.from.as_deref().filter(|from| *from == Path::new("-")).map(read_pipe).transpose()?;
        let context = Context::load(&self.passwords, self.files.first().map(PathBuf::as_path))?;
        let pairs = self.pairs(&context)?;
        if let [(target, source)] = &pairs[..] {
            return self.seal(&context, target, source, piped);
        }
        let errors =
            pairs.iter().filter_map(|(target, source)| self.seal(&context, target, source, None).err());
        match errors.inspect(view::print_error).count() {
            0 => Ok(()),
            failed => Err(Error::invalid(format!(
                "{failed} of {} could not be sealed",
                counted(pairs.len(), "file")
            ))),
        }
    }

    /// Each sealed file with the source of its content.
    fn pairs(&self, context: &Context) -> Result<Vec<(Target, Target)>> {
        let target = |path: &Path| Target::new(context, path);
        let listed = || {
            context
                .listed()
                .iter()
                .filter_map(|file| Some((target(&file.sealed), target(file.clear.as_ref()?))))
        };
        let pair = |name: &PathBuf| match &self.from {
            Some(from) => (target(name), target(from)),
            None => {
                let named = target(name);
                listed()
                    .find(|(sealed, clear)| named.is(&sealed.path) || named.is(&clear.path))
                    .unwrap_or((named, target(name)))
            }
        };
        if !self.files.is_empty() {
            return Ok(self.files.iter().map(pair).collect());
        }
        let (present, absent): (Vec<_>, Vec<_>) =
            listed().partition(|(_, clear)| clear.path.try_exists().unwrap_or(true));
        for (sealed, clear) in absent {
            say(
                Tone::Aside,
                format_args!("{}: left alone, since there is no {}", sealed.name(), clear.name()),
            );
        }
        if present.is_empty() {
            return Err(Error::invalid("there is nothing to seal").with_hint(
                "name a file, or pair sealed files with their clear copies under `secrets` in aplomb.yml",
            ));
        }
        Ok(present)
    }

    fn seal(
        &self,
        context: &Context,
        target: &Target,
        source: &Target,
        piped: Option<Vec<u8>>,
    ) -> Result<()> {
        let given = if source.is(&target.path) {
            None
        } else {
            Some(piped.map_or_else(|| source.read_existing(), Ok)?)
        };
        let turn = target.take_turn()?;
        let old = target.read()?;
        let (sealed, clear) = match given {
            Some(clear) => (Sealed::open_or_start(context, target, old.as_deref(), &self.new_file)?, clear),
            None => {
                let clear = target.read_existing()?;
                if looks_sealed(&target.path, &clear) {
                    return Err(target.refusal("it is sealed already"));
                }
                (self.new_file.start(context, target)?, clear)
            }
        };
        if !clear.is_empty() && sealed.agrees_with(&clear) {
            say(Tone::Plain, format_args!("{}: unchanged", target.name()));
            return Ok(());
        }
        let new = sealed.seal(context, target, &clear, source)?;
        target.replace(old.as_deref(), &new, &turn)?;
        say(Tone::Changed, format_args!("{}: sealed ({})", target.name(), sealed.kind()));
        if target.clear_copy(context).is_some_and(|copy| !source.is(&copy.path)) {
            sealed.update_clear_copy(context, target, &new, &turn)?;
        }
        Ok(())
    }
}

fn read_pipe(name: &Path) -> Result<Vec<u8>> {
    aplomb_pytext::bounded::read_stream(io::stdin()).map_err(cannot("read", name))
}
