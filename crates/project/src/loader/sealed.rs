//! Sealed files, of SOPS or of Ansible Vault, as values that are marked secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_pytext::lock;
use aplomb_secrets::sops::{self, Content, Format, Keys};
use aplomb_secrets::{Fault, Vault};
use aplomb_template::yaml::{self, Document};
use aplomb_template::{Dict, Error, Result, Text, Value, json};

use super::{Loader, OpenedSops, combine};
use crate::settings::Severity;
use crate::{Environment, Settings, files};

/// An error of the sealed or clear file at `path`. It has no source position, whose line would be shown.
pub fn fault_in(path: &Path, fault: Fault) -> Error {
    let line = fault.line.map(|line| format!(", line {line}")).unwrap_or_default();
    let error = Error::invalid(format!("{}{line}: {fault}", path.display()));
    fault.hint.into_iter().fold(error, Error::with_hint)
}

impl Loader {
    /// Lets SOPS files be opened with the keys that this environment and these settings lead to.
    pub fn with_sops_keys(self, settings: &Settings, environment: &Environment) -> Loader {
        let variables = environment.vars.clone().into_iter().chain(settings.sops.variables.clone());
        Loader {
            sops_keys: Keys::new(variables.collect(), environment.cwd.clone()),
            sops: settings.sops.clone(),
            ..self
        }
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn sops_keys(&self) -> &Keys {
        &self.sops_keys
    }

    /// The values of any sealed file: SOPS, a vault, or YAML with `!vault` values. A clear file is an error.
    /// A name that ends in `.env` gives a mapping, and a file without structure gives text.
    pub fn secret_values(&self, path: &Path) -> Result<Value> {
        let (bytes, vaulted) = self.bytes(path)?;
        let file: Arc<Path> = path.into();
        let mut value = match Format::of_sealed(path, &bytes) {
            Some(format) => {
                return self.sops_values(&*self.open_sops(path, &bytes, format, None)?, &file, false);
            }
            None if vaulted && Format::of_path(path) == Format::Dotenv => dotenv(path, &bytes)?,
            None if vaulted => yaml::load(files::decode(&bytes, &file)?, Some(&file), false)?.value,
            None => {
                let loaded =
                    files::decode(&bytes, &file).and_then(|text| yaml::load(text, Some(&file), false));
                let sealed = loaded.ok().filter(|document| document.value.holds_secret());
                sealed.ok_or_else(|| not_sealed(path))?.value
            }
        };
        self.unseal_all(&mut value)?;
        if vaulted {
            self.conceal(&mut value);
        }
        Ok(value)
    }

    /// The same as variables for a program's environment. A list or a mapping becomes JSON.
    pub fn secret_environment(&self, path: &Path) -> Result<Vec<(String, Text)>> {
        let mut values = self.secret_values(path)?;
        if let Some(text) = values.as_str() {
            values = dotenv(path, &self.bytes_of_text(path, text)?)?;
            self.conceal(&mut values);
        }
        let fault = |problem: String| Error::invalid(format!("{}: {problem}", path.display()));
        let pair = |(name, value): (&Value, &Value)| {
            let text = match value {
                Value::Str(text) => text.to_string(),
                Value::None => String::new(),
                Value::Bool(_) | Value::List(_) | Value::Dict(_) => {
                    json::dump(value, &json::Options::default())?
                }
                other => other.to_string(),
            };
            let name = name.to_string();
            let name = name.trim().strip_prefix("export ").unwrap_or(&name).trim().to_owned();
            if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
                return Err(fault(format!("`{name}` cannot be put in an environment")));
            }
            Ok((name, Text::from(text).into_secret()))
        };
        values
            .as_dict()
            .ok_or_else(|| fault("it holds no names with values".to_owned()))?
            .iter()
            .map(pair)
            .collect()
    }

    /// A vault's own lines, which reading them as YAML has folded.
    fn bytes_of_text(&self, path: &Path, text: &str) -> Result<Vec<u8>> {
        self.bytes(path).map(|(bytes, vaulted)| if vaulted { bytes } else { text.into() })
    }

    fn unseal_all(&self, value: &mut Value) -> Result<()> {
        match value {
            Value::Sealed(sealed) => *value = self.unseal(sealed)?.into(),
            Value::List(items) => {
                Arc::make_mut(items).iter_mut().try_for_each(|item| self.unseal_all(item))?
            }
            Value::Dict(dict) => {
                Arc::make_mut(dict).values_mut().try_for_each(|item| self.unseal_all(item))?
            }
            _ => {}
        }
        Ok(())
    }

