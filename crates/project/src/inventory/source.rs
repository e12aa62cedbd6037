//! Tells the kinds of inventory source apart.

use std::path::Path;
use std::sync::Arc;

use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Dict, Error, Result, dict};

use super::options::Options;
use super::variables::VarsFolders;
use super::{Inventory, address, ini, plugins, proxmox, script, yaml};
use crate::environment::is_program;
use crate::loader::DATA_EXTENSIONS;
use crate::{Environment, Loader, Settings, files};

pub(super) struct Reader<'a> {
    pub loader: &'a Loader,
    pub environment: &'a Environment,
    pub settings: &'a Settings,
}

impl Reader<'_> {
    pub fn read(&self, source: &str, inventory: &mut Inventory) -> Result<()> {
        if source.trim().is_empty() {
            return Err(Error::invalid("the name of an inventory is empty"));
        }
        let path = self.environment.absolute(source);
        match path.metadata() {
            Ok(entry) => {
                let folder = if entry.is_dir() { &path } else { path.parent().unwrap_or(&path) };
                self.loader.bridge().add_folder(folder, false);
                inventory.beside_sources.push(Arc::new(VarsFolders::list(folder)?));
                self.entry(&path, inventory)
            }
            Err(_) if source.contains(',') => host_list(source, inventory),
            Err(error) => {
                let neighbours = path.parent().and_then(|folder| files::visible_names(folder).ok());
                Err(files::unreadable(&path, &error)
                    .context("inventory")
                    .with_hint(format!("if it is a host, write it with a comma: `{source},`"))
                    .suggesting(aplomb_pytext::path::basename(source), neighbours.unwrap_or_default()))
            }
        }
    }

    fn entry(&self, path: &Path, inventory: &mut Inventory) -> Result<()> {
        if !path.is_dir() {
            return self.file(&path.into(), inventory);
        }
        for name in files::visible_names(path)? {
            if !self.is_ignored(&name)? {
                self.entry(&path.join(name), inventory)?;
            }
        }
        Ok(())
    }

    fn is_ignored(&self, name: &str) -> Result<bool> {
        for pattern in &self.settings.inventory_ignore_patterns {
            let found = Regex::cached(pattern, Flags::default()).and_then(|regex| regex.is_match(name));
            if found.map_err(|error| Error::invalid(format!("`{pattern}` in `ignore_patterns`: {error}")))? {
                return Ok(true);
            }
        }
        Ok(matches!(name, "group_vars" | "host_vars" | "vars_plugins")
            || self.settings.inventory_ignore_extensions.iter().any(|extension| name.ends_with(extension)))
    }

    fn file(&self, file: &Arc<Path>, inventory: &mut Inventory) -> Result<()> {
        let folder = file.parent().unwrap_or(file);
        let source = source_vars(&file.to_string_lossy(), &folder.to_string_lossy());
        if self.loader.passes_over(file, || is_program(file) || file.extension() == Some("toml".as_ref())) {
            return Ok(());
        }
        if is_program(file) {
            let read = script::read(self, file, &source, inventory);
            return read.map_err(|error| error.context(format_args!("inventory script {}", file.display())));
        }
        let extension = file.extension().map(|extension| format!(".{}", extension.display()));
        if extension.as_deref() == Some(".toml") {
            let read = plugins::read(self.loader, "toml", file, &source, inventory);
            return read.map_err(|error| error.at(&files::line_of(file, 1)));
        }
        let (bytes, vaulted) = self.loader.bytes(file)?;
        let may_be_yaml = extension.is_none_or(|extension| DATA_EXTENSIONS.contains(&extension.as_str()));
        if may_be_yaml && starts_like_yaml(&bytes, file) {
            let document = self.loader.parse(&bytes, file, vaulted)?;
            self.loader.report_duplicates(&document)?;
            let plugin = document.value.as_dict().and_then(|keys| keys.get("plugin")?.as_text());
            if self.loader.passes_over(file, || plugin.is_some()) {
                return Ok(());
            }
            if let Some((plugin, written)) = plugin.zip(document.value.as_dict()) {
                let options = Options { written, loader: self.loader, environment: self.environment };
                let read = match proxmox::NAMES.contains(&plugin.as_str()) {
                    true => proxmox::read(options, file, &source, inventory),
                    false => plugins::read(self.loader, plugin, file, &source, inventory),
                };
                return read.map_err(|error| error.at(plugin.origin()));
            }
            return yaml::read(&document.value, &source, inventory)
                .map_err(|error| error.at(&files::line_of(file, 1)));
        }
        ini::read(&bytes, file, &source, vaulted.then_some(self.loader), inventory).map_err(|error| {
            match bytes.starts_with(b"#!") {
                true => error.with_hint("if this is a script, make it executable with `chmod +x`"),
                false => error,
            }
        })
    }
}

/// The first line decides, so that a fault further down is reported in the terms of the right format.
fn starts_like_yaml(bytes: &[u8], file: &Arc<Path>) -> bool {
    let Some(Ok((line, _))) = files::ini_lines(bytes, file).next() else { return false };
    let mut words = line.split_whitespace().take_while(|word| !word.contains('=') && !word.starts_with('#'));
    line.trim_start().starts_with(['-', '{', '%']) || words.any(|word| word.ends_with(':'))
}

fn source_vars(file: &str, folder: &str) -> Arc<Dict> {
    Arc::new(dict! { "inventory_file" => file, "inventory_dir" => folder })
}

/// Ansible expands no ranges here, and gives these hosts the text `None` for a folder.
fn host_list(list: &str, inventory: &mut Inventory) -> Result<()> {
    let source = source_vars(list, "None");
    for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (name, port) = address::split_port(entry);
        let host = inventory.add_listed(name.into(), port, &source)?;
        inventory.join(host, super::GroupId::UNGROUPED);
    }
    Ok(())
}
