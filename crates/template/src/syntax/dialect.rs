//! Delimiters and white space settings, and the `#jinja2:` line that changes them.

use std::sync::{Arc, LazyLock};

use super::literal::unescape;
use crate::{Error, ErrorKind, Result, Syntax};

pub const HEADER: &str = "#jinja2:";

#[derive(Default, PartialEq)]
pub struct Dialect {
    pub syntax: Syntax,
    pub keep_trailing_newline: bool,
    pub line_statement: Option<String>,
    pub line_comment: Option<String>,
}

impl Dialect {
    pub fn usual() -> Arc<Dialect> {
        static USUAL: LazyLock<Arc<Dialect>> = LazyLock::new(Arc::default);
        USUAL.clone()
    }

    /// The dialect of a source, and the source without its header.
    pub fn with_header(syntax: Syntax, source: &str) -> Result<(Arc<Dialect>, &str)> {
        let mut dialect = Dialect { syntax, ..Dialect::default() };
        let mut body = source;
        if let Some(rest) = source.strip_prefix(HEADER) {
            let settings;
            (settings, body) = rest.split_once('\n').ok_or_else(|| header_error("nothing follows it"))?;
            settings.split(',').try_for_each(|setting| dialect.set(setting))?;
        }
        dialect.check()?;
        Ok((if dialect == *Dialect::usual() { Dialect::usual() } else { dialect.into() }, body))
    }

    fn set(&mut self, setting: &str) -> Result<()> {
        let (key, value) =
            setting.split_once(':').ok_or_else(|| header_error("a setting needs `name: value`"))?;
        let (key, value) = (key.trim(), value.trim());
        let text = || {
            let inside =
                ['\'', '"'].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
            inside.and_then(unescape).ok_or_else(|| header_error(format!("`{key}` takes a quoted string")))
        };
        let optional_text = || if value == "None" { Ok(None) } else { text().map(Some) };
        let flag = || match value {
            "True" | "False" => Ok(value == "True"),
            _ => Err(header_error(format!("`{key}` takes True or False"))),
        };
        match key {
            "block_start_string" => self.syntax.block.0 = text()?,
            "block_end_string" => self.syntax.block.1 = text()?,
            "variable_start_string" => self.syntax.variable.0 = text()?,
            "variable_end_string" => self.syntax.variable.1 = text()?,
            "comment_start_string" => self.syntax.comment.0 = text()?,
            "comment_end_string" => self.syntax.comment.1 = text()?,
            "newline_sequence" => self.syntax.newline = text()?,
            "trim_blocks" => self.syntax.trim_blocks = flag()?,
            "lstrip_blocks" => self.syntax.lstrip_blocks = flag()?,
            "keep_trailing_newline" => self.keep_trailing_newline = flag()?,
            "line_statement_prefix" => self.line_statement = optional_text()?,
            "line_comment_prefix" => self.line_comment = optional_text()?,
            _ => return Err(header_error(format!("there is no setting `{key}`"))),
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let Syntax { block, variable, comment, newline, .. } = &self.syntax;
        let pairs = [block, variable, comment].into_iter().flat_map(|(start, end)| [start, end]);
        let problem = if pairs.chain(&self.line_statement).chain(&self.line_comment).any(String::is_empty) {
            "a template's delimiters cannot be empty"
        } else if block.0 == variable.0 || block.0 == comment.0 || variable.0 == comment.0 {
            "blocks, variables and comments must start with different strings"
        } else if !["\n", "\r\n", "\r"].contains(&newline.as_str()) {
            r"`newline_sequence` must be \n, \r\n or \r"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Syntax, problem))
    }
}

fn header_error(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Syntax, format!("the `{HEADER}` line is not valid: {problem}"))
}
