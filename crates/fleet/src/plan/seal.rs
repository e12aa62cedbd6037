//! What a plan rests on, and a seal that shows later whether any of it has moved.

use std::collections::{BTreeMap, BTreeSet};

use aplomb_engine::Run;
use aplomb_engine::ledger::Account;
use aplomb_protocol::ledger::Surveyed;
use aplomb_protocol::{Resource, State};
use aplomb_template::{Dict, Error, Result, Value};
use serde::{Deserialize, Serialize};

use super::{Change, Inputs, Step};

/// Premises may be secrets, so guessing one from a seal has to be slow.
const ROUNDS: u32 = 100_000;
/// Whoever applies a plan may log in otherwise than whoever made it.
const CREDENTIAL_WORDS: [&str; 3] = ["pass", "key_file", "user"];
/// It decides whose work the tasks are.
const BECOME_USER: &str = "ansible_become_user";
const MAX_NAMED: usize = 10;

/// Each by a name for people. They may hold secrets, and are never stored.
pub struct Premises {
    pub inputs: Inputs,
    states: BTreeMap<String, blake3::Hasher>,
    /// The live state of each affected resource that holds no secret.
    open_states: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seal {
    salt: String,
    /// Of all premises and of the plan as it reads.
    digest: String,
    /// For each premise. That of a file or a resource is one byte of its digest: mostly enough to name what
    /// moved, too little to confirm a guess. That of anything which may be a secret is 0.
    hints: BTreeMap<String, u8>,
}

impl Premises {
    pub(super) fn of(run: &Run, account: &Account, hosts: &[String]) -> Result<Premises> {
        let root = run.options().ledger.iter().map(|ledger| &ledger.root).collect::<std::path::PathBuf>();
        let mut premises = Premises {
            inputs: Inputs::of(run, account, &root),
            states: BTreeMap::new(),
            open_states: BTreeMap::new(),
        };
        for (name, value) in settled(&run.options().extra_vars) {
            premises.add(format!("the extra variable `{name}`"), &spelled(value));
        }
        let inventory = run.inventory();
        for host in hosts.iter().filter_map(|host| inventory.find(host)) {
            let name = format!("the inventory's entry for {}", inventory.name(host));
            premises.add(name.clone(), &inventory.group_names(host).to_string());
            // Those of files are among the inputs, but a script or a plugin gives variables too.
            for layer in
                inventory.variables(host, run.loader())?.iter().filter(|_| !inventory.is_implicit(host))
            {
                settled(&layer.vars).for_each(|(key, value)| {
                    premises.add(name.clone(), &format!("{key}={}", spelled(value)))
                });
            }
        }
        Ok(premises)
    }

    pub(super) fn add(&mut self, name: String, state: &str) {
        self.states.entry(name).or_default().update(&state.len().to_le_bytes()).update(state.as_bytes());
    }

    pub(super) fn add_change(&mut self, change: &Change, surveyed: Option<&Surveyed>, asked: Option<&Asked>) {
        let name = format!("{} on {}", change.resource, change.machine());
        let live = format!("{:?}", surveyed.map(|surveyed| &surveyed.live));
        self.add(name.clone(), &format!("{live} {:?}", asked.map(|asked| &asked.wants)));
        if asked.is_some_and(|asked| !asked.is_secret) {
            self.open_states.insert(name, live);
        }
    }

    pub(super) fn add_step(&mut self, step: &Step) {
        self.add(format!("the task `{}` on {}", step.what, step.host), "");
    }

    fn seal_with(&self, summary: &str, salt: String) -> Result<Seal> {
        let files: Vec<(String, String)> = self.inputs.digests().collect::<Result<_>>()?;
        let states: Vec<_> =
            self.states.iter().map(|(name, state)| (name, state.finalize().to_string())).collect();
        let whole = blake3::hash(
            serde_json::json!([files.iter().collect::<BTreeSet<_>>(), states, summary])
                .to_string()
                .as_bytes(),
        );
        let digest = hex::encode(aplomb_secrets::stretch(whole.as_bytes(), salt.as_bytes(), ROUNDS));
        let open = files.iter().map(|(name, digest)| (name, digest)).chain(&self.open_states);
        let open = open.map(|(name, state)| (name.clone(), blake3::hash(state.as_bytes()).as_bytes()[0]));
        Ok(Seal {
            salt,
            digest,
            hints: self.states.keys().map(|name| (name.clone(), 0)).chain(open).collect(),
        })
    }

    /// `summary` is the plan as it reads, so that editing a saved one breaks its seal.
    pub(super) fn seal(&self, summary: &str) -> Result<Seal> {
        let mut salt = [0; 16];
        getrandom::fill(&mut salt)
            .map_err(|error| Error::invalid(format!("cannot seal the plan: {error}")))?;
        self.seal_with(summary, hex::encode(salt))
    }

    /// Fails unless these are the premises that `seal` was made from.
    pub(super) fn verify(&self, seal: &Seal, summary: &str) -> Result<()> {
        let now = self.seal_with(summary, seal.salt.clone())?;
        if now == *seal {
            return Ok(());
        }
        let names: BTreeSet<&String> = now.hints.keys().chain(seal.hints.keys()).collect();
        let moved = names.into_iter().filter_map(|name| match (seal.hints.get(name), now.hints.get(name)) {
            (Some(then), Some(now)) => (then != now).then(|| format!("{name} has changed")),
            (Some(_), None) => Some(format!("{name} is no longer part of it")),
            _ => Some(format!("{name} was not part of it")),
        });
        let moved: Vec<String> = moved.collect();
        let cause = match &moved[..] {
            [] => " a variable, a fact or a secret has changed, or the plan's file was edited".to_owned(),
            [only] => format!(" {only}"),
            several => format!("\n  {}", aplomb_pytext::abridge(several, MAX_NAMED, "\n  ")),
        };
        Err(Error::invalid(format!("the plan no longer holds:{cause}"))
            .with_hint("nothing was changed; make a new plan, or pass the same -e flags as for this one"))
    }
}

fn settled(variables: &Dict) -> impl Iterator<Item = (String, &Value)> {
    let is_credential = |name: &str| {
        name.starts_with("ansible_")
            && name != BECOME_USER
            && CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
    };
    let named = variables.iter().map(|(name, value)| (name.to_string(), value));
    named.filter(move |(name, _)| !is_credential(name) && !name.starts_with("inventory_"))
}

fn spelled(value: &Value) -> String {
    format!("{}:{value}", value.type_name())
}

#[derive(Default)]
pub(super) struct Asked {
    wants: Vec<State>,
    is_secret: bool,
}

/// What the run asks of each resource that it would change, by ledger.
pub(super) fn asked(account: &Account) -> BTreeMap<(usize, Resource), Asked> {
    let mut asked = BTreeMap::<_, Asked>::new();
    for claimed in account.claims.iter().filter(|claimed| claimed.claim.differs) {
        let (book, resource) = (&account.books[claimed.book], &claimed.claim.resource);
        for name in BTreeSet::from([resource.clone(), resource.whole()]) {
            let held_one = book.opened.iter().any(|opened| opened.secrets.contains(&name.whole()));
            let one = asked.entry((book.first_alike, name)).or_default();
            one.wants.push(claimed.stake(&book.key()).wants);
            one.is_secret |= claimed.author.secret || held_one;
        }
    }
    // Hosts that share a machine get there in any order.
    asked.values_mut().for_each(|one| one.wants.sort());
    asked
}
