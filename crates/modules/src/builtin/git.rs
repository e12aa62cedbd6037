mod remote;

use std::path::{Path, PathBuf};

use aplomb_protocol::{Difference, Digest, ORIGIN, Outcome, Payload, Resource, ResourceKind, fields};
use aplomb_pytext::shell;

use self::remote::{Goal, is_full_id};
use crate::change::Effect;
use crate::change::checkout::{Checkout, Version, ask_git};
use crate::change::transfer::{Transfer, Work};
use crate::host::fetched::Head;
use crate::host::process::{Command, Umask};
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Git;

params! {
    pub struct Args {
        /// The repository's URL or path.
        repo ["name"]: String,
        /// The folder of the checkout. It is needed unless `clone` is false.
        dest: Option<PathBuf>,
        /// A branch, a tag or a commit's id. `HEAD` is the branch that is checked out, or else the default one.
        version: String = "HEAD",
        /// The name of the remote.
        remote: String = "origin",
        /// One more refspec to fetch.
        refspec: Option<String>,
        /// A repository on the host to borrow objects from.
        reference: Option<String>,
        /// Discard changed files and local commits. Otherwise they fail the task.
        force: bool = "false",
        /// Fetch only so many commits.
        depth: Option<u32>,
        /// Fetch only the history of `version`.
        single_branch: bool = "false",
        /// Clone the repository if it is missing.
        clone: bool = "true",
        /// Move a checkout that exists.
        update: bool = "true",
        /// Make a repository without files.
        bare: bool = "false",
        /// Check out the submodules too.
        recursive: bool = "true",
        /// Accept any SSH host key.
        accept_hostkey: bool = "false",
        /// Accept the SSH host key of a server that is not known yet.
        accept_newhostkey: bool = "false",
        /// The private SSH key, on the host.
        key_file: Option<PathBuf>,
        /// More options for `ssh`.
        ssh_opts: Option<String>,
        /// The `git` program.
        executable: Option<PathBuf>,
        /// The umask for new files, in octal.
        umask: Option<Umask>,
    }
}

pub struct State {
    git: Command,
    dest: PathBuf,
    /// `None` if there is no checkout.
    head: Option<Head>,
    /// `None` if the checkout stays as it is, whatever the remote has.
    goal: Option<Goal>,
    local: Local,
    /// No server was asked, so only an id can be compared.
    is_offline: bool,
}

/// What has happened to a checkout on the host.
#[derive(Default)]
struct Local {
    has_other_url: bool,
    has_changed_files: bool,
    has_own_commits: bool,
    has_stale_submodules: bool,
}

impl Module for Git {
    const NAME: &'static str = "git";
    const SUMMARY: &'static str = "Checks out a version of a Git repository.";
    const PART: Part = Part {
        drift: "It asks no server. It compares the commit with the full id that is given, or else with the recorded one, and looks for changed files.",
        ownership: "It owns the checkout, as `checkout:PATH`.",
        undo: "It cannot be taken back, and is listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        args.validate()?;
        let dest = args.dest.as_deref().map(|dest| host.real_path(dest)).transpose()?.unwrap_or_default();
        let git = args.git(host)?;
        let head = args.dest.as_ref().and_then(|_| head_of(&git, &dest, host));
        let mut state =
            State { git, dest, head, goal: None, local: Local::default(), is_offline: host.pretending };
        if state.head.is_some() && !args.update {
            return Ok(state);
        }
        let goal = state.ask_goal(args, host)?;
        if state.head.is_some() {
            state.local = state.inspect(args, &goal, host)?;
        }
        Ok(State { goal: Some(goal), ..state })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let mut plan = Plan::default();
        let Some(goal) = state.goal.as_ref().filter(|_| state.head.is_some() || args.clone) else {
            return Ok(plan);
        };
        if let Some(objection) = state.objection() {
            if !args.force && !state.is_offline {
                return Err(Failure::new(format!("{objection} (force=no).")).with("before", state.before()));
            }
            plan.fields.extend(state.local.has_changed_files.then(|| ("msg".to_owned(), objection.into())));
        }
        let differences = state.differences(goal);
        if !differences.is_empty() || (!state.is_offline && state.may_be_behind(args, goal)) {
            let work = Work::Checkout(state.checkout(args, goal));
            plan.changes.push(Transfer { work, differences, remark: None }.into());
        }
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        if state.head.is_none() && !args.clone {
            return;
        }
        let mut wants = state_from([("state", "present")]);
        if args.update && is_full_id(&args.version) {
            wants.insert("commit".to_owned(), args.version.to_lowercase());
        } else if args.update {
            let origin = Digest::of(format!("{} {}", args.repo, args.version).as_bytes());
            wants.insert(ORIGIN.to_owned(), origin.to_string());
        }
        claims.named(state.resource(), wants);
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let wanted = state.goal.as_ref().and_then(|goal| goal.commit.as_deref());
        outcome.fields.extend(fields! { "before" => state.before(), "after" => wanted.or(state.before()) });
        if state.head.is_some() && args.update {
            outcome.fields.extend(fields! { "remote_url_changed" => state.local.has_other_url });
        }
        outcome.changed |= state.head.is_none() && !args.clone;
        let Some(effect) = effects.first() else { return Ok(()) };
        let after = head_of(&state.git, &state.dest, host).and_then(|head| head.commit);
        outcome.changed |= after.as_deref() != state.before();
        outcome.fields.insert("after".to_owned(), after.into());
        if effect.took_effect {
            outcome.changed = true;
            outcome.fields.insert("submodules_changed".to_owned(), true.into());
        }
        Ok(())
    }
}

