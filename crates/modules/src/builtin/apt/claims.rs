//! The packages that a task manages, and which of its differences are only updates.

use aplomb_protocol::{Difference, Remark, Resource, ResourceKind};

use super::{Args, Presence, State};
use crate::Claims;
use crate::change::package::{PackageAction, Target};
use crate::host::snapshot::state_from;
use crate::packages::{Constraint, Found, Goal, UNUSED};

impl State {
    pub(super) fn claim(&self, args: &Args, claims: &mut Claims) {
        let mut claim = |name: &str, wants| claims.named(Resource::new(ResourceKind::Package, name), wants);
        match self {
            State::Packages(found) => found.iter().for_each(|found| claim(found.name(), wants(args, found))),
            State::Files { files, .. } => {
                for (file, _) in files {
                    claim(&file.name, state_from([("state", "present"), ("version", &file.version)]));
                }
            }
            State::Solved(PackageAction::RemoveUnused, _) => claim(UNUSED, state_from([("state", "absent")])),
            State::Solved(PackageAction::BuildDependencies(sources), _) => {
                sources.iter().for_each(|name| claim(name, state_from([("build_dependencies", "present")])));
            }
            State::Solved(..) | State::Nothing => {}
        }
    }

    pub(super) fn update_behind(&self, args: &Args, difference: &Difference) -> Option<Remark> {
        let name = &difference.resource.name;
        let version = match self {
            State::Packages(found) if args.state == Presence::Latest => {
                let found = found.iter().find(|found| found.name() == name)?;
                difference.wanted.clone().filter(|_| found.is_met(Goal { latest: false, ..args.goal() }))?
            }
            State::Solved(PackageAction::Upgrade { .. }, simulation) => {
                match &simulation.steps.iter().find(|step| step.name == *name)?.new {
                    Target::Version(version) => version.clone(),
                    Target::Present | Target::Absent => difference.wanted.clone()?,
                }
            }
            _ => return None,
        };
        Some(Remark::UpdateAvailable { resource: difference.resource.clone(), version })
    }
}

fn wants(args: &Args, found: &Found) -> aplomb_protocol::State {
    let state = match args.state {
        Presence::Absent => Some("absent"),
        _ => (!args.only_upgrade).then_some("present"),
    };
    let version = match &found.wanted.constraint {
        Constraint::Any => None,
        Constraint::Matching(pattern) => Some(pattern.clone()),
        Constraint::AtLeast(lowest) => Some(format!(">={lowest}")),
    };
    let mut wants = state_from(state.map(|state| ("state", state)));
    wants.extend(state_from(version.map(|version| ("version", version))));
    wants
}
