//! What stands against carrying a plan out.

use std::collections::BTreeSet;

use aplomb_api::{covers_resource, lies_above};
use aplomb_project::project_file::Limits;
use aplomb_template::{Error, Text};

use super::{Change, Effect, Plan};

const MAX_NAMED: usize = 3;

/// What the user has agreed to on the command line.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    pub overwrite: bool,
    pub irreversible: bool,
}

impl Plan {
    /// No flag lifts these.
    pub fn beyond(&self, limits: &Limits) -> Vec<Error> {
        let machines = self.changes.iter().map(Change::machine).chain(self.affected_hosts());
        let counts = [
            ("max_hosts", limits.hosts, machines.collect::<BTreeSet<_>>().len(), "hosts that it may change"),
            ("max_deletions", limits.deletions, self.having(Effect::Destroy).count(), "deletions"),
        ];
        let exceeded = counts.into_iter().filter_map(|(key, limit, count, what)| {
            let limit = limit.filter(|limit| count > *limit)?;
            Some(Error::invalid(format!(
                "the plan has more {what} than `rollout.{key}` allows: {count}, not {limit}"
            )))
        });
        let touched = limits.protected.iter().filter_map(|pattern| {
            let changes = named(
                self.changes.iter().filter(|change| touches(&change.resource, change.effect, pattern)),
            )?;
            Some(
                Error::invalid(format!("the plan changes what `{pattern}` protects: {changes}"))
                    .at(pattern.origin()),
            )
        });
        exceeded.chain(touched).collect()
    }

    pub fn lacking(&self, consent: Consent) -> Vec<Error> {
        let lasting = self.having(Effect::Destroy).filter(|change| change.lasting.is_some());
        let lasting = named(lasting).filter(|_| !consent.irreversible).map(|changes| {
            Error::invalid(format!("the plan deletes what cannot be brought back: {changes}"))
                .with_hint("pass --allow-irreversible if that is meant")
        });
        let edits = named(self.changes.iter().filter(|change| change.replaces_edit));
        let edits = edits.filter(|_| !consent.overwrite).map(|changes| {
            Error::invalid(format!("the plan would replace what was edited by hand: {changes}"))
                .with_hint("`aplomb drift` shows the edit and how to keep it; --overwrite replaces it")
        });
        lasting.into_iter().chain(edits).collect()
    }
}

/// A pattern covers the lines of its files and what is in its folders. Deleting a folder takes all below it.
pub(crate) fn touches(resource: &str, effect: Effect, pattern: &Text) -> bool {
    covers_resource(pattern, resource) || (effect == Effect::Destroy && lies_above(resource, pattern))
}

fn named<'a>(changes: impl Iterator<Item = &'a Change>) -> Option<String> {
    let names = changes.map(|change| format!("{} on {}", change.resource, change.machine()));
    Some(aplomb_pytext::abridge(names, MAX_NAMED, ", ")).filter(|names| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protection_covers_lines_contents_and_the_deletion_of_a_parent() {
        use Effect::{Destroy, Update};
        for (pattern, resource, effect, touched) in [
            ("file:/srv/db", "file:/srv/db", Update, true),
            ("file:/srv/db", "file:/srv/db/a/b", Update, true),
            ("file:/srv/db", "file:/srv/db2", Destroy, false),
            ("file:/srv/db/**", "file:/srv", Destroy, true),
            ("file:/srv/db/**", "file:/srv", Update, false),
            ("file:/home/*/.ssh", "file:/home/ops", Destroy, true),
            ("file:/etc/fstab", "line:/etc/fstab#^/dev", Update, true),
            ("file:/srv/a#b", "line:/srv/a%23b#^x", Update, true),
            ("line:/etc/fstab#^/dev", "line:/etc/fstab#^/dev", Update, true),
            ("package:postgresql*", "package:postgresql-15", Destroy, true),
            ("package:postgresql*", "package:nginx", Destroy, false),
        ] {
            assert_eq!(touches(resource, effect, &pattern.into()), touched, "{pattern} {resource}");
        }
    }
}
