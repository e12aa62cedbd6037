//! Every route of the table, tried by everyone who should not get through.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};

use aplomb_api::{Finding, Origin, Report, Role, Subject, SubjectKind, Verdict, word_of};
use aplomb_server::routes::{self, Access, Route};
use serde_json::{Value, json};
use ureq::http::{Method, Request};

use crate::support::{Server, Storage, Visitor, on_both, wait_until};

/// The tenant that the table's examples name.
const VICTIM: &str = "payments";
const OTHER: &str = "intruders";
/// In the victim's findings and host names, and in the name of whoever made all that it has.
const MARK: &str = "s3cret";
const FORM: &str = "action=check&hosts=all&reason=x";

struct Caller {
    name: String,
    headers: Vec<(&'static str, String)>,
    /// It has a rightful use of some routes.
    is_known: bool,
}

impl Caller {
    fn bearing(name: &str, token: &str, is_known: bool) -> Caller {
        Caller { name: name.into(), headers: vec![("authorization", format!("Bearer {token}"))], is_known }
    }
}

struct Scene {
    server: Server,
    /// What each parameter of a path stands for among the victim's things.
    names: HashMap<&'static str, String>,
    outsiders: Vec<Caller>,
}

fn example(path: &str) -> Value {
    routes::table()
        .into_iter()
        .filter(|route| route.path.ends_with(path))
        .find_map(|route| route.body)
        .unwrap()
        .1
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value}")).to_owned()
}

/// The tenant's agent on that host.
fn enrol(server: &Server, admin: &str, tenant: &str, host: &str) -> String {
    let once = server.post(
        admin,
        &format!("/api/v1/tenants/{tenant}/enrolments"),
        json!({"hosts": [host], "seconds": 600}),
    );
    text(&server.post(&text(&once[0]["token"]), "/api/v1/agent/enrol", json!({"host": host}))["token"])
}

fn report(detail: &str, host: &str) -> Value {
    let findings = vec![Finding::new("edited", "host-moved", Verdict::Drift, detail)];
    let subjects = [(SubjectKind::Host, "web1"), (SubjectKind::Host, host), (SubjectKind::Stack, "network")]
        .map(|(kind, name)| Subject::new(kind, name, true, findings.clone()));
    let summary = Some(detail.to_owned());
    json!(Report {
        compared: 1,
        summary,
        subjects: subjects.into(),
        ..Report::new(Some("web"), Origin::Ci, "drift", detail)
    })
}

impl Scene {
    fn set(server: Server) -> Scene {
        [VICTIM, OTHER, "platform"].into_iter().for_each(|name| server.add_tenant(name));
        let own = |rest: &str| format!("/api/v1/tenants/{VICTIM}/{rest}");
        let boss = server.post(
            &server.admin,
            &own("tokens"),
            json!({"name": MARK, "role": "admin", "seconds": 3600}),
        );
        let boss = text(&boss["token"]);
        let make = |rest: &str| server.post(&boss, &own(rest), example(&format!("}}/{rest}")));

        enrol(&server, &boss, VICTIM, "web1");
        let (agent, token) = (enrol(&server, &boss, VICTIM, "gone"), server.token(VICTIM, "admin"));
        for path in [own("agents/gone"), own(&format!("tokens/{}", token.split('_').nth(1).unwrap()))] {
            server.call(&boss, "DELETE", &path, None).json();
        }
        server.post(&boss, &own("reports"), report(MARK, MARK));
        make("policies");
        let names = HashMap::from([
            ("host", "web1".into()),
            ("stack", "network".into()),
            ("project", "web".into()),
            ("policy", text(&example("/policies")["name"])),
            ("who", text(&make("members")["who"])),
            ("token", text(&make("tokens")["id"])),
            ("exception", text(&make("exceptions")["id"])),
            ("order", text(&make("orders")["id"])),
            ("rollout", text(&make("rollouts")["id"])),
            ("plan", text(&make("plans")["digest"])),
            ("share", text(&server.post(&server.admin, "/api/v1/shares", example("/shares"))["id"])),
        ]);
        wait_until("the rollout has begun", || server.get(&boss, &own("rollouts"))[0]["step"].is_object());

        let mut outsiders = vec![
            Caller { name: "nobody".into(), headers: Vec::new(), is_known: false },
            Caller::bearing("a revoked agent", &agent, false),
            Caller::bearing("a revoked token", &token, false),
            Caller::bearing("a wrong secret", &format!("{}x", &boss[..boss.len() - 1]), false),
            Caller::bearing("another tenant's agent", &enrol(&server, &server.admin, OTHER, "web1"), true),
        ];
        for role in Role::ALL.map(word_of) {
            outsiders.push(Caller::bearing(&role, &server.token(OTHER, &role), true));
        }
        let cookie = Visitor::signed_in(&server, &server.token(OTHER, "admin")).line();
        let headers = vec![("cookie", cookie), ("origin", server.url.clone())];
        outsiders.push(Caller { name: "an admin's browser".into(), headers, is_known: true });
        server.post(&server.admin, &format!("/api/v1/tenants/{OTHER}/reports"), report(OTHER, "web2"));
        Scene { server, names, outsiders }
    }

