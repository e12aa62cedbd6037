use std::path::{Path, PathBuf};

use aplomb_protocol::{Data, Digest, Outcome, Payload, fields};

use super::apt_key::keyring::is_armored;
use super::apt_repository::{MORE_LISTS, warning_if_unread};
use crate::change::Effect;
use crate::change::file::{Content, FileAction, FileChange};
use crate::files::{
    Attributes, FileArgs, Mode, Placed, Presence, describe_path, downloaded, make_folders, missing_folders,
};
use crate::host::files::Kind;
use crate::host::snapshot::state_from;
use crate::http::{Request, Url};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

const KEYRINGS: &str = "/etc/apt/keyrings";
const KEY_ENDINGS: [&str; 2] = ["asc", "gpg"];

pub struct Deb822Repository;

choices! {
    pub enum Type { Binary = "deb", Source = "deb-src" }
}

params! {
    pub struct Args {
        /// Names the source, its file in `sources.list.d` and its key in `/etc/apt/keyrings`.
        name: String,
        /// Whether the source and its key should exist.
        state: Presence = "present",
        /// The permissions of the file.
        mode: Data = "0644",
        /// Whether it offers packages, their sources or both.
        types: Vec<Type> = "deb",
        /// Where the archive is.
        uris: Option<Vec<String>>,
        /// Releases such as `stable`, or paths that end with a slash.
        suites: Option<Vec<String>>,
        /// Parts of a release, such as `main`.
        components: Option<Vec<String>>,
        /// The key that signs it: a URL to download, a path on the host, fingerprints or the armored key itself.
        signed_by: Option<String>,
        /// Whether apt uses it.
        enabled: Option<bool>,
        /// Fetch the lists of only these architectures.
        architectures: Option<Vec<String>>,
        /// Fetch descriptions in these languages.
        languages: Option<Vec<String>>,
        /// Fetch only these kinds of index.
        targets: Option<Vec<String>>,
        /// Use only these packages.
        include: Option<Vec<String>>,
        /// Use all but these packages.
        exclude: Option<Vec<String>>,
        /// Trust it without a signature.
        trusted: Option<bool>,
        /// Accept it if it is not signed.
        allow_insecure: Option<bool>,
        /// Accept a weak signature.
        allow_weak: Option<bool>,
        /// Accept it if it is no longer signed.
        allow_downgrade_to_insecure: Option<bool>,
        /// Fetch indexes by their hashes.
        by_hash: Option<bool>,
        /// Fetch differences instead of whole indexes.
        pdiffs: Option<bool>,
        /// Compare its dates with the host's clock.
        check_date: Option<bool>,
        /// Refuse it when it has expired.
        check_valid_until: Option<bool>,
        /// How many seconds its date may lie ahead.
        date_max_future: Option<i64>,
        /// Where its `InRelease` file is.
        inrelease_path: Option<String>,
        /// Has no effect, since no Python is needed.
        _install_python_debian_ignored: bool = "false",
    }
}

pub struct State {
    list: Placed,
    text: String,
    is_in_place: bool,
    /// For a source that is present, the one that is downloaded, and its content if that differs.
    keys: Vec<(Placed, Option<Content>)>,
    missing_folders: Vec<PathBuf>,
}

