//! Adopting a hand edit of a file that `copy` or `template` writes.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use aplomb_engine::ledger::{Claimed, Draft, NoteKind};
use aplomb_protocol::{DiffSide, Digest};
use aplomb_template::{Error, Result};

use super::patch::{Obstacle, Target, patch};
use super::{Case, secret, staged, unwritable};

pub struct Edit {
    /// The repository's file.
    pub path: PathBuf,
    pub before: DiffSide,
    pub after: DiffSide,
    /// The other hosts and files that the next apply gives the edit.
    pub others: BTreeSet<(String, String)>,
    /// Hosts that were not compared, and may use the file too.
    pub unseen: BTreeSet<String>,
    /// The repository had moved too, and the host has yet to get that.
    pub merged: bool,
    pub is_held: bool,
    /// Why the host's ledger does not know of it.
    pub unrecorded: Option<Error>,
}

/// What the file has to come to, and how.
pub(super) struct Goal<'a> {
    /// The task that writes it.
    pub writer: &'a Claimed,
    /// The text before and after the edit. Absent if the live file replaces the source.
    pub edit: Option<(String, String)>,
    pub expected: Vec<u8>,
    pub merged: bool,
}

impl<'a> Case<'a> {
    /// `writer` is a position among the claims.
    pub(super) async fn adopt_edit(&self, writer: usize) -> Result<Edit> {
        let (writer, later) = (self.claims[writer], &self.claims[writer + 1..]);
        let line_edits: Vec<&str> = later
            .iter()
            .filter(|claimed| claimed.claim.resource != writer.claim.resource)
            .map(|claimed| &*claimed.author.source)
            .collect();
        let merged = self.check_adoptable(writer)?;
        let is_held = self.ledger.opened()?.holds.iter().any(|hold| hold.resource == *self.wish.resource);
        if merged && is_held {
            return Err(Error::invalid(
                "the repository has changed too, and a held file cannot be recorded as merged",
            )
            .with_hint("end the hold with `aplomb release` first"));
        }
        let live = self.fetch().await?;
        let path = self.source_of(writer)?;
        let name = self.options().relative(&path);
        let (source, vaulted) = self.ledger.run.loader().bytes(&path)?;
        if vaulted {
            return Err(secret(&format!("{name} is vaulted")));
        }
        let is_template =
            writer.author.content_from.as_ref().is_some_and(|from| self.account.templates.contains(from));
        let unseen = self.unseen(writer);
        if let Some(host) = unseen.first().filter(|_| is_template) {
            return Err(Error::invalid(format!(
                "{name} cannot be rendered for {host}, which was not compared"
            ))
            .with_hint(format!(
                "`aplomb drift` says why; --limit '!{host}' leaves that host out of the proof"
            )));
        }
        let (goal, drafts) = if is_template || merged || !line_edits.is_empty() {
            let blame = |obstacle| explain(obstacle, &name, merged, &line_edits);
            self.merge(Goal { writer, edit: None, expected: live, merged }, &source, is_template, &blame)?
        } else {
            (Goal { writer, edit: None, expected: live.clone(), merged }, vec![live])
        };

        let mut failure = None;
        for content in drafts {
            let proof = match self
                .prove(&goal, Draft { path: path.clone(), content: content.as_slice().into() })
                .await
            {
                Ok(proof) => proof,
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            replace(&path, &source, &content)?;
            let (before, after) = (DiffSide::of(&source), DiffSide::of(&content));
            let unrecorded = self.record(&goal, &proof).await.err();
            return Ok(Edit {
                path,
                before,
                after,
                others: proof.others,
                unseen,
                merged,
                is_held,
                unrecorded,
            });
        }
        let failure = failure.unwrap_or_else(|| Error::invalid("there is no way to write the edit"));
        Err(line_edits.first().into_iter().fold(failure, |error, task| error.with_hint(later_task(task))))
    }

    /// Says whether the repository has moved too.
    fn check_adoptable(&self, writer: &Claimed) -> Result<bool> {
        let (wanted, task) = (&self.surveyed.wanted, &writer.author.source);
        if self.wish.role.is_some() {
            return Err(Error::invalid(format!("--role is for unmanaged files, and {task} writes this one")));
        }
        let is_asked =
            |name: &&str| self.claims.iter().any(|claimed| claimed.claim.wants.contains_key(*name));
        for name in ["mode", "owner", "group"].into_iter().filter(is_asked) {
            if let Some((live, wanted)) =
                self.live.get(name).zip(wanted.get(name)).filter(|(live, wanted)| live != wanted)
            {
                return Err(Error::invalid(format!(
                    "its {name} is {live} where the repository wants {wanted}, and only content is adopted"
                ))
                .with_hint(format!("set `{name}` in {task} first, or put it back on the host")));
            }
        }
        let applied = self.surveyed.record.as_ref().and_then(|record| record.state.get("content"));
        match () {
            () if self.live.get("content") == wanted.get("content") => {
                Err(Error::invalid("it is already as the repository wants it"))
            }
            () if applied.is_some() && applied == self.live.get("content") => {
                Err(Error::invalid("it was not edited on the host: it is as the last run left it")
                    .with_hint("`aplomb apply` brings it up to date"))
            }
            () if writer.author.recipe.is_some() => Err(Error::invalid(format!(
                "{task} makes it from the clock or from chance, so no edit can be proved"
            ))),
            () => Ok(applied.is_some_and(|applied| Some(applied) != wanted.get("content"))),
        }
    }

    /// The repository's file, without links.
    fn source_of(&self, writer: &Claimed) -> Result<PathBuf> {
        let (root, task) = (&self.options().root, &writer.author.source);
        let Some(from) = &writer.author.content_from else {
            return Err(Error::invalid(format!(
                "its content is in the task, or comes from no file of the repository ({task})"
            ))
            .with_hint("change the task yourself, or give it a `src` in the repository"));
        };
        let path = match from.ends_with('/') {
            true => in_tree(&root.join(from), writer),
            false => Some(root.join(from)),
        };
        let path = path.and_then(|path| path.canonicalize().ok());
        let inside = path
            .zip(root.canonicalize().ok())
            .and_then(|(path, real)| Some(root.join(path.strip_prefix(real).ok()?)));
        inside.ok_or_else(|| Error::invalid(format!("its source, {from}, is no file inside the repository")))
    }

    /// The hosts for which it is not known whether the writer's source is used, or what comes of it.
    fn unseen(&self, writer: &Claimed) -> BTreeSet<String> {
        let hides = |note: &&aplomb_engine::ledger::Note| match note.kind {
            NoteKind::Unreachable(_) => true,
            NoteKind::Depends(_) | NoteKind::Failed(_) => note.author.source == writer.author.source,
            _ => false,
        };
        self.account.notes.iter().filter(hides).map(|note| note.owner.host.clone()).collect()
    }

    /// Gives the goal, and the texts for the source that may reach it. `goal` expects the live file so far.
    fn merge(
        &self,
        goal: Goal<'a>,
        source: &[u8],
        is_template: bool,
        blame: &dyn Fn(Obstacle) -> Error,
    ) -> Result<(Goal<'a>, Vec<Vec<u8>>)> {
        let not_text = || {
            Error::invalid(format!("only UTF-8 text of up to {} bytes can be merged", DiffSide::MAX_BYTES))
        };
        let versions = self.surveyed.versions.clone().unwrap_or_default();
        let text =
            |side: Option<DiffSide>| if let Some(DiffSide::Text(text)) = side { Some(text) } else { None };
        let rendered =
            goal.writer.claim.wants.get("content").and_then(|digest| self.account.renderings.get(digest));
        let wanted =
            text(versions.wanted).or_else(|| text(Some(DiffSide::of(rendered?)))).ok_or_else(not_text)?;
        let live = text(Some(DiffSide::of(&goal.expected))).ok_or_else(not_text)?;
        let source = std::str::from_utf8(source).map_err(|_| not_text())?;
        let lost = || {
            Error::invalid(
                "the repository has changed too, and the host no longer has the version that was applied",
            )
        };
        let base = if goal.merged { text(versions.applied).ok_or_else(lost)? } else { wanted.clone() };
        let expected = if goal.merged {
            patch(&base, &live, &wanted, Target::Plain).map_err(blame)?
        } else {
            live.clone()
        };
        let targets: &[Target] = match is_template {
            // Inside `raw`, or with other delimiters, nothing must be escaped.
            true => &[Target::Template { escape: true }, Target::Template { escape: false }],
            false => &[Target::Plain],
        };
        let drafts =
            targets.iter().map(|target| patch(&wanted, &expected, source, *target).map(String::into_bytes));
        let mut drafts = drafts.collect::<std::result::Result<Vec<_>, _>>().map_err(blame)?;
        drafts.dedup();
        Ok((Goal { edit: Some((wanted, expected.clone())), expected: expected.into_bytes(), ..goal }, drafts))
    }
}

/// The file of a copied folder that became the claim's resource.
fn in_tree(folder: &Path, writer: &Claimed) -> Option<PathBuf> {
    let parts: Vec<Component> = Path::new(&writer.claim.resource.name).components().collect();
    let tails = (0..parts.len()).map(|start| &parts[start..]);
    let tails = tails.filter(|tail| tail.iter().all(|part| matches!(part, Component::Normal(_))));
    tails.map(|tail| folder.join(tail.iter().collect::<PathBuf>())).find(|path| {
        let digest = std::fs::File::open(path).and_then(Digest::of_reader);
        digest.is_ok_and(|digest| writer.claim.wants.get("content") == Some(&digest.to_string()))
    })
}

fn later_task(task: &str) -> String {
    format!("a later task edits the file too ({task}); change that task, or the source, yourself")
}

fn explain(
    Obstacle { line, text, made_by }: Obstacle,
    source: &str,
    merged: bool,
    line_edits: &[&str],
) -> Error {
    let touches = format!("the edit touches line {line}, `{text}`,");
    match (made_by, line_edits) {
        (Some((number, maker)), _) => {
            Error::invalid(format!("{touches} which comes from a variable: {source}:{number} is `{maker}`"))
                .with_hint(
                    "change the variable instead; `aplomb explain HOST VARIABLE` shows where it is set",
                )
        }
        _ if merged => Error::invalid(format!("{touches} where the repository has changed too"))
            .with_hint("`aplomb drift` shows both changes; merge them yourself"),
        (_, [task, ..]) => {
            Error::invalid(format!("{touches} which {source} does not have")).with_hint(later_task(task))
        }
        _ => {
            Error::invalid(format!("{touches} which comes from a variable, a loop or an include of {source}"))
        }
    }
}

fn replace(path: &Path, old: &[u8], new: &[u8]) -> Result<()> {
    if std::fs::read(path).is_ok_and(|now| now != old) {
        return Err(Error::invalid(format!("{} changed meanwhile", path.display())));
    }
    let file = path.metadata().and_then(|old| staged(path, new, old.permissions().mode()));
    file.and_then(|file| file.persist(path).map(drop).map_err(|error| error.error))
        .map_err(|error| unwritable(path, &error))
}
