use std::path::{Path, PathBuf};

use aplomb_protocol::{Digest, Outcome, Payload, fields};
use aplomb_pytext::{Flags, Regex};
use sha1::Digest as _;

use crate::change::Effect;
use crate::change::file::Content;
use crate::files::{Algorithm, Placed, WriteArgs, backup_of, describe_path};
use crate::host::files::Kind;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Assemble;

params! {
    pub struct Args {
        /// The folder that holds the fragments, which are joined in the order of their names.
        src: PathBuf,
        /// The file to write.
        dest: PathBuf,
        /// `src` is on the host. Otherwise it is on the controller, and is looked for in `files/` too.
        remote_src: bool = "true",
        /// A line to put between fragments. It may hold escapes such as `\n` and `\t`.
        delimiter: String = "",
        /// Take only the files whose names match this regular expression.
        regexp: Option<String>,
        /// Leave out the files whose names start with a dot.
        ignore_hidden: bool = "false",
        /// Decrypt fragments on the controller that are sealed with Vault.
        decrypt: bool = "true",
    }
    .. write: WriteArgs
}

pub struct State {
    file: Placed,
    content: Content,
    digest: Digest,
    sha1: String,
    is_in_place: bool,
}

/// Of the names in a folder, those of the fragments, in order.
pub fn choose(mut names: Vec<String>, regexp: Option<&str>, ignore_hidden: bool) -> Result<Vec<String>> {
    let pattern = Regex::new(regexp.unwrap_or_default(), Flags::NONE)?;
    names.retain(|name| !(ignore_hidden && name.starts_with('.')));
    names.sort();
    let matching = names.into_iter().map(|name| Ok(pattern.is_match(&name)?.then_some(name)));
    matching.filter_map(Result::transpose).collect()
}

pub fn join(fragments: &[impl AsRef<[u8]>], delimiter: &str) -> Vec<u8> {
    let mut delimiter = unescape(delimiter);
    if !delimiter.is_empty() && !delimiter.ends_with('\n') {
        delimiter.push('\n');
    }
    let mut whole = Vec::new();
    for (at, fragment) in fragments.iter().enumerate() {
        if let Some(previous) = at.checked_sub(1).map(|at| fragments[at].as_ref()) {
            whole.extend((!previous.ends_with(b"\n")).then_some(b'\n'));
            whole.extend(delimiter.bytes());
        }
        whole.extend(fragment.as_ref());
    }
    whole
}

fn unescape(text: &str) -> String {
    let escapes = [(r"\n", "\n"), (r"\t", "\t"), (r"\r", "\r"), (r"\'", "'"), (r#"\""#, "\"")];
    let piece =
        |piece: &str| escapes.iter().fold(piece.to_owned(), |piece, (from, to)| piece.replace(from, to));
    text.split(r"\\").map(piece).collect::<Vec<_>>().join(r"\")
}

fn read_fragments(args: &Args, host: &mut Host) -> Result<Vec<u8>> {
    match host.stat(&args.src)? {
        Some(stat) if stat.is_folder() => {}
        Some(_) => return Err(Failure::new(format!("Source ({}) is not a directory", args.src.display()))),
        None => return Err(Failure::lacking(format!("Source ({}) does not exist", args.src.display()))),
    }
    let names = host.list(&args.src)?.into_iter().map(|name| {
        name.into_string()
            .map_err(|name| Failure::cannot("use", args.src.join(name))("its name is not UTF-8"))
    });
    let mut fragments = Vec::new();
    for name in choose(names.collect::<Result<_>>()?, args.regexp.as_deref(), args.ignore_hidden)? {
        let path = args.src.join(name);
        if host.stat(&path)?.is_some_and(|stat| stat.kind == Kind::File) {
            fragments.push(host.read(&path)?);
        }
    }
    Ok(join(&fragments, &args.delimiter))
}

impl Module for Assemble {
    const NAME: &'static str = "assemble";
    const SUMMARY: &'static str = "Joins the files of a folder into one.";
    const PART: Part = Part {
        drift: "It compares the file with its fragments, as earlier tasks leave them.",
        ownership: "It owns the file, not the fragments.",
        undo: Part::WHOLE_FILES.undo,
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        let (digest, sha1, content) = match payload {
            Payload::File(file) => (file.blob.digest, hex::encode(file.blob.sha1), Content::Blob(file.blob)),
            _ => {
                let bytes = read_fragments(args, host)?;
                (Digest::of(&bytes), hex::encode(sha1::Sha1::digest(&bytes)), Content::Bytes(bytes))
            }
        };
        let file = Placed::observe(&args.dest, &args.write.file, host)?;
        Ok(State { is_in_place: file.holds(digest, host)?, file, content, digest, sha1 })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let write = (!state.is_in_place).then(|| args.write.write(state.content.clone(), &args.dest, true));
        state.file.plan(write.transpose()?)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        claims.file(&args.dest, state.file.wants(state.digest));
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let result = &mut outcome.fields;
        result.extend(fields! { "dest" => &*args.dest, "checksum" => &state.sha1 });
        if args.remote_src {
            result.extend(fields! { "src" => &*args.src, "msg" => "OK" });
        }
        if args.remote_src && args.write.validate.is_some() && !state.is_in_place && !effects.is_empty() {
            result.extend(fields! { "validation" => fields! { "rc" => 0, "stdout" => "", "stderr" => "" } });
        }
        result.extend(backup_of(effects).map(|backup| ("backup_file".to_owned(), backup.into())));
        if host.detailed {
            result.extend(fields! { "md5sum" => md5(&state.content, &args.dest, host) });
        }
        describe_path(result, host);
        Ok(())
    }
}

fn md5(content: &Content, dest: &Path, host: &mut Host) -> Option<String> {
    match content {
        Content::Bytes(bytes) => Some(hex::encode(md5::Md5::digest(bytes))),
        _ => (!host.checking).then(|| Algorithm::Md5.of_file(dest, host).ok())?,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn fragments_and_delimiters() {
        for (fragments, delimiter, expected) in [
            (&["a\n", "b", "c"][..], "", "a\nb\nc"),
            (&["a", "b\n"], r"#\t\\n", "a\n#\t\\n\nb\n"),
            (&["a\r\n", "b"], "-\n", "a\r\n-\nb"),
            (&[], "-", ""),
        ] {
            assert_eq!(String::from_utf8(super::join(fragments, delimiter)).unwrap(), expected);
        }
    }
}
