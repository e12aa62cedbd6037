//! Everything that a template can reach outside itself.

use crate::{Args, Dict, Error, Result, Text, Value};

/// Names a mapping that only the scope can read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub kind: &'static str,
    pub name: Option<Text>,
}

/// A question about the controller's files, from a filter or a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathQuery {
    // These give a boolean.
    Exists,
    LinkExists,
    IsFile,
    IsFolder,
    IsLink,
    IsMount,
    IsVaulted,
    // These give a string.
    Real,
    Absolute,
    ExpandUser,
    ExpandVariables,
    /// Gives the list of matching files.
    Glob,
}

/// How a template file is read. The default is the `template` module's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Syntax {
    pub block: (String, String),
    pub variable: (String, String),
    pub comment: (String, String),
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub newline: String,
}

impl Default for Syntax {
    fn default() -> Syntax {
        let pair = |start: &str, end: &str| (start.to_owned(), end.to_owned());
        Syntax {
            block: pair("{%", "%}"),
            variable: pair("{{", "}}"),
            comment: pair("{#", "#}"),
            trim_blocks: true,
            lstrip_blocks: false,
            newline: "\n".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PluginKind {
    Filter,
    Test,
}

/// A filter or a test from outside. It gets plain data, with its input as the first positional argument.
pub type Plugin<'s> = Box<dyn FnOnce(Args) -> Result<Value> + 's>;

pub trait Scope {
    /// A variable as it was defined: trusted text inside it is rendered when it is used.
    fn variable(&self, name: &str) -> Result<Option<Value>>;

    /// Every variable's name, for hints.
    fn names(&self) -> Vec<Text> {
        Vec::new()
    }

    /// One key of a view, already rendered. It may be another view.
    fn view_item(&self, _view: &View, _key: &str) -> Result<Option<Value>> {
        Ok(None)
    }

    /// The same, when only what lies along `path` inside the item will be read. The rest may be left out.
    fn view_part(&self, view: &View, key: &str, _path: &[&Value]) -> Result<Option<Value>> {
        self.view_item(view, key)
    }

    fn view_keys(&self, _view: &View) -> Result<Vec<Text>> {
        Ok(Vec::new())
    }

    /// Runs a lookup plugin. `wantlist` and `errors` are not among the options: the evaluator handles them.
    /// Only `env`, `first_found` and `vars` get undefined values. The error for a plugin that does not exist
    /// should be [`Error::fatal`], so that `errors='ignore'` does not hide it.
    fn lookup(&self, name: &str, _terms: &[Value], _options: &Dict) -> Result<Vec<Value>> {
        Err(Error::invalid(format!("the lookup `{name}` cannot be used here")).fatal())
    }

    /// Whether a plugin of the project takes the place of this filter or test.
    fn replaces(&self, _kind: PluginKind, _name: &str) -> bool {
        false
    }

    /// Finds a filter or a test that is replaced or not built in. `missing` is the error if there is none.
    fn plugin(&self, _kind: PluginKind, _name: &str, missing: Error) -> Result<Plugin<'_>> {
        Err(missing)
    }

    /// Hears of a lookup that failed under `errors='warn'`.
    fn warn(&self, _problem: &Error) {}

    /// The source of a template that another includes, imports or extends. Giving the same `Text` again
    /// lets the evaluator keep its parsed form.
    fn template(&self, _name: &str) -> Result<Option<Text>> {
        Ok(None)
    }

    /// Decrypts a `!vault` value into secret text.
    fn unseal(&self, _sealed: &Text) -> Result<Text> {
        Err(Error::invalid("a vaulted value cannot be used here"))
    }

    /// Whether this secret is what a `!vault` value held.
    fn was_sealed(&self, _secret: &str) -> bool {
        false
    }

    /// Whether a conditional may be empty, or give any value in place of a boolean.
    fn allows_broken_conditionals(&self) -> bool {
        false
    }

    /// Hears of each string that a filter, method or operator made from a secret, so that it can be masked.
    fn note_secret(&self, _text: &str) {}

    /// Whether a sealed file holds this number, which has no room for a mark.
    fn is_secret_number(&self, _number: i128) -> bool {
        false
    }

    fn path(&self, _query: PathQuery, _path: &str) -> Result<Value> {
        Err(Error::invalid("files cannot be read here"))
    }

    /// Hears that the result depends on the clock or on chance. An error stops the evaluation.
    fn note_volatile(&self) -> Result<()> {
        Ok(())
    }
}
