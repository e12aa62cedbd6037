//! One pull's repository, checkout and state, and the decision whether a revision may be applied.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aplomb_protocol::steward::Steward;
use aplomb_template::{Error, Result};

use crate::git::{self, Address, Git, Keys, Trust, short};
use crate::home::STATE_FILE;
use crate::state::{Conclusion, Ending, PullState};
use crate::{Home, cannot, store};

pub struct Source {
    pub address: Address,
    pub follows: Option<String>,
    /// Absolute.
    pub checkout: Option<PathBuf>,
    pub trust: Trust,
    /// A revision that may be applied though it is blocked, or does not descend from the last.
    pub accepted: Option<String>,
    pub accepts_host_key: bool,
    pub tracks_submodules: bool,
    /// Another program's checkout may be moved aside.
    pub cleans: bool,
    /// The environment.
    pub variables: Vec<(String, String)>,
}

/// While it lives, no other pull has its checkout.
pub struct Pull {
    pub state: PullState,
    source: Source,
    git: Git,
    keys: Option<Keys>,
    state_file: PathBuf,
    _lock: File,
}

/// What the remote has for this host.
pub enum Offer {
    Revision(String),
    Nothing(Conclusion),
}

impl Source {
    fn folder(&self, home: &Home) -> PathBuf {
        match &self.checkout {
            Some(checkout) => home.pull_folder(real(checkout).as_os_str().as_encoded_bytes()),
            None => home.pull_folder(self.address.to_string().trim_end_matches('/').as_bytes()),
        }
    }

    fn tree(&self, home: &Home) -> PathBuf {
        self.checkout.as_deref().map_or_else(|| self.folder(home).join("checkout"), real)
    }

    /// Finds what would stop every pull.
    pub fn check(&self, home: &Home) -> Result<()> {
        self.trust.keys(&self.tree(home)).map(drop)
    }
}

/// With the links resolved in as much of it as exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned()).components().collect()
}

impl Pull {
    pub fn open(home: &Home, source: Source, patience: Duration) -> Result<Pull> {
        let (folder, checkout) = (source.folder(home), source.tree(home));
        if real(home.path()).starts_with(&checkout) {
            let message = format!("the checkout must not hold the state folder {}", home.path().display());
            return Err(Error::invalid(message));
        }
        let keys = source.trust.keys(&checkout)?;
        store::make_private(&folder)?;
        let busy = || {
            let (checkout, seconds) = (checkout.display(), patience.as_secs());
            Error::invalid(format!("another pull is at work in {checkout}. Gave up after {seconds} s"))
        };
        let lock = store::lock(&folder.join("lock"), patience)?.ok_or_else(busy)?;
        let state_file = folder.join(STATE_FILE);
        let known = store::load(&state_file)?.unwrap_or_default();
        Ok(Pull {
            state: PullState {
                url: source.address.to_string(),
                follows: source.follows.clone(),
                checkout,
                ..known
            },
            git: Git {
                folder: folder.join("git"),
                address: source.address.clone(),
                accepts_host_key: source.accepts_host_key,
                variables: source.variables.clone(),
            },
            source,
            keys,
            state_file,
            _lock: lock,
        })
    }

    /// Without its wards.
    pub fn steward(&self, command: &str) -> Steward {
        Steward {
            state_file: self.state_file.to_string_lossy().into_owned(),
            command: command.to_owned(),
            url: self.state.url.clone(),
            wards: Vec::new(),
        }
    }

    pub fn save(&self) -> Result<()> {
        for (name, applied) in [("applied", &self.state.applied), ("previous", &self.state.previous)] {
            applied.iter().try_for_each(|applied| self.git.keep(name, &applied.revision))?;
        }
        store::save(&self.state_file, &self.state, true)
    }

    pub fn conclude(&mut self, conclusion: Conclusion) -> Result<()> {
        if conclusion.result == Ending::Applied {
            self.state.succeeded = Some(conclusion.time);
        }
        self.state.last = Some(conclusion);
        self.save()
    }

    /// Asks the remote. While it has nothing new, that is the only program that runs.
    pub fn look(&mut self) -> Result<Offer> {
        self.offer(None)
    }

    /// The same for a commit that a rollout names by its whole id, and that need not be the branch's last.
    pub fn look_for(&mut self, revision: &str) -> Result<Offer> {
        self.offer(Some(revision))
    }

