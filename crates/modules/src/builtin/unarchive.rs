mod members;
#[cfg(test)]
mod tests;
mod unpacking;

use std::path::PathBuf;

use aplomb_protocol::{Fields, Outcome, Payload, Status, fields};

use self::members::Member;
use self::unpacking::{Format, Unpacked};
use crate::change::Effect;
use crate::files::{FileArgs, describe_path};
use crate::host::network::Scratch;
use crate::http::{Keep, Request, masked};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Unarchive;

params! {
    pub struct Args {
        /// A tar or zip archive on the controller, looked for in `files/` too. With `remote_src`, a path on the host
        /// or a URL. The host needs GNU `tar` or `unzip`, and room in `TMPDIR` or `/var/tmp` for the members.
        src: String,
        /// The folder to unpack in, which must exist.
        dest: PathBuf,
        /// `src` is on the host, or is a URL.
        _remote_src_ignored: Option<bool>,
        /// The opposite of `remote_src`.
        _copy_ignored: Option<bool>,
        /// Do nothing if this path exists.
        creates: Option<PathBuf>,
        /// Unpack only these members.
        include: Vec<String> = "",
        /// Leave out the members that match these patterns.
        exclude: Vec<String> = "",
        /// Options for `tar` or `unzip` that choose, rename or decode members, such as `--strip-components=1`.
        extra_opts: Vec<String> = "",
        /// Leave a file that is newer than the archive's.
        keep_newer: bool = "false",
        /// Return the members' names as `files`.
        list_files: bool = "false",
        /// Check the certificate of the server that `src` names.
        validate_certs: bool = "true",
        /// Decrypt an archive that is sealed with Vault.
        _decrypt_ignored: bool = "true",
        /// Has no effect.
        _io_buffer_size_ignored: u32 = "65536",
    }
    .. file: FileArgs
}

#[derive(Default)]
pub struct State {
    members: Vec<Member>,
    fields: Fields,
    /// Why the task is skipped.
    excuse: Option<Excuse>,
    unpacked: Option<(Unpacked, Scratch)>,
}

#[derive(PartialEq)]
enum Excuse {
    Created,
    CheckMode,
}

/// Whether `word` may be among the `extra_opts` of some kind of archive.
pub fn takes_option(word: &str) -> bool {
    Format::Tar.allows(word) || Format::Zip.allows(word)
}

impl Module for Unarchive {
    const NAME: &'static str = "unarchive";
    const SUMMARY: &'static str = "Unpacks a tar or zip archive into a folder.";
    const PART: Part = Part {
        drift: "It compares each member's content, target, mode and owner, and downloads an archive to do so unless all are as `apply` recorded them. If `creates` exists, it compares nothing else.",
        ownership: "It owns each member.",
        undo: Part::WHOLE_FILES.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        Failure::if_both(("include", &args.include.first()), ("exclude", &args.exclude.first()))?;
        if let Some(path) = &args.creates
            && host.stat(path)?.is_some()
        {
            return Ok(State::skipped(Excuse::Created, format!("skipped, since {} exists", path.display())));
        }
        if !host.stat(&args.dest)?.is_some_and(|stat| stat.is_folder()) {
            return Err(Failure::lacking(format!("dest '{}' must be an existing dir", args.dest.display())));
        }
        let scratch = host.scratch(None)?;
        let archive = args.obtain(payload, &scratch, host)?;
        let format = Format::of(&archive, host)?;
        if format != Format::Zip && host.checking && !host.pretending {
            let message =
                "remote module (ansible.legacy.unarchive) does not support check mode when using gtar";
            return Ok(State::skipped(Excuse::CheckMode, message.to_owned()));
        }
        let unpacked = format.unpack(args, &archive, scratch.path(), host)?;
        Ok(State {
            members: members::observe(args, format, &unpacked, host)?,
            fields: fields! { "dest" => &*args.dest, "src" => &*archive, "handler" => format.handler() },
            excuse: None,
            unpacked: Some((unpacked, scratch)),
        })
    }

    fn plan(_: &Args, state: &State) -> Result<Plan> {
        Ok(Plan { changes: members::plan(&state.members), ..Plan::returning(state.fields.clone()) })
    }

    fn claim(_: &Args, state: &State, claims: &mut Claims) {
        state.members.iter().filter_map(Member::claim).for_each(|(path, wants)| claims.file(path, wants));
        if state.excuse == Some(Excuse::CheckMode) {
            claims.not_compared("unarchive is skipped in check mode");
        }
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let Some((unpacked, _)) = &state.unpacked else {
            outcome.status = Status::Skipped;
            return Ok(());
        };
        if !effects.is_empty() {
            outcome.fields.insert("extract_results".to_owned(), unpacked.results.clone().into());
        }
        if args.list_files {
            outcome.fields.insert("files".to_owned(), unpacked.names.clone().into());
        }
        describe_path(&mut outcome.fields, host);
        Ok(())
    }
}

impl State {
    fn skipped(excuse: Excuse, message: String) -> State {
        State { excuse: Some(excuse), fields: fields! { "msg" => message }, ..State::default() }
    }
}

impl Args {
    fn shown_source(&self) -> String {
        masked(&self.src)
    }

    /// The archive as a real file.
    fn obtain(&self, payload: &Payload, scratch: &Scratch, host: &mut Host) -> Result<PathBuf> {
        if let Payload::File(file) = payload {
            return host.receive(&file.blob, scratch);
        }
        if self.src.contains("://") {
            let path = scratch.file("source")?.0;
            let plain = Request::checking(&self.src, self.validate_certs);
            let request = Request { keep: Keep::In(path.clone()), decompress: false, ..plain };
            return host.fetch(request).map(|_| path);
        }
        let path = host.expand_path(&self.src);
        let missing = || Failure::lacking(format!("Source '{}' does not exist", self.src));
        let seen = host.stat(&path)?.ok_or_else(missing)?;
        if host
            .viewing(false, |host| host.stat(&path))?
            .is_some_and(|real| real.identity() == seen.identity())
        {
            return Ok(path);
        }
        // An earlier task only pretended to put it there.
        let (copy, mut file) = scratch.file("source")?;
        host.scan(&path, |reader| std::io::copy(reader, &mut file))?;
        Ok(copy)
    }
}
