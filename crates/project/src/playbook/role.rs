//! Roles and their dependencies.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_template::{Dict, Error, Result, Text, Value, dict};

use super::context::variables;
use super::reader::{MAX_NESTING, items, origin_of, unknown_keyword};
use super::task::text_of;
use super::{Action, Context, Fault, Keyword, Lost, Node, Reader, Task, words};

const PARTS: [&str; 4] = ["tasks_from", "vars_from", "defaults_from", "handlers_from"];
const OPTIONS: [&str; 6] =
    ["name", "role", "allow_duplicates", "public", "rolespec_validate", words::FREE_FORM];

/// One use of a role. Every list of variables runs from the lowest precedence to the highest.
#[derive(Debug)]
pub struct Role {
    /// As written.
    pub name: Text,
    pub path: PathBuf,
    /// Equal for two uses that count as the same, which run once a play.
    pub identity: Value,
    pub allow_duplicates: bool,
    /// The role that depends on this one, or includes it.
    pub parent: Option<Arc<Role>>,
    pub is_dependency: bool,
    /// What its own tasks see.
    pub defaults: Vec<Arc<Dict>>,
    pub vars: Vec<Arc<Dict>>,
    pub params: Vec<Arc<Dict>>,
    /// The variables that the roles below it see. Here those of its entry rank under its own.
    handed_down: Vec<Arc<Dict>>,
    /// What the rest of the play sees, if the role is public.
    pub exported: Exported,
    pub dependency_names: Vec<Text>,
}

#[derive(Clone, Debug, Default)]
pub struct Exported {
    pub defaults: Vec<Arc<Dict>>,
    pub vars: Vec<Arc<Dict>>,
}

/// A request for a role: an entry of `roles` or `dependencies`, or the arguments of an import or include.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleCall {
    pub name: Text,
    /// `tasks_from` and its kin.
    parts: Dict,
    /// The keywords and parameters of an entry.
    entry: Dict,
    allow_duplicates: Option<bool>,
    public: Option<bool>,
    validate: bool,
}

/// A role's files, read before those of its dependencies are turned into tasks.
struct Source {
    call: RoleCall,
    path: PathBuf,
    meta: Dict,
    own: Exported,
    dependencies: Vec<Source>,
}

impl RoleCall {
    pub fn from_args(args: &Dict, dynamic: bool) -> Result<RoleCall> {
        let known = || PARTS.into_iter().chain(OPTIONS).chain(dynamic.then_some("apply"));
        if let Some(key) = args.keys().map(text_of).find(|key| !known().any(|name| name == key.as_str())) {
            return Err(unknown_keyword(&key, "a role's import or include", known()));
        }
        let name = ["name", "role", words::FREE_FORM].iter().find_map(|key| args.get(*key));
        let flag = |key: &str| args.get(key).map(crate::boolean).transpose();
        Ok(RoleCall {
            name: text_of(name.ok_or_else(|| Error::invalid("`name` must say which role to use"))?),
            parts: PARTS.iter().filter_map(|part| Some(((*part).into(), args.get(*part)?.clone()))).collect(),
            entry: Dict::default(),
            allow_duplicates: Some(flag("allow_duplicates")?.unwrap_or(true)),
            public: flag("public")?.or(dynamic.then_some(false)),
            validate: flag("rolespec_validate")?.unwrap_or(true),
        })
    }

    fn part(&self, part: &str) -> Option<Text> {
        self.parts.get(format!("{part}_from").as_str()).map(text_of)
    }

