//! Plays with all the tasks that they may run, through dynamic includes too.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aplomb_fleet::starter::{holds_plays, is_yaml};
use aplomb_project::playbook::{
    Context, Fault, Found, Lost, Node, Play, Reader, RoleCall, Task, each_task, words,
};
use aplomb_pytext::path::{basename, dirname};
use aplomb_template::{Dict, Error, Origin, Result, Text, Value, dict};

use crate::known::{Known, Turn};
use crate::pattern;
use crate::repository::{Area, Repository, start_of};
use crate::tree::{folders_of, text_of};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Chosen,
    /// It is read only to learn which files, groups and hosts it uses.
    Other,
}

pub struct Step {
    pub task: Arc<Task>,
    pub is_handler: bool,
    /// It is in a file that a templated name could mean, or that no play reaches.
    pub is_guess: bool,
    /// It is chosen, and in no role from elsewhere.
    pub is_linted: bool,
}

pub struct Scene {
    pub play: Play,
    /// Where the reading began.
    pub playbook: String,
    pub standing: Standing,
    pub steps: Vec<Step>,
    /// Every role that it may use was read.
    pub is_whole: bool,
    /// It stands in for a play that the repository does not have, to read a role in.
    pub is_made_up: bool,
}

/// Makes the scenes.
pub struct Studio<'r> {
    repository: &'r Repository,
    pub scenes: Vec<Scene>,
    pub read: HashSet<String>,
    pub faults: Vec<Fault>,
    /// The files and roles of the tasks so far, as they are spelled.
    seen: HashSet<Arc<Path>>,
    used_roles: HashSet<String>,
    /// Several playbooks may import one.
    plays: HashSet<Option<Origin>>,
}

/// What a dynamic include may bring in.
#[derive(PartialEq, Eq, Hash)]
enum Target {
    Tasks(PathBuf),
    Role(String),
}

/// Each is followed once in a play. Files of tasks are, once for each role that includes them.
type Followed = HashSet<(Target, Option<PathBuf>)>;

fn render(value: &Value, context: &Context, play_vars: &[Arc<Dict>]) -> Result<Value> {
    Known::declared(context, play_vars).resolve(value)
}

pub fn included_name(task: &Task) -> Option<&Text> {
    words::free_form(&task.action.args).or(task.action.args.get("file"))?.as_text()
}

