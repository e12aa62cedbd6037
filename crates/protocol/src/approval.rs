//! What lets a run write on a host that demands approvals. `docs/approvals.md` describes it.
//!
//! An approver signs the root of a hash tree over every machine's [`Allowance`]. So a host learns only its own part of
//! the plan, and what it is sent does not grow with the fleet.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ledger::Time;

/// A host that has this file demands approvals.
pub const APPROVERS_FILE: &str = "/etc/aplomb/approvers";
/// For `ssh-keygen -Y`, so that no signature of a commit or a file is an approval.
pub const NAMESPACE: &str = "aplomb-approval";
pub const FORMAT: u32 = 1;

/// What an approver signs, as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub format: u32,
    /// The saved plan's digest.
    pub plan: String,
    pub project: Option<String>,
    /// [`Tree::root`].
    pub hosts: String,
    pub authors: Vec<String>,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signed {
    pub statement: String,
    pub signature: String,
}

/// What a plan lets a run do on one machine. Statements rest on its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// The inventory's name for it.
    pub machine: String,
    /// A line is listed as its file.
    pub resources: BTreeSet<String>,
    /// For the resources whose names hold a secret.
    pub patterns: BTreeSet<String>,
    /// The file and line of each task whose effect the plan does not predict.
    pub tasks: BTreeSet<String>,
    /// Handlers and delegated tasks may do what the plan does not predict.
    pub indirect: bool,
    pub hooks: bool,
}

/// Goes with the opening of a ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub grounds: Grounds,
    /// The run takes these back. A host that let one of them in lets it in too.
    pub undoes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Grounds {
    #[default]
    None,
    Approved(Box<Warrant>),
    /// With the reason.
    BrokenGlass(String),
    /// The host's own pull has verified the revision.
    SignedCommit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warrant {
    pub plan: String,
    pub allowance: Allowance,
    pub proof: Vec<Node>,
    pub approvals: Vec<Signed>,
}

/// What a request is part of, as the controller says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purport {
    #[default]
    Unnamed,
    /// By the file and line of the task, and of the includes that lead to it.
    Task(Vec<String>),
    /// A handler, or a delegated task.
    Indirect,
    Hook,
    /// A plan runs it too, to compare: a probe, or a step of a module in Python.
    Compared,
    /// The same, in a run that changes nothing. It needs no pass.
    Reading,
}

/// What a request is about to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub purport: Purport,
    pub resources: Vec<String>,
    /// It does something that `resources` does not tell, as a command or a restart does.
    pub is_opaque: bool,
}

pub type Node = [u8; 32];

/// The leaves first.
pub struct Tree(Vec<Vec<Node>>);

fn parent(mut pair: [Node; 2]) -> Node {
    pair.sort_unstable();
    blake3::derive_key("aplomb allowances 1", pair.as_flattened())
}

impl Tree {
    pub fn of(allowances: &[Allowance]) -> Tree {
        let mut levels = vec![allowances.iter().map(Allowance::leaf).collect::<Vec<_>>()];
        while let Some(level) = levels.last().filter(|level| level.len() > 1) {
            let above = level.chunks(2).map(|pair| pair.try_into().map_or(pair[0], parent));
            levels.push(above.collect());
        }
        Tree(levels)
    }

    pub fn root(&self) -> String {
        self.0.last().into_iter().flatten().map(hex::encode).collect()
    }

    pub fn proof(&self, leaf: usize) -> Vec<Node> {
        self.0
            .iter()
            .enumerate()
            .filter_map(|(height, level)| level.get((leaf >> height) ^ 1))
            .copied()
            .collect()
    }
}

impl Allowance {
    fn leaf(&self) -> Node {
        blake3::derive_key("aplomb allowance 1", serde_json::json!(self).to_string().as_bytes())
    }
}

impl Warrant {
    /// Of the tree that its allowance is in, if its proof is right.
    pub fn root(&self) -> String {
        hex::encode(self.proof.iter().fold(self.allowance.leaf(), |node, sibling| parent([node, *sibling])))
    }
}

impl Statement {
    pub fn text(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }

    pub fn parse(text: &str) -> Option<Statement> {
        serde_json::from_str(text).ok().filter(|statement: &Statement| statement.format == FORMAT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_leads_to_the_root_from_its_own_allowance_alone() {
        for size in 1..=9 {
            let all: Vec<_> =
                (0..size).map(|at| Allowance { machine: format!("h{at}"), ..Allowance::default() }).collect();
            let tree = Tree::of(&all);
            for (at, allowance) in all.iter().cloned().enumerate() {
                let mut warrant =
                    Warrant { plan: String::new(), allowance, proof: tree.proof(at), approvals: Vec::new() };
                assert_eq!(warrant.root(), tree.root());
                warrant.allowance.resources.insert("file:/etc/shadow".into());
                assert_ne!(warrant.root(), tree.root());
            }
        }
    }
}
