//! The variables that one task sees on one host, in Ansible's order of precedence.

mod learned;
mod magic;
mod provenance;
mod scope;
mod trace;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use aplomb_project::playbook::{Context, Keyword, Play, not_found};
use aplomb_project::{HostId, combine};
use aplomb_template::{Dict, ErrorKind, Result, Templar, Text, Value};
pub use learned::{Learned, Learning, gathers_facts, not_yet_known, placeholder, steers_connection};
pub use magic::ANSIBLE_VERSION;
pub use provenance::{Definition, Lineage, Provenance, Sighting};

use crate::run::Run;
use crate::sources::{self, Found};
use crate::stage::{Stage, VarsFile};

/// How far rendering has run ahead of what hosts have done.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Lead {
    #[default]
    None,
    /// Earlier work is still to be sent, so a lookup must have no effect.
    Remote,
    /// And it is for this machine, so the controller's files may be about to change too.
    Local,
    /// Only a scout is rendering. What is made from the clock or by chance would not come out the same later.
    Scout,
}

#[derive(Clone)]
pub struct Vars<'r> {
    pub run: &'r Run,
    stage: Option<&'r Stage>,
    pub context: Option<&'r Context>,
    pub host: Option<HostId>,
    learned: Learned,
    /// Lowest precedence first.
    layers: Vec<Arc<Dict>>,
    /// What earlier turns of the loop left: the registered result and facts.
    pub carried: Dict,
    /// The loop's variables, or a template's.
    pub item: Arc<Dict>,
    /// Of the template being rendered, for its includes.
    template_folder: Option<PathBuf>,
    /// Of the task being rendered, or empty.
    pub module: &'r str,
    pub lead: Lead,
    /// `delegate_to` is being rendered.
    pub seeks_delegate: Cell<bool>,
    /// Something from `carried` or `item` was read, so the result may differ for the next item.
    pub read_item: Cell<bool>,
    /// A lookup was refused because it would have had an effect.
    pub refused_effect: Cell<bool>,
    /// Shared with the copies that lookups make.
    pub trace: Rc<trace::Trace>,
}

/// As `hash_behaviour = merge` joins two definitions.
fn merged(lower: Value, upper: Value) -> Value {
    let (Value::Dict(mut both), Value::Dict(over)) = (lower, &upper) else { return upper };
    combine(&mut both, over, true);
    Value::Dict(both)
}

