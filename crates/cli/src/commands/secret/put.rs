//! `aplomb secret put`.

use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use aplomb_secrets::sops::{self, Content, Format};
use aplomb_secrets::{KeyPath, Password, Step, splice};
use aplomb_template::{Dict, Error, Result, Text, Value};
use clap::Args;

use super::sealed::{NewFileFlags, Sealed, load, open_vault, seal_vault, text_of};
use super::target::Target;
use super::{Context, say};
use crate::flags::VaultFlags;
use crate::view::page::counted;
use crate::view::{self, Tone};

const MAX_BYTES: u32 = 1 << 20;
const GENERATED_LENGTH: u32 = 32;

#[derive(Args)]
pub struct Put {
    /// The sealed file. A new one follows .sops.yaml, or is a vault
    file: PathBuf,
    /// Where the value goes, such as token or db.users[0].password
    key: String,
    /// Taken only to be refused without being repeated
    #[arg(hide = true)]
    value: Vec<String>,
    /// Refuse a value with any other number of characters
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_BYTES)))]
    length: Option<u32>,
    /// Make a random value of letters and digits: 32, or as many as --length says
    #[arg(long)]
    generate: bool,
    /// Write a !vault value into a YAML file that is otherwise in the clear
    #[arg(long, help_heading = "Vault")]
    inline: bool,
    #[command(flatten)]
    new_file: NewFileFlags,
    #[command(flatten, next_help_heading = "Vault")]
    passwords: VaultFlags,
}

impl Put {
    pub fn execute(self) -> Result<()> {
        if !self.value.is_empty() || self.key.contains('=') {
            return Err(Error::invalid("a value is never taken from an argument, where others can see it")
                .with_hint(
                    "pipe it in, or leave it out to be asked; replace the one just typed if it was real",
                ));
        }
        let path: KeyPath = self.key.parse().map_err(|fault| aplomb_project::fault_in(&self.file, fault))?;
        // Before any password script, which could read the pipe.
        let given = self.generated_or_piped()?;
        let context = Context::load(&self.passwords, Some(&self.file))?;
        let target = Target::new(&context, &self.file);
        let value = match given {
            Some(value) => value,
            None => self.asked(&context, &target)?,
        };
        let length = self.checked_length(&value)?;

        let turn = target.take_turn()?;
        let old = target.read()?;
        let sealed = self.open(&context, &target, old.as_deref())?;
        let new = Change { context: &context, target: &target, path: &path, value: &value }.apply(&sealed)?;
        target.replace(old.as_deref(), &new, &turn)?;
        say(Tone::Plain, format_args!("{}: {path} is set, {}", target.name(), counted(length, "character")));
        sealed.update_clear_copy(&context, &target, &new, &turn)
    }

    fn generated_or_piped(&self) -> Result<Option<String>> {
        if self.generate {
            return generate(self.length.unwrap_or(GENERATED_LENGTH) as usize).map(Some);
        }
        if io::stdin().is_terminal() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let read = io::stdin().take(u64::from(MAX_BYTES) + 1).read_to_end(&mut bytes);
        if read.map_err(|error| Error::invalid(format!("cannot read the value: {error}")))?
            > MAX_BYTES as usize
        {
            return Err(Error::invalid("the value is over 1 MiB")
                .with_hint("`aplomb secret seal` seals a whole file"));
        }
        let not_text =
            |_| Error::invalid("the value is not UTF-8 text").with_hint("pipe it through `base64` first");
        let text = String::from_utf8(bytes).map_err(not_text)?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
        Ok(Some(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).to_owned()))
    }

    fn asked(&self, context: &Context, target: &Target) -> Result<String> {
        self.open(context, target, target.read()?.as_deref())?;
        let answer = context.ask_twice(&format!("Value of {}: ", self.key));
        answer.map_err(|error| Error::invalid(format!("no value: {error}")))
    }

    fn checked_length(&self, value: &str) -> Result<usize> {
        match (value.chars().count(), self.length) {
            _ if value.trim().is_empty() => {
                Err(Error::invalid("the value is empty")
                    .with_hint("the command before the pipe may have failed"))
            }
            (length, Some(wanted)) if length != wanted as usize => {
                Err(Error::invalid(format!("the value has {}, not {wanted}", counted(length, "character"))))
            }
            (length, _) => Ok(length),
        }
    }

    fn open(&self, context: &Context, target: &Target, old: Option<&[u8]>) -> Result<Sealed> {
        if !self.inline {
            return Sealed::open_or_start(context, target, old, &self.new_file);
        }
        let old = old.unwrap_or_default();
        match Sealed::open(context, target, old)? {
            Some(inline @ Sealed::Inline { .. }) => Ok(inline),
            Some(_) => Err(target.refusal("it is sealed whole, so --inline does not apply")),
            None => Ok(Sealed::Inline {
                text: text_of(target, old)?.to_owned(),
                password: self.new_file.password(context)?,
            }),
        }
    }
}

fn generate(length: usize) -> Result<String> {
    let mut value = String::new();
    while value.len() < length {
        let mut bytes = [0; 256];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::invalid(format!("the system gave no random bytes: {error}")))?;
        value.extend(bytes.into_iter().filter(u8::is_ascii_alphanumeric).map(char::from));
    }
    value.truncate(length);
    Ok(value)
}