impl Module for Deb822Repository {
    const NAME: &'static str = "deb822_repository";
    const SUMMARY: &'static str = "Writes or removes a `.sources` file for apt, and its key.";
    const PART: Part = Part {
        drift: "It asks no server. It compares the file, and a downloaded key with the recorded one.",
        ownership: "It owns the file and a key that it downloads.",
        undo: Part::WHOLE_FILES.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        Failure::if_both(("exclude", &args.exclude), ("include", &args.include))?;
        let stem = args.stem(host)?;
        let list = place(MORE_LISTS, &stem, "sources", args.mode.clone(), host)?;
        let mut state = State {
            list,
            text: String::new(),
            is_in_place: true,
            keys: Vec::new(),
            missing_folders: Vec::new(),
        };
        if args.state == Presence::Absent {
            for ending in KEY_ENDINGS {
                state.keys.push((key_file(&stem, ending, host)?, None));
            }
            return Ok(state);
        }
        if let Some(url) = args.key_url() {
            state.keys.push(if host.pretending {
                key_in_use(&state.list, &stem, host)?
            } else {
                download_key(url, &stem, host)?
            });
            state.missing_folders = missing_folders(KEYRINGS.as_ref(), host)?;
        }
        state.text = args.paragraph(state.keys.first().map(|(key, _)| &*key.path))?;
        state.is_in_place = state.list.holds(Digest::of(state.text.as_bytes()), host)?;
        Ok(state)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let mut plan = Plan::returning(fields! {
            "dest" => &*state.list.path,
            "repo" => (args.state == Presence::Present).then_some(&state.text),
            "key_filename" => state.keys.last().map(|(key, _)| &*key.path),
        });
        if args.state == Presence::Absent {
            let files = state.files().filter(|file| file.node.is_some());
            plan.changes.extend(
                files.map(|file| FileChange::new(&file.path, file.node.clone(), FileAction::Remove).into()),
            );
            return Ok(plan);
        }
        plan.warnings.extend(warning_if_unread(&state.list.path));
        plan.changes =
            make_folders(&state.missing_folders, &Attributes::default().with_mode(Some(Mode::Bits(0o755))));
        for (key, content) in &state.keys {
            plan.changes.extend(key.plan(content.clone())?.changes);
        }
        let content = (!state.is_in_place).then(|| Content::Bytes(state.text.clone().into()));
        plan.changes.extend(state.list.plan(content)?.changes);
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        if args.state == Presence::Absent {
            return state.files().for_each(|file| claims.file(&file.path, state_from([("type", "absent")])));
        }
        claims.file(&state.list.path, state.list.wants(Digest::of(state.text.as_bytes())));
        for (key, _) in &state.keys {
            let mut wants = key.attributes.wants_typed(Kind::File);
            wants.extend(downloaded(args.key_url().unwrap_or_default(), false));
            claims.file(&key.path, wants);
        }
    }

    fn report(_: &Args, _: &State, _: &[Effect], host: &mut Host, outcome: &mut Outcome) -> Result<()> {
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}

impl State {
    fn files(&self) -> impl Iterator<Item = &Placed> {
        [&self.list].into_iter().chain(self.keys.iter().map(|(key, _)| key))
    }
}

fn place(folder: &str, stem: &str, ending: &str, mode: Data, host: &mut Host) -> Result<Placed> {
    let args = FileArgs { mode: Some(mode), ..FileArgs::default() };
    Placed::observe(&Path::new(folder).join(format!("{stem}.{ending}")), &args, host)
}

fn key_file(stem: &str, ending: &str, host: &mut Host) -> Result<Placed> {
    place(KEYRINGS, stem, ending, "0644".into(), host)
}

fn download_key(url: &str, stem: &str, host: &mut Host) -> Result<(Placed, Option<Content>)> {
    let bytes = host.fetch(Request::get(url))?.body;
    let key = key_file(stem, if is_armored(&bytes) { "asc" } else { "gpg" }, host)?;
    let content = (!key.holds(Digest::of(&bytes), host)?).then_some(Content::Bytes(bytes));
    Ok((key, content))
}

/// The key's content decides its ending, so without a download the list has to tell.
fn key_in_use(list: &Placed, stem: &str, host: &mut Host) -> Result<(Placed, Option<Content>)> {
    let (armored, binary) = (key_file(stem, "asc", host)?, key_file(stem, "gpg", host)?);
    let is_binary = match list.node.as_ref().map(|_| host.read(&list.path)).transpose()? {
        Some(text) => String::from_utf8_lossy(&text).contains(&*binary.path.to_string_lossy()),
        None => binary.node.is_some(),
    };
    let key = if is_binary { binary } else { armored };
    let content = key.node.is_none().then_some(Content::Unknown);
    Ok((key, content))
}

impl Args {
    fn key_url(&self) -> Option<&str> {
        self.signed_by.as_deref().filter(|text| Url::parse(text).is_some())
    }

