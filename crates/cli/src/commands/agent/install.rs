//! `aplomb agent install`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use aplomb_agent::git::Trust;
use aplomb_api::{Enrolment, NewEnrolments};
use aplomb_engine::ledger::{LedgerOptions, Purpose};
use aplomb_engine::{Event, Observer, Run, Status};
use aplomb_fleet::plan::Plan;
use aplomb_fleet::rollout::arrange;
use aplomb_fleet::upkeep::Machines;
use aplomb_fleet::upkeep::history::UNDO;
use aplomb_project::Environment;
use aplomb_template::{Dict, Error, Result, Text, Value, dict, yaml};
use clap::{Args, Command};
use serde_json::json;

use super::unit::{INSTALLED, Program};
use crate::approving::GlassFlag;
use crate::commands::pull::{SourceFlags, undo_all};
use crate::errand::ErrandFlags;
use crate::exit::{self, Outcome};
use crate::remote::Remote;
use crate::repository::Repository;
use crate::view::page::counted;
use crate::view::tally::{self, DataFlags, errors_json, hosts_json};
use crate::view::{self, Tone};

const STAGES: &str = include_str!("install.yml");
const URL_FILE: &str = "/etc/aplomb/url";
const SIGNERS_FILE: &str = "/etc/aplomb/allowed_signers";
const AUTHORITY_FILE: &str = "/etc/aplomb/server-ca.pem";
/// Long enough for the last wave.
const TOKEN_SECONDS: u64 = 6 * 3600;
const KEYRING_FILE: &str = "/etc/aplomb/keyring";

#[derive(Args)]
pub struct Install {
    /// A host, or a pattern
    pattern: String,
    /// More flags and playbooks for the agent, such as `-- -i inventory.ini site.yml`
    #[arg(last = true, value_name = "AGENT_FLAGS")]
    agent_flags: Vec<String>,
    /// The program to send [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<String>,
    /// Replace the agent's files where they were edited by hand
    #[arg(long)]
    overwrite: bool,
    /// Enrol each host that is not yet enrolled at APLOMB_SERVER. It needs an admin's token
    #[arg(long, alias = "enroll", conflicts_with = "unsigned")]
    enrol: bool,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    flags: ErrandFlags,
    #[command(flatten)]
    output: DataFlags,
    #[command(flatten)]
    glass: GlassFlag,
}

/// What became of each host in one stage or several.
#[derive(Default)]
struct Results {
    changed: RefCell<HashSet<String>>,
    failed: RefCell<BTreeMap<String, Error>>,
}

impl Observer for Results {
    fn notify(&self, event: Event) {
        let Event::Result(report) = event else { return view::WarningsOnly.notify(event) };
        if matches!(report.status, Status::Failed | Status::Unreachable) {
            let said =
                report.result.as_dict().and_then(|result| result.get("stderr")).map(ToString::to_string);
            let said = said.filter(|said| !said.is_empty()).map(Error::invalid);
            let error = said.or(report.error.clone()).unwrap_or_else(|| Error::invalid(report.complaint()));
            self.failed.borrow_mut().insert(report.host.to_string(), error);
        } else if report.changed {
            self.changed.borrow_mut().insert(report.host.to_string());
        }
    }
}

struct Installer<'a> {
    run: &'a Run,
    repository: &'a Repository,
    input: Dict,
    writing: LedgerOptions,
    undoing: LedgerOptions,
    output: DataFlags,
}

impl Install {
    pub fn execute(&self) -> Outcome {
        let mut errand = self.flags.load(&[])?.on(&self.pattern)?;
        let inventory = &errand.project.inventory;
        let hosts: Vec<&str> = errand.hosts.iter().map(|host| inventory.name(*host).as_str()).collect();
        let input = self.input(&hosts, &errand.project.environment)?;
        let waves = arrange(&hosts, &Plan::default(), &errand.repository.rollout, inventory)?;
        // The agent's files belong to no project, so that none of them finds orphans in these.
        let mut writing = errand.ledger("agent install", Purpose::Apply, true)?;
        (writing.run.project, writing.root) = (None, errand.repository.folder().to_owned());
        (writing.overwrite, writing.is_whole_project) = (self.overwrite, false);
        let mut undoing = LedgerOptions { purpose: Purpose::Reach, ..writing.clone() };
        (undoing.run.id, undoing.run.command) = (format!("{}-back", writing.run.id), UNDO.to_owned());
        errand.project.passes = self.glass.passes(&writing, None);
        errand.drive(None, Rc::new(view::WarningsOnly), async |run, repository| {
            Ok(Installer { run, repository, input, writing, undoing, output: self.output }
                .install(&waves)
                .await?)
        })
    }