impl<'r> Vars<'r> {
    fn empty(run: &'r Run) -> Vars<'r> {
        Vars {
            run,
            stage: None,
            context: None,
            host: None,
            learned: Learned::of_nothing(&run.nothing),
            layers: Vec::with_capacity(16),
            carried: Dict::default(),
            item: run.nothing.clone(),
            template_folder: None,
            module: "",
            lead: Lead::None,
            seeks_delegate: Cell::new(false),
            read_item: Cell::new(false),
            refused_effect: Cell::new(false),
            trace: Rc::default(),
        }
    }

    /// What `hostvars` shows: nothing of any play.
    pub fn of_host(run: &'r Run, host: HostId) -> Result<Vars<'r>> {
        let learned = run.host(host).learned.clone();
        Vars::of_host_knowing(run, host, learned)
    }

    pub fn of_host_knowing(run: &'r Run, host: HostId, learned: Learned) -> Result<Vars<'r>> {
        let mut vars = Vars::empty(run);
        vars.add_host(host, learned)?;
        vars.add(vars.learned.layers().chain([run.options.extra_vars.clone()]));
        Ok(vars)
    }

    /// What is known while a playbook is being read.
    pub fn before_hosts(run: &'r Run, context: &'r Context, play_vars: &[Arc<Dict>]) -> Vars<'r> {
        let mut vars = Vars { context: Some(context), ..Vars::empty(run) };
        vars.add(context.role.iter().flat_map(|role| &role.defaults).chain(play_vars).cloned());
        vars.add_task(context);
        vars
    }

    /// Without a host, for what Ansible evaluates once for a play.
    pub fn of_play(run: &'r Run, stage: &'r Stage, context: &'r Context) -> Result<Vars<'r>> {
        Vars::in_play(run, stage, context, None)
    }

    pub fn of_task(run: &'r Run, stage: &'r Stage, context: &'r Context, host: HostId) -> Result<Vars<'r>> {
        let learned = run.host(host).learned.clone();
        Vars::in_play(run, stage, context, Some((host, learned)))
    }

    pub fn in_play(
        run: &'r Run,
        stage: &'r Stage,
        context: &'r Context,
        host: Option<(HostId, Learned)>,
    ) -> Result<Vars<'r>> {
        let mut vars = Vars { stage: Some(stage), context: Some(context), ..Vars::empty(run) };
        let (role_defaults, role_vars) = stage.role_variables();
        vars.add([role_defaults]);
        vars.add(context.role.iter().flat_map(|role| &role.defaults).cloned());
        if let Some((host, learned)) = host {
            vars.add_host(host, learned)?;
        }
        vars.add(stage.vars.iter().cloned());
        let vars_files_at = vars.layers.len();
        vars.add([role_vars]);
        vars.add_task(context);
        vars.add_vars_files(stage, vars_files_at)?;
        Ok(vars)
    }

    fn add(&mut self, layers: impl IntoIterator<Item = Arc<Dict>>) {
        self.layers.extend(layers.into_iter().filter(|layer| !layer.is_empty()));
    }

    fn add_host(&mut self, host: HostId, learned: Learned) -> Result<()> {
        let inventory = self.run.inventory.borrow().variables(host, &self.run.loader)?;
        self.add(inventory.iter().map(|layer| layer.vars.clone()));
        self.add(self.run.options.settings.inject_facts_as_vars.then(|| learned.injected.clone()));
        (self.host, self.learned) = (Some(host), learned);
        Ok(())
    }

    fn add_task(&mut self, context: &Context) {
        self.add(context.role.iter().flat_map(|role| &role.vars).chain(&context.vars).cloned());
        self.add(self.learned.layers());
        self.add(context.role.iter().flat_map(|role| &role.params).chain(&context.include_params).cloned());
        self.add([self.run.options.extra_vars.clone()]);
    }

    fn add_vars_files(&mut self, stage: &Stage, mut position: usize) -> Result<()> {
        for file in &stage.vars_files {
            let variables = match file {
                VarsFile::Read(variables) => variables.clone(),
                VarsFile::Named(names) => match self.vars_file(&stage.play.context, names) {
                    // The name may need facts that are still to be gathered.
                    Err(error) if error.kind() != ErrorKind::Invalid && !self.has_facts() => continue,
                    found => found?,
                },
            };
            self.layers.insert(position, variables);
            position += 1;
        }
        Ok(())
    }

    /// Reads the first of `names` that exists.
    pub fn vars_file(&self, play: &Context, names: &[Value]) -> Result<Arc<Dict>> {
        let mut tried = Vec::new();
        for name in names {
            let name = self.run.options.environment.expand(&self.resolve(name)?.to_string());
            let paths = Play::vars_file_candidates(play, &name.to_string_lossy());
            match paths.iter().find(|path| path.is_file()) {
                Some(path) => return self.run.loader.variables(path),
                None => tried.extend(paths),
            }
        }
        let first = names.first().and_then(Value::as_text);
        Err(not_found(first.map_or("", Text::as_str), tried.into_iter()).at(first.and_then(Text::origin)))
    }

    pub fn has_facts(&self) -> bool {
        self.learned.facts.contains_key("module_setup")
    }

    /// Lets the rest of this task see what it has just learned.
    pub fn carry(&mut self, how: Learning, variables: &Arc<Dict>) {
        let extra = &self.run.options.extra_vars;
        let mut learned = Learned::default();
        learned.learn(how, variables, false);
        let gained =
            [&learned.injected, &learned.included, &learned.set].into_iter().flat_map(|part| part.iter());
        self.carried.extend(
            gained
                .filter(|(name, _)| !extra.contains_key(*name))
                .map(|(name, value)| (name.clone(), value.clone())),
        );
    }

    /// A variable that the project or the run defined, unrendered.
    pub fn defined(&self, name: &str) -> Result<Option<Value>> {
        let found = match self.item.get(name).or_else(|| self.carried.get(name)) {
            Some(value) => {
                self.read_item.set(true);
                Some(value.clone())
            }
            None => self.magic(name).or_else(|| self.layered(name)),
        };
        match found {
            Some(Value::Undefined(error)) if error.kind() == ErrorKind::Unknown => Err((*error).clone()),
            found => Ok(found),
        }
    }

    /// For `{{ name }}` alone, the variable as it was written, so that its text is still trusted.
    pub fn written_value_of(&self, template: &Value) -> Option<Value> {
        let text = template.as_text().filter(|text| text.is_template())?;
        self.defined(text.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim()).ok()?
    }

    fn layered(&self, name: &str) -> Option<Value> {
        let mut definitions = self.layers.iter().filter_map(|layer| layer.get(name));
        if self.run.options.settings.merge_hashes {
            return definitions.cloned().reduce(merged);
        }
        definitions.next_back().cloned()
    }

    pub fn templar(&self) -> Templar<'_> {
        Templar::new(self)
    }

    pub fn resolve(&self, value: &Value) -> Result<Value> {
        self.templar().resolve(value)
    }

    /// The first of `conditions` that does not hold.
    pub fn first_false<'v>(&self, conditions: &'v [Value]) -> Result<Option<&'v Value>> {
        let templar = self.templar();
        for condition in conditions {
            if !templar.condition(condition)? {
                return Ok(Some(condition));
            }
        }
        Ok(None)
    }

