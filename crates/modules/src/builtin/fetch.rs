use std::io::ErrorKind;
use std::path::PathBuf;

use aplomb_protocol::{Payload, fields};

use crate::change::file::{FileAction, FileChange};
use crate::files::Algorithm;
use crate::host::files::FileError;
use crate::{Failure, Host, Module, Part, Plan, Result, params};

pub struct Fetch;

params! {
    pub struct Args {
        /// The file on the host.
        src: PathBuf,
        /// A folder on the controller. The file is stored in it as `HOST/PATH`.
        dest: String,
        /// Store the file as `dest` itself, or under its base name if `dest` ends with a slash.
        flat: bool = "false",
        /// Fail if the file is missing or cannot be read.
        fail_on_missing: bool = "true",
        /// Fail if what arrived differs from what the host read.
        validate_checksum: bool = "true",
        /// Has no effect, as in Ansible.
        validate_md5: Option<bool>,
        /// From the controller: the SHA-1 of its copy, or `-` if it wants no content.
        _have: Option<String>,
    }
}

pub enum State {
    Readable { sha1: String, md5: Option<String> },
    Unreadable(FileError),
}

impl Module for Fetch {
    const NAME: &'static str = "fetch";
    const SUMMARY: &'static str = "Copies a file from the host to the controller.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let sha1 = match Algorithm::Sha1.of_file(&args.src, host) {
            Ok(sha1) => sha1,
            Err(error) => return Ok(State::Unreadable(error)),
        };
        let md5 = host.detailed.then(|| Algorithm::Md5.of_file(&args.src, host)).transpose()?;
        Ok(State::Readable { sha1, md5 })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let (sha1, md5) = match state {
            State::Readable { sha1, md5 } => (sha1, md5),
            State::Unreadable(error) => return unreadable(args, &error.cause),
        };
        let mut plan =
            Plan::returning(fields! { "md5sum" => md5.as_ref(), "file" => &*args.src, "checksum" => sha1 });
        if args._have.as_ref().is_none_or(|have| have != sha1 && have != "-") {
            plan.changes.push(FileChange::new(&args.src, None, FileAction::Send).into());
        }
        Ok(plan)
    }
}

fn unreadable(args: &Args, cause: &std::io::Error) -> Result<Plan> {
    let is_folder = cause.kind() == ErrorKind::IsADirectory;
    let problem = match cause.kind() {
        ErrorKind::IsADirectory => "remote file is a directory, fetch cannot work on directories".to_owned(),
        ErrorKind::NotFound => "the remote file does not exist".to_owned(),
        _ => format!("the remote file cannot be read: {cause}"),
    };
    if args.fail_on_missing || cause.kind() == ErrorKind::TimedOut {
        return Err(Failure {
            lacks: cause.kind() == ErrorKind::NotFound,
            ..Failure::cannot("fetch", &args.src)(problem)
        });
    }
    let mut plan = Plan::saying(format!("{problem}, not transferring, ignored"));
    plan.fields.extend((!is_folder).then(|| ("file".to_owned(), (&*args.src).into())));
    Ok(plan)
}
