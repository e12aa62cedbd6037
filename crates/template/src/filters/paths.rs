//! Paths on the controller, and Windows paths as text.

use aplomb_pytext::path;

use super::Family;
use super::input::{Optional, elements, expected, string};
use crate::{Args, Error, PathQuery, Result, Templar, Value};

pub const FILTERS: Family = &[
    ("basename", |_, value, args| on_path(value, args, |text| path::basename(text).into())),
    ("commonpath", commonpath),
    ("dirname", |_, value, args| on_path(value, args, |text| path::dirname(text).into())),
    ("expanduser", |templar, value, args| ask(templar, value, args, PathQuery::ExpandUser)),
    ("expandvars", |templar, value, args| ask(templar, value, args, PathQuery::ExpandVariables)),
    ("fileglob", |templar, value, args| ask(templar, value, args, PathQuery::Glob)),
    ("normpath", |_, value, args| on_path(value, args, |text| path::normalize(text).into())),
    ("path_join", path_join),
    ("realpath", |templar, value, args| ask(templar, value, args, PathQuery::Real)),
    ("relpath", relpath),
    ("splitext", |_, value, args| on_path(value, args, |text| both(path::split_extension(text)))),
    ("win_basename", |_, value, args| on_path(value, args, |text| split_windows(text).1.into())),
    ("win_dirname", |_, value, args| on_path(value, args, |text| split_windows(text).0.into())),
    ("win_splitdrive", |_, value, args| on_path(value, args, |text| both(split_drive(text)))),
];

fn on_path(value: Value, args: Args, apply: fn(&str) -> Value) -> Result<Value> {
    args.bind([])?;
    Ok(apply(string(&value)?))
}

fn both((first, second): (&str, &str)) -> Value {
    Value::tuple([first.into(), second.into()])
}

fn ask(templar: &Templar, value: Value, args: Args, query: PathQuery) -> Result<Value> {
    args.bind([])?;
    templar.scope().path(query, string(&value)?)
}

fn relpath(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    let [start] = args.bind(["start"])?;
    let absolute = |text: &str| match text.starts_with('/') {
        true => Ok(text.into()),
        false => templar.scope().path(PathQuery::Absolute, text)?.to_text(),
    };
    Ok(path::relative(&absolute(string(&value)?)?, &absolute(&start.string_or(".")?)?).into())
}

fn several_paths(templar: &Templar, value: &Value) -> Result<Vec<String>> {
    if value.as_list().is_none_or(<[Value]>::is_empty) {
        return Err(expected("a list of at least one path", value));
    }
    elements(templar, value)?.iter().map(|item| Ok(string(item)?.to_string())).collect()
}

fn path_join(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    if value.as_str().is_some() {
        return Ok(value);
    }
    let joined: std::path::PathBuf = several_paths(templar, &value)?.iter().collect();
    Ok(joined.to_string_lossy().into_owned().into())
}

fn commonpath(templar: &Templar, value: Value, args: Args) -> Result<Value> {
    args.bind([])?;
    let paths = several_paths(templar, &value)?;
    let absolute = paths[0].starts_with('/');
    if paths.iter().any(|path| path.starts_with('/') != absolute) {
        return Err(Error::invalid("absolute and relative paths have nothing in common"));
    }
    let mut split = paths.iter().map(|path| path.split('/').filter(|part| !matches!(*part, "" | ".")));
    let mut shared: Vec<_> = split.next().into_iter().flatten().collect();
    for parts in split {
        shared.truncate(parts.zip(&shared).take_while(|(a, b)| a == *b).count());
    }
    Ok([if absolute { "/" } else { "" }, &shared.join("/")].concat().into())
}

const SEPARATORS: [char; 2] = ['\\', '/'];

/// Splits after `C:` or `\\server\share`.
fn split_drive(path: &str) -> (&str, &str) {
    let end = match path.as_bytes() {
        [b'\\' | b'/', b'\\' | b'/', ..] => {
            path.match_indices(SEPARATORS).nth(3).map_or(path.len(), |(at, _)| at)
        }
        [first, b':', ..] if !b"\\/".contains(first) => 2,
        _ => 0,
    };
    path.split_at(end)
}

fn split_windows(path: &str) -> (&str, &str) {
    let (drive, rest) = split_drive(path);
    let (folder, name) = rest.split_at(rest.rfind(SEPARATORS).map_or(0, |at| at + 1));
    let kept = folder.trim_end_matches(SEPARATORS).len().max(folder.len().min(1));
    (&path[..drive.len() + kept], name)
}
