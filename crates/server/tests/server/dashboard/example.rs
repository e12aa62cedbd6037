//! What the pages are shown with: a small organisation on an ordinary day, and a tenant whose every text is markup.

use aplomb_api::{Origin, Report, Subject, SubjectKind};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::Server;

const REVISION: &str = "9f2c41d7be03a5c86e1f4b7d20a9c3e5f8716d04";
const ENROLLED: [&str; 6] = ["web-1", "web-2", "web-3", "web-4", "web-5", "web-6"];
pub const MARKUP: &str = "\"'></title></a><img src=x onerror=planted=1><script>planted=1</script>";

/// The pages of a plan that waits, and of an order.
pub struct Example {
    pub plan: String,
    pub order: String,
}

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

pub fn subject(kind: SubjectKind, name: &str, findings: Value) -> Subject {
    Subject::new(kind, name, true, serde_json::from_value(findings).unwrap())
}

pub fn report(project: &str, age: i64, subjects: Vec<Subject>) -> Report {
    let head = Report::new(Some(project), Origin::Ci, "drift", "ci@runner.example.org");
    Report { time: in_seconds(-age), compared: 138, revision: Some(REVISION.into()), subjects, ..head }
}

pub fn send(server: &Server, tenant: &str, report: Report) {
    server.post(&server.admin, &format!("/api/v1/tenants/{tenant}/reports"), json!(report));
}

pub fn hosts(stem: &str, numbers: impl IntoIterator<Item = usize>) -> Vec<Subject> {
    numbers.into_iter().map(|at| subject(SubjectKind::Host, &format!("{stem}-{at}"), json!([]))).collect()
}

/// Their agents' tokens.
fn enrol(server: &Server, tenant: &str, hosts: &[&str]) -> Vec<String> {
    let new = json!({"hosts": hosts, "seconds": 600});
    let tokens = server.post(&server.admin, &format!("/api/v1/tenants/{tenant}/enrolments"), new);
    let enrol = |it: &Value| {
        server.post(it["token"].as_str().unwrap(), "/api/v1/agent/enrol", json!({"host": it["host"]}))
    };
    tokens.as_array().unwrap().iter().map(|it| enrol(it)["token"].as_str().unwrap().to_owned()).collect()
}

/// The agent takes its one order, and ends it so.
fn obey(server: &Server, agent: &str, state: &str, detail: &str, verdict: &str) {
    let id = server.post(agent, "/api/v1/agent/wait", json!({}))["orders"][0]["id"].take();
    server.post(
        agent,
        "/api/v1/agent/results",
        json!([{"id": id, "state": state, "detail": detail, "verdict": verdict}]),
    );
}

fn submit(server: &Server, tenant: &str, project: &str, author: &str, changes: Vec<Value>) -> String {
    let document = json!({"format": 1, "project": project, "by": author, "changes": changes, "seal": {},
        "unpredictable": [], "actions": [], "handlers": [], "held": []});
    let ci = server.token(tenant, "operator");
    let plan = server.post(&ci, &format!("/api/v1/tenants/{tenant}/plans"), json!({"document": document}));
    format!("/t/{tenant}/plans/{}", plan["digest"].as_str().unwrap())
}

fn change(host: &str, effect: &str, resource: &str, properties: Value) -> Value {
    json!({"host": host, "effect": effect, "resource": resource, "properties": properties, "task": "Set it up"})
}

pub fn conflict() -> Value {
    let applied = "user www-data;\nworker_processes auto;\npid /run/nginx.pid;\n\nevents {\n    worker_connections 1024;\n}\n\n\
                   http {\n    sendfile on;\n    tcp_nopush on;\n    server_tokens off;\n    include /etc/nginx/mime.types;\n    \
                   keepalive_timeout 65;\n    ssl_protocols TLSv1.2 TLSv1.3;\n    include /etc/nginx/sites-enabled/*;\n}\n";
    let live = applied.replace("1024;", "8192;\n    multi_accept on;");
    json!({"kind": "conflict", "reason": "both-moved", "counts_as": "drift", "resource": "file:/etc/nginx/nginx.conf",
        "detail": "It was edited on the host, and the repository has moved too.", "role": "nginx", "task": "Configure nginx",
        "source": "roles/nginx/tasks/main.yml:12", "properties": [{"name": "content"}],
        "content": {"applied": applied, "live": live, "wanted": applied.replace("TLSv1.2 ", "")}})
}

