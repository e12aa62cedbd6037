//! Playbooks and their plays.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_template::{Dict, Error, Origin, Result, Text, Value, dict};

use super::context::variables;
use super::reader::{MAX_NESTING, items, origin_of, start_of, unknown_keyword};
use super::role::find_yaml;
use super::task::text_of;
use super::{Action, Context, Found, Lost, Node, Reader, Task, check_variable_name, short_name};

const OWN_KEYWORDS: &[&str] = &[
    "fact_path",
    "force_handlers",
    "gather_facts",
    "gather_subset",
    "gather_timeout",
    "handlers",
    "hosts",
    "max_fail_percentage",
    "name",
    "order",
    "post_tasks",
    "pre_tasks",
    "roles",
    "serial",
    "strategy",
    "tasks",
    "user",
    "vars_files",
    "vars_prompt",
];
const TASK_ONLY: &[&str] = &["delegate_facts", "delegate_to", "notify", "when"];
const PROMPT_KEYS: &[&str] =
    &["name", "prompt", "default", "private", "confirm", "encrypt", "salt_size", "salt", "unsafe"];

#[derive(Clone, Debug)]
pub struct Play {
    pub origin: Option<Origin>,
    /// The play as written, for the keywords that only plays have.
    keywords: Dict,
    pub context: Arc<Context>,
    /// Its own, then those of the imports that led to it.
    pub vars: Vec<Arc<Dict>>,
    /// Of each entry, the first file that exists is read.
    pub vars_files: Vec<Vec<Value>>,
    pub prompts: Vec<Prompt>,
    pub gather_facts: Arc<Task>,
    /// `pre_tasks`, `roles` with `tasks`, and `post_tasks`.
    pub sections: [Vec<Node>; 3],
    pub found: Found,
}

/// An entry of `vars_prompt`.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub name: Text,
    pub options: Dict,
}

impl Play {
    pub fn keyword(&self, name: &str) -> Option<&Value> {
        self.keywords.get(name).filter(|value| !value.is_none())
    }

    /// Puts each prompt's default in place of the question, and gives those variables.
    pub fn assume_answers(&mut self) -> Arc<Dict> {
        let answer = |prompt: Prompt| {
            let unanswered =
                || Value::Undefined(Error::invalid(format!("the play asks for `{}`", prompt.name)).into());
            (prompt.name.clone().into(), prompt.options.get("default").cloned().unwrap_or_else(unanswered))
        };
        let answers: Arc<Dict> =
            Arc::new(std::mem::take(&mut self.prompts).into_iter().map(answer).collect());
        self.vars.push(answers.clone());
        answers
    }

    /// Where a file of `vars_files` may be.
    pub fn vars_file_candidates(context: &Context, name: &str) -> [PathBuf; 2] {
        [context.playbook_dir().join("vars").join(name), context.playbook_dir().join(name)]
    }
}

