//! An error with its place, the offending line and its hint.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::SystemTime;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use aplomb_pytext::{Flags, Regex};
use aplomb_secrets::{MASK, Masker, Vault};
use aplomb_template::{Error, Origin, Value};

use super::page::{Page, Tone, escaped, escaped_lines};

/// A longer file is not read again for one line.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// Of an error or a warning, which may quote any amount of input.
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// A name that suggests a secret, then its value: to the end of a word after `=`, and of the line after `:`.
const SECRET_SETTING: &str = r#"(?i)(?:pass(?:word|wd|phrase)?|secret|token|_key)["']?\s*(?:=(?!=)\s*("[^"]*"?|'[^']*'?|\S+)|:\s*(\S.*))"#;

static MASKER: OnceLock<Arc<Masker>> = OnceLock::new();

/// From now on, errors and the lines that they quote are free of the secrets that `masker` knows.
pub fn hide_secrets_of(masker: &Arc<Masker>) {
    MASKER.get_or_init(|| masker.clone());
}

pub fn masked(text: &str) -> Cow<'_, str> {
    MASKER.get().map_or(Cow::Borrowed(text), |masker| masker.mask(text))
}

/// It is cut only once it is masked, since half a secret would not be found.
fn brief(message: &str) -> Cow<'_, str> {
    let whole = masked(message);
    let (head, rest) = whole.split_at(whole.floor_char_boundary(MAX_MESSAGE_BYTES));
    if rest.is_empty() { whole } else { format!("{head}... ({} more bytes)", rest.len()).into() }
}

pub fn redacted(value: &Value) -> Value {
    MASKER.get().map_or_else(|| value.clone(), |masker| aplomb_engine::redacted(masker, value))
}

/// A file under the working folder is named from there.
pub fn relative(file: &Path) -> Cow<'_, str> {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| std::env::current_dir().unwrap_or_default());
    file.strip_prefix(&*HERE).unwrap_or(file).to_string_lossy()
}

/// `roles/web/tasks/main.yml:12`.
pub fn place(origin: &Origin) -> String {
    format!("{}:{}", relative(&origin.file), origin.line)
}

/// With its place, for a record that is read later.
pub fn sentence(error: &Error) -> String {
    let place = error.origin().map(|origin| format!("{}: ", place(origin))).unwrap_or_default();
    masked(&format!("{place}{}", error.message())).into_owned()
}

pub fn write(page: &mut Page, level: Level, error: &Error, columns: usize) {
    let mut group = Group::with_title(level.primary_title(escaped_lines(&brief(error.message()))));
    if let Some(origin) = error.origin() {
        let (path, number) = (escaped(&relative(&origin.file)), origin.line as usize);
        group = match source_line(origin).map(|line| quote(&line, origin.column)) {
            Some((line, span)) => {
                let snippet = Snippet::source(line).line_start(number).path(path);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            None => group.element(annotate_snippets::Origin::path(path).line(number)),
        };
    }
    let renderer = if page.is_colored() { Renderer::styled() } else { Renderer::plain() };
    page.verbatim(0, &renderer.term_width(columns).render(&[group]));
    write_hint(page, error);
}

pub fn write_hint(page: &mut Page, error: &Error) {
    if let Some(hint) = error.hint() {
        page.block(0, Tone::Aside, &format!("hint: {}", brief(hint)));
    }
}

/// Nothing of a vault, and nothing of a pipe, which cannot be read twice.
fn source_line(origin: &Origin) -> Option<String> {
    type Version = (Arc<Path>, u64, SystemTime);
    // One file may have thousands of errors.
    static LAST_READ: Mutex<Option<(Version, Vec<String>)>> = Mutex::new(None);
    let file = origin.file.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES)?;
    let version = (origin.file.clone(), file.len(), file.modified().ok()?);
    let mut last = LAST_READ.lock().ok()?;
    if last.as_ref().is_none_or(|(known, _)| *known != version) {
        let bytes = std::fs::read(&origin.file).ok().filter(|bytes| !Vault::is_sealed(bytes))?;
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        *last = Some((version, lines.map(String::from).collect()));
    }
    let line = last.as_ref()?.1.get(origin.line.checked_sub(1)? as usize)?;
    Some(line.clone()).filter(|line| !line.trim().is_empty())
}

/// The line as it may be shown, and the word at `column` in it.
fn quote(line: &str, column: u32) -> (String, Range<usize>) {
    let shown = escaped(&without_passwords(&masked(line)));
    let at = line.char_indices().nth((column as usize).saturating_sub(1)).map_or(line.len(), |(at, _)| at);
    let start = match line.split_at(at) {
        (before, _) if shown.starts_with(before) => at,
        (_, after) if shown.ends_with(after) => shown.len() - after.len(),
        _ => shown.chars().zip(line.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum(),
    };
    let span = start..start + word_length(&shown[start..]);
    (shown, span)
}

/// Of a quoted text, a template or a bare word.
fn word_length(text: &str) -> usize {
    let closed_by =
        |open: &str, close: &str| Some(text.strip_prefix(open)?.find(close)? + open.len() + close.len());
    let enclosed = [("\"", "\""), ("'", "'"), ("{{", "}}"), ("{%", "%}")];
    let enclosed = enclosed.into_iter().find_map(|(open, close)| closed_by(open, close));
    enclosed.unwrap_or_else(|| text.split([' ', '\t', ':', ',']).next().map_or(0, str::len))
}

/// A password that is written in the clear is unknown to the masker, above all in a file that failed to load.
fn without_passwords(line: &str) -> String {
    let setting = Regex::cached(SECRET_SETTING, Flags::default()).expect("the pattern is valid");
    let (mut shown, mut rest) = (String::new(), line);
    while let Some(value) =
        setting.search(rest).ok().flatten().and_then(|found| found.group_span(1).or(found.group_span(2)))
    {
        let text = &rest[value.clone()];
        let names_another =
            text.trim_start_matches(['"', '\'']).starts_with("{{") || text.starts_with("!vault");
        shown.extend([&rest[..value.start], if names_another { "" } else { MASK }]);
        rest = &rest[if names_another { value.start } else { value.end }..];
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_line_keeps_its_caret_and_loses_its_passwords() {
        for (line, column, shown, marked) in [
            ("  - debgu: msg=x", 5, "  - debgu: msg=x", "debgu"),
            ("é: \"{{ a }} b\" # c", 4, "é: \"{{ a }} b\" # c", "\"{{ a }} b\""),
            ("x {{ a | b }} y", 3, "x {{ a | b }} y", "{{ a | b }}"),
            ("short", 99, "short", ""),
            ("h ansible_become_pass=hunter2 bad", 31, "h ansible_become_pass=******** bad", "bad"),
            ("h ansible_password='a b' token=c", 1, "h ansible_password=******** token=********", "h"),
            ("db_password: hun: ter2", 17, "db_password: ********", "********"),
            ("password: \"{{ vaulted }}\"", 11, "password: \"{{ vaulted }}\"", "\"{{ vaulted }}\""),
            ("{password: '{{ a }}', token: abc}", 2, "{password: '{{ a }}', token: ********", "password"),
            ("when: token == 'x'", 7, "when: token == 'x'", "token"),
            ("\x1b[2J: oops", 7, "\\x1b[2J: oops", "oops"),
        ] {
            let (text, span) = quote(line, column);
            assert_eq!((text.as_str(), &text[span]), (shown, marked));
        }
    }
}