fn edited(path: &str, property: Value, content: Value) -> Value {
    json!({"kind": "edited", "reason": "host-moved", "counts_as": "drift", "resource": format!("file:{path}"),
        "detail": "It was changed on the host since the last apply.", "source": "roles/app/tasks/main.yml:31",
        "properties": [property], "content": content})
}

fn held(resource: &str, reason: &str, by: &str) -> Value {
    let hold = json!({"resource": resource, "reason": reason, "by": by, "since": in_seconds(-3000), "until": in_seconds(11_400)});
    json!({"kind": "held", "reason": "differs", "counts_as": "agrees", "resource": resource, "detail": "It differs.", "hold": hold})
}

pub fn storefront() -> Report {
    let secret = json!({"withheld": "secret"});
    let findings = json!([
        conflict(),
        edited(
            "/etc/shop/app.env",
            json!({"name": "content"}),
            json!({"applied": secret, "live": secret, "wanted": secret})
        ),
        edited("/etc/logrotate.d/shop", json!({"name": "content"}), Value::Null),
    ]);
    let mode = edited(
        "/srv/shop/uploads",
        json!({"name": "mode", "applied": "0750", "live": "0777", "wanted": "0750"}),
        Value::Null,
    );
    let troubled =
        [subject(SubjectKind::Host, "web-3", findings), subject(SubjectKind::Host, "web-11", json!([mode]))];
    report(
        "storefront",
        1500,
        [hosts("web", (1..=20).filter(|at| ![3, 11].contains(at))), troubled.into()].concat(),
    )
}

pub fn ordinary_day(server: &Server) -> Example {
    ["shop", "platform", "data"].into_iter().for_each(|tenant| server.add_tenant(tenant));
    let agents = enrol(server, "shop", &ENROLLED);
    let summary = Some("Applied 4 changes on 20 hosts.".into());
    send(
        server,
        "shop",
        Report { summary, command: "apply".into(), ..report("storefront", 9000, hosts("web", 1..=20)) },
    );
    let troubled = storefront();
    send(server, "shop", troubled.clone());
    for (at, subject) in (0..).zip(troubled.subjects) {
        let agent = ENROLLED.iter().position(|name| *name == subject.name).map(|at| &agents[at]);
        let own = Report { partial: true, ..report("storefront", 8 + at * 37 % 200, vec![subject]) };
        match agent {
            Some(agent) => drop(server.post(
                agent,
                "/api/v1/agent/reports",
                json!(Report { origin: Origin::Agent, ..own }),
            )),
            None => send(server, "shop", own),
        }
    }
    let hold = held("unit:payments-retry.timer", "The bank's API is down until noon", "oncall@example.org");
    let paying = [hosts("pay", 2..=6), vec![subject(SubjectKind::Host, "pay-1", json!([hold]))]];
    send(server, "shop", report("payments", 260, paying.concat()));

    let lost = json!([{"kind": "unknown", "reason": "unreachable", "counts_as": "unknown", "detail": "ssh: connection timed out."}]);
    let stacks = ["network", "guests"].map(|name| subject(SubjectKind::Stack, name, json!([])));
    let edge = [
        hosts("dns", 1..=2),
        hosts("proxy", 1..=3),
        vec![subject(SubjectKind::Host, "vpn-2", lost)],
        hosts("vpn", [1]),
    ];
    send(server, "platform", report("edge", 740, edge.concat()));
    send(server, "platform", report("hypervisors", 2300, [hosts("pve", 1..=4), stacks.into()].concat()));
    send(server, "data", report("batch", 95, hosts("worker", 1..=640)));

    let wave = |phase, numbers: &[usize]| json!({"phase": phase, "size": numbers.len(), "hosts": Vec::from_iter(numbers.iter().map(|at| format!("pay-{at}")))});
    let waves = [wave("landed", &[2]), wave("soaking", &[3, 4]), wave("waiting", &[5, 6, 1])];
    let rollout = json!({"id": "r1", "started": in_seconds(-200), "state": "running", "waves": waves});
    send(
        server,
        "shop",
        Report { rollout: serde_json::from_value(rollout).unwrap(), ..report("payments", 0, Vec::new()) },
    );

    let order = json!({"id": "morning", "action": {"kind": "check"}, "hosts": ["web-3", "web-4", "web-5"]});
    server.post(&server.admin, "/api/v1/tenants/shop/orders", order);
    obey(server, &agents[2], "done", "3 findings.", "drift");
    obey(server, &agents[3], "done", "", "agrees");
    let rollout = json!({"id": "tls", "revision": REVISION, "project": "storefront", "hosts": ["web-1", "web-2", "web-6"],
        "layout": {"waves": [{"count": 1}, {"percent": 100.0}]}});
    server.post(&server.admin, "/api/v1/tenants/shop/rollouts", rollout);
    obey(server, &agents[0], "done", "", "agrees");

    let changes = (1..=8).map(|at| format!("web-{at}")).flat_map(|host| {
        [
            change(
                &host,
                "update",
                "package:nginx",
                json!([{"name": "version", "from": "1.22.1", "to": "1.26.3"}]),
            ),
            change(
                &host,
                "create",
                "file:/etc/nginx/conf.d/tls.conf",
                json!([{"name": "mode", "to": "0644"}]),
            ),
        ]
    });
    let removal = change("web-1", "destroy", "file:/srv/shop/old-releases", json!([]));
    let plan =
        submit(server, "shop", "storefront", "developer@example.org", changes.chain([removal]).collect());
    Example { plan, order: "/t/shop/orders/morning".into() }
}

