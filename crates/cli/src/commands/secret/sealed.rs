//! A secret file in memory, of either kind. Whatever it seals, it has opened again and compared.

use std::collections::HashSet;
use std::path::Path;

use aplomb_project::fault_in;
use aplomb_secrets::sops::{self, Content, Format, Rule, Rules};
use aplomb_secrets::{Password, Vault};
use aplomb_template::{Error, Result, Value, yaml};
use clap::Args;

use super::target::{Target, Turn};
use super::{Context, inline, say};
use crate::view::{self, Tone};

pub enum Sealed {
    Sops(Box<sops::Opened>),
    /// One that SOPS is to seal for the first time.
    NewSops(Rule),
    Vault {
        clear: Vec<u8>,
        password: Password,
    },
    /// YAML in the clear, with `!vault` values.
    Inline {
        text: String,
        password: Password,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Vault")]
pub struct NewFileFlags {
    /// Make a new file a vault, even if a rule of .sops.yaml matches it
    #[arg(long)]
    vault: bool,
    /// The password that seals a new vault, if there are several
    #[arg(long, value_name = "LABEL")]
    encrypt_vault_id: Option<String>,
}

pub fn looks_sealed(path: &Path, bytes: &[u8]) -> bool {
    Vault::is_sealed(bytes)
        || Format::of_sealed(path, bytes).is_some()
        || inline::is_in(bytes)
        || is_damaged_vault(path, bytes)
}

/// As opposed to documentation and source code.
pub fn is_data(path: &Path) -> bool {
    Format::of_path(path) != Format::Binary || path.extension().is_none_or(|extension| extension == "enc")
}

/// Vault text that nothing would find: below another line, as a merge leaves it, or in YAML that does not parse.
fn is_damaged_vault(path: &Path, bytes: &[u8]) -> bool {
    let text = str::from_utf8(bytes).ok().filter(|text| is_data(path) && !text.starts_with("#!"));
    text.is_some_and(|text| {
        text.contains("\n$ANSIBLE_VAULT;")
            || inline::blocks(text).next().is_some() && yaml::load_all(text, None, false).is_err()
    })
}

impl NewFileFlags {
    /// A rule decides for SOPS; without one, a vault password for Vault.
    pub fn start(&self, context: &Context, target: &Target) -> Result<Sealed> {
        if !self.vault && self.encrypt_vault_id.is_none() {
            if let Some(rule) = rule_for(context, target)? {
                return Ok(Sealed::NewSops(rule));
            }
            if sops::is_named_so(&target.path) || context.loader.vault().passwords().is_empty() {
                return Err(target.refusal("nothing says for whom to seal it").with_hint(
                    "for SOPS, add a rule to .sops.yaml, such as `creation_rules: [{age: age1…}]`\n\
                     for Ansible Vault, give a password with --vault-password-file, --vault-id or -J",
                ));
            }
        }
        Ok(Sealed::Vault { clear: Vec::new(), password: self.password(context)? })
    }

    pub fn password(&self, context: &Context) -> Result<Password> {
        let wanted = self.encrypt_vault_id.as_ref();
        let mut fitting = context
            .loader
            .vault()
            .passwords()
            .iter()
            .filter(|password| wanted.is_none() || password.id.as_ref() == wanted);
        match fitting.next() {
            Some(first) if fitting.all(|other| other.bytes == first.bytes) => Ok(first.clone()),
            Some(_) => Err(Error::invalid("several vault passwords could seal it")
                .with_hint("choose one with --encrypt-vault-id")),
            None => Err(Error::invalid("no vault password was given to seal it with")
                .with_hint("give one with --vault-password-file, --vault-id or -J")),
        }
    }
}

pub fn rule_for(context: &Context, target: &Target) -> Result<Option<Rule>> {
    let keys = context.loader.sops_keys();
    let rules = Rules::config_for(target.path.parent().unwrap_or(&target.path), keys)
        .map(|config| read_rules(&config))
        .transpose()?;
    Ok(rules.and_then(|rules| rules.for_file(&target.path).cloned()).or_else(|| Rule::from_environment(keys)))
}

pub fn read_rules(config: &Path) -> Result<Rules> {
    Rules::read(config).map_err(|fault| fault_in(view::relative(config).as_ref().as_ref(), fault))
}

impl Sealed {
    /// None if the bytes are in the clear.
    pub fn open(context: &Context, target: &Target, bytes: &[u8]) -> Result<Option<Sealed>> {
        let opened = if Vault::is_sealed(bytes) {
            open_vault(context, target, bytes).map(|(clear, password)| Sealed::Vault { clear, password })
        } else if let Some(format) = Format::of_sealed(&target.path, bytes) {
            let opened = sops::open(format, bytes, context.loader.sops_keys());
            opened.map(|opened| Sealed::Sops(opened.into())).map_err(|fault| target.fault(fault))
        } else if inline::is_in(bytes) {
            inline::open(context, target, bytes)
        } else if is_damaged_vault(&target.path, bytes) {
            Err(match inline::blocks(text_of(target, bytes)?).next().and(load(target, bytes).err()) {
                Some(fault) => fault,
                None => target.refusal("its vault text does not start on the first line"),
            })
        } else {
            return Ok(None);
        };
        opened.map(Some).map_err(|error| error.context("cannot decrypt"))
    }

    /// The file as it stands, or a new one. One that is in the clear is refused.
    pub fn open_or_start(
        context: &Context,
        target: &Target,
        old: Option<&[u8]>,
        flags: &NewFileFlags,
    ) -> Result<Sealed> {
        match old.filter(|bytes| !bytes.trim_ascii().is_empty()) {
            Some(bytes) => Sealed::open(context, target, bytes)?.ok_or_else(|| {
                target.refusal("it is not sealed").with_hint("`aplomb secret seal` seals it whole, and `aplomb secret put --inline` adds a `!vault` value")
            }),
            None => flags.start(context, target),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Sealed::Sops(_) | Sealed::NewSops(_) => "sops",
            Sealed::Vault { .. } => "vault",
            Sealed::Inline { .. } => "vault values",
        }
    }

    pub fn clear(&self, target: &Target) -> Result<Vec<u8>> {
        match self {
            Sealed::Sops(opened) => opened.content.render().map_err(|fault| target.fault(fault)),
            Sealed::NewSops(_) => Ok(Vec::new()),
            Sealed::Vault { clear, .. } => Ok(clear.clone()),
            Sealed::Inline { .. } => Err(only_values(target)),
        }
    }

    pub fn agrees_with(&self, clear: &[u8]) -> bool {
        match self {
            Sealed::Sops(opened) => {
                opened.content.revised(clear).is_ok_and(|new| new.agrees_with(&opened.content))
            }
            Sealed::Vault { clear: own, .. } => own == clear,
            Sealed::NewSops(_) | Sealed::Inline { .. } => false,
        }
    }

    /// The file that holds `clear` under the same keys. `source` is where that came from.
    pub fn seal(&self, context: &Context, target: &Target, clear: &[u8], source: &Target) -> Result<Vec<u8>> {
        let empty = || empty(source);
        if clear.strip_prefix("\u{feff}".as_bytes()).unwrap_or(clear).trim_ascii().is_empty() {
            return Err(empty());
        }
        if Vault::is_sealed(clear) || Format::of_sealed(&source.path, clear).is_some() {
            return Err(source.refusal("it is sealed already"));
        }
        let content = match self {
            Sealed::Sops(opened) => opened.content.revised(clear),
            Sealed::NewSops(_) => Content::parse(Format::of_path(&target.path), clear),
            Sealed::Inline { .. } => return Err(only_values(target)),
            Sealed::Vault { clear: old, password } => {
                if matches!(Format::of_path(&target.path), Format::Yaml | Format::Json) {
                    check_variables(load(target, old).ok(), load(source, clear), source)?;
                }
                return seal_vault(target, clear, password).map(String::into_bytes);
            }
        };
        let content = content.map_err(|fault| source.fault(fault))?;
        check_text_stays(clear, &content, source)?;
        if content.is_empty() { Err(empty()) } else { self.seal_content(context, target, &content) }
    }

    pub fn seal_content(&self, context: &Context, target: &Target, content: &Content) -> Result<Vec<u8>> {
        let keys = context.loader.sops_keys();
        let sealed = match self {
            Sealed::Sops(opened) => opened.reseal(content, keys),
            Sealed::NewSops(rule) => sops::seal(content, rule, &target.path, keys),
            _ => return Err(target.refusal("it is not a SOPS file")),
        };
        sealed.map_err(|fault| target.fault(fault).context("cannot seal"))
    }

    /// After this file became `new`: a clear copy that agreed with it is kept so, or a later `seal` would undo the change.
    pub fn update_clear_copy(
        &self,
        context: &Context,
        target: &Target,
        new: &[u8],
        turn: &Turn,
    ) -> Result<()> {
        let Some(copy) = target.clear_copy(context) else { return Ok(()) };
        let (Some(old), Some(new)) = (copy.read()?, Sealed::open(context, target, new)?) else {
            return Ok(());
        };
        if self.agrees_with(&old) {
            copy.replace(Some(&old), &new.clear(target)?, turn)?;
            say(Tone::Plain, format_args!("{}: clear copy updated", copy.name()));
        } else if !new.agrees_with(&old) {
            view::print_warning(
                &copy.refusal("this clear copy has changes of its own, and lacks the one just made"),
            );
        }
        Ok(())
    }
}

fn empty(source: &Target) -> Error {
    source.refusal("it is empty, and so is not sealed")
}

/// Variables are replaced only by variables. Text that held none before, such as a template, need not now.
fn check_variables(old: Option<Vec<Value>>, new: Result<Vec<Value>>, source: &Target) -> Result<()> {
    let has_keys = |documents: &[Value]| documents.iter().any(|document| document.as_dict().is_some());
    let is_bare =
        |value: &Value| value.is_none() || value.as_dict().is_some_and(|entries| entries.is_empty());
    match new {
        Ok(new) if new.iter().all(is_bare) => Err(empty(source)),
        _ if !old.is_some_and(|old| has_keys(&old)) => Ok(()),
        Ok(new) if !has_keys(&new) => Err(source.refusal("it holds no keys, and the sealed file does")),
        new => new.map(drop),
    }
}

/// Unquoted `0899` and `12e45` are text to Ansible. SOPS makes numbers of them, from which there is no way back.
fn check_text_stays(clear: &[u8], content: &Content, source: &Target) -> Result<()> {
    let like_numbers = |bytes: &[u8]| {
        let mut found = Vec::new();
        for document in load(source, bytes).ok()? {
            document.find(&mut |value| {
                found.extend(value.as_text().filter(|text| text.parse::<f64>().is_ok()).cloned());
                false
            });
        }
        Some(found)
    };
    let given = (content.format == Format::Yaml).then(|| like_numbers(clear)).flatten().unwrap_or_default();
    if given.is_empty() {
        return Ok(());
    }
    let Some(kept) = like_numbers(&content.render().map_err(|fault| source.fault(fault))?) else {
        return Ok(());
    };
    let kept: HashSet<&str> = kept.iter().map(|text| text.as_str()).collect();
    let Some(lost) = given.iter().find(|text| !kept.contains(text.as_str())) else { return Ok(()) };
    let line = lost.origin().map_or(1, |origin| origin.line);
    Err(source
        .refusal(format_args!("SOPS would make a number of the text on line {line}"))
        .with_hint("put it in quotes"))
}

fn only_values(target: &Target) -> Error {
    target
        .refusal("only single values in it are sealed")
        .with_hint("`aplomb secret put` changes one, and any editor the rest")
}

pub fn open_vault(context: &Context, target: &Target, sealed: &[u8]) -> Result<(Vec<u8>, Password)> {
    context.loader.vault().open_with_password(sealed).map_err(|error| target.refusal(error))
}

pub fn seal_vault(target: &Target, clear: &[u8], password: &Password) -> Result<String> {
    let vault = Vault::new(vec![password.clone()]);
    let sealed = vault.seal(clear, None).map_err(|error| target.refusal(error))?;
    match vault.open(sealed.as_bytes()) {
        Ok(opened) if opened == clear => Ok(sealed),
        _ => Err(target.refusal("the result did not decrypt to the same content")),
    }
}

pub fn text_of<'a>(source: &Target, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| source.refusal("it is not UTF-8 text"))
}

/// Each document. The parser's own words are left out, since they may quote the text.
pub fn load(source: &Target, bytes: &[u8]) -> Result<Vec<Value>> {
    match yaml::load_all(text_of(source, bytes)?, Some(&source.path.as_path().into()), true) {
        Ok(documents) => Ok(documents.into_iter().map(|document| document.value).collect()),
        Err(error) => Err(source.refusal(format_args!(
            "line {} is not valid YAML",
            error.origin().map_or(1, |origin| origin.line)
        ))),
    }
}
