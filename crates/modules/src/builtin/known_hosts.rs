use std::path::PathBuf;

use aplomb_protocol::{Outcome, Payload, fields};
use aplomb_pytext::wildcard;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};

use crate::change::Effect;
use crate::files::{Passage, Presence, TextFile, describe_path, join_lines};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

/// Starts a hashed name, which goes on with its salt and its hash.
const HASHED: &str = "|1|";
/// Playbooks compare it.
const ONE_NAME: &str = "Comma separated list of names is not supported. Please pass a single name to lookup in the known_hosts file.";

pub struct KnownHosts;

params! {
    pub struct Args {
        /// The host, as `ssh` looks it up: `[host]:port` for another port than 22.
        name ["host"]: String,
        /// Its lines, as `ssh-keyscan` prints them. Each replaces the host's key of the same type. Without
        /// it, `state: absent` removes all the host's keys.
        key: Option<String>,
        /// The file. Its folder must exist.
        path: PathBuf = "~/.ssh/known_hosts",
        /// Write a hash in place of the name.
        hash_host: bool = "false",
        /// Whether the keys are there.
        state: Presence = "present",
    }
}

pub struct State {
    file: TextFile,
    salt: [u8; 20],
}

impl Module for KnownHosts {
    const NAME: &'static str = "known_hosts";
    const SUMMARY: &'static str = "Keeps a host's SSH keys in a `known_hosts` file.";
    const PART: Part = Part { ownership: "It owns the host's keys of the given types.", ..Part::PASSAGE };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let mut salt = [0; 20];
        getrandom::fill(&mut salt).map_err(Failure::cannot("make a salt for", &args.path))?;
        Ok(State { file: TextFile::open(&args.path, host)?, salt })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        args.check()?;
        let changes = Vec::from_iter(edit(args, state).map(|text| state.file.write(&text).into()));
        Ok(Plan { changes, ..Plan::default() })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let mut tag = args.name();
        args.entries().for_each(|entry| tag.extend([entry.marker, " ", entry.kind]));
        let passage = if args.hash_host { Passage::Pattern(args.key()) } else { Passage::Lines(args.key()) };
        state.file.claim(&tag, passage.or_absent(args.state), claims);
    }

    fn report(
        args: &Args,
        state: &State,
        _: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if !host.detailed {
            return Ok(());
        }
        if !(host.checking && outcome.changed) {
            outcome.fields.extend(fields! {
                "name" => &args.name,
                "key" => args.key.as_ref(),
                "path" => &*args.path,
                "hash_host" => args.hash_host,
                "state" => args.state.to_string(),
            });
            describe_path(&mut outcome.fields, host);
        }
        // Playbooks read it outside diff mode too.
        let diff = fields! {
            "before_header" => if state.file.node.is_some() { &*args.path } else { "/dev/null".as_ref() },
            "after_header" => &*args.path,
            "before" => &state.file.text,
            // Ansible's shows only the changes that come from `key`.
            "after" => args.key.as_ref().and_then(|_| edit(args, state)).unwrap_or_else(|| state.file.text.clone()),
        };
        outcome.fields.insert("diff".to_owned(), diff.into());
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Entry<'a> {
    /// `@cert-authority`, `@revoked` or nothing.
    marker: &'a str,
    hosts: &'a str,
    kind: &'a str,
    body: &'a str,
}

impl Entry<'_> {
    fn parse(line: &str) -> Option<Entry<'_>> {
        let mut words = line.split_whitespace().peekable();
        let marker = words.next_if(|word| word.starts_with('@')).unwrap_or_default();
        let hosts = words.next().filter(|word| !word.starts_with('#'))?;
        Some(Entry { marker, hosts, kind: words.next()?, body: words.next()? })
    }

    fn is_for(&self, name: &str) -> bool {
        if let Some((salt, _)) = self.hosts.strip_prefix(HASHED).and_then(|rest| rest.split_once('|')) {
            return BASE64_STANDARD.decode(salt).is_ok_and(|salt| hashed(name, &salt) == self.hosts);
        }
        // Brackets are no wildcards here.
        let fits = |pattern: &str| wildcard::matches(&pattern.to_lowercase().replace('[', "[[]"), name);
        let patterns = || self.hosts.split(',');
        patterns().any(fits) && !patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
    }
}

