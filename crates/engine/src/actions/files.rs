//! The controller's side of the modules that send content.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use aplomb_modules::builtin::assemble;
use aplomb_project::boolean;
use aplomb_project::playbook::words;
use aplomb_protocol::{Digest, Payload, SourceFile, TreeEntry, TreeItem};
use aplomb_pytext::{Encoding, shell};
use aplomb_template::{Dict, Error, Result, Text, Value, dict, json};
use aplomb_transport::Content;

use crate::execution::{Call, Execution};
use crate::lookups::template::render;
use crate::run::Run;
use crate::sources::{Found, Source, unreadable};

fn given<'a>(args: &'a Dict, name: &str) -> Option<&'a Value> {
    args.get(name).filter(|value| !value.is_none())
}

fn flag(args: &Dict, name: &str, default: bool) -> Result<bool> {
    given(args, name).map_or(Ok(default), boolean)
}

fn find(execution: &Execution, kind: &str, name: &Value) -> Result<Found> {
    let origin = execution.task.action.args.get("src").and_then(Value::as_text).and_then(Text::origin);
    execution.vars.find(kind, &name.to_string()).map_err(|error| error.at(origin))
}

fn attach(call: &mut Call, source: Source, file: Option<&Found>) {
    let name = file.and_then(|file| file.path.file_name()).map(|name| name.to_string_lossy().into_owned());
    call.request.payload = Payload::File(SourceFile { name, blob: source.blob, mode: file.map(Found::mode) });
    call.source = file.map(|file| file.path.clone());
    call.request.secret |= source.secret;
    call.contents = [(source.blob.digest, source.content)].into();
}

/// A command's output has no mark, though it may repeat a secret.
fn holds_secret(run: &Run, value: &Value, text: &str) -> bool {
    value.holds_secret() || matches!(run.loader.masker().mask(text), Cow::Owned(_))
}

pub fn copy(execution: &Execution, args: &mut Dict, call: &mut Call) -> Result<()> {
    let run = execution.flow.run;
    let content = args.shift_remove("content").filter(|content| !content.is_none());
    let name = match (content, given(args, "src")) {
        (Some(_), Some(_)) => return Err(Error::invalid("src and content are mutually exclusive")),
        (None, None) => return Err(Error::invalid("src (or content) is required")),
        (Some(content), None) => {
            let text = match &content {
                Value::List(_) | Value::Tuple(_) | Value::Dict(_) => {
                    json::dump(&content, &json::Options::default())?
                }
                scalar => scalar.to_string(),
            };
            attach(call, Source::of_bytes(text.as_bytes(), holds_secret(run, &content, &text)), None);
            return Ok(());
        }
        (None, Some(_)) if flag(args, "remote_src", false)? => return Ok(()),
        (None, Some(name)) => name,
    };
    let (file, decrypt) = (find(execution, "files", name)?, flag(args, "decrypt", true)?);
    let is_contents = name.to_string().ends_with('/') || name.to_string().ends_with("/.");
    // The result names the source as it was found.
    let found = file.path.components().as_path().display();
    args.insert("src".into(), format!("{found}{}", if is_contents { "/" } else { "" }).into());
    if !file.metadata.is_dir() {
        attach(call, run.sources.file(&file, decrypt, &run.loader)?, Some(&file));
        return Ok(());
    }
    let follow = flag(args, "local_follow", true)?;
    let mut tree =
        Tree { run, decrypt, follow, entries: vec![], contents: vec![], secret: false, above: vec![] };
    match file.path.file_name().filter(|_| !is_contents) {
        Some(own) => tree.add(file.path.clone(), own.to_string_lossy().into_owned())?,
        None => tree.add_children(&file.path, "")?,
    }
    call.request.payload = Payload::Tree(tree.entries);
    call.source = Some(file.path);
    call.request.secret |= tree.secret;
    call.contents = tree.contents.into();
    Ok(())
}

/// In order.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir().map_err(unreadable(folder))? {
        let entry = entry.map_err(unreadable(folder))?;
        let not_text = |_| Error::invalid(format!("the name of {} is not UTF-8", entry.path().display()));
        names.push(entry.file_name().into_string().map_err(not_text)?);
    }
    names.sort();
    Ok(names)
}

struct Tree<'r> {
    run: &'r Run,
    decrypt: bool,
    follow: bool,
    entries: Vec<TreeEntry>,
    contents: Vec<(Digest, Content)>,
    secret: bool,
    /// The folders being walked, without links. A link back into them stays a link.
    above: Vec<PathBuf>,
}

impl Tree<'_> {
    fn add_children(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        self.above.push(folder.canonicalize().map_err(unreadable(folder))?);
        for name in names_in(folder)? {
            self.add(folder.join(&name), format!("{prefix}{name}"))?;
        }
        self.above.pop();
        Ok(())
    }

    fn add(&mut self, path: PathBuf, relative: String) -> Result<()> {
        let mut metadata = path.symlink_metadata().map_err(unreadable(&path))?;
        if metadata.is_symlink() {
            let target = path
                .canonicalize()
                .ok()
                .filter(|target| !self.above.iter().any(|above| above.starts_with(target)));
            if target.is_none() || !(self.follow || self.above.is_empty()) {
                let target = path.read_link().map_err(unreadable(&path))?.to_string_lossy().into_owned();
                self.entries.push(TreeEntry { path: relative, item: TreeItem::Link { target } });
                return Ok(());
            }
            metadata = path.metadata().map_err(unreadable(&path))?;
        }
        let file = Found { path, metadata };
        if file.metadata.is_dir() {
            self.entries
                .push(TreeEntry { path: relative.clone(), item: TreeItem::Folder { mode: file.mode() } });
            return self.add_children(&file.path, &format!("{relative}/"));
        }
        let source = self.run.sources.file(&file, self.decrypt, &self.run.loader)?;
        self.entries.push(TreeEntry {
            path: relative,
            item: TreeItem::File { blob: source.blob, mode: file.mode() },
        });
        self.contents.push((source.blob.digest, source.content));
        self.secret |= source.secret;
        Ok(())
    }
}

