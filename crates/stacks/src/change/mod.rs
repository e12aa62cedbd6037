//! Planning and applying stacks in the order of their needs.

mod apply;
mod outline;
mod saved;

use std::collections::HashMap;

use aplomb_template::{Error, Result};

pub use self::apply::{Ending, Event, Fate, Gates, Outcome, Wishes, apply};
use self::saved::Basis;
pub use self::saved::SavedPlan;
use crate::inputs::{Foreseen, Inputs, Lack};
use crate::packer::{self, Ingredients, Packer};
use crate::process::Purpose;
use crate::source::LOCK_FILE;
use crate::tofu::{Action, Attribute, Cause, Change, Tofu};
use crate::{Estate, Instance, stored};

pub struct Planned<'e> {
    pub instance: &'e Instance,
    pub prospect: Prospect<'e>,
}

pub enum Prospect<'e> {
    Known(Box<Proposal<'e>>),
    /// A sentence that says which output it waits for.
    Waiting(String),
    Failed(Error),
}

pub struct Proposal<'e> {
    pub changes: Vec<Change>,
    pub output_changes: Vec<Change>,
    /// What happened to real objects since the last apply.
    pub drift: Vec<Change>,
    /// A sentence, if its state seems lost.
    pub loss: Option<String>,
    outputs: Foreseen,
    basis: Basis,
    work: Work<'e>,
}

enum Work<'e> {
    Apply(Tofu<'e>),
    Build(Packer<'e>, Ingredients),
}

impl Proposal<'_> {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.output_changes.is_empty() && self.drift.is_empty()
    }

    pub fn destructive(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| matches!(change.action, Action::Destroy | Action::Replace))
    }
}

impl<'e> Planned<'e> {
    pub fn proposal(&self) -> Option<&Proposal<'e>> {
        if let Prospect::Known(proposal) = &self.prospect { Some(proposal) } else { None }
    }

    /// `unchanged`, `changes`, `waiting` or `failed`.
    pub fn status(&self) -> &'static str {
        match &self.prospect {
            Prospect::Known(proposal) if proposal.is_empty() => "unchanged",
            Prospect::Known(_) => "changes",
            Prospect::Waiting(_) => "waiting",
            Prospect::Failed(_) => "failed",
        }
    }
}

/// With the reading credentials. `rebuild` makes every template due.
pub fn plan<'e>(estate: &'e Estate, selected: &[&'e Instance], rebuild: bool) -> Vec<Planned<'e>> {
    Planner { estate, purpose: Purpose::Plan, rebuild }.all(selected)
}

struct Planner<'e> {
    estate: &'e Estate,
    purpose: Purpose,
    rebuild: bool,
}

impl<'e> Planner<'e> {
    fn all(&self, selected: &[&'e Instance]) -> Vec<Planned<'e>> {
        let mut all: Vec<Planned> = Vec::new();
        for layer in selected.chunk_by(|a, b| a.entry.layer == b.entry.layer) {
            let earlier = all.iter().map(|planned| (planned.instance.name(), planned.proposal())).collect();
            let planned = self.estate.each(layer, |instance| self.one(instance, &earlier));
            all.extend(planned);
        }
        all
    }

    /// `earlier` has the stacks that will be applied before it.
    fn one(&self, instance: &'e Instance, earlier: &HashMap<&str, Option<&Proposal>>) -> Planned<'e> {
        let unplanned =
            instance.entry.needs.iter().find(|need| matches!(earlier.get(need.on.as_str()), Some(None)));
        let inputs = match unplanned {
            Some(need) => Err(Lack::NotYet(format!("It needs `{}`, which has no plan yet.", need.on))),
            None => self.estate.inputs(instance, &|name| Some(earlier.get(name)?.as_ref()?.outputs.clone())),
        };
        let proposal = inputs.and_then(|inputs| {
            Ok(if instance.is_image() {
                self.of_image(instance, &inputs)?
            } else {
                self.of_root(instance, &inputs)?
            })
        });
        let prospect = match proposal {
            Ok(proposal) => Prospect::Known(Box::new(proposal)),
            Err(Lack::NotYet(why)) => Prospect::Waiting(why),
            Err(Lack::Fault(error)) => Prospect::Failed(error),
        };
        Planned { instance, prospect }
    }

    fn of_root(&self, instance: &'e Instance, inputs: &Inputs) -> Result<Proposal<'e>> {
        let tofu = Tofu::new(instance, self.purpose, inputs)?;
        let state = instance.state_anew(self.purpose)?;
        instance.refuse_unmeant_workspace(state.as_deref())?;
        tofu.plan()?;
        let (shown, lock_file) = (tofu.show()?, instance.entry.dir.join(LOCK_FILE));
        let files = instance.source()?.files.iter().chain(&instance.entry.files).chain([&lock_file]);
        let written = state.as_ref().filter(|state| !state.is_blank());
        let basis = Basis {
            configuration: stored::digest(format!("{:?}", instance.file_digests(files)?)),
            variables: shown.variables,
            state: written.map(|state| format!("{} {}", state.lineage, state.serial)).unwrap_or_default(),
            objects: shown.drift_digest,
            changes: shown.changes_digest,
        };
        Ok(Proposal {
            changes: shown.changes,
            output_changes: shown.output_changes,
            drift: shown.drift,
            loss: instance.loss(state.as_deref())?,
            outputs: shown.outputs,
            basis,
            work: Work::Apply(tofu),
        })
    }

    fn of_image(&self, instance: &'e Instance, inputs: &Inputs) -> Result<Proposal<'e>> {
        let packer = Packer::new(instance, self.purpose, inputs)?;
        packer.validate()?;
        let (record, ingredients) = (instance.build_record()?, instance.ingredients(inputs)?);
        let differing = record.as_ref().map(|record| record.differing(&ingredients)).unwrap_or_default();
        let current = record.as_ref().filter(|_| differing.is_empty() && !self.rebuild);
        let changed =
            |name| Attribute { name, before: None, after: Some("(changed since the last build)".to_owned()) };
        let attributes = differing.into_iter().map(changed).collect();
        let build =
            Change { address: "image".to_owned(), action: Action::Build, attributes, cause: Cause::Other };
        let outputs = match current {
            Some(record) => record.outputs().into_iter().map(|(name, output)| (name, Some(output))).collect(),
            None => packer::OUTPUTS.map(|name| (name.to_owned(), None)).into(),
        };
        let basis = Basis {
            configuration: stored::digest(format!("{ingredients:?}")),
            variables: inputs
                .iter()
                .map(|(name, it)| (name.clone(), stored::digest(it.value.to_string())))
                .collect(),
            state: record.as_ref().map(|record| record.time.clone()).unwrap_or_default(),
            changes: current.is_some().to_string(),
            ..Basis::default()
        };
        Ok(Proposal {
            changes: Vec::from_iter(current.is_none().then_some(build)),
            output_changes: Vec::new(),
            drift: Vec::new(),
            loss: None,
            outputs,
            basis,
            work: Work::Build(packer, ingredients),
        })
    }
}
