//! `aplomb recover drill`.

use std::collections::HashMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use aplomb_fleet::Verdict;
use aplomb_project::Guard;
use aplomb_protocol::guard::{self, Observation, Restored, Seen};
use aplomb_pytext::parse_duration;
use aplomb_stacks::Estate;
use aplomb_stacks::backup::{self, Holdings, Precious, Proof};
use aplomb_template::{Error, Text};
use clap::Args;

use super::lines::{Line, Sheet};
use super::{Answer, CommonFlags, has_paths, varied};
use crate::errand::plays_to_reach;
use crate::exit::{self, Outcome};
use crate::view;
use crate::view::page::counted;

#[derive(Args)]
pub struct Drill {
    /// Where each machine makes its private folder [default: its TMPDIR, or /var/tmp]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<String>,
    /// How long each restore may take
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    within: Duration,
    #[command(flatten)]
    pub(super) common: CommonFlags,
}

impl Drill {
    pub fn run(&self) -> Outcome {
        if self.scratch.as_ref().is_some_and(|folder| !folder.starts_with('/')) {
            return Err(Error::invalid("--scratch takes an absolute path, since hosts use it too").into());
        }
        let (mut errand, estate, vault_passwords) = self.common.load()?;
        let given = self.scratch.as_ref().or(errand.project.environment.vars.get("TMPDIR"));
        let parent = given.map_or(guard::Drill::USUAL_SCRATCH, String::as_str).to_owned();
        let cannot =
            |verb: &str, error| Error::invalid(format!("cannot {verb} a folder in {parent}: {error}"));
        let mut builder = tempfile::Builder::new();
        builder.prefix("aplomb-drill-").permissions(Permissions::from_mode(0o700));
        let scratch = builder.tempdir_in(&parent).map_err(|error| cannot("make", error))?;

        let Holdings { mut files, gaps } = Holdings::unlisted(&estate, &Vec::from_iter(&estate.instances));
        let keys = Holdings::keys(&estate, &vault_passwords).files;
        backup::add_unlisted(&estate, &mut errand.repository.guards);
        let (declared, for_keys) = self.guards(&errand.repository.guards, &keys, scratch.path());
        let started = Instant::now();
        let (answers, of_keys) =
            errand.drive(None, Rc::new(view::WarningsOnly), async |run, repository| {
                run.learn_plays(&plays_to_reach(run, repository, None)?)?;
                Ok((Answer::all(run, &declared).await?, Answer::all(run, &for_keys).await?))
            })?;

        let mut lines: Vec<Line> = answers.iter().flat_map(|answer| lines_of(&estate, answer)).collect();
        if !declared.iter().any(backup::is_of_controller) {
            lines.extend(files.iter().map(|file| without_backup(&estate, file)));
        }
        files.extend(keys);
        let proofs = backup::prove(&estate, &files, &copies(answers.iter().chain(&of_keys)));
        lines.extend(
            proofs.into_iter().map(|proof| of_proof(&estate, proof)).chain(gaps.iter().map(Line::of_gap)),
        );
        let took = started.elapsed();
        scratch.close().map_err(|error| cannot("remove", error))?;

        let mut sheet = sheet(lines, &answers, took);
        sheet.print(self.common.output);
        Ok(exit::of_verdict(sheet.verdict()))
    }

    /// The backup guards as drills, and those of the controller again for the keys, which they need not hold.
    fn guards(&self, all: &[Guard], keys: &[Precious], own_scratch: &Path) -> (Vec<Guard>, Vec<Guard>) {
        let as_drill = |guard: &Guard| {
            let is_kept = guard.hosts.is_none();
            let scratch =
                if is_kept { Some(own_scratch.to_string_lossy().into_owned()) } else { self.scratch.clone() };
            let guard = varied(guard, |restic| restic.drill = Some(guard::Drill { scratch, is_kept }));
            Guard { timeout: self.within, ..guard }
        };
        let drills: Vec<Guard> =
            all.iter().filter(|it| backup::restic_of(it).is_some()).map(as_drill).collect();
        let paths: Vec<Text> = keys.iter().map(|key| key.path.to_string_lossy().as_ref().into()).collect();
        let own = drills.iter().filter(|guard| backup::is_of_controller(guard));
        let for_keys = own.map(|guard| varied(guard, |restic| restic.paths.clone_from(&paths)));
        let for_keys = for_keys.filter(has_paths).collect();
        (drills, for_keys)
    }
}

