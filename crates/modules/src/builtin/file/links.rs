//! `state: link` and `state: hard`.

use std::path::{Path, PathBuf};

use aplomb_protocol::fields;

use super::settings::{Settings, Subject};
use super::{Args, refusal};
use crate::change::file::{FileAction, FileChange};
use crate::files::state_of;
use crate::host::files::{Kind, folder_of};
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Plan, Result};

pub struct SymbolicLink {
    own: Subject,
    /// `src`, or else what the link there says.
    target: Option<PathBuf>,
    /// What the target names.
    behind: Option<Subject>,
    /// A folder in the way has entries.
    is_occupied: bool,
    /// The target is the very file that the link would replace.
    is_circular: bool,
}

impl SymbolicLink {
    pub fn observe(args: &Args, settings: &Settings, host: &mut Host) -> Result<SymbolicLink> {
        let own = settings.subject(&args.path, false, host)?;
        let node = own.node.as_ref();
        let target = args.source().or(node.and_then(|node| node.target.as_deref())).map(Path::to_owned);
        let place = target.as_ref().map(|target| folder_of(&args.path).join(target));
        let behind = place.map(|path| match settings.subject(&path, true, host) {
            // A forced link may lead where this user cannot look.
            Err(_) if args.force => Ok(Subject { path, node: None }),
            found => found,
        });
        let behind = behind.transpose()?;
        let is_occupied =
            node.is_some_and(|node| node.stat.is_folder()) && !host.list(&args.path)?.is_empty();
        let is_circular = match &behind {
            Some(behind) if node.is_some_and(|node| node.stat.kind != Kind::Link) => {
                host.real_path(&behind.path)? == host.real_path(&args.path)?
            }
            _ => false,
        };
        Ok(SymbolicLink { own, target, behind, is_occupied, is_circular })
    }

    pub fn plan(&self, args: &Args, settings: &Settings) -> Result<Plan> {
        let (Some(target), Some(behind)) = (&self.target, &self.behind) else {
            return Err(Failure::new("src is required for creating new symlinks"));
        };
        self.check(args, behind)?;
        let shown = args.source().or((args.follow && behind.node.is_some()).then_some(target));
        let mut plan = Plan::returning(fields! { "dest" => &*args.path, "src" => shown });
        // `Path` would call `dir` and `dir/` equal.
        let old = self.own.node.as_ref().and_then(|node| node.target.as_ref()).map(|old| old.as_os_str());
        if old != Some(target.as_os_str()) {
            let mut link = FileChange::new(
                &args.path,
                self.own.node.clone(),
                FileAction::Link { target: target.clone() },
            );
            if !args.follow {
                link.attributes = settings.attributes.with_mode(None);
            }
            plan.changes.push(link.into());
            plan.changes.extend(settings.set_times(&args.path, None).filter(|_| !args.follow));
        } else if !args.follow {
            plan.changes = settings.adjust(&self.own);
        }
        if args.follow {
            plan.changes.extend(settings.adjust(behind));
            if behind.node.is_none() && !settings.are_empty() {
                let warning =
                    "The link leads nowhere, so no attributes were set. `follow: false` sets the link's own.";
                plan.warnings.push(warning.to_owned());
            }
        }
        Ok(plan)
    }

    pub fn claim(&self, args: &Args, settings: &Settings, claims: &mut Claims) {
        let mut wants = state_from(args.state.map(|_| ("type", "link")));
        wants.extend(state_from(args.source().map(|target| ("target", target.to_string_lossy()))));
        if !args.follow {
            wants.extend(settings.attributes.wants(Kind::Link));
        }
        claims.file(&args.path, wants);
        if let Some(behind) = self.behind.as_ref().filter(|_| args.follow) {
            behind.claim_attributes(settings, claims);
        }
    }

    fn check(&self, args: &Args, behind: &Subject) -> Result<()> {
        let path = args.path.display();
        if !args.force && behind.node.is_none() && args.source().is_some() {
            let advice = "src file does not exist, use 'force=yes' if you really want to create the link";
            return Err(Failure::lacking(format!("{advice}: {}", behind.path.display()))
                .with("path", &*args.path)
                .with("src", args.source()));
        }
        let problem = match &self.own.node {
            Some(node) if node.stat.kind != Kind::Link && !args.force => {
                format!("refusing to convert from {} to symlink for {path}", state_of(&node.stat))
            }
            _ if self.is_occupied => format!("the directory {path} is not empty, refusing to convert it"),
            _ if self.is_circular => format!("refusing to replace {path} with a link to itself"),
            _ => return Ok(()),
        };
        Err(refusal(&args.path, problem))
    }
}

pub struct HardLink {
    own: Subject,
    source: Option<Subject>,
}

impl HardLink {
    pub fn observe(args: &Args, settings: &Settings, host: &mut Host) -> Result<HardLink> {
        let is_folder = host.stat(&args.path)?.is_some_and(|stat| stat.is_folder());
        let name = args.source().and_then(Path::file_name).filter(|_| is_folder);
        let path = name.map_or_else(|| args.path.clone(), |name| args.path.join(name));
        let source = args.source().map(|source| settings.subject(source, true, host)).transpose()?;
        Ok(HardLink { own: settings.subject(&path, false, host)?, source })
    }

    pub fn claim(&self, args: &Args, settings: &Settings, claims: &mut Claims) {
        let mut wants = args.wants(settings, Kind::File);
        wants.extend(state_from(args.source().map(|source| ("same_as", source.to_string_lossy()))));
        claims.file(&self.own.path, wants);
    }

    pub fn plan(&self, args: &Args, settings: &Settings) -> Result<Plan> {
        let mut plan = Plan::returning(fields! { "dest" => &*self.own.path, "src" => args.source() });
        let refuse = |message| Failure::new(message).with_all(plan.fields.clone());
        let old = self.own.node.as_ref().map(|node| &node.stat);
        let source = match &self.source {
            None if old.is_some_and(|old| state_of(old) == "hard") => &self.own,
            None => return Err(Failure::new("src is required for creating new hardlinks")),
            Some(source) => source,
        };
        let identity = source
            .node
            .as_ref()
            .ok_or_else(|| Failure { lacks: true, ..refuse("src does not exist") })?
            .stat
            .identity();
        if old.is_none_or(|old| old.identity() != identity) {
            match old.map(state_of).filter(|_| !args.force) {
                Some("hard") => return Err(refuse("Cannot link, different hard link exists at destination")),
                Some("file" | "directory") => return Err(refuse("Cannot link, file exists at destination")),
                _ => {}
            }
            let link = FileAction::HardLink { source: source.path.clone() };
            plan.changes.push(FileChange::new(&self.own.path, self.own.node.clone(), link).into());
        }
        plan.changes.extend(settings.adjust(source));
        Ok(plan)
    }
}