    fn params(&self) -> Dict {
        let is_param = |key: &Value| !key.as_str().is_some_and(Context::is_keyword);
        self.entry
            .iter()
            .filter(|(key, _)| is_param(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}

impl Role {
    /// Such as `community.general`, for a role that a collection holds.
    pub fn collection(&self) -> Option<String> {
        let (_, inside) = self.path.to_str()?.rsplit_once("/ansible_collections/")?;
        match inside.split('/').collect::<Vec<_>>()[..] {
            [namespace, name, "roles", _, ..] => Some(format!("{namespace}.{name}")),
            _ => None,
        }
    }

    /// The name with its collection in front.
    pub fn full_name(&self) -> String {
        self.collection()
            .map_or_else(|| self.name.to_string(), |collection| format!("{collection}.{}", self.short_name()))
    }

    /// The name without any folder or collection in front.
    pub fn short_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or(&self.name)
    }
}

impl Source {
    fn dependency_names(&self) -> Vec<Text> {
        let with_its_own =
            |role: &Source| role.dependency_names().into_iter().chain([role.call.name.clone()]);
        self.dependencies.iter().flat_map(with_its_own).collect()
    }

    /// What this role and all that it depends on export.
    fn exported(&self) -> Exported {
        let mut all = Exported::default();
        for part in self.dependencies.iter().map(Source::exported).chain([self.own.clone()]) {
            all.defaults.extend(part.defaults);
            all.vars.extend(part.vars);
        }
        all
    }
}

impl Reader<'_> {
    /// The nodes of a role's dependencies, then its own.
    pub fn role(&mut self, call: &RoleCall, outer: &Arc<Context>) -> Result<Vec<Node>> {
        let beside = outer.role.as_ref().and_then(|role| role.path.parent());
        let source = self.source(call.clone(), outer, beside, &mut Vec::new())?;
        let mut nodes = Vec::new();
        let role = self.compile(&source, outer, false, &mut nodes)?;
        self.found.roles.push(role.clone());
        if call.public.unwrap_or(!self.settings.private_role_vars) {
            self.found.public_roles.push(role);
        }
        Ok(nodes)
    }

    /// Reads an entry of `roles` or `dependencies`.
    pub(super) fn role_entry(&mut self, entry: &Value, context: &Context) -> Result<RoleCall> {
        let mut entry = match entry {
            Value::Dict(_) => self.mapping(entry, "a role")?.clone(),
            name => dict! { "role" => name.clone() },
        };
        let origin = origin_of(&entry);
        let (role, name) = (entry.shift_remove("role"), entry.shift_remove("name"));
        let name = role.or(name).or_else(|| entry.shift_remove("src"));
        let name = name.ok_or_else(|| Error::invalid("this entry names no role").at(&origin))?;
        let name = text_of(&self.render(&name, context)?);
        Ok(RoleCall {
            name,
            parts: Dict::default(),
            entry,
            allow_duplicates: None,
            public: None,
            validate: true,
        })
    }

    fn source(
        &mut self,
        call: RoleCall,
        context: &Context,
        beside: Option<&Path>,
        above: &mut Vec<PathBuf>,
    ) -> Result<Source> {
        let path = self.find_role(&call.name, context, beside).inspect_err(|error| {
            let fault = || Fault { error: error.clone(), lost: Lost::Role(call.name.clone()) };
            self.faults.iter_mut().for_each(|faults| faults.push(fault()));
        })?;
        if above.contains(&path) || context.roles().count() > MAX_NESTING {
            return Err(Error::invalid(format!("the role `{}` depends on itself", call.name))
                .at(call.name.origin())
                .fatal());
        }
        self.loader.bridge().add_folder(&path, false);
        let meta = self.meta(&path, "main");
        let meta = self.survive(meta)?;
        let own = Exported {
            defaults: self.survive(self.role_variables(&call, &path, "defaults"))?,
            vars: self.survive(self.role_variables(&call, &path, "vars"))?,
        };
        above.push(path.clone());
        let mut dependencies = Vec::new();
        let entries = items(meta.get("dependencies").unwrap_or(&Value::None), "`dependencies`");
        for entry in entries.map_err(|error| error.at(&origin_of(&meta)))? {
            let dependency = self.role_entry(entry, context);
            let source = dependency.and_then(|call| self.source(call, context, path.parent(), above));
            dependencies.extend(self.survive(source.map(Some))?);
        }
        above.pop();
        Ok(Source { call, path, meta, own, dependencies })
    }

    fn compile(
        &mut self,
        source: &Source,
        outer: &Arc<Context>,
        is_dependency: bool,
        nodes: &mut Vec<Node>,
    ) -> Result<Arc<Role>> {
        let role = Arc::new(describe(source, outer.role.clone(), is_dependency)?);
        let mut keywords = source.call.entry.clone();
        // They rank with the role's own variables, not with those of a block.
        keywords.shift_remove("vars");
        let mut context = outer.with(&keywords)?;
        let inner = Arc::make_mut(&mut context);
        inner.role = Some(role.clone());
        if let Some(collections) = source.meta.get("collections") {
            inner.set(Keyword::Collections, collections.clone());
        }
        for dependency in &source.dependencies {
            self.compile(dependency, &context, true, nodes)?;
        }
        let handlers = self.role_tasks(source, "handlers", &context)?;
        self.found.handlers.extend(handlers);
        let mut body = Vec::from_iter(self.validation(source, &context)?);
        body.extend(self.role_tasks(source, "tasks", &context)?);
        nodes.push(Node::Role(role.clone(), body.into()));
        Ok(role)
    }

    fn find_role(&self, name: &Text, context: &Context, beside: Option<&Path>) -> Result<PathBuf> {
        let playbook_dir = context.playbook_dir();
        let mut folders = vec![playbook_dir.join("roles")];
        folders.extend(self.settings.roles_path.iter().cloned());
        folders.extend(beside.into_iter().chain([playbook_dir]).map(Path::to_owned));
        let collections = context.values(Keyword::Collections).flat_map(Value::as_items);
        let full_names =
            collections.map(|collection| format!("{collection}.{name}")).chain([name.to_string()]);
        let in_collections = full_names.flat_map(|full| self.in_collections(&full, "roles", playbook_dir));
        let mut candidates = in_collections.chain(folders.iter().map(|folder| folder.join(&**name)));
        if let Some(found) = candidates.find(|path| !name.is_empty() && path.is_dir()) {
            return Ok(aplomb_pytext::path::normalize(&found.to_string_lossy()).into());
        }
        let listing = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let known = listing.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let tried: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        Err(Error::invalid(format!("the role `{name}` was not found in {}", tried.join(":")))
            .at(name.origin())
            .suggesting(name, known))
    }

    /// Where `namespace.collection.name` could be.
    pub(super) fn in_collections(&self, full_name: &str, kind: &str, playbook_dir: &Path) -> Vec<PathBuf> {
        let [namespace, collection, name] = full_name.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Vec::new();
        };
        let roots =
            [playbook_dir.join("collections")].into_iter().chain(self.settings.collections_path.clone());
        let inside = |root: PathBuf| {
            if root.ends_with("ansible_collections") { root } else { root.join("ansible_collections") }
        };
        // Further dots lead into folders.
        let name = if kind == "roles" { name.replace('.', "/") } else { name.to_owned() };
        roots.map(|root| inside(root).join(namespace).join(collection).join(kind).join(&name)).collect()
    }

