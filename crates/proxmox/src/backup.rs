//! What the backup jobs save.

use std::collections::HashSet;

use aplomb_template::{Error, Result, Value};

use crate::api::escaped;
use crate::{Api, field, is_set, text};

/// The ids of the guests that an enabled job saves. The server's own list of guests with no job is not used: it counts
/// a disabled job, and one that leaves out every disk.
pub fn backed_up(api: &Api) -> Result<HashSet<u64>> {
    let mut jobs = api.list("/cluster/backup")?;
    jobs.retain(|job| matches!(field(job, "enabled"), Value::None) || is_set(job, "enabled"));
    let saved = api.each(&jobs, |job| saved_by(api, text(job, "id")));
    Ok(saved.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn saved_by(api: &Api, job: &str) -> Result<Vec<u64>> {
    let path = format!("/cluster/backup/{}/included_volumes", escaped(job));
    let tree = api.get(&path)?;
    let guests = field(&tree, "children").as_list();
    let guests = guests.ok_or_else(|| Error::invalid(format!("{path} gave no list")))?;
    let is_saved = |guest: &&Value| {
        let disks = field(guest, "children").as_list().unwrap_or_default();
        disks.is_empty() || disks.iter().any(|disk| is_set(disk, "included"))
    };
    Ok(guests
        .iter()
        .filter(is_saved)
        .filter_map(|guest| field(guest, "id").to_string().parse().ok())
        .collect())
}