struct Change<'a> {
    context: &'a Context,
    target: &'a Target,
    path: &'a KeyPath,
    value: &'a str,
}

impl Change<'_> {
    /// The new file.
    fn apply(&self, sealed: &Sealed) -> Result<Vec<u8>> {
        let format = Format::of_path(&self.target.path);
        match sealed {
            Sealed::Sops(opened) => self.in_sops(sealed, opened.content.clone()),
            Sealed::NewSops(_) => self.in_sops(sealed, Content::empty(format)),
            Sealed::Inline { text, password } => self.inline(text, password).map(String::into_bytes),
            Sealed::Vault { clear, password } => {
                let clear = if format == Format::Dotenv {
                    self.in_dotenv(clear)?
                } else {
                    self.in_yaml(clear, format)?.into()
                };
                seal_vault(self.target, &clear, password).map(String::into_bytes)
            }
        }
    }

    fn is_template(&self) -> bool {
        Text::trusted(self.value, None).is_template()
    }

    fn in_sops(&self, sealed: &Sealed, mut content: Content) -> Result<Vec<u8>> {
        content.set(self.path, self.value).map_err(|fault| self.target.fault(fault))?;
        let new = sealed.seal_content(self.context, self.target, &content)?;
        if !sops::is_encrypted_at(content.format, &new, self.path) {
            let refusal =
                self.target.refusal(format_args!("its settings would leave `{}` in the clear", self.path));
            return Err(refusal.with_hint(
                "see `encrypted_regex`, `unencrypted_suffix` and their kin at the end of the file",
            ));
        }
        if self.is_template() && content.format != Format::Dotenv {
            view::print_warning(
                &self.target.refusal("the value holds `{{`, `{%` or `{#`, so as a variable it is a template"),
            );
        }
        Ok(new)
    }

    fn in_dotenv(&self, clear: &[u8]) -> Result<Vec<u8>> {
        if self.value.contains("\\n") || self.value.ends_with('\r') {
            return Err(self
                .target
                .refusal("a dotenv line cannot hold a backslash before `n`, or end in a carriage return"));
        }
        let changed = Content::parse(Format::Dotenv, clear).and_then(|mut content| {
            content.set(self.path, self.value)?;
            content.render()
        });
        changed.map_err(|fault| self.target.fault(fault))
    }

    fn in_yaml(&self, clear: &[u8], format: Format) -> Result<String> {
        let text =
            if clear.is_empty() && format == Format::Json { "{}\n" } else { text_of(self.target, clear)? };
        let quoted = splice::quoted(self.value);
        let written = match (self.is_template(), splice::is_json(text)) {
            (false, _) => quoted,
            (true, false) => format!("!unsafe {quoted}"),
            (true, true) => format!("{{\"__ansible_unsafe\": {quoted}}}"),
        };
        self.spliced(text, &written, self.value.into())
    }

    /// A value that is there already keeps its vault id.
    fn inline(&self, text: &str, usual: &Password) -> Result<String> {
        let password = match slot(&mut self.data(text)?, self.path) {
            Some(Value::Sealed(old)) => open_vault(self.context, self.target, old.as_bytes())?.1,
            _ => usual.clone(),
        };
        let sealed = seal_vault(self.target, self.value.as_bytes(), &password)?;
        let text =
            if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
        self.spliced(&text, &format!("!vault |\n{}", sealed.trim_end()), Value::Sealed(sealed.into()))
    }

    /// The new text must read as the old one did, but for `meant` at the path.
    fn spliced(&self, text: &str, written: &str, meant: Value) -> Result<String> {
        let mut expected = self.data(text)?;
        let new = splice::set(text, self.path, written).map_err(|fault| self.target.fault(fault))?;
        let is_placed = slot(&mut expected, self.path).map(|place| *place = meant).is_some();
        if is_placed && self.data(&new).is_ok_and(|read| read == expected) {
            return Ok(new);
        }
        let refusal = self
            .target
            .refusal(format_args!("`{}` cannot be set without changing something else", self.path));
        Err(refusal.with_hint("aliases and brackets can cause this; use `aplomb secret edit`"))
    }

    fn data(&self, text: &str) -> Result<Value> {
        load(self.target, text.as_bytes())?;
        match aplomb_template::yaml::load(text, None, false).map(|document| document.value) {
            Ok(value @ (Value::None | Value::Dict(_) | Value::List(_))) => Ok(value),
            _ => Err(self
                .target
                .refusal("it is not one YAML document with keys")
                .with_hint("use `aplomb secret edit`")),
        }
    }
}

/// Mappings on the way are made as needed.
fn slot<'a>(data: &'a mut Value, path: &KeyPath) -> Option<&'a mut Value> {
    path.steps().iter().try_fold(data, |value, step| {
        if value.is_none() {
            *value = Dict::default().into();
        }
        match (value, step) {
            (Value::Dict(entries), Step::Key(key)) => {
                Some(Arc::make_mut(entries).entry(key.as_str().into()).or_default())
            }
            (Value::List(items), Step::Index(index)) => Arc::make_mut(items).get_mut(*index),
            _ => None,
        }
    })
}