impl<'r> Studio<'r> {
    pub fn new(repository: &'r Repository) -> Studio<'r> {
        Studio {
            repository,
            scenes: Vec::new(),
            read: HashSet::new(),
            faults: Vec::new(),
            seen: HashSet::new(),
            used_roles: HashSet::new(),
            plays: HashSet::new(),
        }
    }

    /// Reads past faults. They are kept if there is a `blame`: the place for those that have none.
    fn reading<T: Default>(
        &mut self,
        area: &Area,
        blame: Option<(Origin, Lost)>,
        read: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> (T, Found) {
        let mut reader = Reader::new(&area.loader, &area.settings, &render);
        reader.faults = Some(Vec::new());
        let result = read(&mut reader);
        let (mut found, mut faults) = (reader.finish(), reader.faults.unwrap_or_default());
        found.is_partial |= result.is_err();
        if let Some((origin, lost)) = blame {
            let is_noted =
                |error: &Error| faults.last().is_some_and(|last| last.error.message() == error.message());
            let last = result.as_ref().err().filter(|error| !is_noted(error)).cloned();
            faults.extend(last.map(|error| Fault { error, lost }));
            self.faults
                .extend(faults.into_iter().map(|fault| Fault { error: fault.error.at(&origin), ..fault }));
        }
        (result.unwrap_or_default(), found)
    }

    /// Unless an earlier one imports it.
    pub fn add_playbook(&mut self, path: &str, standing: Standing) {
        if !self.note_playbook(path) {
            return;
        }
        let blame = (standing == Standing::Chosen).then(|| (start_of(path), Lost::Play));
        for play in
            self.reading(self.repository.area_of(path), blame, |reader| reader.playbook(Path::new(path))).0
        {
            self.note_files(&play.context);
            if self.plays.insert(play.origin.clone()) {
                self.add_play(play, path, standing, false);
            }
        }
    }

    /// With all that it imports. Says whether it is new.
    fn note_playbook(&mut self, path: &str) -> bool {
        let is_new = self.read.insert(path.to_owned());
        for imported in self.repository.layout.playbooks.get(path).into_iter().flatten().filter(|_| is_new) {
            self.note_playbook(imported);
        }
        is_new
    }

    /// Reads a role that no play uses, and the files of tasks in a role that no play reaches.
    pub fn add_rest_of_role(&mut self, role: &str, standing: Standing) {
        let tasks = format!("{role}/tasks");
        let files =
            self.repository.tree.under(&tasks).map(|(path, _)| path).filter(|path| is_yaml(Path::new(path)));
        let mut files: Vec<&str> = files.collect();
        files.sort_by_key(|path| path.matches('/').count());
        if !self.used_roles.contains(role) {
            self.add_role_alone(role, dict! { "name" => role }, standing);
        }
        for file in files {
            if !self.read.contains(file) {
                self.add_role_alone(
                    role,
                    dict! { "name" => role, "tasks_from" => &file[tasks.len() + 1..] },
                    standing,
                );
            }
        }
    }

    fn add_role_alone(&mut self, role: &str, call: Dict, standing: Standing) {
        let roles = folders_of(role).find(|folder| basename(folder) == "roles").unwrap_or(dirname(role));
        let tree = &self.repository.tree;
        let playbook = format!(
            "{}/site.yml",
            Some(dirname(roles)).filter(|home| tree.holds(home)).unwrap_or(&tree.root)
        );
        let context = Arc::new(Context::of_playbook(Path::new(&playbook)));
        let play = dict! { "hosts" => "all", "tasks" => vec![Value::from(dict! { "import_role" => call })] };
        let area = self.repository.area_of(&format!("{role}/"));
        let read = |reader: &mut Reader| reader.play(&play, &context).map(Some);
        let blame = (standing == Standing::Chosen).then(|| (start_of(role), Lost::Part));
        if let Some(play) = self.reading(area, blame, read).0 {
            self.add_play(play, &format!("{role}/"), standing, true);
        }
    }

    fn add_play(&mut self, mut play: Play, playbook: &str, standing: Standing, is_made_up: bool) {
        let (nodes, found) = (std::mem::take(&mut play.sections).concat(), std::mem::take(&mut play.found));
        let mut scene = Scene {
            play,
            playbook: playbook.to_owned(),
            standing,
            steps: Vec::new(),
            is_whole: true,
            is_made_up,
        };
        self.add_steps(&mut scene, &nodes, &found, (false, is_made_up));
        let (mut next, mut followed) = (0, Followed::new());
        while let Some(step) = scene.steps.get(next) {
            if step.task.is_include() {
                self.follow(&mut scene, next, &mut followed);
            }
            next += 1;
        }
        self.scenes.push(scene);
    }

    fn note_files(&mut self, context: &Context) {
        for file in context.files.iter().filter(|file| self.seen.insert(Arc::clone(file))) {
            self.read.extend(self.repository.tree.real(file));
        }
    }

    fn add_steps(
        &mut self,
        scene: &mut Scene,
        nodes: &[Node],
        found: &Found,
        (in_handler, is_guess): (bool, bool),
    ) {
        scene.is_whole &= !found.is_partial;
        let (mut role, mut file): (Option<(&Path, bool)>, _) = (None, None);
        for (nodes, is_handler) in [(nodes, in_handler), (&found.handlers, true)] {
            each_task(nodes, &mut |task, _| {
                let own = task.context.files.last().map(Arc::as_ptr);
                if std::mem::replace(&mut file, own) != own {
                    self.note_files(&task.context);
                }
                let path = task.context.role.as_ref().map(|role| role.path.as_path());
                if role.map(|(path, _)| path) != path {
                    role = path.map(|path| (path, self.use_role(path)));
                }
                let is_linted = scene.standing == Standing::Chosen && role.is_none_or(|(_, is_own)| is_own);
                scene.steps.push(Step { task: task.clone(), is_handler, is_guess, is_linted });
            });
        }
    }

    /// Says whether it is the repository's own.
    fn use_role(&mut self, path: &Path) -> bool {
        let tree = &self.repository.tree;
        let real = tree.real(path).unwrap_or_default();
        let is_own = tree.under(&real).next().is_some();
        self.used_roles.insert(real);
        is_own
    }

    fn follow(&mut self, scene: &mut Scene, at: usize, followed: &mut Followed) {
        let task = scene.steps[at].task.clone();
        if task.action.module() == "include_role" {
            let calls = role_calls(&task);
            scene.is_whole &= calls.iter().all(Option::is_some);
            for call in calls.into_iter().flatten() {
                if followed.insert((Target::Role(Value::from(call.clone()).to_string()), None)) {
                    self.bring_in(scene, at, true, |reader, context| {
                        reader.role(&RoleCall::from_args(&call, true)?, context)
                    });
                }
            }
            return;
        }
        let role = task.context.role.as_ref().map(|role| role.path.clone());
        for (file, is_sure) in
            included_files(self.repository, self.repository.area_of(&scene.playbook), &task)
        {
            if followed.insert((Target::Tasks(file.clone()), role.clone())) {
                self.bring_in(scene, at, is_sure, |reader, context| reader.tasks_file(&file, context));
            }
        }
    }

    fn bring_in(
        &mut self,
        scene: &mut Scene,
        at: usize,
        is_sure: bool,
        read: impl FnOnce(&mut Reader, &Arc<Context>) -> Result<Vec<Node>>,
    ) {
        let Step { ref task, is_handler, is_guess, .. } = scene.steps[at];
        // Outside a role, a list that a pattern matches need not be one of tasks.
        let is_blamed = scene.standing == Standing::Chosen && (is_sure || task.context.role.is_some());
        let blame = task.origin.clone().filter(|_| is_blamed).map(|origin| (origin, Lost::Part));
        let (nodes, found) = self.reading(self.repository.area_of(&scene.playbook), blame, |reader| {
            let context = reader.include_context(task, &Arc::default())?;
            read(reader, &context)
        });
        self.add_steps(scene, &nodes, &found, (is_handler, is_guess || !is_sure));
    }
}

/// The arguments for each turn of an `include_role`, or `None` where they are not known.
fn role_calls(task: &Task) -> Vec<Option<Dict>> {
    let mut args = Dict::clone(&task.action.args);
    args.retain(|key, _| !matches!(key.as_str(), Some("apply" | "public" | "allow_duplicates")));
    let (args, turns) = (Value::from(args), Known::of(&task.context).turns(task));
    let call = |turn: &Turn| {
        turn.known
            .resolve(&args)
            .ok()
            .filter(|_| turn.item.is_none() || !turn.may_be_skipped)?
            .as_dict()
            .cloned()
    };
    turns.iter().map(call).collect()
}

/// The files that an `include_tasks` may mean, each with whether its name is exact.
fn included_files(repository: &Repository, area: &Area, task: &Task) -> BTreeSet<(PathBuf, bool)> {
    let names = included_name(task).map(|name| Known::of(&task.context).names(task, name));
    let holds_tasks = |path: &&Path| {
        is_yaml(path)
            && !task.context.files.iter().any(|above| **above == **path)
            && area
                .loader
                .data(path)
                .is_ok_and(|file| file.value.as_list().is_some() && !holds_plays(&file.value))
    };
    let mut files = BTreeSet::new();
    for name in names.unwrap_or_default() {
        if pattern::is_exact(&name) {
            files.extend(task.context.find_tasks(&name).map(|file| (text_of(&file).into(), true)));
            continue;
        }
        // One that may start anywhere is looked for only beside the file that includes it.
        let places = if pattern::start(&name).is_empty() { 1 } else { usize::MAX };
        for pattern in task.context.tasks_candidates(&name).take(places).map(|path| text_of(&path)) {
            let role = repository.layout.role_of(&pattern);
            let matching =
                repository.tree.matching(&pattern).filter(|path| repository.layout.role_of(path) == role);
            files.extend(matching.map(Path::new).filter(holds_tasks).map(|path| (path.to_owned(), false)));
        }
    }
    files
}
