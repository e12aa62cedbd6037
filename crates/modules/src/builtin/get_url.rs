mod checksum;

use std::path::{Path, PathBuf};
use std::time::Instant;

use aplomb_protocol::{Data, Fields, Outcome, Payload, fields};

use self::checksum::Checksum;
use crate::change::Effect;
use crate::change::file::{Content, Write};
use crate::files::{Algorithm, FileArgs, Placed, backup_of, describe_path, downloaded};
use crate::host::files::{Kind, Stat, ends_with_slash};
use crate::host::network::Scratch;
use crate::http::{ClientArgs, Keep, Request, Url, masked, unescape};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct GetUrl;

params! {
    pub struct Args {
        /// The file to write. In a folder, it gets the name that the server or the URL gives.
        dest: PathBuf,
        /// `ALGORITHM:DIGEST`, or `ALGORITHM:URL` for a list of digests. A file that has it is not downloaded again,
        /// and a download that lacks it is not put in place.
        checksum: String = "",
        /// The user name, for Basic or Digest authentication.
        url_username ["username"]: Option<String>,
        /// Seconds to wait for a connection, and for each piece of the answer.
        timeout: u32 = "10",
        /// The folder to download in.
        tmp_dest: Option<PathBuf>,
        /// Keep the old content beside the file, under a name that holds the date and time.
        backup: bool = "false",
    }
    .. client: ClientArgs, .. file: FileArgs
}

pub struct State {
    file: Placed,
    /// What takes the place of its content.
    content: Option<Content>,
    fields: Fields,
    has_checksum: bool,
    download: Option<Scratch>,
}

impl Module for GetUrl {
    const NAME: &'static str = "get_url";
    const SUMMARY: &'static str = "Downloads a file to the host.";
    const PART: Part = Part {
        drift: "It asks no server. It compares the file with the digest that is given, or else with the recorded one.",
        ownership: "It owns the file.",
        undo: Part::WHOLE_FILES.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let checksum =
            Checksum::parse(&args.checksum, host).map_err(|failure| failure.with_all(args.fields()))?;
        let folder = host.stat(&args.dest)?.is_some_and(|stat| stat.is_folder());
        if !folder && ends_with_slash(&args.dest) {
            return Err(Failure::lacking(format!("Destination {} does not exist", args.dest.display())));
        }
        if host.pretending {
            return args.compare_offline(checksum.filter(|checksum| !checksum.is_listed()), folder, host);
        }
        let checksum = checksum.map(|checksum| args.look_up(checksum, host)).transpose()?;
        let old = host.stat(&args.dest)?.filter(|stat| stat.kind == Kind::File);
        if let Some(checksum) = checksum.as_ref().filter(|_| old.is_some() && !args.client.force)
            && has(&args.dest, checksum, host)?
        {
            return args.state(&args.dest, true, host);
        }
        // An edit makes the file look newer than the server's.
        let old = old.filter(|_| checksum.is_none() && !host.overwrites);
        args.download(checksum.as_ref(), old, folder, host)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let write = state.content.clone().map(|content| Write {
            content,
            validator: None,
            backup: args.backup.then(|| state.file.path.clone()),
            unsafe_writes: args.file.unsafe_writes,
        });
        let mut plan = state.file.plan(write)?;
        let adjusted = if plan.changes.is_empty() { "" } else { " but file attributes changed" };
        plan.fields = fields! { "msg" => format!("file already exists{adjusted}") };
        plan.fields.extend(state.fields.clone());
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let mut wants = state.file.attributes.wants_typed(Kind::File);
        wants.extend(downloaded(&format!("{} {}", args.client.url, args.checksum), state.has_checksum));
        claims.file(&state.file.path, wants);
    }

    fn report(
        _: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let result = &mut outcome.fields;
        if state.download.is_some() && !host.checking && host.detailed {
            result.extend(fields! { "md5sum" => Algorithm::Md5.of_file(&state.file.path, host).ok() });
        }
        result.extend(backup_of(effects).map(|backup| ("backup_file".to_owned(), backup.into())));
        describe_path(result, host);
        Ok(())
    }
}

fn has(path: &Path, checksum: &Checksum, host: &mut Host) -> Result<bool> {
    Ok(checksum.algorithm.of_file(path, host)? == checksum.value)
}

impl Args {
    fn fields(&self) -> Fields {
        fields! {
            "url" => masked(&self.client.url),
            "dest" => &*self.dest,
            "elapsed" => 0,
            "checksum_dest" => Data::Null,
            "checksum_src" => Data::Null,
        }
    }

    fn request(&self, have: Option<&Stat>) -> Request {
        self.client.request(self.url_username.as_ref(), self.timeout, have)
    }

    fn url_name(&self) -> String {
        Url::parse(&self.client.url).map(|url| url.base_name().to_owned()).unwrap_or_default()
    }