    /// A SOPS file's content. `format` overrides what the file looks like, and `keys` the loader's own.
    pub fn sops_content(
        &self,
        path: &Path,
        format: Option<Format>,
        keys: Option<&Keys>,
    ) -> Result<Arc<Content>> {
        let (bytes, _) = self.bytes(path)?;
        let found = Format::of_sealed(path, &bytes).ok_or_else(|| not_sealed(path))?;
        self.open_sops(path, &bytes, format.unwrap_or(found), keys)
    }

    fn open_sops(
        &self,
        path: &Path,
        sealed: &[u8],
        format: Format,
        keys: Option<&Keys>,
    ) -> Result<Arc<Content>> {
        let is_same = |(bytes, content): &&OpenedSops| bytes == sealed && content.format == format;
        if let Some((_, content)) = lock(&self.sops_files).get(path).filter(is_same) {
            return Ok(content.clone());
        }
        let opened = sops::open(format, sealed, keys.unwrap_or(&self.sops_keys));
        let content =
            Arc::new(opened.map_err(|fault| fault_in(path, fault).context("cannot decrypt"))?.content);
        content.texts().into_iter().for_each(|text| self.masker.add(text));
        if keys.is_none() {
            lock(&self.sops_files).insert(path.to_owned(), (sealed.to_owned(), content.clone()));
        }
        Ok(content)
    }

    /// Strings of `trusted` content are templates.
    pub fn sops_values(&self, content: &Content, file: &Arc<Path>, trusted: bool) -> Result<Value> {
        let mut value = match content.format {
            Format::Binary | Format::Ini => {
                let bytes = content.render().map_err(|fault| fault_in(file, fault))?;
                String::from_utf8(bytes)
                    .map_or_else(|error| Value::Bytes(error.into_bytes().into()), Value::from)
            }
            _ => yaml::load(&content.render_for_loading(), Some(file), trusted)?.value,
        };
        self.conceal(&mut value);
        Ok(value)
    }

    /// None unless SOPS sealed these bytes.
    pub(super) fn sops_document(&self, bytes: &[u8], file: &Arc<Path>) -> Result<Option<Document>> {
        let Some(format) = Format::of_sealed(file, bytes) else { return Ok(None) };
        let value = self.sops_values(&self.open_sops(file, bytes, format, None)?.trimmed(), file, true)?;
        Ok(Some(Document { value, duplicates: Vec::new() }))
    }

    /// Whether a file in `group_vars` or `host_vars` is one for SOPS.
    pub fn is_sops_variables(&self, path: &Path) -> bool {
        self.sops.extensions.iter().any(|extension| path.to_string_lossy().ends_with(extension))
    }

    /// The SOPS files of a group or a host: the first `NAME.sops.*`, then those in the folder `NAME`.
    /// `exists` says whether `folder` has an entry.
    pub fn sops_variable_files(
        &self,
        folder: &Path,
        name: &str,
        exists: impl Fn(&str) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let own = self
            .sops
            .extensions
            .iter()
            .map(|extension| format!("{name}{extension}"))
            .find(|entry| exists(entry));
        let mut files = Vec::new();
        for entry in own.as_deref().into_iter().chain(exists(name).then_some(name)) {
            files.extend(self.variable_files(&folder.join(entry))?);
        }
        files.retain(|file| self.is_sops_variables(file));
        Ok(files)
    }

    pub(crate) fn sops_variables(&self, files: &[PathBuf]) -> Result<Arc<Dict>> {
        let mut all = Arc::default();
        for file in files {
            match self.sops.unsealed_files {
                _ if Format::of_sealed(file, &files::read(file)?).is_some() => {
                    combine(&mut all, &self.variables(file)?, self.merge_hashes);
                }
                Severity::Error => return Err(not_sealed(file)),
                Severity::Warning => self.warn(not_sealed(file).context("skipped")),
                Severity::Ignore => {}
            }
        }
        Ok(all)
    }
}

fn dotenv(path: &Path, bytes: &[u8]) -> Result<Value> {
    let content = Content::parse(Format::Dotenv, bytes).map_err(|fault| fault_in(path, fault))?;
    Ok(content.pairs().map(|(name, value)| (name.into(), value.into())).collect::<Dict>().into())
}

fn not_sealed(path: &Path) -> Error {
    Error::invalid(format!("{} is not sealed", path.display())).with_hint("`aplomb secret seal` seals a file")
}
