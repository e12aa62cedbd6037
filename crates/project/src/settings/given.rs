//! The text that the user gave for one setting, and its conversions.

use std::path::PathBuf;
use std::str::FromStr;

use aplomb_pytext::truth_of;
use aplomb_template::{Error, Origin, Result};

use super::file::ConfigFile;
use crate::Environment;

pub(super) struct Given<'a> {
    name: &'a str,
    value: &'a str,
    /// `None` for an environment variable.
    origin: Option<&'a Origin>,
    environment: &'a Environment,
}

impl<'a> Given<'a> {
    /// The last of the names that is set. An empty value counts only for arguments, which it removes.
    pub fn find(names: &'a str, config: &'a ConfigFile, environment: &'a Environment) -> Option<Given<'a>> {
        names.split_whitespace().rev().find_map(|name| {
            let (value, origin) = match name.contains('.') {
                true => config.get(name).map(|entry| (&entry.value, Some(&entry.origin)))?,
                false => (environment.vars.get(name)?, None),
            };
            let counts = !value.is_empty() || name.to_lowercase().ends_with("_args");
            counts.then_some(Given { name, value, origin, environment })
        })
    }

    /// The message leaves the value out, since it may be a password.
    pub fn refuse(&self, why: &str) -> Error {
        let name = self.name.rsplit('.').next().unwrap_or_default();
        let error = Error::invalid(format!("the value of `{name}` {why}")).at(self.origin);
        match self.value.contains(" #") {
            true => error.with_hint("after a value, a comment starts with `;`"),
            false => error,
        }
    }

    pub fn text(&self) -> String {
        if self.origin.is_some() { unquote(self.value) } else { self.value }.into()
    }

    pub fn boolean(&self) -> Result<bool> {
        let text = self.text();
        // Ansible takes all other text for false, even `True # comment`. Only a plain no is safe.
        let commented_no = || text.split(['#', ' ', '\t']).next().and_then(truth_of).filter(|truth| !truth);
        truth_of(&text).or_else(commented_no).ok_or_else(|| self.refuse("must be true or false"))
    }

    pub fn number<T: FromStr>(&self) -> Result<T> {
        self.text().trim().parse().map_err(|_| self.refuse("must be a whole number in its range"))
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text();
        choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.refuse(&format!("must be one of: {}", names.join(", ")))
        })
    }

    pub fn list(&self) -> Vec<String> {
        let items = self.value.split(',').map(|item| unquote(item.trim()));
        items.filter(|item| !item.is_empty()).map(String::from).collect()
    }

    /// Whether the value is one of the given lists, or means the same as `true` or `false` among them.
    pub fn is_one_of(&self, values: &[&str]) -> bool {
        values.contains(&self.list().join(",").as_str())
            || self.boolean().is_ok_and(|truth| values.contains(&truth.to_string().as_str()))
    }

    pub fn path(&self) -> PathBuf {
        self.resolve(&self.text())
    }

    pub fn paths(&self, separator: char) -> Vec<PathBuf> {
        let text = self.text();
        text.split(separator)
            .map(str::trim)
            .filter(|path| !path.is_empty())
            .map(|path| self.resolve(path))
            .collect()
    }

    /// Paths in the file start from its folder.
    fn resolve(&self, path: &str) -> PathBuf {
        let cwd = &self.environment.cwd;
        let base = self.origin.and_then(|origin| origin.file.parent()).unwrap_or(cwd);
        self.environment.absolute_from(base, &path.replace("{{CWD}}", &cwd.to_string_lossy()))
    }
}

fn unquote(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