fn restored(observation: &Observation) -> Option<&Restored> {
    if let Seen::Saved(saved) = &observation.seen { saved.restored.as_ref() } else { None }
}

/// Where the controller's own files came back. No host has a say in this.
fn copies<'a>(answers: impl Iterator<Item = &'a Answer>) -> HashMap<PathBuf, PathBuf> {
    let own = answers.filter(|answer| answer.reading.host.is_none()).flat_map(|answer| &answer.paths);
    own.filter_map(|it| Some((PathBuf::from(&it.target), PathBuf::from(&restored(it)?.place)))).collect()
}

fn lines_of(estate: &Estate, answer: &Answer) -> Vec<Line> {
    let host = answer.reading.host.as_deref();
    let line = |observation: &Observation| {
        let path = &observation.target;
        let name = if host.is_some() { path.clone() } else { backup::name(estate, path.as_ref()) };
        let mut line = Line::of_path(host, &name, &observation.seen);
        line.detail.extend(restored(observation).map(|restored| format!("\n{}", describe(restored))));
        line
    };
    answer.paths.iter().map(line).chain(answer.fault()).collect()
}

fn describe(Restored { files, bytes, matching, changed, left_out, .. }: &Restored) -> String {
    let mut text = format!("Restored {}, {}", counted(*files as usize, "file"), size(*bytes));
    match (*matching, *changed) {
        (0, 0) => text += "; they are another machine's, and were not compared.",
        (_, 0) => text += ": the same as the live data.",
        _ => text += &format!(": {matching} the same as the live data, {changed} changed or removed since."),
    }
    text.extend(
        (*left_out > 0)
            .then(|| format!(" The backup leaves out {}.", counted(*left_out as usize, "live file"))),
    );
    text
}

fn size(bytes: u64) -> String {
    let unit = [(1u64 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|(size, _)| bytes >= *size);
    unit.map_or_else(
        || counted(bytes as usize, "byte"),
        |(size, unit)| format!("{:.1} {unit}", bytes as f64 / size as f64),
    )
}

fn without_backup(estate: &Estate, Precious { path, role, note }: &Precious) -> Line {
    let detail = format!("{note} Git does not hold it, and no backup is declared.");
    Line::new(None, &backup::name(estate, path), role.as_str(), Verdict::Drift, &detail)
}

fn of_proof(estate: &Estate, Proof { path, role, outcome }: Proof) -> Line {
    let (verdict, detail) = match outcome {
        Ok(sentence) => (Verdict::Agrees, sentence),
        Err(error) => (Verdict::Drift, format!("Of no use: {}.", error.message().trim_end_matches('.'))),
    };
    Line::new(None, &backup::name(estate, &path), role.as_str(), verdict, &detail)
}

fn sheet(mut lines: Vec<Line>, answers: &[Answer], took: Duration) -> Sheet {
    let (mut files, mut bytes) = (0u64, 0u64);
    for answer in answers {
        // A path within another would count twice.
        let all: HashMap<&Path, &Restored> =
            answer.paths.iter().filter_map(|it| Some((Path::new(&it.target), restored(it)?))).collect();
        for (_, it) in
            all.iter().filter(|(path, _)| !path.ancestors().skip(1).any(|above| all.contains_key(above)))
        {
            (files, bytes) = (files.saturating_add(it.files), bytes.saturating_add(it.bytes));
        }
    }
    if files == 0 {
        let why = if answers.is_empty() {
            " No `restic` guard of aplomb.yml has a machine in this run."
        } else {
            ""
        };
        lines.push(Line::new(
            None,
            "The drill",
            "nothing-restored",
            Verdict::Drift,
            &format!("It restored nothing.{why}"),
        ));
    }
    let mut hosts: Vec<String> = answers.iter().filter_map(|answer| answer.reading.host.clone()).collect();
    hosts.sort();
    hosts.dedup();
    let seconds = took.as_secs_f64();
    Sheet {
        lines,
        hosts,
        words: ["pass", "unknown", "fail"],
        heading: |host| host.unwrap_or("The controller").to_owned(),
        notes: vec![format!(
            "Restored and checked {}, {}, in {seconds:.1} s.",
            counted(files as usize, "file"),
            size(bytes)
        )],
        figures: vec![("files", files.into()), ("bytes", bytes.into()), ("seconds", seconds.into())],
    }
}
