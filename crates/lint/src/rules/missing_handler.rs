//! A `notify` that no handler of the play answers.

use std::collections::HashSet;

use aplomb_project::playbook::{Keyword, Task};
use aplomb_template::Text;

use super::{Checked, Rule};
use crate::jinja::texts;
use crate::known::Known;
use crate::pattern::Names;
use crate::repository::Repository;
use crate::scene::{Scene, Step};
use crate::{Finding, Level, Place};

pub const RULE: Rule =
    Rule { id: "missing-handler", summary: "A task notifies a handler that its play does not have", check };

/// What the handlers among these steps answer to.
fn topics<'s>(steps: impl Iterator<Item = &'s Step>) -> Names {
    let mut topics = Names::default();
    for handler in steps.filter(|step| step.is_handler).map(|step| &step.task) {
        let (known, mut listened) = (Known::of(&handler.context), Vec::new());
        handler.listen.iter().for_each(|topic| texts(topic, &mut listened));
        listened.into_iter().for_each(|topic| topics.add(known.pattern(topic)));
        let Some(name) = handler.name.as_ref().map(|name| known.pattern(name)) else { continue };
        let roles = handler.context.role.iter().flat_map(|role| [role.name.as_str(), role.short_name()]);
        roles.for_each(|role| topics.add(format!("{role} : {name}")));
        topics.add(name);
    }
    topics
}

fn notified(task: &Task) -> Vec<&Text> {
    let mut topics = Vec::new();
    task.context.values(Keyword::Notify).take(1).for_each(|value| texts(value, &mut topics));
    topics.retain(|topic| !topic.is_template());
    topics
}

fn check(repository: &Repository, checked: &mut Checked) {
    let anywhere = topics(repository.scenes.iter().flat_map(|scene| &scene.steps));
    let (has_unread_roles, mut seen) = (repository.has_unread_roles(), HashSet::new());
    for scene in &repository.scenes {
        let own = topics(scene.steps.iter());
        for step in scene.steps.iter().filter(|step| step.is_linted) {
            let known = if scene.is_whole && !step.is_guess { &own } else { &anywhere };
            let unanswered = notified(&step.task).into_iter().filter(|topic| !known.has(topic));
            for topic in unanswered.filter(|topic| seen.insert((topic.origin(), *topic))) {
                if anywhere.has(topic) {
                    checked.add(of_other_plays(scene, &step.task, topic));
                    continue;
                }
                let message = format!("no handler has the name `{topic}`, or listens to it");
                let names = known.exact.iter().take_while(|_| checked.wants_hint());
                let finding =
                    Finding::new(Level::Error, Place::of(topic.origin()), message).suggesting(topic, names);
                match has_unread_roles && !scene.is_whole && finding.hint.is_none() {
                    true => checked.could_not(format!("only a role that was not read can have `{topic}`")),
                    false => checked.add(finding),
                }
            }
        }
    }
}

/// A condition may keep the task to the plays that have the handler.
fn of_other_plays(scene: &Scene, task: &Task, topic: &Text) -> Finding {
    let mut ways = task.context.includes.iter().map(|(include, _)| &**include).chain([task]);
    let level = if ways.all(|task| task.context.when.is_empty()) { Level::Error } else { Level::Note };
    let play = scene.play.origin.as_ref().map(ToString::to_string).unwrap_or_default();
    Finding::new(level, Place::of(topic.origin()), format!("the play at {play} has no handler `{topic}`"))
        .with_hint("only plays with other roles have it")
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
            (
                other,
                "error *: the play at site.yml:1 has no handler `Flush`; only plays with other roles have it",
            ),
            (&format!("- include_role: {{name: b}}\n{other}"), ""),
            (&format!("- include_role: {{name: '{{{{ role }}}}'}}\n{other}"), ""),
            (
                "- include_role: {name: x.y}\n- {ping: , notify: Theirs}",
                "unchecked: only a role that was not read can have `Theirs`",
            ),
            (
                "--- roles/unplayed/tasks/main.yml\n- {ping: , notify: [Restart web, Gone]}",
                "error roles/unplayed/*`Gone`*",
            ),
            (&other.replace("ping: ,", "ping: , when: wanted,"), "note *has no handler `Flush`*"),
        ],
    );
}
