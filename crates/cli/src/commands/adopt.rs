//! `aplomb adopt`.

use std::rc::Rc;

use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_fleet::adopt::{self, Adopted, Edit, Stray, Wish};
use aplomb_protocol::{Diff, Resource};
use aplomb_template::Error;
use clap::Args;
use serde_json::{Value, json};

use crate::errand::{self, ErrandFlags};
use crate::exit::Outcome;
use crate::view::tally::{self, DataFlags};
use crate::view::{self, Page, Tone};

#[derive(Args)]
pub struct Adopt {
    /// The host that has the file
    host: String,
    /// The file, such as /etc/motd
    resource: String,
    /// Playbooks that write it [default: those of aplomb.yml, or site.yml]
    #[arg(value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Put an unmanaged file in this role's files/, not in that beside the playbook
    #[arg(long, value_name = "NAME")]
    role: Option<String>,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
}

impl Adopt {
    pub fn execute(self) -> Outcome {
        let resource = errand::resource(&self.resource)?;
        let errand = self.flags.load(&self.playbooks)?.on(&self.host)?;
        // Without them a managed file would pass for an unmanaged one.
        errand.repository.require_playbooks()?;
        let ([host], Some(pattern)) = (&errand.hosts[..], errand.pattern()) else {
            let error = Error::invalid(format!("`{}` matches {} hosts", self.host, errand.hosts.len()));
            return Err(error.with_hint("name the one that has the version to keep").into());
        };
        let (host, name) = (*host, errand.project.inventory.name(*host).to_string());
        let recording = errand.ledger("adopt", Purpose::Compare, true)?;
        let reading = LedgerOptions { write_within: None, keeps_renderings: true, ..recording.clone() };
        let adopted = errand.drive(Some(reading), Rc::new(view::WarningsOnly), async |run, repository| {
            let mut playbooks = repository.read(run)?;
            playbooks.push(vec![errand::bare_play(run, repository, &pattern)?]);
            run.execute(playbooks).await?;
            let wish = Wish {
                host,
                resource: &resource,
                role: self.role.as_deref(),
                playbooks: &repository.playbooks,
                recording,
            };
            let adopted = adopt::adopt(run, &run.take_account(), &wish).await;
            Ok(adopted
                .map_err(|error| error.context(format_args!("cannot adopt {} from {name}", resource.name)))?)
        })?;
        self.output.json(|| adopted_json(&name, &resource, &adopted));
        self.output.text(|page| match &adopted {
            Adopted::Edit(edit) => write_edit(page, &name, &resource, edit),
            Adopted::Stray(stray) => write_stray(page, &name, &resource, stray),
        });
        match adopted {
            Adopted::Edit(Edit { unrecorded: Some(error), .. }) => Err(error
                .context(format_args!("the repository has the edit, but the ledger of {name} was not told"))
                .into()),
            _ => Ok(0),
        }
    }
}

fn adopted_json(host: &str, resource: &Resource, adopted: &Adopted) -> Value {
    let mut object = json!({"format": 1, "host": host, "resource": resource.to_string()});
    match adopted {
        Adopted::Edit(Edit { path, others, unseen, merged, is_held, .. }) => {
            let others: Value =
                others.iter().map(|(host, file)| json!({"host": host, "file": file})).collect();
            object["path"] = json!(view::relative(path));
            object["edit"] =
                json!({"merged": merged, "held": is_held, "others": others, "not_compared": unseen});
        }
        Adopted::Stray(Stray { path, task, tasks_file, is_private }) => {
            let tasks_file = tasks_file.as_deref().map(view::relative);
            object["path"] = json!(view::relative(path));
            object["new"] = json!({"task": task, "tasks_file": tasks_file, "private": is_private});
        }
    }
    object
}

fn write_edit(page: &mut Page, host: &str, resource: &Resource, edit: &Edit) {
    let path = view::relative(&edit.path).into_owned();
    page.line(Tone::Good, format_args!("{path} now has the edit of {} on {host}.", resource.name));
    let lines = view::diff::of_file(&Diff { path, before: edit.before.clone(), after: edit.after.clone() });
    lines.unwrap_or_default().iter().for_each(|(tone, line)| _ = page.indent(2).line(*tone, line));
    if edit.merged {
        page.line(
            Tone::Plain,
            format_args!("The repository had changed too; the next apply brings that to {host}."),
        );
    }
    for (hosts, file) in tally::merged(edit.others.iter().map(|(host, file)| (host, file))) {
        page.line(
            Tone::Changed,
            format_args!("It is also the source of {file} on {hosts}, where the next apply makes this edit."),
        );
    }
    if edit.is_held {
        page.line(Tone::Plain, "It is still held; `aplomb release` ends that once the edit is committed.");
    }
    if !edit.unseen.is_empty() {
        page.line(
            Tone::Warning,
            format_args!("Not compared, and may use it too: {}.", tally::briefly(&edit.unseen)),
        );
    }
}

fn write_stray(page: &mut Page, host: &str, resource: &Resource, stray: &Stray) {
    page.line(
        Tone::Good,
        format_args!("Copied {} from {host} to {}.", resource.name, view::relative(&stray.path)),
    );
    if stray.is_private {
        page.line(
            Tone::Warning,
            "Not every user of the host may read it: look for secrets before you commit it.",
        );
    }
    let place =
        stray.tasks_file.as_ref().map(|file| format!(" to {}", view::relative(file))).unwrap_or_default();
    page.line(Tone::Plain, format_args!("Add this task{place}:")).end().block(0, Tone::Plain, &stray.task);
}
