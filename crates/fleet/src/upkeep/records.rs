//! Holding a resource, and dropping its record.

use std::path::Path;

use aplomb_protocol::Resource;
use aplomb_protocol::ledger::{Call, Handled, Hold, Record};
use aplomb_template::{Error, Result};

use super::{Ledger, is_known, no_such_resource, suggest};

fn all_done(handled: Vec<Handled>) -> Result<()> {
    handled.into_iter().try_for_each(|Handled { what, result }| {
        result.map(drop).map_err(|why| Error::invalid(format!("{what}: {why}")))
    })
}

/// Gives the hold that it replaces.
pub async fn hold(ledger: Ledger<'_>, hold: &Hold) -> Result<Option<Hold>> {
    let (surveyed, others) = ledger.survey(&hold.resource).await?;
    if !is_known(&surveyed) {
        return Err(no_such_resource(&hold.resource, &others));
    }
    ledger.call(Call::Hold(hold.clone())).await?;
    Ok(ledger.opened()?.holds.iter().find(|known| known.resource == hold.resource).cloned())
}

/// Gives the hold that has ended, unless it was made under another of the resource's names.
pub async fn release(ledger: Ledger<'_>, resource: &Resource) -> Result<Option<Hold>> {
    let holds = &ledger.opened()?.holds;
    all_done(ledger.handle(Call::Release(resource.clone())).await?)
        .map_err(|error| suggest(error, resource, holds.iter().map(|hold| &hold.resource)))?;
    Ok(holds.iter().find(|hold| hold.resource == *resource).cloned())
}

#[derive(Debug, PartialEq)]
pub struct Forgotten {
    pub resources: Vec<Resource>,
    /// How many records under a folder that was named are still there.
    pub left_inside: usize,
}

/// Drops all of the names, or none.
pub async fn forget(ledger: Ledger<'_>, names: &[Resource], recursive: bool) -> Result<Forgotten> {
    let forgotten = choose(&ledger.records().await?, ledger.project(), names, recursive)?;
    all_done(ledger.handle(Call::Forget(forgotten.resources.clone())).await?)?;
    Ok(forgotten)
}

fn is_inside(resource: &Resource, folder: &Resource) -> bool {
    resource.whole() != *folder
        && folder.whole() == *folder
        && resource
            .path()
            .zip(folder.path())
            .is_some_and(|(path, folder)| Path::new(&path).starts_with(folder))
}

/// A file stands for its lines too.
fn choose(
    records: &[Record],
    project: Option<&str>,
    names: &[Resource],
    recursive: bool,
) -> Result<Forgotten> {
    let is_own =
        |record: &&Record| record.tenures.iter().any(|tenure| tenure.owner.project.as_deref() == project);
    let own = || records.iter().filter(is_own).map(|record| &record.resource);
    let is_named = |resource: &Resource, name: &Resource| {
        resource == name || resource.whole() == *name || (recursive && is_inside(resource, name))
    };
    let count_inside = |name: &Resource| own().filter(|resource| is_inside(resource, name)).count();
    if let Some(name) = names.iter().find(|name| !own().any(|resource| is_named(resource, name))) {
        let error = Error::invalid(format!("{name} has no record of this project"));
        let other =
            records.iter().find(|record| record.resource == *name).and_then(|record| record.tenures.first());
        return Err(match (other, count_inside(name)) {
            (Some(tenure), _) => {
                error.with_hint(format!("it belongs to {}", project_name(&tenure.owner.project)))
            }
            (None, 0) => suggest(error, name, own()),
            (None, _) => error.with_hint("--recursive forgets what is recorded under it"),
        });
    }
    let (resources, left): (Vec<&Resource>, Vec<&Resource>) =
        own().partition(|resource| names.iter().any(|name| is_named(resource, name)));
    Ok(Forgotten {
        resources: resources.into_iter().cloned().collect(),
        left_inside: left
            .iter()
            .filter(|resource| names.iter().any(|name| is_inside(resource, name)))
            .count(),
    })
}

pub fn project_name(project: &Option<String>) -> String {
    project
        .as_ref()
        .map_or_else(|| "a project without a name".to_owned(), |name| format!("the project `{name}`"))
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::ledger::{Owner, Tenure};

    use super::*;

    #[test]
    fn names_choose_records() {
        let record = |name: &str, project: &str| {
            let owner = Owner { project: Some(project.to_owned()), ..Owner::default() };
            let tenures = vec![Tenure { owner, stakes: vec![], run: Default::default(), left: None }];
            Record { resource: name.parse().unwrap(), tenures, state: Default::default(), created: true }
        };
        let own = ["/srv/app", "/srv/app/a", "/srv/apple", "line:/etc/hosts#db", "/opt/x/y"];
        let records: Vec<Record> =
            own.iter().map(|name| record(name, "p")).chain([record("/theirs", "q")]).collect();
        for (name, recursive, expected) in [
            ("/srv/app", false, "file:/srv/app, 1 left"),
            ("/srv/app/", true, "file:/srv/app file:/srv/app/a, 0 left"),
            ("/etc/hosts", false, "line:/etc/hosts#db, 0 left"),
            ("/opt", true, "file:/opt/x/y, 0 left"),
            ("/opt", false, "--recursive forgets what is recorded under it"),
            ("/srv/aple", false, "did you mean `file:/srv/apple`?"),
            ("/theirs", true, "it belongs to the project `q`"),
        ] {
            let shown = match choose(&records, Some("p"), &[name.parse().unwrap()], recursive) {
                Ok(Forgotten { resources, left_inside }) => {
                    let names: Vec<String> = resources.iter().map(Resource::to_string).collect();
                    format!("{}, {left_inside} left", names.join(" "))
                }
                Err(error) => error.hint().unwrap().to_owned(),
            };
            assert_eq!(shown, expected, "{name}");
        }
    }
}
