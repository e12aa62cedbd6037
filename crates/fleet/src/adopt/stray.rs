//! Adopting a file that no task writes.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use aplomb_template::{Error, Result};

use super::{Case, staged, unwritable};
use crate::starter::quoted;
use crate::upkeep::records::project_name;

pub struct Stray {
    pub path: PathBuf,
    /// The task that would put it where it is, as YAML.
    pub task: String,
    /// Where that task belongs.
    pub tasks_file: Option<PathBuf>,
    /// Other users of the host cannot read it.
    pub is_private: bool,
}

impl Case<'_> {
    pub(super) async fn adopt_stray(&self) -> Result<Stray> {
        self.check_unowned()?;
        let dest = &self.wish.resource.name;
        let name = Path::new(dest).file_name().ok_or_else(|| Error::invalid("it has no name"))?;
        let playbook = self.wish.playbooks.first();
        let beside = playbook.and_then(|playbook| playbook.parent()).unwrap_or(&self.options().root);
        let role = self.wish.role.map(|role| self.role_folder(beside, role)).transpose()?;
        let path = role.as_deref().unwrap_or(beside).join("files").join(name);

        let content = self.fetch().await?;
        let mode = self.live.get("mode").and_then(|mode| u32::from_str_radix(mode, 8).ok()).unwrap_or(0o600);
        let written = staged(&path, &content, mode | 0o600);
        match written.and_then(|file| file.persist_noclobber(&path).map_err(|error| error.error)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::invalid(format!("{} exists already", self.options().relative(&path)))
                    .with_hint("move it away, or choose another place with --role"));
            }
            written => written.map_err(|error| unwritable(&path, &error))?,
        };
        let mut task = format!("- name: {}\n  ansible.builtin.copy:\n", quoted(&format!("Install {dest}")));
        let (name, mode_text) = (name.to_string_lossy(), format!("{:04o}", mode & 0o7777));
        let owners =
            ["owner", "group"].into_iter().filter_map(|key| Some((key, self.live.get(key)?.as_str())));
        for (key, value) in
            [("src", &*name), ("dest", dest)].into_iter().chain(owners).chain([("mode", &*mode_text)])
        {
            task += &format!("    {key}: {}\n", quoted(value));
        }
        let tasks_file = role.map(|role| role.join("tasks/main.yml")).or(playbook.cloned());
        Ok(Stray { path, task, tasks_file, is_private: mode & 0o004 == 0 })
    }

    /// A task that only sets the file's mode or owner does not stand in the way.
    fn check_unowned(&self) -> Result<()> {
        if let Some(claimed) =
            self.claims.iter().find(|claimed| claimed.claim.resource != *self.wish.resource)
        {
            return Err(Error::invalid(format!(
                "the repository manages only lines of it ({})",
                claimed.author.source
            ))
            .with_hint("change that task, or add one for the new lines"));
        }
        let tenures = self.surveyed.record.iter().flat_map(|record| &record.tenures);
        let mut stakes =
            tenures.flat_map(|tenure| tenure.stakes.iter().map(move |stake| (&tenure.owner, stake)));
        let Some((owner, stake)) = stakes.find(|(_, stake)| stake.wants.contains_key("content")) else {
            return Ok(());
        };
        let (source, project) = (&stake.author.source, project_name(&owner.project));
        Err(Error::invalid(format!(
            "it was written by {source} of {project}, and no task wrote it in this comparison"
        ))
        .with_hint("`aplomb drift` says why; after `aplomb forget` it can be adopted as a new file"))
    }

    fn role_folder(&self, beside: &Path, role: &str) -> Result<PathBuf> {
        let roles_path = self.ledger.run.options().settings.roles_path.iter().cloned();
        let folders: Vec<PathBuf> = [beside.join("roles")].into_iter().chain(roles_path).collect();
        let entries = folders.iter().filter(|folder| folder.starts_with(&self.options().root));
        let entries = entries.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let roles: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        let names = roles.iter().filter_map(|path| path.file_name()?.to_str());
        let found = roles.iter().find(|path| path.file_name().is_some_and(|name| name == role)).cloned();
        found.ok_or_else(|| {
            Error::invalid(format!("the repository has no role `{role}`")).suggesting(role, names)
        })
    }
}
