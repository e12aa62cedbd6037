//! Every definition of one variable that a host could see, and which of them wins where.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_project::HostId;
use aplomb_project::playbook::{Context, Keyword, Node, Play, RoleCall, Task, each_task, words};
use aplomb_secrets::MASK;
use aplomb_template::{Dict, ErrorKind, Origin, Result, Scope, Text, Value, dict};

use super::{Lead, Learned, Vars};
use crate::flow::{Flow, IncludeSource, Inclusion};
use crate::redact;
use crate::run::Run;
use crate::stage::{Stage, VarsFile};

/// From the lowest precedence to the highest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    RoleDefaults,
    Inventory,
    Facts,
    Play,
    VarsFiles,
    RoleVars,
    Task,
    Included,
    Set,
    RoleParams,
    IncludeParams,
    Extra,
    Run,
}

/// Secrets are masked in all of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// Such as `role defaults` or `set_fact`.
    pub source: &'static str,
    pub origin: Option<Origin>,
    /// As written. Absent if only a run can tell.
    pub value: Option<Value>,
    /// It counts only once a run has come to it, if the run does.
    pub at_run_time: bool,
    level: Level,
}

/// What some of a play's tasks see.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub role: Option<String>,
    /// The first of the tasks, if it is not the whole play or role.
    pub task: Option<String>,
    pub winner: Option<Definition>,
    /// Or why it cannot be rendered.
    pub value: std::result::Result<Value, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Provenance {
    /// Absent for a host that is in no play.
    pub play: Option<(String, Origin)>,
    /// Lowest precedence first.
    pub definitions: Vec<Definition>,
    /// The play's own, then those of the roles and tasks that see something else.
    pub sightings: Vec<Sighting>,
    /// Includes whose file or role only a run can name.
    pub unread: Vec<Origin>,
}

#[derive(Clone, Default)]
pub struct Lineage {
    pub plays: Vec<Provenance>,
    /// Of all the variables that those plays have, should the one that was asked for be a slip of the pen.
    pub names: HashSet<Text>,
}

impl Definition {
    pub fn outranks(&self, other: &Definition) -> bool {
        self.level > other.level
    }
}

impl Run {
    /// For each of `hosts`, one answer for each play that it is in, or else for `otherwise`. A host is reached
    /// only if the value is made of its facts.
    pub async fn trace_variable(
        &self,
        name: &str,
        hosts: &[HostId],
        plays: Vec<Play>,
        otherwise: Play,
    ) -> Result<Vec<Lineage>> {
        let mut found = vec![Lineage::default(); hosts.len()];
        for (mut play, is_last) in plays.into_iter().map(|play| (play, false)).chain([(otherwise, true)]) {
            let answers = play.assume_answers();
            self.enter_folder_of(&play)?;
            let stage = Stage::new(self, play).await.map_err(|error| self.masked(&error))?;
            stage.batch.replace(stage.hosts.clone());
            for (host, found) in hosts.iter().zip(&mut found) {
                if !stage.hosts.contains(host) || (is_last && !found.plays.is_empty()) {
                    continue;
                }
                let flow = Flow::aside(self, &stage);
                let mut search = Search { flow, name, host: *host, answers: &answers, needs_facts: false };
                let mut provenance = search.play(found.plays.last()).map_err(|error| self.masked(&error))?;
                if search.needs_facts && !self.host(*host).is_lost() {
                    flow.gather_facts(&[*host]).await?;
                    provenance = search.play(found.plays.last()).map_err(|error| self.masked(&error))?;
                }
                if provenance.definitions.is_empty() {
                    found.names.extend(search.vars(&stage.play.context)?.names());
                }
                found.plays.push(provenance);
            }
        }
        self.pass_on_warnings();
        Ok(found)
    }
}

struct Search<'a> {
    flow: Flow<'a>,
    name: &'a str,
    host: HostId,
    answers: &'a Arc<Dict>,
    needs_facts: bool,
}