    fn meta(&mut self, role: &Path, name: &str) -> Result<Dict> {
        match find_yaml(&role.join("meta"), name) {
            None => Ok(Dict::default()),
            Some(path) => match self.document(&path)? {
                Value::None => Ok(Dict::default()),
                meta => Ok(self.mapping(&meta, "a role's metadata")?.clone()),
            },
        }
    }

    fn role_variables(&self, call: &RoleCall, role: &Path, part: &str) -> Result<Vec<Arc<Dict>>> {
        let asked = call.part(part);
        match (self.loader.variables_at(&role.join(part), asked.as_deref().unwrap_or("main"))?, asked) {
            (None, Some(name)) => Err(missing_part(call, part, &name)),
            (found, _) => Ok(found.into_iter().filter(|vars| !vars.is_empty()).collect()),
        }
    }

    fn role_tasks(&mut self, source: &Source, part: &str, context: &Arc<Context>) -> Result<Vec<Node>> {
        let asked = source.call.part(part);
        match (find_yaml(&source.path.join(part), asked.as_deref().unwrap_or("main")), asked) {
            (Some(path), _) => {
                let nodes = self.tasks_file(&path, context);
                self.survive(nodes)
            }
            (None, Some(name)) => Err(missing_part(&source.call, part, &name)),
            (None, None) => Ok(Vec::new()),
        }
    }