    fn input(&self, hosts: &[&str], environment: &Environment) -> Result<Dict> {
        let (address, trust) = (self.source.address(environment)?, self.source.trust(environment)?);
        trust.content()?;
        let own = || {
            std::env::current_exe()
                .map_err(|error| Error::invalid(format!("cannot find this program: {error}")))
        };
        let program =
            Program::read(&self.program.as_ref().map_or_else(own, |path| Ok(environment.absolute(path)))?)?;
        let (trust_flag, keys_file) = match trust {
            Trust::Signers(_) => (format!("--allowed-signers={SIGNERS_FILE}"), SIGNERS_FILE),
            Trust::Keyring(_) => (format!("--keyring={KEYRING_FILE}"), KEYRING_FILE),
            Trust::Anyone => ("--unsigned".to_owned(), ""),
        };
        let follows = self.source.checkout.iter().map(|name| format!("--checkout={name}"));
        let common: Vec<String> =
            [format!("--url=@{URL_FILE}"), trust_flag].into_iter().chain(follows).collect();
        let flags_of =
            |host: &str| [&common[..], &[format!("--host-name={host}")], &self.agent_flags].concat();
        check_flags(flags_of("host"))?;
        let units: Dict =
            hosts.iter().map(|host| ((*host).into(), program.unit(&flags_of(host)).into())).collect();
        let url = Text::from(address.whole());
        Ok(dict! {
            "architecture" => program.architecture,
            "program" => program.path.display().to_string(),
            "installed" => INSTALLED,
            "url" => if address.has_credentials() { url.into_secret() } else { url },
            "url_is_secret" => address.has_credentials(),
            "url_file" => URL_FILE,
            "keys_from" => trust.file().map(|path| path.display().to_string()),
            "keys_file" => keys_file,
            "gpg" => if matches!(trust, Trust::Keyring(_)) { "yes" } else { "" },
            "units" => units,
            "server" => self.enrol.then(|| invitations(hosts)).transpose()?.unwrap_or_default(),
        })
    }
}

/// What the hosts need to enrol, with a token for each that has no agent there.
fn invitations(hosts: &[&str]) -> Result<Dict> {
    let remote = Remote::find()?;
    let agents: Vec<aplomb_api::Agent> = remote.get("/agents")?;
    let enrolled: HashSet<&str> =
        agents.iter().filter(|it| it.revoked.is_none()).map(|it| &*it.host).collect();
    let lacking = hosts.iter().filter(|host| !enrolled.contains(*host)).map(ToString::to_string);
    let new = NewEnrolments { hosts: lacking.collect(), unbound: 0, seconds: TOKEN_SECONDS };
    let made: Vec<Enrolment> =
        if new.hosts.is_empty() { Vec::new() } else { remote.post("/enrolments", &new)? };
    let token = |one: Enrolment| Some((one.host?.into(), Text::from(one.token).into_secret().into()));
    let access = remote.0.access();
    let authority = access.authority.as_ref().and_then(|path| std::path::absolute(path).ok());
    Ok(dict! {
        "url" => access.url.clone(),
        "authority_from" => authority.map(|path| path.display().to_string()),
        "authority_file" => AUTHORITY_FILE,
        "tokens" => made.into_iter().filter_map(token).collect::<Dict>(),
    })
}

/// A mistake is found here, and not by an agent that fails to start.
fn check_flags(flags: Vec<String>) -> Result<()> {
    let agent = super::Agent::augment_args(Command::new("agent")).no_binary_name(true).infer_long_args(true);
    agent.args_override_self(true).try_get_matches_from(flags).map(drop).map_err(|error| {
        let said = error.to_string();
        Error::invalid(said.lines().next().unwrap_or_default().trim_start_matches("error: "))
            .context("the agent's flags")
    })
}

