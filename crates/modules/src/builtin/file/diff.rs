//! The `diff` in the result of `file`.

use std::path::Path;

use aplomb_protocol::{Data, Difference, Fields, fields};

use crate::Host;
use crate::files::Account;

/// A folder with more entries has no `path_content`.
const MAX_LISTED: usize = 10_000;

pub fn of(path: &Path, differences: &[Difference], content: Option<Fields>, host: &mut Host) -> Fields {
    let (mut before, mut after) = (fields! { "path" => path }, fields! { "path" => path });
    for Difference { property, old, wanted, .. } in differences {
        for (side, text) in [(&mut before, old), (&mut after, wanted)] {
            side.extend(text.as_deref().map(|text| entry(property, text, host)));
        }
    }
    before.extend(content.map(|content| ("path_content".to_owned(), content.into())));
    fields! { "before" => before, "after" => after }
}

/// A property under Ansible's name for it, and in its form.
fn entry(property: &str, text: &str, host: &mut Host) -> (String, Data) {
    let id = |account: Account| account.id.map_or_else(|| text.into(), Data::from);
    let seconds =
        |host: &Host| Data::Float(text.parse().unwrap_or(host.now().timestamp()).as_second() as f64);
    let (name, value) = match property {
        "type" => ("state", text.into()),
        "target" => ("src", text.into()),
        "owner" => (property, id(Account::user(text, host))),
        "group" => (property, id(Account::group(text, host))),
        "access_time" => ("atime", seconds(host)),
        "modification_time" => ("mtime", seconds(host)),
        _ => (property, text.into()),
    };
    (name.to_owned(), value)
}

/// All that is below a folder, unless it is too much or cannot be read.
pub fn content_of(folder: &Path, host: &mut Host) -> Option<Fields> {
    let (mut folders, mut files) = (Vec::new(), Vec::new());
    let mut unlisted = vec![folder.to_owned()];
    while let Some(folder) = unlisted.pop() {
        for path in host.list(&folder).ok()?.iter().map(|name| folder.join(name)) {
            if folders.len() + files.len() == MAX_LISTED {
                return None;
            } else if host.lstat(&path).ok()??.is_folder() {
                folders.push(Data::from(&*path));
                unlisted.push(path);
            } else {
                files.push(Data::from(&*path));
            }
        }
    }
    Some(fields! { "directories" => folders, "files" => files })
}
