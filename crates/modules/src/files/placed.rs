//! One file whose whole content a module makes or fetches.

use std::path::{Path, PathBuf};

use aplomb_protocol::{Digest, ORIGIN, State};

use super::{Attributes, FileArgs, Node};
use crate::change::file::{FileAction, FileChange};
use crate::host::files::{Kind, folder_of};
use crate::host::snapshot::state_from;
use crate::{Failure, Host, Plan, Result};

#[derive(Clone, Debug, Default)]
pub struct Placed {
    pub path: PathBuf,
    pub node: Option<Node>,
    pub attributes: Attributes,
}

/// What a claim wants of content that only a server knows: a digest of `source` stands in for its own.
/// Unless the module `is_checked`, it is compared with its record.
pub fn downloaded(source: &str, is_checked: bool) -> State {
    let digest = Digest::of(source.as_bytes()).to_string();
    state_from(["content"].into_iter().chain((!is_checked).then_some(ORIGIN)).map(|name| (name, &digest)))
}

impl Placed {
    pub fn observe(path: &Path, args: &FileArgs, host: &mut Host) -> Result<Placed> {
        let attributes = args.resolve(path, host)?;
        Ok(Placed { path: path.to_owned(), node: attributes.observe(path, host)?, attributes })
    }

    /// Whether it is a file with this content, or a link to one.
    pub fn holds(&self, digest: Digest, host: &mut Host) -> Result<bool> {
        Ok(host.stat(&self.path)?.is_some_and(|stat| stat.kind == Kind::File)
            && host.digest(&self.path)? == digest)
    }

    pub fn require_folder(&self, host: &mut Host) -> Result<()> {
        let folder = folder_of(&self.path);
        let missing = || Failure::lacking(format!("Destination {} does not exist", folder.display()));
        host.stat(folder)?.map(drop).ok_or_else(missing)
    }

    /// Without new content, only the attributes are seen to.
    pub fn plan(&self, write: Option<impl Into<FileAction>>) -> Result<Plan> {
        let change = match (write, &self.node) {
            (Some(_), Some(node)) if node.stat.is_folder() => {
                return Err(Failure::new(format!("Destination {} is a directory", self.path.display())));
            }
            (Some(write), node) => {
                Some(FileChange::new(&self.path, node.clone(), write).with(self.attributes.clone()))
            }
            (None, node) => {
                node.as_ref().and_then(|node| FileChange::adjust(&self.path, node, &self.attributes))
            }
        };
        let changes = change.into_iter().map(Into::into).collect();
        Ok(Plan { changes, warnings: self.attributes.warnings(), ..Plan::default() })
    }

    pub fn wants(&self, content: Digest) -> State {
        let mut wants = self.attributes.wants_typed(Kind::File);
        wants.insert("content".to_owned(), content.to_string());
        wants
    }
}
