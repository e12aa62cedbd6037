//! `aplomb react`.

mod notices;
mod plays;
mod runner;
mod surveys;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use aplomb_protocol::Digest;
use aplomb_rules::{Limits, Rulebook, Variables};
use aplomb_template::{Dict, Error, Result};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args};

use self::notices::Notices;
use self::runner::{Base, Threads};
use crate::exit::Outcome;
use crate::flags::{ConnectionFlags, DryRunFlags, ProjectFlags};
use crate::setup::{self, Project};
use crate::signals;
use crate::view::{self, OutputFlags};

#[derive(Args)]
#[command(
    group = ArgGroup::new("book").required(true).args(["path", "rulebook"]),
    // As in ansible-rulebook, `-e` is the rulebook's.
    mut_arg("extra_vars", |flag| flag.short(None).help("Variables for playbooks, as key=value, YAML or JSON, or @FILE")),
)]
pub struct React {
    /// The rulebook to run
    #[arg(value_name = "RULEBOOK")]
    path: Option<String>,
    /// The same, as ansible-rulebook takes it
    #[arg(short, long, value_name = "FILE")]
    rulebook: Option<String>,
    /// A YAML or JSON file of variables for the rulebook
    #[arg(short = 'e', long, value_name = "FILE")]
    vars: Vec<String>,
    /// Environment variables for the rulebook, separated by commas
    #[arg(short = 'E', long, value_name = "NAMES", value_delimiter = ',')]
    env_vars: Vec<String>,
    /// Show every event as it comes
    #[arg(long)]
    print_events: bool,
    /// List how this rulebook's actions have ended, and run nothing
    #[arg(long)]
    outcomes: bool,
    /// Read the rulebook, and run nothing
    #[arg(long, conflicts_with = "outcomes")]
    syntax_check: bool,
    /// Where acknowledged events and outcomes are kept [default: under ~/.local/state/aplomb-controller]
    #[arg(long, value_name = "FOLDER")]
    spool: Option<String>,
    /// For the rulesets that name none
    #[arg(long, value_name = "STRATEGY", value_parser = ["sequential", "parallel"], default_value = "sequential")]
    execution_strategy: String,
    /// How many actions of a parallel ruleset run at once
    #[arg(short, long, value_name = "COUNT", default_value_t = 25, value_parser = at_least_one())]
    max_concurrent_actions: usize,
    /// How many firings a ruleset queues before it holds events back
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = at_least_one())]
    max_queued: usize,
    /// The same for its facts, partial matches and throttle groups
    #[arg(long, value_name = "COUNT", default_value_t = 100_000, value_parser = at_least_one())]
    max_held: usize,
    /// How long actions have to finish at the end [default: 60 after `shutdown`, else no limit]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    shutdown_delay: Option<Duration>,
    #[command(flatten)]
    project: ProjectFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    output: OutputFlags,
}

fn at_least_one() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("it takes a number of seconds")
}

impl React {
    pub fn execute(self) -> Outcome {
        self.output.around(|| self.run())
    }

    fn run(&self) -> Outcome {
        let environment = setup::environment()?;
        let path =
            environment.absolute(self.path.as_ref().or(self.rulebook.as_ref()).map_or("", String::as_str));
        let spool = match &self.spool {
            Some(folder) => environment.absolute(folder),
            None => environment.controller_state().join("rulebooks").join(spool_name(&path)?),
        };
        let notices = Notices { is_json: self.output.is_json(), shows_events: self.print_events };
        if self.outcomes {
            return Ok(notices.list(&spool).map(|()| 0)?);
        }
        let project = Project::load(&self.project, |settings, environment| {
            self.connection.adjust(settings, environment)
        })?;
        let book = Rulebook::load(&path, self.variables(&project)?)?;
        warn_of_gaps(&book, &project)?;
        if self.syntax_check {
            return Ok(0);
        }
        let mut options = project.options(&DryRunFlags::default())?;
        // Nobody is there when an event comes.
        options.prompter = None;
        let runner = Threads { base: Arc::new(Base::new(project, options, self.output)), notices };
        Ok(self.react(book, runner, &spool).map(|()| 0)?)
    }

    fn variables(&self, project: &Project) -> Result<Variables> {
        let mut values = Dict::default();
        for name in &self.vars {
            let file = project.environment.absolute(name.strip_prefix('@').unwrap_or(name));
            let found = project.loader.variables(&file).map_err(|error| match name.contains('=') {
                true => error.with_hint("here -e takes a file; --extra-vars gives key=value to playbooks"),
                false => error,
            })?;
            values.extend(Dict::clone(&found));
        }
        for name in self.env_vars.iter().map(|name| name.trim()) {
            let value = project.environment.vars.get(name);
            let value = value
                .ok_or_else(|| Error::invalid(format!("--env-vars: `{name}` is not in the environment")))?;
            values.insert(name.into(), value.as_str().into());
        }
        Ok(Variables { values: values.into(), loader: project.loader.clone() })
    }

    fn react(&self, book: Rulebook, runner: Threads, spool: &Path) -> Result<()> {
        let limits = Limits {
            queued: self.max_queued,
            held: self.max_held,
            concurrent: self.max_concurrent_actions,
            parallel_by_default: self.execution_strategy == "parallel",
            shutdown_delay: self.shutdown_delay,
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(setup::cannot_start)?;
        let signal = signals::interruption().map_err(setup::cannot_start)?;
        let result = runtime.block_on(aplomb_rules::react(book, Rc::new(runner), spool, limits, async {
            let _ = signal.await;
        }));
        // An address that is being checked may not answer for a while.
        runtime.shutdown_background();
        result
    }
}

/// Each rulebook has a spool of its own.
fn spool_name(path: &Path) -> Result<PathBuf> {
    if !path.is_file() {
        return Err(Error::invalid(format!("the rulebook {} could not be found", view::relative(path))));
    }
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{}", &Digest::of(path.as_os_str().as_encoded_bytes()).to_string()[..16]));
    Ok(name.into())
}

/// Says now what would otherwise show only when an event comes. It may be there by then.
fn warn_of_gaps(book: &Rulebook, project: &Project) -> Result<()> {
    let warn = |message: String, origin, hint| {
        view::print_warning(&Error::invalid(message).at(origin).with_hint(hint))
    };
    for name in book.playbooks().filter(|name| !project.environment.absolute(name).is_file()) {
        warn(
            format!("the playbook {name} could not be found"),
            name.origin(),
            "its path starts from the working folder",
        );
    }
    for (pattern, origin) in book.host_patterns().filter(|(pattern, _)| *pattern != "all") {
        if project.inventory.select(pattern).map_err(|error| error.at(origin))?.hosts.is_empty() {
            warn(format!("`{pattern}` has no hosts"), origin, "is the inventory named with -i?");
        }
    }
    Ok(())
}