fn inside(git: &Command, folder: &Path) -> Command {
    Command { folder: Some(folder.to_owned()), ..git.clone() }
}

fn head_of(git: &Command, dest: &Path, host: &mut Host) -> Option<Head> {
    let head = host.git_head(dest)?;
    if head.commit.is_some() {
        return Some(head);
    }
    let said = ask_git(&inside(git, dest).args(["rev-parse", "HEAD", "--abbrev-ref", "HEAD"]), host)
        .unwrap_or_default();
    let mut lines = said.lines().map(str::to_owned);
    Some(Head { commit: lines.next(), branch: lines.next().filter(|name| name != "HEAD") })
}

impl Args {
    fn validate(&self) -> Result<()> {
        if self.dest.is_none() && self.clone {
            return Err(Failure::new("the destination directory must be specified unless clone=no"));
        }
        let words = [("repo", &self.repo), ("version", &self.version), ("remote", &self.remote)];
        match words.into_iter().find(|(_, word)| word.is_empty() || word.starts_with('-')) {
            Some((name, _)) => Err(Failure::new(format!("{name} must not be empty or start with a dash"))),
            None => Ok(()),
        }
    }

    /// A path is made a URL, or Git would ignore `depth`.
    fn url(&self) -> String {
        if self.repo.starts_with('/') { format!("file://{}", self.repo) } else { self.repo.clone() }
    }

    /// It asks no questions, answers in English, and writes nothing when it only looks.
    fn git(&self, host: &Host) -> Result<Command> {
        let program = self.executable.as_ref().map(|path| Command::new([path.to_string_lossy()]));
        let key = self
            .key_file
            .as_ref()
            .map(|key| format!("-i {} -o IdentitiesOnly=yes", shell::quote(&key.to_string_lossy())));
        let own = host
            .variable("GIT_SSH_COMMAND")
            .or(host.variable("GIT_SSH").map(|ssh| shell::quote(&ssh).into_owned()));
        let options = [
            self.ssh_opts.as_deref(),
            key.as_deref(),
            self.accept_hostkey.then_some("-o StrictHostKeyChecking=no"),
            self.accept_newhostkey.then_some("-o StrictHostKeyChecking=accept-new"),
        ];
        let options = options.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let mut git = program.map_or_else(|| host.tool("git"), Ok)?;
        // The variable would hide the repository's own `core.sshCommand`.
        if !options.is_empty() {
            git = git.env(
                "GIT_SSH_COMMAND",
                &format!("{} {options} -o BatchMode=yes", own.as_deref().unwrap_or("ssh")),
            );
        }
        let git = git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0").env("LC_ALL", "C");
        Ok(git.with_umask(self.umask))
    }
}

impl State {
    fn before(&self) -> Option<&str> {
        self.head.as_ref()?.commit.as_deref()
    }

    fn branch(&self) -> Option<&str> {
        self.head.as_ref()?.branch.as_deref()
    }

    fn resource(&self) -> Resource {
        Resource::new(ResourceKind::Checkout, self.dest.to_string_lossy())
    }