    /// Older versions of Ansible wrote the name in small letters. Such a file stays in use.
    fn stem(&self, host: &mut Host) -> Result<String> {
        let dashed = |word: &str| word.split_whitespace().collect::<Vec<_>>().join("-");
        let mut old = dashed(&self.name.to_lowercase().replace('_', " "));
        old.retain(|letter| letter.is_ascii_alphanumeric() || letter == '-');
        if host.stat(&Path::new(MORE_LISTS).join(format!("{old}.sources")))?.is_some() {
            return Ok(old);
        }
        if self.name.is_empty() || self.name.contains('/') {
            return Err(Failure::new("name must not be empty or hold a slash"));
        }
        Ok(self.name.replace(' ', "-"))
    }

    fn paragraph(&self, key: Option<&Path>) -> Result<String> {
        let flag = |flag: Option<bool>| flag.map(|flag| if flag { "yes" } else { "no" }.to_owned());
        let list = |words: &Option<Vec<String>>| words.as_ref().map(|words| words.join(" "));
        let fields = [
            ("Allow-Downgrade-To-Insecure", flag(self.allow_downgrade_to_insecure)),
            ("Allow-Insecure", flag(self.allow_insecure)),
            ("Allow-Weak", flag(self.allow_weak)),
            ("Architectures", list(&self.architectures)),
            ("By-Hash", flag(self.by_hash)),
            ("Check-Date", flag(self.check_date)),
            ("Check-Valid-Until", flag(self.check_valid_until)),
            ("Components", list(&self.components)),
            ("Date-Max-Future", self.date_max_future.map(|seconds| seconds.to_string())),
            ("Enabled", flag(self.enabled)),
            ("Exclude", list(&self.exclude)),
            ("Include", list(&self.include)),
            ("Inrelease-Path", self.inrelease_path.clone()),
            ("Languages", list(&self.languages)),
            ("X-Repolib-Name", Some(self.name.clone())),
            ("Pdiffs", flag(self.pdiffs)),
            ("Signed-By", key.map(|key| key.to_string_lossy().into_owned()).or(self.signed_by.clone())),
            ("Suites", list(&self.suites)),
            ("Targets", list(&self.targets)),
            ("Trusted", flag(self.trusted)),
            ("Types", list(&Some(self.types.iter().map(Type::to_string).collect()))),
            ("URIs", list(&self.uris)),
        ];
        fields.into_iter().filter_map(|(name, value)| Some(field(name, value?.trim()))).collect()
    }
}

fn field(name: &str, value: &str) -> Result<String> {
    if !value.contains('\n') {
        return Ok(format!("{name}:{}{value}\n", if value.is_empty() { "" } else { " " }));
    }
    if name != "Signed-By" {
        return Err(Failure::new(format!("{name} must be one line")));
    }
    let lines = value.lines().map(str::trim).map(|line| if line.is_empty() { "." } else { line });
    Ok(format!("{name}:\n    {}\n", lines.collect::<Vec<_>>().join("\n    ")))
}

#[cfg(test)]
mod tests {
    use crate::host::testing::arguments;

    #[test]
    fn paragraphs() {
        for (words, expected) in [
            ("name=bare", Some("X-Repolib-Name: bare\nTypes: deb\n")),
            (
                "name=a·b uris=http://a,http://b suites=s types=deb,deb-src enabled=false components= pdiffs=true date_max_future=5",
                Some(
                    "Components:\nDate-Max-Future: 5\nEnabled: no\nX-Repolib-Name: a b\nPdiffs: yes\nSuites: s\nTypes: deb deb-src\nURIs: http://a http://b\n",
                ),
            ),
            (
                "name=k signed_by=BEGIN\r\n\r\nmD\r\n",
                Some("X-Repolib-Name: k\nSigned-By:\n    BEGIN\n    .\n    mD\nTypes: deb\n"),
            ),
            ("name=k suites=s\nTrusted:·yes", None),
        ] {
            assert_eq!(arguments::<super::Args>(words).paragraph(None).ok().as_deref(), expected);
        }
    }
}