impl Reader<'_> {
    /// `path` is absolute.
    pub fn playbook(&mut self, path: &Path) -> Result<Vec<Play>> {
        let mut plays = Vec::new();
        self.add_plays(path, &Context::of_playbook(path), 0, &mut plays)?;
        Ok(plays)
    }

    fn add_plays(
        &mut self,
        path: &Path,
        imports: &Context,
        depth: usize,
        plays: &mut Vec<Play>,
    ) -> Result<()> {
        let list = self.document(path)?;
        let entries = items(&list, "a playbook").map_err(|error| error.at(&start_of(path)))?;
        if entries.is_empty() {
            return Err(Error::invalid("this playbook has no plays").at(&start_of(path)));
        }
        let mut context = imports.clone();
        context.files = vec![path.into()];
        self.loader.bridge().add_folder(context.playbook_dir(), true);
        let context = Arc::new(context);
        for entry in entries {
            let mapping = self.mapping(entry, "a play").map(Some).map_err(|error| error.at(&start_of(path)));
            let Some(mapping) = self.survive_without(Lost::Play, mapping)? else { continue };
            let import =
                mapping.iter().find(|(key, _)| key.as_str().map(short_name) == Some("import_playbook"));
            let added = match import {
                Some((key, name)) => self.import_playbook(mapping, key, name, &context, depth, plays),
                None => self.play(mapping, &context).map(|play| plays.push(play)),
            };
            self.survive_without(Lost::Play, added.map_err(|error| error.at(&origin_of(mapping))))?;
        }
        Ok(())
    }

    fn import_playbook(
        &mut self,
        mapping: &Dict,
        key: &Value,
        name: &Value,
        outer: &Arc<Context>,
        depth: usize,
        plays: &mut Vec<Play>,
    ) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(Error::invalid("this playbook imports itself").fatal());
        }
        self.check_keys(mapping, "`import_playbook`", &["name", &text_of(key)], &[])?;
        let context = outer.with(mapping)?;
        self.play_vars.clear();
        let name = text_of(&self.render(name, &context)?);
        let beside = context.playbook_dir().join(name.trim());
        let in_collection = self.in_collections(&name, "playbooks", context.playbook_dir()).into_iter();
        let path =
            in_collection.filter_map(|path| find_yaml(path.parent()?, path.file_name()?.to_str()?)).next();
        let path = path.unwrap_or_else(|| aplomb_pytext::path::normalize(&beside.to_string_lossy()).into());
        self.add_plays(&path, &context, depth + 1, plays)
    }

    /// Reads one play. `imports` holds what the `import_playbook` entries on the way here add to it.
    pub fn play(&mut self, mapping: &Dict, imports: &Arc<Context>) -> Result<Play> {
        self.check_keys(mapping, "a play", OWN_KEYWORDS, TASK_ONLY)?;
        let get = |key: &str| mapping.get(key).unwrap_or(&Value::None);
        if get("hosts").as_items().is_empty() || get("hosts").as_str() == Some("") {
            return Err(Error::invalid("a play needs `hosts`"));
        }
        let mut keywords = mapping.clone();
        let own_vars = keywords.shift_remove("vars").filter(|vars| !vars.is_none());
        if let Some(user) = keywords.shift_remove("user") {
            keywords.insert("remote_user".into(), user);
        }
        let mut context = imports.with(&keywords)?;
        let mut vars = Vec::from_iter(own_vars.as_ref().map(variables).transpose()?);
        vars.append(&mut Arc::make_mut(&mut context).vars);
        let vars_files: Vec<_> =
            get("vars_files").as_items().iter().map(|names| names.as_items().to_vec()).collect();

        self.play_vars.clone_from(&vars);
        self.read_static_vars_files(&vars_files, &context);
        let mut roles = Vec::new();
        for entry in items(get("roles"), "`roles`")? {
            let nodes = self.role_entry(entry, &context).and_then(|call| self.role(&call, &context));
            roles.extend(self.survive(nodes.map_err(|error| error.at(&origin_of(mapping))))?);
        }
        let handlers = self.nodes(get("handlers"), &context)?;
        self.found.handlers.extend(handlers);
        let pre_tasks = self.nodes(get("pre_tasks"), &context)?;
        roles.extend(self.nodes(get("tasks"), &context)?);
        let post_tasks = self.nodes(get("post_tasks"), &context)?;
        Ok(Play {
            origin: origin_of(mapping),
            vars,
            vars_files,
            prompts: get("vars_prompt")
                .as_items()
                .iter()
                .map(|entry| self.prompt(entry))
                .collect::<Result<_>>()?,
            gather_facts: gather_facts(mapping, &context)?.into(),
            sections: [pre_tasks, roles, post_tasks],
            found: self.finish(),
            keywords,
            context,
        })
    }

    /// Lets imports use the files whose names need no host. A missing one is reported when the play runs.
    fn read_static_vars_files(&mut self, entries: &[Vec<Value>], context: &Context) {
        for names in entries {
            let names = names.iter().filter_map(|name| self.render(name, context).ok());
            let mut paths = names.flat_map(|name| Play::vars_file_candidates(context, &name.to_string()));
            let found = paths.find(|path| path.is_file()).and_then(|path| self.loader.variables(&path).ok());
            self.play_vars.extend(found);
        }
    }

    fn prompt(&mut self, entry: &Value) -> Result<Prompt> {
        let options = self.mapping(entry, "an entry of `vars_prompt`")?;
        if let Some(key) = options.keys().map(text_of).find(|key| !PROMPT_KEYS.contains(&key.as_str())) {
            return Err(unknown_keyword(&key, "`vars_prompt`", PROMPT_KEYS.iter().copied()));
        }
        let name =
            options.get("name").ok_or_else(|| Error::invalid("an entry of `vars_prompt` needs a `name`"))?;
        check_variable_name(name)?;
        Ok(Prompt { name: text_of(name), options: options.clone() })
    }
}

fn gather_facts(play: &Dict, context: &Arc<Context>) -> Result<Task> {
    let given = |key: &&str| Some(((*key).into(), play.get(*key)?.clone()));
    let args: Dict = ["gather_subset", "gather_timeout", "fact_path"].iter().filter_map(given).collect();
    let action = Action::new(&"gather_facts".into(), &args.into(), None)?;
    let mut keywords = dict! { "run_once" => false };
    if context.tags.is_empty() {
        keywords.insert("tags".into(), "always".into());
    }
    let task = Task::implied(Some("Gathering Facts".into()), action, context.with(&keywords)?);
    Ok(Task { origin: origin_of(play), ..task })
}
