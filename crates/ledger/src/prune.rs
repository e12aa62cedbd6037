//! Removes what runs created and nobody has edited.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use aplomb_modules::change::account::{AccountAction, AccountChange};
use aplomb_modules::change::file::{Content, FileAction, FileChange};
use aplomb_modules::change::package::{Options, PackageAction, PackageChange, Step, Target};
use aplomb_modules::change::package_dnf::Dnf;
use aplomb_modules::files::Node;
use aplomb_modules::files::passage::Whereabouts;
use aplomb_modules::host::snapshot::state_from;
use aplomb_modules::{Change, Host};
use aplomb_protocol::ledger::Handled;
use aplomb_protocol::{Resource, ResourceKind, State};

use crate::actor::Actor;
use crate::book::{Page, has};
use crate::commit::foresee;
use crate::edited::Standing;
use crate::intent::is_system_unit;
use crate::own_run::{OwnRun, Remedy, unit_changes};
use crate::{Ledger, Result, why};

const EDITED: &str = "it was edited on the host";
const PACKAGE_LOCK_SECONDS: u32 = 60;

impl Ledger {
    /// A resource is listed once for each of its tenures.
    pub(crate) fn prune(
        &mut self,
        resources: &[Resource],
        dry_run: bool,
        host: &mut Host,
    ) -> Result<Vec<Handled>> {
        let mut listed = BTreeMap::<&Resource, usize>::new();
        resources.iter().for_each(|resource| *listed.entry(resource).or_default() += 1);
        let mut order: Vec<_> =
            listed.iter().map(|(resource, count)| (*resource, self.prunable(resource, *count))).collect();
        order.sort_by_key(|(resource, _)| (rank(resource.kind), Reverse(Path::new(&resource.name))));
        let mut going: HashSet<&Resource> =
            order.iter().filter(|(_, page)| page.is_ok()).map(|(resource, _)| *resource).collect();
        foresee(resources.iter(), host);

        let mut run = OwnRun::new(dry_run);
        for (resource, checked) in order {
            if resource.kind != ResourceKind::Unit && resource.kind != ResourceKind::File {
                run.reload(host);
            }
            let result = checked.and_then(|()| self.prune_one(resource, &going, &mut run, host));
            if result.is_err() {
                going.remove(resource);
            }
            run.report(resource, result);
        }
        run.reload(host);
        if !dry_run {
            self.finish(true, host)?;
        }
        Ok(run.handled)
    }

    /// As far as the record alone tells.
    fn prunable(&self, resource: &Resource, times_listed: usize) -> Result<()> {
        let record = &self.book.pages.get(resource).ok_or("it has no record")?.record;
        if self.run.project.is_none() {
            return Err("a project without a name cannot prune".to_owned());
        }
        if let Some(other) = record.tenures.iter().find(|tenure| tenure.owner.project != self.run.project) {
            return Err(match &other.owner.project {
                Some(project) => format!("the project `{project}` owns it"),
                None => "a project without a name owns it".to_owned(),
            });
        }
        if record.tenures.len() > times_listed {
            return Err("another playbook or host still owns it".to_owned());
        }
        if record.created { Ok(()) } else { Err("no run created it".to_owned()) }
    }