    fn ask_goal(&self, args: &Args, host: &mut Host) -> Result<Goal> {
        if is_full_id(&args.version) {
            return Ok(Goal::unlisted(&args.version));
        }
        if self.is_offline {
            return Ok(Goal { commit: None, ..Goal::unlisted(&args.version) });
        }
        host.not_ahead()?;
        let name = self.branch().filter(|_| args.version == "HEAD").unwrap_or(&args.version);
        // A checkout's own settings may say how to reach the server.
        let git = if self.head.is_some() { inside(&self.git, &self.dest) } else { self.git.clone() };
        let asking =
            git.args(["ls-remote", "--symref", "--", &args.url(), "HEAD"]).args(Goal::references(name));
        Ok(Goal::of(&args.version, self.branch(), &ask_git(&asking, host)?))
    }

    fn inspect(&self, args: &Args, goal: &Goal, host: &mut Host) -> Result<Local> {
        let git = || inside(&self.git, &self.dest);
        let url = host.run(&git().args(["config", "--get", &format!("remote.{}.url", args.remote)]))?.stdout;
        let plain = |url: &str| url.trim().trim_start_matches("file://").trim_end_matches('/').to_owned();
        let mut local = Local { has_other_url: plain(&url) != plain(&args.repo), ..Local::default() };
        if args.bare {
            return Ok(local);
        }
        local.has_changed_files =
            !ask_git(&git().args(["status", "--porcelain", "--untracked-files=no"]), host)?.is_empty();
        if let Version::Branch(name) = &goal.version
            && (goal.commit.as_deref() != self.before() || self.branch() != Some(name))
        {
            let range = format!("refs/remotes/{}/{name}..refs/heads/{name}", args.remote);
            local.has_own_commits =
                !host.run(&git().args(["rev-list", "--max-count=1", &range, "--"]))?.stdout.is_empty();
        }
        if args.recursive && host.stat(&self.dest.join(".gitmodules"))?.is_some() {
            let listing = ask_git(&git().args(["submodule", "status", "--recursive"]), host)?;
            local.has_stale_submodules = listing.lines().any(|line| !line.starts_with(' '));
        }
        Ok(local)
    }

    /// What moving the checkout would destroy.
    fn objection(&self) -> Option<String> {
        let what = [(self.local.has_changed_files, "modifications"), (self.local.has_own_commits, "commits")];
        let (_, what) = what.into_iter().find(|(exists, _)| *exists)?;
        Some(format!("Local {what} exist in the destination: {}", self.dest.display()))
    }

    fn differences(&self, goal: &Goal) -> Vec<Difference> {
        let resource = self.resource();
        if self.head.is_none() {
            return vec![resource.differs("state", Some("absent"), Some("present"))];
        }
        let wanted =
            goal.commit.as_deref().filter(|id| !self.before().is_some_and(|own| own.starts_with(id)));
        let others = [
            (self.local.has_other_url, "remote", "another URL", "as given"),
            (self.local.has_changed_files, "files", "changed", "as committed"),
            (self.local.has_stale_submodules, "submodules", "elsewhere", "as committed"),
        ];
        let others = others.into_iter().filter(|(differs, ..)| *differs);
        (wanted.map(|id| resource.differs("commit", self.before(), Some(id))).into_iter())
            .chain(
                others.map(|(_, property, old, wanted)| resource.differs(property, Some(old), Some(wanted))),
            )
            .collect()
    }

    /// Whether there may be work to do, though the files are right or nothing says that they are not.
    fn may_be_behind(&self, args: &Args, goal: &Goal) -> bool {
        let branch = if let Version::Branch(name) = &goal.version { Some(name.as_str()) } else { None };
        args.bare || goal.commit.is_none() || branch != self.branch()
    }

    fn checkout(&self, args: &Args, goal: &Goal) -> Checkout {
        Checkout {
            git: self.git.clone(),
            url: args.url(),
            dest: self.dest.clone(),
            remote: if args.bare { "origin" } else { &args.remote }.to_owned(),
            version: goal.version.clone(),
            exists: self.head.is_some(),
            bare: args.bare,
            depth: args.depth.filter(|depth| *depth > 0),
            single_branch: args.single_branch,
            reference: args.reference.clone(),
            refspec: args.refspec.clone().filter(|refspec| !refspec.is_empty()),
            recursive: args.recursive,
            force: args.force,
        }
    }
}
