//! One play while it runs.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use aplomb_project::playbook::{Found, Play, Prompt, Role, Task, each_task};
use aplomb_project::{HostId, boolean, combine};
use aplomb_template::{Dict, Error, Result, Text, Value};

use crate::convert::number;
use crate::redact;
use crate::run::Run;
use crate::variables::Vars;

pub enum VarsFile {
    Read(Arc<Dict>),
    /// The name is a template, so the file may differ by host.
    Named(Vec<Value>),
}

pub struct Stage {
    pub play: Play,
    pub name: String,
    /// The file that holds it, as a ledger names it.
    pub playbook: Text,
    /// Those that the pattern matched, in its order.
    pub matched: Vec<HostId>,
    /// The same, in the order in which they run.
    pub hosts: Vec<HostId>,
    pub batch: RefCell<Vec<HostId>>,
    /// With the answers to its prompts.
    pub vars: Vec<Arc<Dict>>,
    pub vars_files: Vec<VarsFile>,
    pub handlers: RefCell<Vec<Arc<Task>>>,
    pub roles: RefCell<Vec<Arc<Role>>>,
    /// Those whose variables the whole play sees.
    pub public_roles: RefCell<Vec<Arc<Role>>>,
    /// The public roles' defaults and variables, each merged into one.
    role_variables: RefCell<(Arc<Dict>, Arc<Dict>)>,
    pub max_fail_percentage: Option<f64>,
    /// No further batch starts.
    pub ended: Cell<bool>,
    /// A failure stopped the whole batch.
    pub halted: Cell<bool>,
    pub(crate) may_become: OnceCell<bool>,
}

impl Stage {
    pub async fn new(run: &Run, mut play: Play) -> Result<Stage> {
        let found = std::mem::take(&mut play.found);
        let mut stage = Stage {
            name: String::new(),
            playbook: run
                .ledgers
                .iter()
                .map(|ledgers| ledgers.options.relative(&play.context.files[0]))
                .collect::<String>()
                .into(),
            matched: Vec::new(),
            hosts: Vec::new(),
            batch: RefCell::default(),
            vars: play.vars.clone(),
            vars_files: Vec::new(),
            handlers: RefCell::default(),
            roles: RefCell::default(),
            public_roles: RefCell::default(),
            role_variables: RefCell::default(),
            max_fail_percentage: None,
            ended: Cell::new(false),
            halted: Cell::new(false),
            may_become: OnceCell::new(),
            play,
        };
        stage.add(run, found);
        let mut answers = Dict::default();
        for prompt in
            stage.play.prompts.iter().filter(|prompt| !run.options.extra_vars.contains_key(&*prompt.name))
        {
            answers.insert(prompt.name.clone().into(), stage.answer(run, prompt).await?);
        }
        stage.vars.push(answers.into());
        for names in stage.play.vars_files.clone() {
            let file = match names.iter().any(|name| name.as_text().is_some_and(Text::is_template)) {
                true => VarsFile::Named(names),
                false => VarsFile::Read(stage.variables(run)?.vars_file(&stage.play.context, &names)?),
            };
            stage.vars_files.push(file);
        }
        let pattern = stage.pattern(run)?;
        stage.matched = stage.select(run, &pattern)?;
        stage.hosts = stage.in_order(run)?;
        let name = stage.keyword(run, "name").unwrap_or_else(|_| stage.play.keyword("name").cloned());
        stage.name = name.map_or(pattern, |name| redact::value(run.loader.masker(), &name).to_string());
        let limit =
            stage.keyword(run, "max_fail_percentage")?.map(|limit| limit.to_string().replace('%', "").into());
        stage.max_fail_percentage = limit.map(|limit| number(&limit, "max_fail_percentage")).transpose()?;
        Ok(stage)
    }

    fn variables<'r>(&'r self, run: &'r Run) -> Result<Vars<'r>> {
        Vars::of_play(run, self, &self.play.context)
    }

    /// A keyword that only plays have, rendered.
    pub fn keyword(&self, run: &Run, name: &str) -> Result<Option<Value>> {
        let Some(value) = self.play.keyword(name) else { return Ok(None) };
        Ok(Some(self.variables(run)?.resolve(value)?)
            .filter(|value| !matches!(value, Value::None | Value::Omit)))
    }

    pub fn flag(&self, run: &Run, name: &str) -> Result<Option<bool>> {
        self.keyword(run, name)?.as_ref().map(boolean).transpose()
    }

    /// Takes in what roles add to the play.
    pub fn add(&self, run: &Run, found: Found) {
        run.ledgers.iter().for_each(|ledgers| ledgers.account.borrow_mut().add_handlers(&found.handlers));
        let mut handlers = self.handlers.borrow_mut();
        each_task(&found.handlers, &mut |handler, in_rescue| {
            // A role that is used again brings the same handlers; the last use's variables count.
            match handlers
                .iter_mut()
                .find(|known| known.origin == handler.origin && known.name == handler.name)
            {
                _ if in_rescue => {}
                Some(known) => *known = handler.clone(),
                None => handlers.push(handler.clone()),
            }
        });
        let merge = run.options.settings.merge_hashes;
        let (defaults, vars) = &mut *self.role_variables.borrow_mut();
        for role in &found.public_roles {
            role.exported.defaults.iter().for_each(|layer| combine(defaults, layer, merge));
            role.exported.vars.iter().for_each(|layer| combine(vars, layer, merge));
        }
        self.roles.borrow_mut().extend(found.roles);
        self.public_roles.borrow_mut().extend(found.public_roles);
    }