impl Installer<'_> {
    async fn install(&self, waves: &[Vec<String>]) -> Result<u8> {
        // Each with whether anything was changed there.
        let mut running: Vec<(String, bool)> = Vec::new();
        let end = |code: u8, running: &[(String, bool)], failed: &[(String, Error)]| {
            let outcome = match code {
                0 => "landed",
                exit::HALTED_AND_RESTORED => "restored",
                exit::HALTED_NOT_RESTORED => "not-restored",
                _ => "refused",
            };
            let hosts = hosts_json(running, |changed| json!({"changed": changed}));
            self.output.json(
                || json!({"format": 1, "outcome": outcome, "hosts": hosts, "failed": errors_json(failed)}),
            );
            code
        };
        let unfit = Vec::from_iter(self.play(&["examine"], &waves.concat(), false).await?.failed.take());
        if tally::failures(&unfit) != 0 {
            self.output.text(|page| _ = page.line(Tone::Bad, "No host was changed."));
            return Ok(end(exit::ERROR, &running, &unfit));
        }
        for (number, wave) in waves.iter().enumerate() {
            let results = self.play(&["place", "start", "enrol"], wave, true).await?;
            let (changed, failed) = (results.changed.take(), results.failed.take());
            let good = wave.iter().filter(|host| !failed.contains_key(*host));
            let good = Vec::from_iter(good.map(|host| (host.clone(), changed.contains(host))));
            self.output.text(|page| {
                page.line(Tone::Heading, format_args!("Wave {} of {}", number + 1, waves.len()));
                tally::write_sentences(page, &good, |changed| {
                    vec![format!(
                        "the agent is {}.",
                        if *changed { "installed and running" } else { "up to date" }
                    )]
                });
            });
            running.extend(good);
            if !failed.is_empty() {
                let (hosts, failed) = (Vec::from_iter(failed.keys().cloned()), Vec::from_iter(failed));
                tally::failures(&failed);
                let code = self.fall_back(&hosts, waves[number + 1..].concat().len()).await?;
                return Ok(end(code, &running, &failed));
            }
        }
        Ok(end(0, &running, &[]))
    }

    /// On sessions of its own, so that each host's lock is free again for the agent once its wave is done.
    async fn play(&self, stages: &[&str], hosts: &[String], is_recorded: bool) -> Result<Rc<Results>> {
        let results = Rc::new(Results::default());
        let write_within = self.writing.write_within.filter(|_| is_recorded);
        let run = self.run.again(LedgerOptions { write_within, ..self.writing.clone() }, results.clone());
        self.execute(&run, stages, hosts).await.map(|()| results)
    }

    async fn execute(&self, run: &Run, stages: &[&str], hosts: &[String]) -> Result<()> {
        let all = yaml::load(STAGES, None, true)?.value;
        let of = |stage: &&str| all.as_dict()?.get(*stage)?.as_list();
        let play = dict! {
            // The comma at the end keeps an address with colons in one piece.
            "hosts" => hosts.join(",") + ",",
            "gather_facts" => false,
            "become" => true,
            "vars" => dict! { "aplomb_agent" => self.input.clone() },
            "tasks" => stages.iter().filter_map(of).flatten().cloned().collect::<Vec<Value>>(),
        };
        run.execute(vec![vec![run.read_play(&play, self.repository.folder())?]]).await
    }

    /// Puts back what the hosts had, and starts that.
    async fn fall_back(&self, hosts: &[String], untouched: usize) -> Result<u8> {
        let undone = async {
            let run = self.run.rehearsal(self.undoing.clone());
            self.execute(&run, &["start"], hosts).await?;
            let account = run.take_account();
            let machines = Machines::of(&run, &account);
            undo_all(&machines, vec![self.writing.run.id.clone()]).await
        };
        let undone = undone.await.inspect_err(view::print_error);
        let spared = undone.iter().flatten().flat_map(|undone| &undone.spared);
        spared
            .clone()
            .for_each(|one| view::print_error(&Error::invalid(format!("{} was not restored", one.what))));
        let failed = Vec::from_iter(self.play(&["start"], hosts, false).await?.failed.take());
        let is_back = tally::failures(&failed) == 0 && undone.is_ok() && spared.count() == 0;
        let how = if is_back {
            "went back to what was there before"
        } else {
            "could not all go back to what was there before"
        };
        let rest = (untouched > 0).then(|| format!(" {} left untouched.", counted(untouched, "host")));
        let (hosts, rest) = (tally::briefly(hosts), rest.unwrap_or_default());
        self.output.text(|page| _ = page.line(Tone::Bad, format_args!("Stopped: {hosts} {how}.{rest}")));
        Ok(if is_back { exit::HALTED_AND_RESTORED } else { exit::HALTED_NOT_RESTORED })
    }
}