impl<'a> Search<'a> {
    /// What tasks have set in the `earlier` play is still there in this one.
    fn play(&mut self, earlier: Option<&Provenance>) -> Result<Provenance> {
        let stage = self.flow.stage;
        let carried = earlier.iter().flat_map(|earlier| &earlier.definitions);
        let mut found = Provenance {
            play: stage.play.origin.clone().map(|origin| (stage.name.clone(), origin)),
            definitions: carried
                .filter(|set| matches!(set.level, Level::Included | Level::Set))
                .cloned()
                .collect(),
            sightings: Vec::new(),
            unread: Vec::new(),
        };
        self.look(&stage.play.context, None, &mut found)?;
        let vars = self.vars(&stage.play.context)?;
        let is_unread = |file: &VarsFile| matches!(file, VarsFile::Named(names) if vars.vars_file(&stage.play.context, names).is_err());
        if stage.vars_files.iter().any(is_unread) {
            let source = "vars_files, if it picks this file";
            add(&mut found, self.in_files(&vars_beside(&stage.play.context), source, Level::VarsFiles));
        }
        for section in &stage.play.sections {
            self.walk(section, &mut found)?;
        }
        for handler in stage.handlers.borrow().iter() {
            self.task(handler, &mut found)?;
        }
        found.definitions.sort_by_key(|definition| definition.level);
        Ok(found)
    }