    pub fn role_variables(&self) -> (Arc<Dict>, Arc<Dict>) {
        self.role_variables.borrow().clone()
    }

    /// What the imports inside an included file can use, lowest precedence first.
    pub fn static_variables(&self) -> Vec<Arc<Dict>> {
        let (defaults, vars) = self.role_variables();
        let files = self.vars_files.iter().filter_map(|file| match file {
            VarsFile::Read(variables) => Some(variables),
            VarsFile::Named(_) => None,
        });
        [&defaults].into_iter().chain(&self.vars).chain(files).chain([&vars]).cloned().collect()
    }

    fn pattern(&self, run: &Run) -> Result<String> {
        let hosts = self.keyword(run, "hosts")?.unwrap_or_default();
        Ok(hosts.as_items().iter().map(Value::to_string).collect::<Vec<_>>().join(","))
    }

    fn select(&self, run: &Run, pattern: &str) -> Result<Vec<HostId>> {
        let origin =
            self.play.keyword("hosts").and_then(|hosts| hosts.as_items().first()?.as_text()?.origin());
        run.selected.hosts(run, pattern, origin)
    }

    fn in_order(&self, run: &Run) -> Result<Vec<HostId>> {
        let order = self.keyword(run, "order")?.map(|order| order.to_string());
        let mut hosts = self.matched.clone();
        let inventory = run.inventory.borrow();
        match order.as_deref().unwrap_or("inventory") {
            "inventory" => {}
            "reverse_inventory" => hosts.reverse(),
            "sorted" => hosts.sort_by_key(|host| inventory.name(*host).as_str()),
            "reverse_sorted" => hosts.sort_by_key(|host| std::cmp::Reverse(inventory.name(*host).as_str())),
            "shuffle" => hosts.sort_by_cached_key(|_| getrandom::u64().unwrap_or_default()),
            other => return Err(Error::invalid(format!("`{other}` is not an `order` of hosts"))),
        }
        Ok(hosts)
    }

    /// The hosts, cut as `serial` says.
    pub fn batches(&self, run: &Run) -> Result<Vec<Vec<HostId>>> {
        let serial = self.keyword(run, "serial")?.unwrap_or_default();
        let sizes = serial.as_items().iter().map(|size| batch_size(size, self.hosts.len()));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        let playing: Vec<HostId> = self.hosts.iter().copied().filter(|host| run.plays_on(*host)).collect();
        let (mut batches, mut rest) = (Vec::new(), playing.as_slice());
        while !rest.is_empty() {
            let size = sizes.get(batches.len()).or(sizes.last()).copied().unwrap_or(rest.len());
            let batch;
            (batch, rest) = rest.split_at(size.min(rest.len()));
            batches.push(batch.to_vec());
        }
        Ok(batches)
    }

    async fn answer(&self, run: &Run, prompt: &Prompt) -> Result<Value> {
        let options = self.variables(run)?.resolve(&prompt.options.clone().into())?;
        let option = |name: &str| options.as_dict()?.get(name).filter(|value| !value.is_none());
        let flag = |name: &str| option(name).map(boolean).transpose();
        let private = flag("private")?.unwrap_or(true);
        let question =
            option("prompt").map_or_else(|| format!("input for {}", prompt.name), Value::to_string);
        let shown_default = option("default").filter(|_| !private).map(|default| format!(" [{default}]"));
        let question = format!("{question}{}: ", shown_default.unwrap_or_default());
        let mut typed = run.ask(&question, !private).await?;
        while flag("confirm")? == Some(true)
            && run.ask(&format!("confirm {question}"), !private).await? != typed
        {
            typed = run.ask(&format!("The two differ. {question}"), !private).await?;
        }
        let answer = match (typed, option("default")) {
            (Some(typed), default) if !typed.is_empty() || default.is_none() => {
                if private {
                    run.secret(typed).into()
                } else {
                    typed.into()
                }
            }
            (_, Some(default)) => default.clone(),
            (_, None) => {
                return Err(Error::invalid(format!(
                    "nobody is there to answer the prompt for `{}`",
                    prompt.name
                ))
                .at(prompt.name.origin())
                .with_hint(format!("pass -e {}=VALUE, or give the prompt a default", prompt.name)));
            }
        };
        let Some(scheme) = option("encrypt") else { return Ok(answer) };
        let mut vars = self.variables(run)?;
        let salt = option("salt").cloned();
        vars.item =
            aplomb_template::dict! { "answer" => answer, "scheme" => scheme.clone(), "salt" => salt }.into();
        vars.templar()
            .expression(&Text::trusted("answer | password_hash(scheme, salt)", prompt.name.origin().cloned()))
    }
}

fn batch_size(size: &Value, hosts: usize) -> Result<usize> {
    let count = match size.as_str().and_then(|text| text.strip_suffix('%')) {
        Some(percent) => (number(&percent.into(), "serial")? / 100.0 * hosts as f64).max(1.0),
        None => number(size, "serial")?,
    };
    Ok(if count < 1.0 { hosts } else { count as usize })
}