    /// With the content of `path` left as it is.
    fn state(&self, path: &Path, has_checksum: bool, host: &mut Host) -> Result<State> {
        let mut fields = self.fields();
        fields.insert("dest".to_owned(), path.into());
        Ok(State {
            file: Placed::observe(path, &self.file, host)?,
            content: None,
            fields,
            has_checksum,
            download: None,
        })
    }

    fn has_own_checksum(&self) -> bool {
        !self.checksum.is_empty() && !self.checksum.contains("://")
    }

    /// Without a checksum, the claim has the file compared with its record.
    fn compare_offline(&self, checksum: Option<Checksum>, folder: bool, host: &mut Host) -> Result<State> {
        let path = if folder { self.dest.join(self.url_name()) } else { self.dest.clone() };
        let exists = host.stat(&path)?.is_some_and(|stat| stat.kind == Kind::File);
        if folder && !exists {
            return Err(host.cannot_know("only the server knows the name of the file"));
        }
        let is_right = exists && checksum.as_ref().map_or(Ok(true), |checksum| has(&path, checksum, host))?;
        Ok(State {
            content: (!is_right).then_some(Content::Unknown),
            ..self.state(&path, checksum.is_some(), host)?
        })
    }

    fn look_up(&self, checksum: Checksum, host: &mut Host) -> Result<Checksum> {
        if !checksum.is_listed() {
            return Ok(checksum);
        }
        let list = host.fetch(Request { url: checksum.value.clone(), ..self.request(None) })?.body;
        let (list, name) = (String::from_utf8_lossy(&list), self.url_name());
        let value = checksum::listed(&list, &name).or_else(|| checksum::listed(&list, &unescape(&name)));
        let value = value.ok_or_else(|| {
            Failure::new(format!(
                "Unable to find a checksum for file '{name}' in '{}'",
                masked(&checksum.value)
            ))
        })?;
        Checksum { value: value.to_owned(), ..checksum }.cleaned()
    }

    /// In check mode it asks only whether there is something to download.
    fn download(
        &self,
        checksum: Option<&Checksum>,
        old: Option<Stat>,
        folder: bool,
        host: &mut Host,
    ) -> Result<State> {
        let scratch = host.scratch(self.tmp_dest.as_deref())?;
        let (source, start) = (scratch.file("download")?.0, Instant::now());
        let method = if host.checking { "HEAD" } else { "GET" }.to_owned();
        let response =
            host.exchange(Request { method, keep: Keep::In(source.clone()), ..self.request(old.as_ref()) })?;
        let path = if folder && response.is_success() {
            self.dest.join(response.file_name())
        } else {
            self.dest.clone()
        };
        let mut state = self.state(&path, self.has_own_checksum(), host)?;
        state.fields.insert("elapsed".to_owned(), start.elapsed().as_secs().into());
        if !response.is_success() {
            state.fields.retain(|name, _| !name.starts_with("checksum_"));
            state.fields.extend(fields! { "status_code" => response.status, "msg" => &response.message });
            if response.status == Some(304) && state.file.node.is_some() {
                return Ok(state);
            }
            return Err(Failure::new(&response.message)
                .with_all(state.fields)
                .with("response", response.message));
        }
        let exists = host.stat(&path)?.is_some_and(|stat| stat.kind == Kind::File);
        for (name, file, is_there) in [("checksum_src", &source, true), ("checksum_dest", &path, exists)] {
            let sha1 =
                (is_there && host.detailed).then(|| Algorithm::Sha1.of_file(file, host)).transpose()?;
            state.fields.insert(name.to_owned(), sha1.into());
        }
        state.fields.extend(fields! { "msg" => response.message, "src" => &*source });
        let content = match host.checking {
            true => Ok(Some(Content::Unknown)),
            false => verify(&source, &state.file, checksum, host),
        };
        state.content = content.map_err(|failure| failure.with_all(state.fields.clone()))?;
        state.fields.extend((!host.checking).then(|| ("status_code".to_owned(), response.status.into())));
        Ok(State { download: Some(scratch), ..state })
    }
}

/// The download, if it may replace the file and differs from it.
fn verify(
    source: &Path,
    file: &Placed,
    checksum: Option<&Checksum>,
    host: &mut Host,
) -> Result<Option<Content>> {
    if let Some(Checksum { algorithm, value }) = checksum {
        let actual = algorithm.of_file(source, host)?;
        if actual != *value {
            let path = file.path.display();
            return Err(Failure::new(format!(
                "The checksum for {path} did not match {value}; it was {actual}."
            )));
        }
    }
    file.require_folder(host)?;
    let digest = host.digest(source)?;
    Ok((!file.holds(digest, host)?).then(|| Content::File(source.to_owned())))
}