/// Too long for a phone, and with nowhere to break.
pub fn long_markup() -> String {
    format!("{MARKUP}{}", "w".repeat(90))
}

pub fn all_markup_report() -> Report {
    let text = long_markup();
    let mut finding = held(&text, &text, &text);
    let more = json!({"kind": MARKUP, "counts_as": "drift", "detail": format!("`{text}` {text}"), "task": text, "role": text,
        "source": text, "content_from": text, "properties": [{"name": text, "applied": text, "live": text, "wanted": text}],
        "matches": {"commit": text, "time": in_seconds(-1), "subject": text},
        "content": {"applied": "</td></table>\n", "live": text, "wanted": "</code><style>*{display:none}</style>\r\n"}});
    finding.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let named = [
        (SubjectKind::Host, &*text),
        (SubjectKind::Host, ".."),
        (SubjectKind::Stack, "javascript:planted=1"),
    ];
    let subjects =
        named.map(|(kind, name)| subject(kind, name, json!([finding, held("file:/a", &text, &text)])));
    let head = report(&MARKUP.replace('/', ""), 1, subjects.into());
    Report {
        by: text.clone(),
        command: text.clone(),
        revision: Some(text.clone()),
        summary: Some(text),
        ..head
    }
}

/// In the tenant `lab`, which ends up stopped.
pub fn all_markup(server: &Server) -> Example {
    let text = long_markup();
    server.add_tenant("lab");
    let agents = enrol(server, "lab", &[&text]);
    let waves = json!([{"phase": MARKUP, "size": 1, "hosts": [text]}]);
    let rollout =
        json!({"id": "r", "started": in_seconds(-1), "state": "restored", "waves": waves, "alarms": [text]});
    send(server, "lab", Report { rollout: serde_json::from_value(rollout).unwrap(), ..all_markup_report() });
    server.post(
        &server.admin,
        "/api/v1/tenants/lab/orders",
        json!({"id": "o", "action": {"kind": "check"}, "hosts": [text]}),
    );
    obey(server, &agents[0], "failed", &text, "drift");
    let plan = submit(
        server,
        "lab",
        &text,
        &text,
        vec![change(&text, "update", &format!("file:/{text}"), json!([{"name": text}]))],
    );
    server.post(&server.admin, "/api/v1/tenants/lab/stop", json!({"reason": text}));
    Example { plan, order: "/t/lab/orders/o".into() }
}