    fn prune_one(
        &mut self,
        resource: &Resource,
        going: &HashSet<&Resource>,
        run: &mut OwnRun,
        host: &mut Host,
    ) -> Result<&'static str> {
        let page = self.book.pages.get(resource).ok_or("it has no record")?;
        let live = host.snapshot(resource).map_err(why)?;
        let (changes, done) = match resource.kind {
            _ if live.is_absent() => (Vec::new(), "already gone"),
            ResourceKind::File => (vec![self.file_removal(page, &live, going, run, host)?], "removed"),
            ResourceKind::Line => (vec![self.line_removal(page, host)?], "removed"),
            ResourceKind::Unit => (unit_retirement(page, &live)?, "turned off"),
            ResourceKind::Package => (vec![package_removal(resource, &live, going, host)?], "removed"),
            ResourceKind::User | ResourceKind::Group => (vec![account_removal(resource, host)?], "removed"),
            ResourceKind::Setting => {
                return Err("only a task with `state: absent` removes a setting".to_owned());
            }
            ResourceKind::Checkout | ResourceKind::Pip => {
                return Err("only a task can remove it, and `aplomb forget` drops its record".into());
            }
        };
        let remedy = Remedy {
            changes,
            writer: page.writer,
            afterwards: vec![(resource.clone(), None)],
            ..Remedy::default()
        };
        self.carry_out(remedy, run, host)?;
        if resource.kind == ResourceKind::File {
            run.removed.insert(PathBuf::from(&resource.name));
        }
        Ok(done)
    }

    fn file_removal(
        &self,
        page: &Page,
        live: &State,
        going: &HashSet<&Resource>,
        run: &OwnRun,
        host: &mut Host,
    ) -> Result<Change> {
        let (resource, recorded) = (&page.record.resource, &page.record.state);
        let path = Path::new(&resource.name);
        let is_moved = ["type", "target"].iter().any(|name| recorded.get(*name) != live.get(*name))
            || host.file_resource(path).map_err(why)? != *resource;
        // Of a file that was only touched, nothing but the size is known.
        let has_unknown_data = page.content().is_none()
            && has(live, "type", "file")
            && path.metadata().is_ok_and(|found| found.len() > 0);
        if is_moved || has_unknown_data || self.standing(page, host)? == Standing::Edited {
            return Err(EDITED.to_owned());
        }
        if let Some(line) = self.book.lines_of(resource).find(|line| !going.contains(&line.record.resource)) {
            return Err(format!("it still holds {}", line.record.resource));
        }
        if has(live, "type", "directory") {
            run.require_empty(path, host)?;
        }
        Ok(FileChange::new(path, host.lstat(path).map_err(why)?.map(Node::from), FileAction::Remove).into())
    }

    fn line_removal(&self, page: &Page, host: &mut Host) -> Result<Change> {
        let line = &page.record.resource;
        let path = PathBuf::from(line.path().unwrap_or_default());
        let tenure = page.record.tenures.last().ok_or("it has no record")?;
        Actor::of(page.writer, host).act(|| {
            let range = match self.whereabouts(line, tenure, host)? {
                Whereabouts::Lines(range) => range,
                Whereabouts::Gone => return Err(EDITED.to_owned()),
                Whereabouts::Untraceable => return Err("its text is not known".to_owned()),
            };
            let bytes = match page.writer {
                None => host.read_pinned(&path).map_err(why)?,
                Some(_) => host.read(&path).map_err(why)?,
            };
            let lines = bytes.split_inclusive(|byte| *byte == b'\n').enumerate();
            let rest =
                lines.filter(|(at, _)| !range.contains(at)).flat_map(|(_, line)| line).copied().collect();
            Ok(FileChange::new(&path, host.lstat(&path).map_err(why)?.map(Node::from), Content::Bytes(rest))
                .into())
        })
    }
}

/// A unit needs its files to stop, and a folder's entries may belong to a package or a user.
fn rank(kind: ResourceKind) -> u8 {
    match kind {
        ResourceKind::Unit | ResourceKind::Setting => 0,
        ResourceKind::Line => 1,
        ResourceKind::File => 2,
        ResourceKind::Package | ResourceKind::Checkout | ResourceKind::Pip => 3,
        ResourceKind::User => 4,
        ResourceKind::Group => 5,
    }
}

fn unit_retirement(page: &Page, live: &State) -> Result<Vec<Change>> {
    if !is_system_unit(&page.record.resource) {
        return Err("only systemd's system units are pruned".to_owned());
    }
    let mut off = state_from([("state", "stopped"), ("enabled", "false")]);
    off.retain(|property, _| page.turned_on.contains(property));
    Ok(unit_changes(&page.record.resource, live, &off, true))
}

fn package_removal(
    package: &Resource,
    live: &State,
    going: &HashSet<&Resource>,
    host: &mut Host,
) -> Result<Change> {
    let step = Step { name: package.name.clone(), old: live.get("version").cloned(), new: Target::Absent };
    let dnf =
        host.as_rpm_name(&package.name).map(|name| Dnf { specs: vec![name.to_owned()], ..Dnf::default() });
    let options = Options { lock_timeout: PACKAGE_LOCK_SECONDS, dnf, ..Options::default() };
    let change = PackageChange { action: PackageAction::Remove, steps: vec![step], options };
    let mut others = Vec::new();
    for step in host.simulate(&change).map_err(why)?.steps {
        let other = Resource::new(ResourceKind::Package, host.short_package_name(&step.name).map_err(why)?);
        others.extend((!going.contains(&other)).then_some(other.name));
    }
    if others.is_empty() { Ok(change.into()) } else { Err(format!("{} would go with it", others.join(", "))) }
}

/// The home stays.
fn account_removal(account: &Resource, host: &mut Host) -> Result<Change> {
    let name = account.name.clone();
    let action = match account.kind {
        ResourceKind::User => host.user(&name).map(|before| AccountAction::RemoveUser {
            before,
            force: false,
            remove_files: false,
        }),
        _ => host.group(&name).map(|before| AccountAction::RemoveGroup { before, force: false }),
    };
    Ok(AccountChange { name, local: false, action: action.ok_or("it cannot be looked up")? }.into())
}
