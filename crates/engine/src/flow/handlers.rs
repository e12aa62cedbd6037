//! Notifying and running handlers.

use aplomb_project::HostId;
use aplomb_project::playbook::Task;
use aplomb_template::{Error, Result, Text, Value};

use super::{Flow, Rest};
use crate::variables::Vars;

impl Flow<'_> {
    pub(super) fn notify(&self, task: &Task, host: HostId, topics: &[Text]) -> Result<()> {
        for topic in topics.iter().filter(|_| !self.pretends()) {
            let found = self.handlers_for(topic, host);
            self.owe(task, host, topic, &found);
            if found.is_empty() {
                let handlers = self.stage.handlers.borrow();
                let error = Error::invalid(format!("The requested handler '{topic}' was not found"))
                    .at(&task.origin)
                    .suggesting(topic, handlers.iter().filter_map(|handler| handler.name.as_ref()));
                if self.run.options.settings.error_on_missing_handler {
                    return Err(error);
                }
                self.run.warn(error);
            }
            self.run.host_mut(host).notified.extend(found);
        }
        Ok(())
    }

    /// The handler of that name, and those that listen to it. Of two with one name, that of the later file
    /// counts, and within a file the first.
    pub(crate) fn handlers_for(&self, topic: &str, host: HostId) -> Vec<usize> {
        let handlers = self.stage.handlers.borrow();
        let rendered = |handler: &Task, value: &Value| match value.as_text().is_some_and(Text::is_template) {
            true => Vars::of_task(self.run, self.stage, &handler.context, host)
                .and_then(|vars| vars.resolve(value))
                .ok(),
            false => Some(value.clone()),
        };
        let is_named = |handler: &Task| {
            let name = handler.name.clone().and_then(|name| rendered(handler, &name.into()));
            let role = handler.context.role.iter().flat_map(|role| [role.name.as_str(), role.short_name()]);
            let mut spellings =
                role.filter_map(|role| topic.strip_prefix(role)?.strip_prefix(" : ")).chain([topic]);
            name.is_some_and(|name| spellings.any(|spelling| name.as_str() == Some(spelling)))
        };
        let listens = |handler: &Task| {
            let mut topics = handler.listen.iter().filter_map(|listen| rendered(handler, listen));
            topics.any(|listen| listen.as_items().iter().any(|listen| listen.to_string() == topic))
        };
        let numbered: Vec<_> = handlers.iter().enumerate().collect();
        let files = numbered.chunk_by(|(_, a), (_, b)| a.context.files.last() == b.context.files.last());
        let ranked = files.rev().flatten().copied();
        let mut found =
            Vec::from_iter(ranked.clone().find(|(_, handler)| is_named(handler)).map(|(at, _)| at));
        let mut listeners: Vec<&Text> = Vec::new();
        for (position, handler) in ranked.filter(|(_, handler)| listens(handler)) {
            if handler.name.as_ref().is_none_or(|name| !listeners.contains(&name)) {
                listeners.extend(&handler.name);
                found.push(position);
            }
        }
        found
    }

    /// Runs the notified handlers in the order of their definition.
    pub(super) async fn flush_handlers(&self, hosts: &[HostId], rest: &Rest<'_>) -> Result<()> {
        let flow = Flow { in_handler: true, ..*self };
        if self.run.foresight.get().is_some() {
            hosts.iter().for_each(|host| flow.foresee_handlers(*host));
        }
        let mut from = 0;
        loop {
            let hosts = self.active(hosts);
            let due =
                hosts.iter().filter_map(|host| self.run.host(*host).notified.range(from..).next().copied());
            let Some(position) = due.min() else { return Ok(()) };
            let notified: Vec<_> = hosts
                .into_iter()
                .filter(|host| self.run.host_mut(*host).notified.remove(&position))
                .collect();
            let handler = self.stage.handlers.borrow()[position].clone();
            Box::pin(flow.run_task(&handler, &notified, rest)).await?;
            self.update(&notified, |host| {
                if !host.is_lost() {
                    host.debts.handler_ran(position);
                }
            });
            from = position + 1;
        }
    }
}