    /// The status and the answer. A stream is read up to the first event of `tenant`.
    fn attempt(&self, caller: &Caller, route: &Route, tenant: &str) -> (u16, String) {
        let segment = |segment: &str| match segment.strip_prefix('{').map(|name| name.trim_end_matches('}')) {
            None => segment.to_owned(),
            Some("tenant") => tenant.to_owned(),
            Some(name) => {
                aplomb_client::escape(self.names.get(name).expect("the scene has one of each kind"))
            }
        };
        let is_stream = route.media_type == "text/event-stream";
        let path = route.path.split('/').map(segment).collect::<Vec<_>>().join("/");
        let query = if is_stream { "?after=0" } else { "" };
        let (kind, body) = match &route.body {
            Some((_, example)) => ("application/json", example.to_string()),
            None => ("application/x-www-form-urlencoded", FORM.into()),
        };
        let request =
            Request::builder().method(&route.method).uri(format!("{}{path}{query}", self.server.url));
        let request =
            caller.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let body = if route.method == Method::POST { body } else { String::new() };
        let answer = Server::agent().run(request.header("content-type", kind).body(body).unwrap()).unwrap();
        let (status, mut text) = (answer.status().as_u16(), String::new());
        let mut lines = BufReader::new(answer.into_body().into_reader());
        while !(is_stream && text.contains(tenant)) && lines.read_line(&mut text).unwrap() > 0 {}
        (status, text)
    }

