//! A plan that is kept for later.
//!
//! It is not the programs' own plan file. That holds every variable, so it would write with the reading credentials,
//! and it does not notice a real object that has moved. What is applied is a new one with the very same changes.

use std::collections::BTreeMap;
use std::path::Path;

use aplomb_api::StackOutline;
use aplomb_template::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Planned;
use super::outline::outline;
use crate::{Estate, Instance, stored};

const FORMAT: u32 = 1;

/// Digests of all that a plan rests on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Basis {
    pub configuration: String,
    /// Without those that are credentials.
    pub variables: BTreeMap<String, String>,
    pub state: String,
    pub objects: String,
    pub changes: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    basis: Basis,
    /// For policies. Plans of earlier releases have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outline: Option<StackOutline>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    format: u32,
    salt: String,
    pub rebuild: bool,
    /// A stack that waited for an output has no basis.
    stacks: BTreeMap<String, Option<Entry>>,
}

impl Basis {
    fn salted(&self, salt: &str) -> Basis {
        let salted = |digest: &String| stored::digest(format!("{salt} {digest}"));
        Basis {
            configuration: salted(&self.configuration),
            variables: self.variables.iter().map(|(name, digest)| (name.clone(), salted(digest))).collect(),
            state: salted(&self.state),
            objects: salted(&self.objects),
            changes: salted(&self.changes),
        }
    }

    /// What has moved since `earlier`.
    pub fn moved(&self, earlier: &Basis) -> Option<String> {
        let differs =
            |(name, own): &(&String, &String)| earlier.variables.get(*name).is_some_and(|was| was != *own);
        Some(match self.variables.iter().find(differs) {
            Some((name, _)) => format!("the variable `{name}`"),
            _ if self.configuration != earlier.configuration => "the configuration".to_owned(),
            _ if self.state != earlier.state => "the state".to_owned(),
            _ if self.objects != earlier.objects => "a real object".to_owned(),
            _ if self.changes != earlier.changes => "what an apply would do".to_owned(),
            _ => return None,
        })
    }
}

impl SavedPlan {
    pub fn save(path: &Path, planned: &[Planned], rebuild: bool) -> Result<()> {
        let mut salt = [0; 16];
        getrandom::fill(&mut salt).map_err(|error| Error::invalid(format!("no random bytes: {error}")))?;
        let salt = hex::encode(salt);
        let entry = |one: &Planned| {
            let entry = (one.proposal())
                .map(|it| Entry { basis: it.basis.salted(&salt), outline: Some(outline(one.instance, it)) });
            (one.instance.name().to_owned(), entry)
        };
        let stacks = planned.iter().map(entry).collect();
        stored::write(path, &SavedPlan { format: FORMAT, salt, rebuild, stacks }, stored::PRIVATE)
    }

    pub fn read(path: &Path) -> Result<SavedPlan> {
        let plan = stored::read(path, FORMAT)
            .map_err(|error| error.with_hint("`aplomb stack plan -o FILE` makes one"));
        plan?.ok_or_else(|| Error::invalid(format!("the plan {} does not exist", path.display())))
    }

    pub fn selection<'e>(&self, estate: &'e Estate) -> Result<Vec<&'e Instance>> {
        let names: Vec<String> = self.stacks.keys().cloned().collect();
        let mut selected = estate.select(&names)?;
        selected.retain(|instance| self.stacks.contains_key(instance.name()));
        match selected.len() == names.len() {
            true => Ok(selected),
            false => Err(Error::invalid("the project's stacks have changed since the plan was made")),
        }
    }

    pub(super) fn covers(&self, instance: &Instance) -> bool {
        matches!(self.stacks.get(instance.name()), Some(Some(_)))
    }

    pub(super) fn moved(&self, planned: &Planned) -> Option<String> {
        let earlier = self.stacks.get(planned.instance.name())?.as_ref()?;
        match planned.proposal() {
            Some(proposal) => proposal.basis.salted(&self.salt).moved(&earlier.basis).or_else(|| {
                let differs = *earlier.outline.as_ref()? != outline(planned.instance, proposal);
                differs.then(|| "the plan's file, the project's name or the stack's environment".to_owned())
            }),
            None => Some("an output that it needs".to_owned()),
        }
    }
}