    /// The task that checks the role's variables against its `argument_specs`.
    fn validation(&mut self, source: &Source, context: &Arc<Context>) -> Result<Option<Node>> {
        let separate = self.meta(&source.path, "argument_specs")?;
        let specs =
            separate.get("argument_specs").or(source.meta.get("argument_specs")).and_then(Value::as_dict);
        let entry_point = source.call.part("tasks").unwrap_or_else(|| "main".into());
        let spec = specs.and_then(|specs| specs.get(entry_point.as_str())?.as_dict());
        let Some(spec) = spec.filter(|spec| source.call.validate && !spec.is_empty()) else {
            return Ok(None);
        };

        let mut name = format!("Validating arguments against arg spec '{entry_point}'");
        if let Some(summary) = spec.get("short_description") {
            name += &format!(" - {summary}");
        }
        let args = dict! {
            "argument_spec" => spec.get("options").cloned().unwrap_or_else(|| Dict::default().into()),
            "provided_arguments" => source.call.params(),
            "validate_args_context" => dict! {
                "type" => "role",
                "name" => source.call.name.clone(),
                "argument_spec_name" => entry_point,
                "path" => source.path.display().to_string(),
            },
        };
        let action = Action::new(&"validate_argument_spec".into(), &args.into(), None)?;
        let task = Task::implied(Some(name.into()), action, context.with(&dict! { "tags" => "always" })?);
        Ok(Some(Node::Task(Task { origin: origin_of(spec), ..task }.into())))
    }
}

fn describe(source: &Source, parent: Option<Arc<Role>>, is_dependency: bool) -> Result<Role> {
    let call = &source.call;
    let exported = source.exported();
    let inherited =
        |part: fn(&Role) -> &Vec<Arc<Dict>>| parent.as_deref().map(part).cloned().unwrap_or_default();
    let (of_dependencies, own) =
        exported.defaults.split_at(exported.defaults.len() - source.own.defaults.len());
    let entry_vars = call.entry.get("vars").filter(|vars| !vars.is_none()).map(variables).transpose()?;
    let params = Some(call.params()).filter(|params| !params.is_empty()).map(Arc::new);
    let distinguishing = ["when", "tags", "vars"].map(|key| call.entry.get(key).cloned().unwrap_or_default());
    let identity =
        [source.path.display().to_string().into(), call.params().into(), call.parts.clone().into()];
    let from_above = inherited(|role| &role.handed_down);
    let in_meta = source.meta.get("allow_duplicates").map(crate::boolean).transpose()?;
    Ok(Role {
        name: call.name.clone(),
        path: source.path.clone(),
        identity: identity.into_iter().chain(distinguishing).collect(),
        allow_duplicates: call.allow_duplicates.or(in_meta).unwrap_or(false),
        defaults: [&inherited(|role| &role.defaults), of_dependencies, own].concat(),
        vars: [&from_above[..], &exported.vars, entry_vars.as_slice()].concat(),
        handed_down: [&from_above[..], entry_vars.as_slice(), &exported.vars].concat(),
        is_dependency,
        params: [inherited(|role| &role.params), Vec::from_iter(params)].concat(),
        dependency_names: source.dependency_names(),
        exported,
        parent,
    })
}

pub(super) fn find_yaml(folder: &Path, name: &str) -> Option<PathBuf> {
    yaml_files(folder, name).next()
}

/// The files that have a name, but for their endings. Only the first is read.
pub fn yaml_files(folder: &Path, name: &str) -> impl Iterator<Item = PathBuf> {
    let endings =
        if name == "main" { [".yml", ".yaml", ".json", ""] } else { ["", ".yml", ".yaml", ".json"] };
    endings
        .into_iter()
        .map(move |ending| folder.join(format!("{name}{ending}")))
        .filter(|path| path.is_file())
}

fn missing_part(call: &RoleCall, part: &str, name: &Text) -> Error {
    Error::invalid(format!("Could not find specified file in role: {part}/{name} of `{}`", call.name))
        .at(name.origin())
}
