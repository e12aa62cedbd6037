//! Playbooks, read into a tree of tasks that each know everything they inherit.

mod action;
mod context;
mod play;
mod reader;
mod role;
mod task;
pub mod words;

use std::sync::Arc;

pub use action::{Action, short_name};
pub use context::{Context, Keyword, check_variable_name, not_found};
pub use play::{Play, Prompt};
pub use reader::{Fault, Found, Lost, Reader, Render};
pub use role::{Role, RoleCall, yaml_files};
pub use task::{Loop, LoopSource, Task};

#[derive(Clone, Debug)]
pub enum Node {
    Task(Arc<Task>),
    Block(Arc<Block>),
    /// A role's own tasks. Its dependencies are the nodes before it.
    Role(Arc<Role>, Arc<[Node]>),
    /// The end of a play's section, where handlers run.
    Flush,
}

#[derive(Debug, Default)]
pub struct Block {
    pub body: Vec<Node>,
    pub rescue: Vec<Node>,
    pub always: Vec<Node>,
}

/// Calls `visit` with every task that is known before the run, in order, and whether it is in a `rescue`.
pub fn each_task<'a>(nodes: &'a [Node], visit: &mut dyn FnMut(&'a Arc<Task>, bool)) {
    for node in nodes {
        match node {
            Node::Task(task) => visit(task, false),
            Node::Block(block) => {
                each_task(&block.body, visit);
                each_task(&block.rescue, &mut |task, _| visit(task, true));
                each_task(&block.always, visit);
            }
            Node::Role(_, body) => each_task(body, visit),
            Node::Flush => {}
        }
    }
}