    fn rows(&self) -> BTreeSet<String> {
        self.server
            .storage
            .dump()
            .lines()
            .filter(|line| line.starts_with("{\"row\""))
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    fn is_refused(&self, caller: &Caller, route: &Route) {
        let (status, answer) = self.attempt(caller, route, VICTIM);
        let story = format!("{} {} as {}: {status} {answer}", route.method, route.path, caller.name);
        assert!(matches!(status, 401 | 403) && !answer.contains(MARK), "{story}");
    }
}

/// What takes something away comes last.
fn table() -> Vec<Route> {
    let mut table = routes::table();
    let ends = ["/halt", "/stop", "/stop/lift", "/logout"];
    let turn = |route: &Route| ends.iter().position(|end| route.path.ends_with(end));
    table.sort_by_key(|route| (route.method != Method::GET, turn(route), route.method == Method::DELETE));
    table
}

#[test]
fn nothing_of_a_tenant_leaks_or_changes() {
    on_both(|server| {
        let (scene, table) = (Scene::set(server), table());
        let before = scene.rows();
        for (route, caller) in
            table.iter().flat_map(|route| scene.outsiders.iter().map(move |it| (route, it)))
        {
            match route.gate.access {
                Access::Public => {}
                Access::Anyone | Access::Agent if caller.is_known => {}
                _ => scene.is_refused(caller, route),
            }
        }
        for role in Role::ALL {
            let insider = Caller::bearing(&word_of(role), &scene.server.token(VICTIM, &word_of(role)), true);
            let beyond = table.iter().filter(|it| !matches!(it.gate.access, Access::Public | Access::Anyone));
            let beyond = beyond.filter(|it| !matches!(it.gate.access, Access::Tenant(to) if role.allows(to)));
            beyond.for_each(|route| scene.is_refused(&insider, route));
        }
        let with_insiders = scene.rows();
        // The head of the audit log moved, and each insider has a credential and an entry.
        assert_eq!((before.difference(&with_insiders).count(), with_insiders.len() - before.len()), (1, 8));

        // In their own tenant, with the names of the victim's things.
        for (route, caller) in
            table.iter().flat_map(|route| scene.outsiders.iter().map(move |it| (route, it)))
        {
            let (status, answer) = scene.attempt(caller, route, OTHER);
            let leaks = answer.contains(MARK)
                || (route.method == Method::GET
                    && answer.contains(VICTIM)
                    && !route.path.ends_with("openapi.json"));
            assert!(
                status < 500 && !leaks,
                "{} {} as {}: {status} {answer}",
                route.method,
                route.path,
                caller.name
            );
        }
        let theirs = |rows: BTreeSet<String>| {
            Vec::from_iter(rows.into_iter().filter(|row| row.contains(&format!("\"{VICTIM}\""))))
        };
        assert_eq!(theirs(scene.rows()), theirs(with_insiders));

        // The same requests do reach something, when an admin makes them.
        let (admin, mut marked) = (Caller::bearing("admin", &scene.server.admin, true), 0);
        for route in table.iter().filter(|route| matches!(route.gate.access, Access::Tenant(_))) {
            if route.path.ends_with("/lift") {
                scene.server.post(
                    &scene.server.admin,
                    &format!("/api/v1/tenants/{VICTIM}/stop"),
                    example("/stop"),
                );
            }
            let (status, answer) = scene.attempt(&admin, route, VICTIM);
            marked += usize::from(answer.contains(MARK));
            assert!(matches!(status, 200 | 303 | 409), "{} {}: {status} {answer}", route.method, route.path);
        }
        assert!(marked > 20, "{marked}");
    });
}

#[test]
fn only_these_routes_are_public_and_a_tenant_in_a_path_is_always_checked() {
    let table = routes::table();
    let public: BTreeSet<_> = table
        .iter()
        .filter(|it| it.gate.access == Access::Public)
        .map(|it| it.path)
        .filter(|path| !path.starts_with("/assets/"))
        .collect();
    let expected =
        ["/api/v1/openapi.json", "/health", "/login", "/login/callback", "/login/provider", "/logout"];
    assert_eq!(public, expected.into());
    for Route { path, gate, .. } in &table {
        assert_eq!(path.contains("{tenant}"), matches!(gate.access, Access::Tenant(_)), "{path}");
    }
}

/// The places of all texts in `value`, as JSON pointers.
fn texts_in(value: &Value, place: &str) -> Vec<String> {
    let within = |key: &dyn std::fmt::Display, inner| texts_in(inner, &format!("{place}/{key}"));
    match value {
        Value::String(_) => vec![place.to_owned()],
        Value::Array(items) => items.iter().enumerate().flat_map(|(at, it)| within(&at, it)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| within(key, it)).collect(),
        _ => Vec::new(),
    }
}

/// PostgreSQL refuses a NUL and a long key, and would fail all that shares their transaction.
#[test]
fn no_text_of_a_body_makes_the_database_fail() {
    let scene = Scene::set(Server::start(Storage::postgres(), &[]));
    let admin = Caller::bearing("admin", &scene.server.admin, true);
    let agent = Caller::bearing("agent", &enrol(&scene.server, &scene.server.admin, VICTIM, "web3"), true);
    let long: String = (0..100u8).map(|at| blake3::hash(&[at]).to_string()).collect();
    for mut route in table() {
        let Some((describe, example)) = route.body.clone() else { continue };
        let caller = if route.gate.access == Access::Agent { &agent } else { &admin };
        for (at, place) in texts_in(&example, "").iter().enumerate() {
            for text in ["a\0b", &long] {
                let mut body = example.clone();
                // A repeat would be answered before it is stored.
                body.get_mut("id").into_iter().for_each(|id| *id = format!("{at}-{}", text.len()).into());
                *body.pointer_mut(place).unwrap() = text.into();
                route.body = Some((describe, body));
                let (status, answer) = scene.attempt(caller, &route, VICTIM);
                assert!(status < 500, "{} {place}: {answer}", route.path);
            }
        }
    }
}