    fn vars<'c>(&self, context: &'c Context) -> Result<Vars<'c>>
    where
        'a: 'c,
    {
        let learned = self.flow.run.host(self.host).learned.clone();
        let learned = Learned { facts_pending: learned.facts.is_empty(), ..learned };
        let vars = Vars::in_play(self.flow.run, self.flow.stage, context, Some((self.host, learned)))?;
        Ok(Vars { lead: Lead::Remote, ..vars })
    }

    fn walk(&mut self, nodes: &[Node], found: &mut Provenance) -> Result<()> {
        let mut tasks = Vec::new();
        each_task(nodes, &mut |task, _| tasks.push(task));
        tasks.into_iter().try_for_each(|task| self.task(task, found))
    }

    fn task(&mut self, task: &Arc<Task>, found: &mut Provenance) -> Result<()> {
        self.look(&task.context, Some(task), found)?;
        let vars = self.vars(&task.context)?;
        add(found, self.set_by(task, &vars));
        let is_recursion = task.context.includes.iter().any(|(outer, _)| outer.origin == task.origin);
        if !task.is_include() || is_recursion {
            return Ok(());
        }
        match inclusion(task, &vars).and_then(|inclusion| self.flow.read_inclusion(task, &inclusion)) {
            Ok((nodes, _)) => self.walk(&nodes, found)?,
            Err(_) => found.unread.extend(task.origin.clone()),
        }
        Ok(())
    }

    /// Notes what is defined in one context, and what wins there.
    fn look(&mut self, context: &Context, task: Option<&Task>, found: &mut Provenance) -> Result<()> {
        let vars = self.vars(context)?;
        let value = self.rendered(&vars);
        let definitions = self.definitions(&vars, context)?;
        let winner = definitions.last().cloned();
        add(found, definitions);
        let role = context.role.as_ref().map(|role| role.name.to_string());
        let is_known = |known: &Sighting| {
            (known.role == role || (known.role.is_none() && known.task.is_none()))
                && (&known.winner, &known.value) == (&winner, &value)
        };
        if !found.sightings.iter().any(is_known) {
            let is_local = winner
                .as_ref()
                .is_some_and(|winner| matches!(winner.level, Level::Task | Level::IncludeParams));
            let task = task.filter(|_| is_local || role.is_none());
            let task = task.map(|task| task.name.as_ref().unwrap_or(&task.action.name).to_string());
            found.sightings.push(Sighting { role, task, winner, value });
        }
        Ok(())
    }

    fn rendered(&mut self, vars: &Vars) -> std::result::Result<Value, String> {
        let value =
            vars.variable(self.name).and_then(|value| value.map(|value| vars.resolve(&value)).transpose());
        match value {
            Ok(Some(value)) => Ok(self.shown(&value)),
            Ok(None) => Err("it is not defined".to_owned()),
            Err(_) if vars.refused_effect.get() => {
                Err("it uses a lookup that only a run may carry out".to_owned())
            }
            Err(error) if error.kind() == ErrorKind::Unknown => {
                self.needs_facts = true;
                Err("it needs the host's facts".to_owned())
            }
            Err(error) => Err(self.flow.run.masked(&error).message().to_owned()),
        }
    }

    fn shown(&self, value: &Value) -> Value {
        let is_password = self.name.starts_with("ansible_") && self.name.contains("pass");
        if is_password { MASK.into() } else { redact::value(self.flow.run.loader.masker(), value) }
    }

    fn in_dict(&self, variables: &Dict, source: &'static str, level: Level) -> Option<Definition> {
        let (key, value) = variables.get_key_value(self.name)?;
        Some(Definition {
            origin: key.as_text().and_then(Text::origin).cloned(),
            value: Some(value)
                .filter(|value| !matches!(value, Value::Undefined(_)))
                .map(|value| self.shown(value)),
            at_run_time: false,
            source,
            level,
        })
    }

    /// In the order of the layers that a run would use.
    fn definitions(&self, vars: &Vars, context: &Context) -> Result<Vec<Definition>> {
        let (run, stage) = (self.flow.run, self.flow.stage);
        let inventory = run.inventory.borrow().variables(self.host, &run.loader)?;
        let (merged_defaults, merged_vars) = stage.role_variables();
        let (public, role) = (stage.public_roles.borrow(), context.role.as_deref());
        let mut definitions = Vec::new();
        for layer in vars.layers.iter().filter(|layer| layer.contains_key(self.name)) {
            let is = |other: &Arc<Dict>| Arc::ptr_eq(layer, other);
            let (mut parts, is_in) = (vec![layer], |list: &[Arc<Dict>]| list.iter().any(is));
            let (source, level) = match inventory.iter().find(|known| is(&known.vars)) {
                Some(known) => (known.source, Level::Inventory),
                None if is(&merged_defaults) => {
                    parts = public.iter().flat_map(|role| &role.exported.defaults).collect();
                    ("role defaults", Level::RoleDefaults)
                }
                None if is(&merged_vars) => {
                    parts = public.iter().flat_map(|role| &role.exported.vars).collect();
                    ("role vars", Level::RoleVars)
                }
                None if is(&run.options.extra_vars) => ("extra vars", Level::Extra),
                None if is(&vars.learned.injected) => ("gathered facts", Level::Facts),
                None if is(self.answers) => ("vars_prompt", Level::Play),
                None if is_in(&stage.vars) => ("play vars", Level::Play),
                None if is_in(&context.include_params) => ("include params", Level::IncludeParams),
                None if is_in(&context.vars) => ("block or task vars", Level::Task),
                None if role.is_some_and(|role| is_in(&role.defaults)) => {
                    ("role defaults", Level::RoleDefaults)
                }
                None if role.is_some_and(|role| is_in(&role.vars)) => ("role vars", Level::RoleVars),
                None if role.is_some_and(|role| is_in(&role.params)) => ("role params", Level::RoleParams),
                None => ("vars_files", Level::VarsFiles),
            };
            let merged = parts.into_iter().filter_map(|part| self.in_dict(part, source, level));
            definitions.extend(merged.flat_map(|last| self.with_overridden(last)));
        }
        let magic = vars.magic(self.name).map(|value| dict! { self.name => value });
        definitions.extend(magic.and_then(|magic| self.in_dict(&magic, "set by the run", Level::Run)));
        Ok(definitions)
    }

    /// A folder of variable files is read as one mapping, which has only the last of its definitions.
    fn with_overridden(&self, last: Definition) -> Vec<Definition> {
        let is_merged = |folder: &&Path| {
            ["defaults/main", "vars/main"].iter().any(|name| folder.ends_with(name))
                || folder
                    .parent()
                    .is_some_and(|above| above.ends_with("group_vars") || above.ends_with("host_vars"))
        };
        let folder = last.origin.iter().flat_map(|origin| origin.file.ancestors().skip(1)).find(is_merged);
        let folder =
            folder.filter(|_| matches!(last.level, Level::RoleDefaults | Level::Inventory | Level::RoleVars));
        let all = self.in_files(&Vec::from_iter(folder.map(Path::to_owned)), last.source, last.level);
        let overridden = all.into_iter().take_while(|definition| definition.origin != last.origin);
        overridden
            .map(|definition| Definition { at_run_time: false, ..definition })
            .chain([last.clone()])
            .collect()
    }

    /// In files, or folders of files, that a run may or may not read.
    fn in_files(&self, paths: &[PathBuf], source: &'static str, level: Level) -> Vec<Definition> {
        let loader = &self.flow.run.loader;
        let files = paths.iter().flat_map(|path| loader.variable_files(path).unwrap_or_default());
        let found = files.filter_map(|file| self.in_dict(&*loader.variables(&file).ok()?, source, level));
        found.map(|definition| Definition { at_run_time: true, ..definition }).collect()
    }

    fn set_by(&self, task: &Task, vars: &Vars) -> Vec<Definition> {
        let args = &task.action.args;
        let by_task = |source, level, value| Definition {
            source,
            origin: task.origin.clone(),
            value,
            at_run_time: true,
            level,
        };
        let is_censored = task.context.values(Keyword::NoLog).any(|flag| *flag != Value::Bool(false));
        let mut found = match task.action.module() {
            "set_fact" => {
                let value = args
                    .get(self.name)
                    .map(|value| if is_censored { MASK.into() } else { self.shown(value) });
                Vec::from_iter(value.map(|value| by_task("set_fact", Level::Set, Some(value))))
            }
            "include_vars" => match args.get("name") {
                Some(name) if name.as_str() == Some(self.name) => {
                    vec![by_task("include_vars", Level::Included, None)]
                }
                Some(_) => Vec::new(),
                None => self.included_by(task, vars),
            },
            _ => Vec::new(),
        };
        let is_registered = task.register.as_deref() == Some(self.name);
        found.extend(is_registered.then(|| by_task("register", Level::Set, None)));
        found
    }

    fn included_by(&self, task: &Task, vars: &Vars) -> Vec<Definition> {
        let args = &task.action.args;
        let written = words::free_form(args).or(args.get("file")).or(args.get("dir"));
        let named = written.map(|name| vars.find("vars", vars.resolve(name)?.to_string().trim()));
        match named {
            Some(Ok(file)) => self.in_files(&[file.path], "include_vars", Level::Included),
            _ => {
                let all = self.in_files(
                    &vars_beside(&task.context),
                    "include_vars, if it picks this file",
                    Level::Included,
                );
                let is_role_main = |origin: &Origin| origin.file.with_extension("").ends_with("vars/main");
                all.into_iter()
                    .filter(|definition| !definition.origin.as_ref().is_some_and(is_role_main))
                    .collect()
            }
        }
    }
}