fn hashed(name: &str, salt: &[u8]) -> String {
    let mac = Hmac::<sha1::Sha1>::new_from_slice(salt).expect("HMAC takes a key of any length");
    let hash = mac.chain_update(name).finalize().into_bytes();
    format!("{HASHED}{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash))
}

impl Args {
    fn name(&self) -> String {
        self.name.to_lowercase()
    }

    fn key(&self) -> &str {
        self.key.as_deref().unwrap_or_default()
    }

    /// Those of `key` that are for the host.
    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let name = self.name();
        self.key().lines().filter_map(Entry::parse).filter(move |entry| entry.is_for(&name))
    }

    /// Both are for the host.
    fn is_met_by(&self, wanted: &Entry, found: &Entry) -> bool {
        let wants_hash = self.hash_host || wanted.hosts.starts_with(HASHED);
        let has_name = if wants_hash { found.hosts.starts_with(HASHED) } else { found.hosts == wanted.hosts };
        has_name && *found == Entry { hosts: found.hosts, ..*wanted }
    }

    fn check(&self) -> Result<()> {
        match self.key() {
            "" if self.state == Presence::Present => Err(Failure::new("key is required with state=present")),
            "" => Ok(()),
            _ if self.name.contains(',') => Err(Failure::new(ONE_NAME)),
            _ if self.entries().next().is_none() => {
                Err(Failure::new("Host parameter does not match hashed host field in supplied key")
                    .with("rc", 1))
            }
            _ => Ok(()),
        }
    }
}

fn edit(args: &Args, State { file, salt }: &State) -> Option<String> {
    let (name, wanted) = (args.name(), Vec::from_iter(args.entries()));
    let own = |line| Entry::parse(line).filter(|entry| entry.is_for(&name));
    let lines: Vec<(&str, Option<Entry>)> = file.text.lines().map(|line| (line, own(line))).collect();
    let is_met = |wanted| {
        lines.iter().filter_map(|(_, found)| found.as_ref()).any(|found| args.is_met_by(wanted, found))
    };
    let is_present = args.state == Presence::Present;
    if is_present && wanted.iter().all(is_met) {
        return None;
    }
    // A host may have several authorities and revoked keys of one type.
    let goes = |found: &Entry| match found.marker {
        "" => wanted.is_empty() || wanted.iter().any(|wanted| wanted.kind == found.kind),
        _ => wanted.iter().any(|wanted| args.is_met_by(wanted, found)),
    };
    let kept: Vec<&str> =
        lines.iter().filter(|(_, found)| !found.as_ref().is_some_and(goes)).map(|(line, _)| *line).collect();
    let added =
        args.key().lines().filter(|_| is_present).map(|line| match own(line).filter(|_| args.hash_host) {
            Some(entry) => {
                let (start, rest) = line.split_at(line.len() - line.trim_start().len() + entry.marker.len());
                format!("{start}{}", rest.replacen(entry.hosts, &hashed(&name, salt), 1))
            }
            None => line.to_owned(),
        });
    (is_present || kept.len() < lines.len()).then(|| join_lines(kept) + &join_lines(added))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            ("key=#·banner\nh·rsa·A\nh·ed·B", "h ed B\nh rsa A\n", ""),
            ("key=h·rsa·A\nh·ed·B", "h ed C\nh rsa A\ng ed C", r"write /f g ed C\nh rsa A\nh ed B\n"),
            ("state=absent", "@revoked h rsa A\n", ""),
            (
                "key=h\trsa\tA hash_host=yes",
                "",
                r"write /f |1|AAAAAAAAAAAAAAAAAAAAAAAAAAA=|pKGEfL80ElPzOH4Xe99PTve5QiY=\trsa\tA\n",
            ),
        ];
        for (args, text, expected) in cases {
            let state = State { file: TextFile::holding("/f", text), salt: [0; 20] };
            assert_eq!(steps::<KnownHosts>(&format!("name=H {args}"), &state), expected, "{args}");
        }
    }
}