    fn offer(&mut self, named: Option<&str>) -> Result<Offer> {
        let tip = match self.obtain()? {
            Ok(tip) => tip,
            Err(why) => {
                let detail = format!("cannot update from {}: {why}", self.state.url);
                return Ok(Offer::Nothing(Conclusion::new(Ending::Stale, None, detail)));
            }
        };
        let revision = named.unwrap_or(&tip).to_owned();
        let is_accepted = self.source.accepted.as_ref() == Some(&revision);
        let objection = match self.require_within(&revision, &tip).and_then(|()| self.verify(&revision)) {
            Err(why) => Some(why),
            Ok(()) if is_accepted => None,
            Ok(()) => self.lineage(&revision).err(),
        };
        let refusal = |why| {
            Conclusion::new(
                Ending::Refused,
                Some(&revision),
                format!("{} is refused: {why}", short(&revision)),
            )
        };
        let obstacle = objection.map(refusal).or(self.state.blockage(&revision).filter(|_| !is_accepted));
        Ok(obstacle.map_or(Offer::Revision(revision), Offer::Nothing))
    }

    fn obtain(&self) -> Result<git::Said> {
        let (id, refspecs) = match self.git.tip(self.source.follows.as_deref()) {
            Ok(tip) => tip,
            Err(why) => return Ok(Err(why)),
        };
        let is_here = self.git.folder.join("HEAD").exists();
        let applied = self.state.applied_revision();
        self.git.prepare(applied.unwrap_or(&id))?;
        Ok(match applied.filter(|applied| is_here && applied.starts_with(&id)) {
            Some(applied) => Ok(applied.to_owned()),
            None => self.git.fetch(&id, &refspecs),
        })
    }

    /// The last good revision must pass too, since its key may have been withdrawn.
    pub fn verify(&mut self, revision: &str) -> git::Said<()> {
        let Some(keys) = &self.keys else { return Ok(()) };
        let seal = Some(keys.seal(revision));
        if self.state.verified != seal {
            keys.verify(&self.git, revision)?;
        }
        // Only that revision comes round again and again.
        if self.state.applied_revision().is_none_or(|applied| applied == revision) {
            self.state.verified = seal;
        }
        Ok(())
    }

    fn require_within(&self, revision: &str, tip: &str) -> git::Said<()> {
        let is_within =
            revision == tip || self.git.is_commit(revision) && self.git.descends(tip, revision)?;
        let follows = self.source.follows.as_deref().unwrap_or("HEAD");
        is_within.then_some(()).ok_or_else(|| format!("it is not on `{follows}` of {}", self.state.url))
    }

    fn lineage(&self, revision: &str) -> git::Said<()> {
        match self.state.applied_revision() {
            Some(applied) if applied != revision && !self.git.descends(revision, applied)? => Err(format!(
                "it does not descend from {}, the last applied revision. If that is meant, pass --accept-revision {revision}",
                short(applied)
            )),
            _ => Ok(()),
        }
    }

    /// Leaves the checkout with that revision's files alone. Gives what the user should be warned of.
    pub fn check_out(&mut self, revision: &str) -> Result<Option<Error>> {
        let tree = self.state.checkout.clone();
        let moved = git::claim(&self.git, &tree, self.source.cleans)?;
        let (known, found) = (self.state.tree.take(), git::fingerprint(&tree).ok());
        let is_as_left = known.as_ref().is_some_and(|(_, left)| Some(left) == found.as_ref());
        if is_as_left
            && !self.source.tracks_submodules
            && known.as_ref().is_some_and(|(held, _)| held == revision)
        {
            self.state.tree = known;
            return Ok(None);
        }
        self.save()?;
        self.git.prepare(revision)?;
        self.git.check_out(revision, &tree, self.source.tracks_submodules)?;
        self.state.tree =
            Some((revision.to_owned(), git::fingerprint(&tree).map_err(cannot("read", &tree))?));
        self.save()?;
        let warning = match moved {
            Some(aside) => Some(format!("the earlier checkout is now {}", aside.display())),
            None if known.is_some() && found.is_some() && !is_as_left => {
                Some(format!("local changes in {} were discarded", tree.display()))
            }
            None => None,
        };
        Ok(warning.map(Error::invalid))
    }

    pub fn purge(&self) -> Result<()> {
        if self.state.tree.is_some() && git::claim(&self.git, &self.state.checkout, false).is_ok() {
            git::purge(&self.state.checkout)?;
        }
        Ok(())
    }
}
