//! Tests of the controller's files and vaults.

use super::{Family, plain};
use crate::filters::input::string;
use crate::{Args, Error, PathQuery, Result, Templar, Value};

pub const TESTS: Family = &[
    ("abs", absolute),
    ("directory", |templar, value, args| ask(templar, value, args, PathQuery::IsFolder)),
    ("exists", |templar, value, args| ask(templar, value, args, PathQuery::Exists)),
    ("file", |templar, value, args| ask(templar, value, args, PathQuery::IsFile)),
    ("is_abs", absolute),
    ("is_dir", |templar, value, args| ask(templar, value, args, PathQuery::IsFolder)),
    ("is_file", |templar, value, args| ask(templar, value, args, PathQuery::IsFile)),
    ("is_link", |templar, value, args| ask(templar, value, args, PathQuery::IsLink)),
    ("is_mount", |templar, value, args| ask(templar, value, args, PathQuery::IsMount)),
    ("is_same_file", same_file),
    ("link", |templar, value, args| ask(templar, value, args, PathQuery::IsLink)),
    ("link_exists", |templar, value, args| ask(templar, value, args, PathQuery::LinkExists)),
    ("mount", |templar, value, args| ask(templar, value, args, PathQuery::IsMount)),
    ("same_file", same_file),
    ("vault_encrypted", vault_encrypted),
    ("vaulted_file", |templar, value, args| ask(templar, value, args, PathQuery::IsVaulted)),
];

fn vault_encrypted(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    let opened = value.as_text().is_some_and(|text| text.is_secret() && templar.scope().was_sealed(text));
    plain(args, opened || matches!(value, Value::Sealed(_)))
}

fn ask(templar: &Templar, value: Value, args: Args, query: PathQuery) -> Result<bool> {
    plain(args, templar.scope().path(query, string(&value)?)?.is_truthy()?)
}

fn absolute(_: &Templar, value: Value, args: Args) -> Result<bool> {
    plain(args, string(&value)?.starts_with('/'))
}

/// Sees through symbolic links, but not hard ones.
fn same_file(templar: &Templar, value: Value, args: Args) -> Result<bool> {
    let [other] = args.exactly(["other"])?;
    let real = |path: &Value| match templar.scope().path(PathQuery::Exists, string(path)?)?.is_truthy()? {
        true => templar.scope().path(PathQuery::Real, string(path)?),
        false => Err(Error::invalid(format!("{} does not exist", path.describe()))),
    };
    Ok(real(&value)? == real(&other)?)
}