    /// The innermost value of an inherited keyword.
    pub fn keyword(&self, keyword: Keyword) -> Result<Option<Value>> {
        for value in self.context.iter().flat_map(|context| context.values(keyword)) {
            match self.resolve(value)? {
                Value::Omit => {}
                value => return Ok(Some(value).filter(|value| !value.is_none())),
            }
        }
        Ok(None)
    }

    pub fn flag(&self, keyword: Keyword) -> Result<Option<bool>> {
        let flag = self.keyword(keyword)?.map(|value| aplomb_project::boolean(&value));
        flag.transpose().map_err(|error| error.context(format_args!("`{}`", keyword.name())))
    }

    /// These variables with more on top, for rendering the template at `path`.
    pub fn for_template(&self, path: &Path, more: Dict) -> Vars<'r> {
        let mut vars = self.clone();
        Arc::make_mut(&mut vars.item).extend(more);
        vars.template_folder = path.parent().map(Path::to_owned);
        vars
    }

    /// Takes over what a copy of these variables noticed.
    pub fn absorb(&self, copy: &Vars) {
        self.read_item.set(true);
        self.refused_effect.set(self.refused_effect.get() || copy.refused_effect.get());
    }

    /// Called before reading one of the controller's files.
    pub fn before_reading(&self) -> Result<()> {
        if self.lead == Lead::Local { Err(not_yet_known()) } else { Ok(()) }
    }

    /// Called before a lookup runs a program, writes a file or reaches the network.
    pub fn before_effect(&self) -> Result<()> {
        if self.lead != Lead::None {
            self.refused_effect.set(true);
            return Err(not_yet_known());
        }
        self.read_item.set(true);
        self.run.note_write();
        Ok(())
    }

    /// Called before a lookup creates a file, which a run that only compares must not do.
    pub fn before_writing(&self, what: &str) -> Result<()> {
        if self.run.compares() {
            return Err(aplomb_template::Error::new(
                ErrorKind::Unknown,
                format!("it needs {what}, which only a real run creates"),
            ));
        }
        self.before_effect()
    }

    pub fn search_path(&self) -> Vec<&Path> {
        self.context.map_or_else(|| vec![self.run.options.environment.cwd.as_path()], Context::search_path)
    }

    /// Finds a file that a task names. `kind` is the role's folder for it, such as `templates`.
    pub fn find(&self, kind: &str, name: &str) -> Result<Found> {
        self.before_reading()?;
        let expanded = name.starts_with('~').then(|| self.run.options.environment.expand(name));
        let name = expanded.as_ref().and_then(|path| path.to_str()).unwrap_or(name);
        let folders = self.search_path();
        let tried = || sources::candidates(&folders, kind, name);
        tried().find_map(Found::at).filter(|_| !name.is_empty()).ok_or_else(|| not_found(name, tried()))
    }
}
