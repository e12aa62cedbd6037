//! The `aplomb.server` source.

use aplomb_api::{Origin, Report, Subject, SubjectKind};
use serde_json::json;

use super::{Reacting, outcomes, project};
use crate::support::Server;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![each_event_comes_once_over_restarts_of_either_side]
}

fn add_host(server: &Server, name: &str) {
    let subjects = vec![Subject::new(SubjectKind::Host, name, true, Vec::new())];
    let report =
        Report { subjects, summary: Some("A run.".into()), ..Report::new(None, Origin::Ci, "drift", "me") };
    server.post("/api/v1/tenants/shop/reports", json!(report));
}

fn each_event_comes_once_over_restarts_of_either_side() {
    let mut server = Server::start(&[]);
    let rule = "condition: event.server.event is defined, action: {debug: {var: event.meta.hosts}}";
    let project = project("aplomb.server: {events: [verdict]}", &[rule]);
    project.aplomb(&["react", "rules.yml"]).ends_with(1).says("APLOMB_SERVER is not set");
    let variables = server.variables(&server.token("viewer"));
    let variables = variables.each_ref().map(|(name, value)| (*name, value.as_str()));
    let start = || Reacting::start_with(&project, &["rules.yml"], &variables);
    let names = |values: Vec<serde_json::Value>| {
        values.iter().map(|it| it.to_string().replace(|c: char| !c.is_ascii_digit(), "")).collect::<Vec<_>>()
    };

    add_host(&server, "h0");
    drop(start());
    add_host(&server, "h1");
    let mut reacting = start();
    reacting.printed(1);
    server.kill();
    server.resume();
    add_host(&server, "h2");
    assert_eq!(names(reacting.printed(2)), ["1", "2"]);
    reacting.wait_until("outcomes", |it| outcomes(it.project).len() == 2);
    drop(reacting);
    add_host(&server, "h3");
    let mut reacting = start();
    assert_eq!(names(reacting.printed(1)), ["3"]);
    assert!(!reacting.stop().stderr.contains("dropped"));
}