fn add(found: &mut Provenance, definitions: Vec<Definition>) {
    for definition in definitions {
        let is_known = |known: &Definition| {
            (known.level, &known.origin) == (definition.level, &definition.origin)
                && (known.origin.is_some() || *known == definition)
        };
        if !found.definitions.iter().any(is_known) {
            found.definitions.push(definition);
        }
    }
}

/// Where a file of variables whose name is not known yet is likely to be.
fn vars_beside(context: &Context) -> Vec<PathBuf> {
    context
        .search_path()
        .into_iter()
        .map(|folder| folder.join("vars"))
        .filter(|path| path.is_dir())
        .take(1)
        .collect()
}

fn inclusion(task: &Task, vars: &Vars) -> Result<Inclusion> {
    let mut args = Dict::clone(&task.action.args);
    args.shift_remove("apply");
    let rendered = vars.resolve(&args.into())?;
    let args = rendered.as_dict().unwrap_or(&task.action.args);
    let source = match task.action.module() {
        "include_role" => IncludeSource::Role(RoleCall::from_args(args, true)?.into()),
        _ => {
            let name = words::free_form(args).or(args.get("file")).map(Value::to_string).unwrap_or_default();
            IncludeSource::Tasks(task.context.find_tasks(name.trim())?)
        }
    };
    Ok(Inclusion { source, item: Arc::default() })
}
