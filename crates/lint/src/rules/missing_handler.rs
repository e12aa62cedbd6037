//! A `notify` that no handler of the play answers.

use std::collections::HashSet;

use aplomb_project::playbook::{Keyword, Task};
use aplomb_template::Text;

use super::{Checked, Rule};
use crate::jinja::texts;
use crate::known::Known;
use crate::repository::Repository;
use crate::scene::{Scene, Step};
use crate::{Finding, Level, Place, pattern};

pub const RULE: Rule =
    Rule { id: "missing-handler", summary: "A task notifies a handler that its play does not have", check };

/// What handlers answer to.
#[derive(Default)]
struct Topics {
    exact: HashSet<String>,
    patterns: HashSet<String>,
}

impl Topics {
    fn of<'s>(steps: impl Iterator<Item = &'s Step>) -> Topics {
        let mut topics = Topics::default();
        for handler in steps.filter(|step| step.is_handler).map(|step| &step.task) {
            let known = Known::of(&handler.context);
            let mut listened = Vec::new();
            handler.listen.iter().for_each(|topic| texts(topic, &mut listened));
            let name = handler.name.as_ref().map(|name| known.pattern(name));
            let roles = handler.context.role.iter().flat_map(|role| [role.name.as_str(), role.short_name()]);
            let with_role = roles.filter_map(|role| Some(format!("{role} : {}", name.as_ref()?)));
            for topic in
                with_role.chain(name.clone()).chain(listened.iter().map(|topic| known.pattern(topic)))
            {
                if pattern::is_exact(&topic) { &mut topics.exact } else { &mut topics.patterns }
                    .insert(topic);
            }
        }
        topics
    }

    fn answer(&self, topic: &str) -> bool {
        self.exact.contains(topic) || self.patterns.iter().any(|pattern| pattern::matches(pattern, topic))
    }
}

fn notified(task: &Task) -> Vec<&Text> {
    let mut topics = Vec::new();
    task.context.values(Keyword::Notify).take(1).for_each(|value| texts(value, &mut topics));
    topics.retain(|topic| !topic.is_template());
    topics
}

fn check(repository: &Repository, checked: &mut Checked) {
    let anywhere = Topics::of(repository.scenes.iter().flat_map(|scene| &scene.steps));
    let (mut seen, mut doubtful) = (HashSet::new(), 0);
    for scene in &repository.scenes {
        let own = Topics::of(scene.steps.iter());
        for step in scene.steps.iter().filter(|step| step.is_linted) {
            let is_sure = scene.is_whole && !step.is_guess;
            let known = if is_sure { &own } else { &anywhere };
            for topic in notified(&step.task).into_iter().filter(|topic| !known.answer(topic)) {
                if !seen.insert((topic.origin(), topic)) {
                    continue;
                }
                let may_be_unread = !scene.is_whole && repository.has_unread_roles();
                match may_be_unread && report(scene, topic, known, &anywhere).hint.is_none() {
                    true => doubtful += 1,
                    false => checked.add(report(scene, topic, known, &anywhere)),
                }
            }
        }
    }
    if doubtful > 0 {
        checked.could_not(format!(
            "{doubtful} of the handlers that tasks notify can only be in roles that were not read"
        ));
    }
}

fn report(scene: &Scene, topic: &Text, known: &Topics, anywhere: &Topics) -> Finding {
    let place = Place::of(topic.origin());
    match scene.play.origin.as_ref().filter(|_| anywhere.exact.contains(topic.as_str())) {
        Some(play) => {
            Finding::new(Level::Error, place, format!("the play at {play} has no handler `{topic}`"))
                .with_hint("only other plays have it")
        }
        None => {
            let mut names: Vec<&String> = known.exact.iter().collect();
            names.sort_unstable();
            Finding::new(Level::Error, place, format!("no handler has the name `{topic}`, or listens to it"))
                .suggesting(topic, names)
        }
    }
}

#[test]
fn cases() {
    let common = "--- site.yml\n- {hosts: all, roles: [a]}\n--- roles/a/handlers/main.yml\n\
                  - {name: Restart web, listen: [web moved], ping: }\n- {name: 'Reload {{ unit }}', ping: }\n--- roles/a/tasks/main.yml";
    let other = "- {ping: , notify: Flush}\n--- roles/b/handlers/main.yml\n- {name: Flush, ping: }";
    crate::fixture::check(
        &RULE,
        common,
        &[
            ("- {ping: , notify: [Restart web, web moved, 'a : Restart web', Reload dns, '{{ any }}']}", ""),
            (
                "- {ping: , notify: restart web}",
                "error roles/a/tasks/main.yml:1: no handler has the name `restart web`, *; did you mean `Restart web`?",
            ),
            (
                "- {block: [ping: , ping: ], notify: Gone}",
                "error *:1: no handler has the name `Gone`, or listens to it",
            ),
            (other, "error *: the play at site.yml:1 has no handler `Flush`; only other plays have it"),
            (&format!("- include_role: {{name: b}}\n{other}"), ""),
            (&format!("- include_role: {{name: '{{{{ role }}}}'}}\n{other}"), ""),
            ("- include_role: {name: x.y}\n- {ping: , notify: Theirs}", "unchecked: 1 of the handlers*"),
            (
                "--- roles/unplayed/tasks/main.yml\n- {ping: , notify: [Restart web, Gone]}",
                "error roles/unplayed/*`Gone`*",
            ),
        ],
    );
}
