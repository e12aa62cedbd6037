//! `include_vars`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_project::combine;
use aplomb_project::playbook::{not_found, words};
use aplomb_pytext::{Flags, Regex};
use aplomb_template::{Dict, Error, ErrorKind, Result, Scope, Value, dict};

use super::{Args, Prepared};
use crate::execution::{Effect, Execution, Reply};
use crate::sources::unreadable;
use crate::variables::Learning;

pub const PARAMETERS: &[&str] = &[
    "depth",
    "dir",
    "extensions",
    "file",
    "files_matching",
    "hash_behaviour",
    "ignore_files",
    "ignore_unknown_extensions",
    "name",
    words::FREE_FORM,
];

pub fn include_vars(execution: &Execution, args: &Args) -> Result<Prepared> {
    let file = args.text(execution, "file")?.or(args.text(execution, words::FREE_FORM)?);
    let paths = match (file, args.text(execution, "dir")?) {
        (Some(file), None) => execution.vars.find("vars", file.trim()).map(|found| vec![found.path]),
        (None, Some(folder)) => files_in(execution, args, &folder),
        (None, None) => Err(Error::invalid("Could not find file: `include_vars` needs a file or `dir`")),
        _ => return Err(Error::invalid("`include_vars` has a file and `dir`, and these are incompatible")),
    };
    let reply = paths.and_then(|paths| read(execution, args, paths)).or_else(|error| {
        let fields = dict! { "message" => error.message(), "ansible_included_var_files" => Vec::new(), "ansible_facts" => Dict::default() };
        match error.kind() {
            ErrorKind::Unknown => Err(error),
            // `failed_when` may let a missing file pass.
            _ => Ok(Reply::of_failure(&error, fields)),
        }
    });
    reply.map(Prepared::Ready)
}

fn read(execution: &Execution, args: &Args, paths: Vec<PathBuf>) -> Result<Reply> {
    let run = execution.flow.run;
    let merge = args.text(execution, "hash_behaviour")?.map(|behaviour| behaviour == "merge");
    let mut variables = Arc::<Dict>::default();
    for path in &paths {
        combine(&mut variables, &run.loader.variables(path)?, run.options.settings.merge_hashes);
    }
    if let Some(name) = args.get(execution, "name")? {
        variables = dict! { name => Value::Dict(variables) }.into();
    }
    if merge == Some(true) {
        let mut existing = Dict::default();
        for name in variables.keys() {
            existing.extend(execution.vars.variable(&name.to_string())?.map(|value| (name.clone(), value)));
        }
        let mut existing = Arc::new(existing);
        combine(&mut existing, &variables, true);
        variables = existing;
    }
    let files: Value = paths.iter().map(|path| path.display().to_string()).collect();
    let fields =
        dict! { "ansible_included_var_files" => files, "ansible_facts" => Value::Dict(variables.clone()) };
    let effect = Effect::Learn { how: Learning::Included, variables, owner: execution.facts_owner()? };
    Ok(Reply { effect: Some(effect), ..Reply::ok(fields) })
}

fn files_in(execution: &Execution, args: &Args, name: &str) -> Result<Vec<PathBuf>> {
    execution.vars.before_reading()?;
    let context = &execution.task.context;
    let in_role = context.role.iter().flat_map(|role| [role.path.join("vars"), role.path.clone()]);
    let beside =
        context.files.last().and_then(|file| file.parent()).into_iter().chain([context.playbook_dir()]);
    let candidates = in_role.chain(beside.map(Path::to_owned)).map(|folder| folder.join(name));
    let folder = candidates.clone().find(|folder| folder.is_dir()).ok_or_else(|| {
        match candidates.clone().find(|path| path.exists()) {
            Some(path) => Error::invalid(format!("{} is not a directory", path.display())),
            None => not_found(name, candidates).context("the directory does not exist"),
        }
    })?;

    let list = |name: &str| -> Result<Option<Vec<String>>> {
        let words = |list: Value| match (list.as_str(), list.as_list()) {
            (Some(text), _) => Ok(text.split_whitespace().map(String::from).collect()),
            (_, Some(items)) => Ok(items.iter().map(Value::to_string).collect()),
            _ => Err(Error::invalid(format!("the `{name}` option must be a list"))),
        };
        args.get(execution, name)?.map(words).transpose()
    };
    let regex = |pattern: &str| {
        Regex::new(pattern, Flags::default()).map_err(|error| Error::invalid(error.to_string()))
    };
    let matching = args.text(execution, "files_matching")?.map(|pattern| regex(&pattern)).transpose()?;
    let ignored = list("ignore_files")?
        .unwrap_or_default()
        .iter()
        .map(|pattern| regex(&format!("{pattern}$")))
        .collect::<Result<Vec<_>>>()?;
    let extensions = list("extensions")?.unwrap_or_else(|| ["json", "yaml", "yml"].map(String::from).into());
    let skip_unknown = args.flag(execution, "ignore_unknown_extensions")? == Some(true);
    let depth = execution.number(args.written("depth"), "depth")?.filter(|depth| *depth > 0.0);

    let mut all = Vec::new();
    walk(&folder, depth.map_or(usize::MAX, |depth| depth as usize), &mut all)?;
    let mut files = Vec::new();
    for path in all {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let hits = |regex: &Regex| matches!(regex.search(&name), Ok(Some(_)));
        let is_role_main = context.role.as_ref().is_some_and(|role| path == role.path.join("vars/main.yml"));
        if is_role_main || !matching.iter().all(hits) || ignored.iter().any(hits) {
            continue;
        }
        if extensions.iter().any(|known| path.extension().unwrap_or_default() == known.as_str()) {
            files.push(path);
        } else if !skip_unknown {
            return Err(Error::invalid(format!(
                "{} does not have a valid extension: {}",
                path.display(),
                extensions.join(", ")
            )));
        }
    }
    Ok(files)
}

/// A folder's files in order, then those of its folders.
fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(unreadable(folder))?;
    entries.sort();
    files.extend(entries.iter().filter(|path| path.is_file()).cloned());
    let leads_back = |path: &Path| {
        path.is_symlink()
            && folder.ancestors().any(|above| above.canonicalize().ok() == path.canonicalize().ok())
    };
    let mut folders = entries.iter().filter(|path| depth > 1 && path.is_dir() && !leads_back(path));
    folders.try_for_each(|folder| walk(folder, depth - 1, files))
}
