//! Reading files and folders, with errors that name the cause.

use std::io;
use std::path::Path;
use std::sync::Arc;

use aplomb_template::{Error, Origin, Result};

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::invalid(match error.kind() {
        io::ErrorKind::NotFound => format!("{} does not exist", path.display()),
        _ => format!("cannot read {}: {error}", path.display()),
    })
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    aplomb_pytext::bounded::read(path).map_err(|error| unreadable(path, &error))
}

/// The names in a folder that do not start with a dot, sorted.
pub(crate) fn visible_names(folder: &Path) -> Result<Vec<String>> {
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.map_err(|error| unreadable(folder, &error))?;
    let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut names: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort_unstable();
    Ok(names)
}

pub(crate) fn line_of(file: &Arc<Path>, line: usize) -> Origin {
    Origin { file: file.clone(), line: line as u32, column: 1 }
}

/// The text of a file, without its byte order mark.
pub(crate) fn decode<'a>(bytes: &'a [u8], file: &Arc<Path>) -> Result<&'a str> {
    str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')).map_err(|error| {
        not_utf8(bytes, &line_of(file, bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count()))
    })
}

/// The first YAML key that has a no-break space before or after its colon, as text pasted from a web page may.
pub(crate) fn no_break_space_at_key(text: &str, file: &Arc<Path>) -> Option<Error> {
    let has_one = |line: &str| {
        let entry = line.trim_start_matches([' ', '-']);
        let rest = entry.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
        rest.len() < entry.len() && (rest.starts_with(":\u{a0}") || rest.starts_with("\u{a0}:"))
    };
    let line = text.contains('\u{a0}').then(|| text.lines().position(has_one))??;
    let error = Error::invalid("this key has a no-break space (U+00A0) beside its colon");
    Some(
        error
            .at(&line_of(file, line + 1))
            .with_hint("YAML reads that as a letter: type a plain space after the colon"),
    )
}

/// The lines of an INI file that are neither blank nor comments, which may be in any encoding.
pub(crate) fn ini_lines<'a>(
    bytes: &'a [u8],
    file: &'a Arc<Path>,
) -> impl Iterator<Item = Result<(&'a str, Origin)>> {
    let lines = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    let lines = lines.zip(1..).filter(|(line, _)| !matches!(line.trim_ascii(), [] | [b'#' | b';', ..]));
    lines.map(move |(line, number)| {
        let origin = line_of(file, number);
        Ok((str::from_utf8(line).map_err(|_| not_utf8(bytes, &origin))?.trim_end(), origin))
    })
}

fn not_utf8(bytes: &[u8], origin: &Origin) -> Error {
    let message = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "this file is in UTF-16",
        _ => "this line is not valid UTF-8",
    };
    Error::invalid(message).at(origin).with_hint("save the file as UTF-8")
}
