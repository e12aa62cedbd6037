pub(super) mod keyring;

use std::path::{Path, PathBuf};

use aplomb_protocol::{Digest, Outcome, Payload, fields};

use self::keyring::Key;
use super::apt_repository::is_read_by_apt;
use crate::change::Effect;
use crate::change::file::{Content, FileChange};
use crate::files::{Attributes, Mode, Node, Presence};
use crate::host::snapshot::state_from;
use crate::http::{Request, Url};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

const MAIN_KEYRING: &str = "/etc/apt/trusted.gpg";
const MORE_KEYRINGS: &str = "/etc/apt/trusted.gpg.d";

pub struct AptKey;

params! {
    pub struct Args {
        /// The key's fingerprint, or its last 8 or 16 digits. With it, a key that is present is not fetched.
        id: Option<String>,
        /// Where to download the key.
        url: Option<String>,
        /// The key itself.
        data: Option<String>,
        /// A file on the host that holds the key.
        file: Option<PathBuf>,
        /// The key server to ask for `id`.
        keyserver: Option<String>,
        /// The keyring to change, in place of those that apt trusts for every source.
        keyring: Option<PathBuf>,
        /// Whether the key should be trusted.
        state: Presence = "present",
        /// Check the certificate of the server that is asked.
        validate_certs: bool = "true",
    }
}

pub struct State {
    /// In capitals.
    id: String,
    /// The first is the one that gets new keys.
    rings: Vec<Ring>,
    /// What the source holds, if it was read.
    offered: Vec<Key>,
}

struct Ring {
    path: PathBuf,
    node: Option<Node>,
    keys: Vec<Key>,
    is_armored: bool,
    is_in_use: bool,
}

impl Module for AptKey {
    const NAME: &'static str = "apt_key";
    const SUMMARY: &'static str = "Adds or removes a key that apt trusts.";
    const PART: Part = Part {
        drift: "It compares whether the key is in a keyring. It downloads the key if that is missing, or if neither `id` nor a record names it.",
        ownership: "It owns the key, not the rest of the keyring.",
        undo: Part::PASSAGE.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let sources =
            [args.data.is_some(), args.file.is_some(), args.keyserver.is_some(), args.url.is_some()];
        if sources.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(Failure::new("parameters are mutually exclusive: data|file|keyserver|url"));
        }
        let mut state = State { id: args.clean_id()?, rings: args.rings(host)?, offered: Vec::new() };
        if state.id.is_empty() {
            state.offered = args.obtain("", host)?;
            state.id = ending(&state.offered[0].fingerprints[0], 16).to_owned();
        }
        if args.state == Presence::Present && !state.is_trusted() {
            // Without it, apt would not read the keyring that gets the key.
            args.keyring.as_ref().map_or_else(|| host.tool("apt-key").map(drop), |_| Ok(()))?;
            if state.offered.is_empty() {
                state.offered = args.obtain(&state.id, host)?;
            }
        }
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let changes =
            state.rings.iter().zip(state.keys_after(args)?).filter(|(ring, keys)| ring.keys != *keys);
        let fields = fields! {
            "id" => args.id.as_ref().unwrap_or(&state.id),
            "key_id" => &state.id,
            "fp" => ending(&state.id, 16),
            "short_id" => ending(&state.id, 8),
            "before" => state.listing(state.rings.iter().flat_map(|ring| &ring.keys)),
        };
        Ok(Plan {
            changes: changes.map(|(ring, keys)| ring.rewrite(&keys)).collect(),
            ..Plan::returning(fields)
        })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let mut wants = state_from([("state", args.state.to_string())]);
        if args.state == Presence::Present {
            wants.insert("text".to_owned(), Digest::of(state.id.as_bytes()).to_string());
        }
        let holders =
            state.rings[1..].iter().filter(|ring| args.state == Presence::Absent && ring.has(&state.id));
        for ring in state.rings[..1].iter().chain(holders) {
            claims.line(&ring.path, &format!("key {}", state.id), wants.clone());
        }
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        if !effects.is_empty() {
            outcome
                .fields
                .insert("after".to_owned(), state.listing(state.keys_after(args)?.iter().flatten()).into());
        }
        Ok(())
    }
}

fn ending(id: &str, digits: usize) -> &str {
    &id[id.len().saturating_sub(digits)..]
}