pub fn template(execution: &Execution, args: &Dict, call: &mut Call) -> Result<()> {
    let (Some(name), Some(dest)) = (given(args, "src"), given(args, "dest")) else {
        return Err(Error::invalid("src and dest are required"));
    };
    let file = find(execution, "templates", name)?;
    let text = render(&execution.vars, &file, name, args, dict! { "template_destpath" => dest.clone() })?;
    let secret = holds_secret(execution.flow.run, &text.clone().into(), &text);
    let encoding = given(args, "output_encoding").map(Value::to_string).filter(|name| !name.is_empty());
    let encoding = encoding.map_or(Ok(Encoding::UTF_8), |name| Encoding::named(&name));
    let bytes = encoding.and_then(|encoding| encoding.encode(&text));
    let bytes = bytes.map_err(|error| Error::invalid(format!("output_encoding: {error}")))?;
    attach(call, Source::of_bytes(&bytes, secret), Some(&file));
    Ok(())
}

pub fn script(execution: &Execution, args: &Dict, call: &mut Call) -> Result<()> {
    let line = given(args, words::FREE_FORM).or(given(args, "cmd")).map(Value::to_string).unwrap_or_default();
    let words = shell::split(&line).map_err(|error| Error::invalid(error.to_string()))?;
    let name =
        words.first().ok_or_else(|| Error::invalid("one of the following is required: _raw_params, cmd"))?;
    let (run, file) = (execution.flow.run, find(execution, "files", &name.as_str().into())?);
    attach(call, run.sources.file(&file, flag(args, "decrypt", true)?, &run.loader)?, Some(&file));
    Ok(())
}

/// Attaches the file that `src` names.
fn attach_source(execution: &Execution, args: &Dict, call: &mut Call) -> Result<()> {
    let Some(name) = given(args, "src") else { return Ok(()) };
    let (run, file) = (execution.flow.run, find(execution, "files", name)?);
    attach(call, run.sources.file(&file, flag(args, "decrypt", true)?, &run.loader)?, Some(&file));
    Ok(())
}

pub fn unarchive(execution: &Execution, args: &Dict, call: &mut Call) -> Result<()> {
    if given(args, "copy").is_some() && given(args, "remote_src").is_some() {
        return Err(Error::invalid("parameters are mutually exclusive: copy|remote_src"));
    }
    if flag(args, "remote_src", !flag(args, "copy", true)?)? {
        return Ok(());
    }
    attach_source(execution, args, call)
}

pub fn uri(execution: &Execution, args: &mut Dict, call: &mut Call) -> Result<()> {
    let is_json = given(args, "body_format").and_then(Value::as_str) == Some("json");
    if let Some(body) = given(args, "body").filter(|body| is_json && body.as_str().is_none()) {
        call.request.secret |= body.holds_secret();
        call.tells_secret |= body.holds_secret();
        args.insert("body".into(), json::dump(body, &json::Options::default())?.into());
    }
    if flag(args, "remote_src", false)? { Ok(()) } else { attach_source(execution, args, call) }
}

pub fn assemble(execution: &Execution, args: &Dict, call: &mut Call) -> Result<()> {
    let is_remote = flag(args, "remote_src", true)?;
    let Some(name) = given(args, "src").filter(|_| !is_remote) else { return Ok(()) };
    let (run, folder) = (execution.flow.run, find(execution, "files", name)?.path);
    let [regexp, delimiter] = ["regexp", "delimiter"].map(|name| given(args, name).map(Value::to_string));
    let names = assemble::choose(names_in(&folder)?, regexp.as_deref(), flag(args, "ignore_hidden", false)?);
    let names = names.map_err(|failure| Error::invalid(failure.message))?;
    let files = names.iter().filter_map(|name| Found::at(folder.join(name)));
    let (mut fragments, mut secret) = (Vec::new(), false);
    for file in files.filter(|file| file.metadata.is_file()) {
        let source = run.sources.file(&file, flag(args, "decrypt", true)?, &run.loader)?;
        secret |= source.secret;
        fragments.push(match source.content {
            Content::Bytes(bytes) => bytes,
            Content::File(path) => aplomb_pytext::bounded::read(&path).map_err(unreadable(&path))?.into(),
        });
    }
    attach(call, Source::of_bytes(&assemble::join(&fragments, &delimiter.unwrap_or_default()), secret), None);
    Ok(())
}

/// Refuses to remove `apps/` where `apps/{{ name }}` was meant.
pub fn check_removal(args: &Dict) -> Result<()> {
    let mut paths = ["path", "dest", "name"].into_iter().filter_map(|name| args.get(name)?.as_text());
    match paths.find(|path| path.has_empty_segment()) {
        Some(path) if given(args, "state").and_then(Value::as_str) == Some("absent") => Err(Error::invalid(
            format!("refusing to remove `{path}`: part of that path comes from an empty value"),
        )
        .with_hint("give the variable a value, or skip the task with `when`")),
        _ => Ok(()),
    }
}
