//! Deciding which packages to install and remove, whichever manager then does it.

pub mod debian;
pub mod rpm;

use std::cmp::Ordering;

use aplomb_pytext::wildcard;

use crate::change::package::{Step, Target};
use crate::host::packages::{Condition, Package};
use crate::host::packages_apt::Offer;
use crate::{Failure, Result};

/// Stands for the packages that nothing needs, whichever they are on the day.
pub const UNUSED: &str = "(unused)";

/// How a package manager orders versions.
pub type VersionOrder = fn(&str, &str) -> Ordering;

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub name: String,
    pub constraint: Constraint,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    Any,
    /// A version, which may hold wildcards.
    Matching(String),
    AtLeast(String),
}

/// A wanted package and what the host knows of it.
#[derive(Clone, Debug)]
pub struct Found {
    pub wanted: Wanted,
    pub installed: Option<Package>,
    /// Looked up only if [`Found::is_met`] does not settle the matter.
    pub offer: Option<Offer>,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub latest: bool,
    pub only_upgrade: bool,
    pub order: VersionOrder,
}

impl Constraint {
    fn allows(&self, version: &str, order: VersionOrder) -> bool {
        match self {
            Constraint::Any => true,
            Constraint::Matching(pattern) => wildcard::matches(pattern, version),
            Constraint::AtLeast(lowest) => order(version, lowest).is_ge(),
        }
    }
}

impl Found {
    pub fn version(&self) -> Option<&str> {
        let whole = self.installed.as_ref().filter(|package| package.condition == Condition::Installed);
        whole.map(|package| package.version.as_str())
    }

    /// As the host or its sources spell it.
    pub fn name(&self) -> &str {
        let known =
            self.offer.as_ref().map(|offer| &offer.name).or(self.installed.as_ref().map(|own| &own.name));
        known.unwrap_or(&self.wanted.name)
    }

    pub fn is_met(&self, goal: Goal) -> bool {
        !goal.latest
            && self.version().is_some_and(|version| self.wanted.constraint.allows(version, goal.order))
    }

    /// What it takes to have the package as wanted.
    pub fn install(&self, goal: Goal) -> Result<Option<Step>> {
        if self.is_met(goal) {
            return Ok(None);
        }
        let Wanted { name, constraint } = &self.wanted;
        let offer =
            self.offer.as_ref().filter(|offer| !offer.versions.is_empty() || !offer.providers.is_empty());
        let offer =
            offer.ok_or_else(|| Failure::lacking(format!("No package matching '{name}' is available")))?;
        if goal.only_upgrade && self.version().is_none() {
            return Ok(None);
        }
        let allowed = |version: &&String| constraint.allows(version, goal.order);
        let (best, asked) = match constraint {
            Constraint::Any => (offer.candidate.as_ref(), name.clone()),
            Constraint::Matching(pattern) => {
                (offer.versions.iter().find(allowed), format!("{name}={pattern}"))
            }
            Constraint::AtLeast(lowest) => {
                (offer.candidate.as_ref().filter(allowed), format!("{name}>={lowest}"))
            }
        };
        let new = match best {
            Some(best) if Some(best.as_str()) == self.version() => return Ok(None),
            Some(best) => Target::Version(best.clone()),
            None if offer.versions.is_empty() && *constraint == Constraint::Any => Target::Present,
            None => return Err(Failure::lacking(format!("no available installation candidate for {asked}"))),
        };
        Ok(Some(Step { name: offer.name.clone(), old: self.version().map(str::to_owned), new }))
    }

    /// What it takes to be rid of the package, and with `purge` of its configuration.
    pub fn remove(&self, purge: bool, order: VersionOrder) -> Option<Step> {
        let package = self.installed.as_ref()?;
        let is_there = purge || package.condition != Condition::Configuration;
        (is_there && self.wanted.constraint.allows(&package.version, order)).then(|| Step {
            name: package.name.clone(),
            old: Some(package.version.clone()),
            new: Target::Absent,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(spec: &str, installed: Option<(&str, Condition)>) -> Found {
        let versions = ["3.0", "2.0", "1.1", "1.0"].map(String::from).to_vec();
        let offer =
            Offer { name: "a".into(), candidate: Some("2.0".into()), versions, providers: Vec::new() };
        Found {
            wanted: debian::parse(spec).unwrap(),
            installed: installed.map(|(version, condition)| Package {
                name: "a".into(),
                version: version.into(),
                condition,
                automatic: false,
            }),
            offer: spec.starts_with('a').then_some(offer),
        }
    }

    const OLD: Option<(&str, Condition)> = Some(("1.0", Condition::Installed));
    const LEFT: Option<(&str, Condition)> = Some(("1.0", Condition::Configuration));
    const BROKEN: Option<(&str, Condition)> = Some(("2.0", Condition::Unfinished));

    #[test]
    fn installing() {
        let present = Goal { latest: false, only_upgrade: false, order: debian::compare };
        let latest = Goal { latest: true, ..present };
        let cases = [
            ("a", None, present, Ok(Some("2.0"))),
            ("a", OLD, present, Ok(None)),
            ("a", LEFT, present, Ok(Some("2.0"))),
            ("a", BROKEN, present, Ok(Some("2.0"))),
            ("a", OLD, latest, Ok(Some("2.0"))),
            ("a", Some(("2.0", Condition::Installed)), latest, Ok(None)),
            ("a", None, Goal { only_upgrade: true, ..latest }, Ok(None)),
            ("a=3.0", OLD, present, Ok(Some("3.0"))),
            ("a=1.*", None, present, Ok(Some("1.1"))),
            ("a=1.*", OLD, present, Ok(None)),
            ("a=1.*", OLD, latest, Ok(Some("1.1"))),
            ("a=1.0", OLD, latest, Ok(None)),
            ("a>=0.5", OLD, present, Ok(None)),
            ("a>=1.5", OLD, present, Ok(Some("2.0"))),
            ("a>=4", OLD, present, Err("no available installation candidate for a>=4")),
            ("a=4", None, present, Err("no available installation candidate for a=4")),
            ("b", None, present, Err("No package matching 'b' is available")),
        ];
        for (spec, installed, goal, expected) in cases {
            let step = found(spec, installed).install(goal).map_err(|failure| failure.message);
            let expected =
                expected.map(|new| new.map(|new| Target::Version(new.into()))).map_err(String::from);
            assert_eq!(step.map(|step| step.map(|step| step.new)), expected, "{spec} {installed:?} {goal:?}");
        }
    }

    #[test]
    fn removing() {
        let cases = [
            ("a", None, true, false),
            ("a", OLD, false, true),
            ("a", BROKEN, false, true),
            ("a", LEFT, false, false),
            ("a", LEFT, true, true),
            ("a=1.*", OLD, false, true),
            ("a=2.0", OLD, false, false),
        ];
        for (spec, installed, purge, expected) in cases {
            let step = found(spec, installed).remove(purge, debian::compare);
            assert_eq!(step.is_some(), expected, "{spec} {installed:?} {purge}");
        }
    }
}