impl Args {
    /// Empty if none is given.
    fn clean_id(&self) -> Result<String> {
        let Some(written) = self.id.as_ref().filter(|id| !id.is_empty()) else { return Ok(String::new()) };
        let id = written.to_uppercase().trim_start_matches("0X").replace(' ', "");
        if !(id.len() == 8 || id.len() >= 16) || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(
                Failure::new("Invalid key_id: it takes 8, 16 or more hexadecimal digits").with("id", written)
            );
        }
        Ok(id)
    }

    fn rings(&self, host: &mut Host) -> Result<Vec<Ring>> {
        let mut paths = vec![self.keyring.clone().unwrap_or(MAIN_KEYRING.into())];
        if self.keyring.is_none() {
            let mut names = host.list(MORE_KEYRINGS.as_ref()).unwrap_or_default();
            names.sort();
            let more = names.iter().map(|name| Path::new(MORE_KEYRINGS).join(name));
            paths
                .extend(more.filter(|path| path.extension().is_some_and(|end| end == "gpg" || end == "asc")));
        }
        // The releases that dropped `apt-key` no longer read its keyring, nor one with an odd name.
        let uses_all = self.keyring.is_some() || host.which("apt-key").is_some();
        let mut rings = Vec::new();
        for path in paths {
            let is_in_use = uses_all || path.starts_with(MORE_KEYRINGS) && is_read_by_apt(&path);
            let is_armored = path.extension().is_some_and(|end| end == "asc");
            let path = host.real_path(&path)?;
            let node = host.stat(&path)?.map(Node::from);
            match keyring::parse(&node.as_ref().map(|_| host.read(&path)).transpose()?.unwrap_or_default()) {
                Some(keys) => rings.push(Ring { path, node, keys, is_armored, is_in_use }),
                None if rings.is_empty() => {
                    return Err(Failure::cannot("read", path)("it is no keyring that apt can use"));
                }
                // Apt passes over it too.
                None => {}
            }
        }
        Ok(rings)
    }

    /// At least one key.
    fn obtain(&self, id: &str, host: &mut Host) -> Result<Vec<Key>> {
        let url = match &self.keyserver {
            Some(_) if id.is_empty() => return Err(Failure::new("Missing key_id, required with keyserver.")),
            Some(server) => Some(lookup_url(server, id)),
            None => self.url.clone(),
        };
        let bytes = match (url, &self.file, &self.data) {
            (Some(url), ..) => host.fetch(Request::checking(&url, self.validate_certs))?.body,
            (_, Some(file), _) => host.read(file)?,
            (_, _, Some(data)) => data.clone().into_bytes(),
            _ => return Err(Failure::new("No key to add: give url, data, file or keyserver")),
        };
        let mut keys = keyring::parse(&bytes).unwrap_or_default();
        // A key server is not trusted to choose.
        keys.retain(|key| self.keyserver.is_none() || key.answers_to(id));
        if keys.is_empty() {
            return Err(Failure::new("Unable to extract key: no valid OpenPGP public key was found"));
        }
        Ok(keys)
    }
}

fn lookup_url(server: &str, id: &str) -> String {
    let url = Url::parse(server).filter(|url| !url.place.is_empty());
    let (scheme, place) = url.as_ref().map_or(("hkp", server), |url| (&url.scheme, &url.place));
    let (scheme, port) = match scheme {
        "hkp" if !place.contains(':') => ("http", ":11371"),
        "hkp" => ("http", ""),
        "hkps" => ("https", ""),
        other => (other, ""),
    };
    format!("{scheme}://{place}{port}/pks/lookup?op=get&options=mr&search=0x{id}")
}

impl State {
    fn is_trusted(&self) -> bool {
        self.rings.iter().any(|ring| ring.is_in_use && ring.has(&self.id))
    }

    /// For each keyring.
    fn keys_after(&self, args: &Args) -> Result<Vec<Vec<Key>>> {
        let mut rings: Vec<Vec<Key>> = self.rings.iter().map(|ring| ring.keys.clone()).collect();
        if args.state == Presence::Absent {
            rings.iter_mut().for_each(|keys| keys.retain(|key| !key.answers_to(&self.id)));
        } else if !self.is_trusted() {
            if !self.offered.iter().any(|key| key.answers_to(&self.id)) {
                return Err(Failure::new(format!("The source does not hold the key {}", self.id)));
            }
            rings[0].retain(|old| !self.offered.iter().any(|new| new.fingerprints[0] == old.fingerprints[0]));
            rings[0].extend(self.offered.iter().cloned());
        }
        Ok(rings)
    }

    fn listing<'k>(&self, keys: impl Iterator<Item = &'k Key>) -> Vec<&'k str> {
        keys.flat_map(|key| &key.fingerprints)
            .map(|fingerprint| ending(fingerprint, self.id.len().min(16)))
            .collect()
    }
}

impl Ring {
    fn has(&self, id: &str) -> bool {
        self.keys.iter().any(|key| key.answers_to(id))
    }

    /// Apt reads keyrings without root's rights.
    fn rewrite(&self, keys: &[Key]) -> Change {
        let mode = self.node.is_none().then_some(Mode::Bits(0o644));
        let content = Content::Bytes(keyring::write(keys, self.is_armored));
        FileChange::new(&self.path, self.node.clone(), content)
            .with(Attributes::default().with_mode(mode))
            .into()
    }
}

#[cfg(test)]
mod tests {
    use crate::files::testing::{Scratch, message};
    use crate::http::tests::serve;

    #[test]
    fn key_servers() {
        for (server, start) in [
            ("keys.test", "http://keys.test:11371/pks"),
            ("keys.test:80", "http://keys.test:80/pks"),
            ("hkp://keys.test:80", "http://keys.test:80/pks"),
            ("hkps://keys.test/", "https://keys.test/pks"),
        ] {
            assert!(super::lookup_url(server, "AB").starts_with(start), "{server}");
        }
    }

    #[test]
    fn a_key_server_adds_only_the_key_that_was_asked_for() {
        let one = include_str!("../../../../tests/host-cases/apt-sources/one.asc");
        let two = include_str!("../../../../tests/host-cases/apt-sources/two.asc");
        let (server, heard) = serve(&[&format!("200 OK\r\n\r\n{two}"), &format!("200 OK\r\n\r\n{two}{one}")]);
        let scratch = Scratch::after("");
        let run = || scratch.run("apt_key", &format!("id=b486e5e9 keyring=@/ring.asc keyserver={server}"));
        assert!(message(&run()).contains("no valid OpenPGP public key"));
        assert_eq!([run().changed, run().changed], [true, false]);
        assert_eq!(std::fs::read_to_string(scratch.path("ring.asc")).unwrap(), one);
        assert!(heard.join().unwrap()[0].starts_with("get /pks/lookup?op=get&options=mr&search=0xb486e5e9 "));
    }
}
