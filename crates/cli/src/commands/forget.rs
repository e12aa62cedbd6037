//! `aplomb forget`.

use aplomb_engine::ledger::Purpose;
use aplomb_fleet::upkeep::ByHost;
use aplomb_fleet::upkeep::records::{self, Forgotten};
use aplomb_pytext::{path, wildcard};
use aplomb_template::Error;
use clap::Args;
use serde_json::json;

use crate::errand::{self, Errand, ErrandFlags};
use crate::exit::Outcome;
use crate::repository::Repository;
use crate::view::page::counted;
use crate::view::tally::DataFlags;

const NOT_EXPECTED: &str = "No longer expected. The host itself was not touched.";

#[derive(Args)]
pub struct Forget {
    /// A host, or a pattern. With no resource: a host that has left the inventory, or the playbooks named
    host: String,
    /// The resources whose records go, then any playbooks whose plays say how to reach the host
    #[arg(value_name = "RESOURCE")]
    words: Vec<String>,
    /// Forget what is recorded under a folder too
    #[arg(short, long, requires = "words")]
    recursive: bool,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Forget {
    pub fn execute(self) -> Outcome {
        let (playbooks, names): (Vec<String>, Vec<String>) =
            self.words.into_iter().partition(|word| errand::names_playbook(word));
        let names = names.iter().map(|name| errand::resource(name)).collect::<Result<Vec<_>, _>>()?;
        let errand = self.flags.load(&playbooks)?;
        if names.is_empty() {
            let is_listed = |term: &str| errand.project.inventory.find(term.trim()).is_some();
            let results = match !playbooks.is_empty() && self.host.split(',').all(is_listed) {
                true => strike_off_playbooks(&errand, &self.host),
                false => strike_off(&errand, &self.host)?,
            };
            return Ok(self.output.conclude(results, |()| vec![NOT_EXPECTED.to_owned()], |()| json!({})));
        }
        let errand = errand.on(&self.host)?;
        let options = errand.ledger("forget", Purpose::Reach, true)?;
        let results = errand.reach(options, async |_, machines, _| {
            Ok(machines.each(async |ledger| records::forget(ledger, &names, self.recursive).await).await)
        })?;
        let sentences = |Forgotten { resources, left_inside }: &Forgotten| {
            let dropped =
                resources.iter().map(|resource| format!("{resource} is forgotten, and left as it is."));
            let left = format!(
                "Kept {} under the folder; --recursive drops those too.",
                counted(*left_inside, "record")
            );
            dropped.chain((*left_inside > 0).then_some(left)).collect()
        };
        Ok(self.output.conclude(results, sentences, |Forgotten { resources, left_inside }| {
            json!({"forgotten": Vec::from_iter(resources.iter().map(ToString::to_string)), "left_inside": left_inside})
        }))
    }
}

fn cannot(error: std::io::Error) -> Error {
    Error::invalid(format!("cannot update the hosts seen before: {error}"))
}

/// The playbooks are no longer expected to match these hosts.
fn strike_off_playbooks(errand: &Errand, hosts: &str) -> ByHost<()> {
    let Repository { roll, playbooks, root, .. } = &errand.repository;
    let strike = |host: &str| {
        playbooks.iter().try_for_each(|playbook| {
            let name = path::relative(&playbook.to_string_lossy(), &root.to_string_lossy());
            let unknown = || Error::invalid(format!("this controller has not seen {name} match the host"));
            roll.remove_from(host, &name).map_err(cannot)?.then_some(()).ok_or_else(unknown)
        })
    };
    hosts.split(',').map(str::trim).map(|host| (host.to_owned(), strike(host))).collect()
}

/// Takes hosts that have left the inventory off the controller's roll. Every term of the pattern must match.
fn strike_off(errand: &Errand, pattern: &str) -> Result<ByHost<()>, Error> {
    let (roll, inventory) = (&errand.repository.roll, &errand.project.inventory);
    let mut gone = roll.hosts().map_err(cannot)?;
    gone.retain(|host| inventory.find(host).is_none());
    let is_meant = |term: &str, host: &str| term == host || wildcard::matches(term, host);
    let terms = || pattern.split(',').map(str::trim);
    if let Some(term) = terms().find(|term| !gone.iter().any(|host| is_meant(term, host))) {
        return Err(match inventory.names().any(|name| name == term) {
            true => Error::invalid(format!("`{term}` is still in the inventory"))
                .with_hint("name the resources to forget, or remove the host from the inventory first"),
            false => {
                Error::invalid(format!("this controller misses no host `{term}`")).suggesting(term, &gone)
            }
        });
    }
    let meant = gone.into_iter().filter(|host| terms().any(|term| is_meant(term, host)));
    Ok(meant.map(|host| (host.clone(), roll.remove(&host).map(drop).map_err(cannot))).collect())
}
