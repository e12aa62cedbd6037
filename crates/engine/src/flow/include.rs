//! Dynamic includes of tasks and roles.

use std::path::PathBuf;
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Found, Node, RoleCall, Task};
use aplomb_template::{Dict, Result};

use super::Flow;

/// What one host asked to include, for one item.
#[derive(Clone, Debug, PartialEq)]
pub struct Inclusion {
    pub source: IncludeSource,
    /// The loop's variables.
    pub item: Arc<Dict>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IncludeSource {
    Tasks(PathBuf),
    Role(Box<RoleCall>),
}

/// Included tasks, and the hosts that asked for them.
pub struct Included {
    pub nodes: Vec<Node>,
    pub hosts: Vec<HostId>,
}

impl Flow<'_> {
    /// Reads what the hosts asked for. Hosts that ask for the same thing run it together.
    pub(super) fn include(
        &self,
        task: &Arc<Task>,
        wanted: Vec<(HostId, Inclusion)>,
    ) -> Result<Vec<Included>> {
        let mut included = Vec::new();
        for (inclusion, hosts) in group(wanted) {
            match self.read_inclusion(task, &inclusion) {
                Ok((nodes, found)) => {
                    self.run.note_tasks(&nodes);
                    self.stage.add(self.run, found);
                    self.update(&hosts, |host| host.stats().ok += 1);
                    included.push(Included { nodes, hosts });
                }
                Err(error) => {
                    let heading = self.heading(task, None);
                    self.active(&hosts)
                        .iter()
                        .for_each(|host| self.fail(task, &heading, *host, error.clone()));
                }
            }
        }
        Ok(included)
    }

    pub fn read_inclusion(&self, task: &Arc<Task>, inclusion: &Inclusion) -> Result<(Vec<Node>, Found)> {
        self.run.read_with(&self.stage.static_variables(), |reader| {
            let context = reader.include_context(task, &inclusion.item)?;
            let nodes = match &inclusion.source {
                IncludeSource::Tasks(path) => reader.tasks_file(path, &context)?,
                IncludeSource::Role(call) => reader.role(call, &context)?,
            };
            Ok((nodes, reader.finish()))
        })
    }
}

/// Merges the hosts' lists, keeping each host's own order. `wanted` has one host's entries together.
fn group(wanted: Vec<(HostId, Inclusion)>) -> Vec<(Inclusion, Vec<HostId>)> {
    let mut groups: Vec<(Inclusion, Vec<HostId>)> = Vec::new();
    let (mut current, mut next) = (None, 0);
    for (host, inclusion) in wanted {
        if current.replace(host) != Some(host) {
            next = 0;
        }
        match groups[next..].iter().position(|(known, _)| *known == inclusion) {
            Some(offset) => {
                groups[next + offset].1.push(host);
                next += offset + 1;
            }
            None => {
                groups.push((inclusion, vec![host]));
                next = groups.len();
            }
        }
    }
    groups
}
