//! Reports, silence and the reading of the fleet.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Server, Storage, on_both, wait_until};

pub const SHOP: &str = "/api/v1/tenants/shop";

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// It claims that all is well, whatever its findings.
pub fn host(name: &str, findings: &[Value]) -> Value {
    json!({"kind": "host", "name": name, "whole": true, "verdict": "agrees", "findings": findings})
}

fn part(findings: &[Value], more: Value) -> Value {
    with(with(host("h", findings), json!({"whole": false})), more)
}

pub fn finding(kind: &str) -> Value {
    json!({"kind": kind, "reason": "differs", "counts_as": "agrees", "resource": "file:/a", "detail": "\u{0}<b>"})
}

fn held(until: Timestamp) -> Value {
    let hold = json!({"resource": "file:/a", "reason": "A fix", "by": "me", "since": in_seconds(-9), "until": until});
    with(finding("held"), json!({"hold": hold}))
}

pub fn report(subjects: &[Value], more: Value) -> Value {
    let head = aplomb_api::Report::new(Some("site"), aplomb_api::Origin::Ci, "drift", "me");
    with(with(json!(head), json!({"compared": 1, "subjects": subjects})), more)
}

pub fn send(server: &Server, report: Value) -> Value {
    server.post(&server.admin, &format!("{SHOP}/reports"), report)["taken"].take()
}

fn get(server: &Server, path: &str) -> Value {
    server.get(&server.admin, &format!("{SHOP}{path}"))
}

fn verdict(server: &Server, path: &str) -> Value {
    get(server, path)["standing"]["verdict"].take()
}

fn events(server: &Server, kind: &str) -> Vec<Value> {
    let all = get(server, "/events?after=0")["events"].take();
    all.as_array().unwrap().iter().filter(|event| event["event"] == kind).cloned().collect()
}

fn enrol(server: &Server, host: &str) -> String {
    let made =
        server.post(&server.admin, &format!("{SHOP}/enrolments"), json!({"hosts": [host], "seconds": 600}));
    let enrolled =
        server.post(made[0]["token"].as_str().unwrap(), "/api/v1/agent/enrol", json!({"host": host}));
    enrolled["token"].as_str().unwrap().to_owned()
}

#[test]
fn only_a_whole_comparison_is_green() {
    on_both(|server| {
        server.add_tenant("shop");
        let (edited, none) = ([finding("edited")], || json!({}));
        let guard = [with(finding("guard"), json!({"guard": "up"}))];
        for (why, subject, more, expected) in [
            ("first seen in part", part(&[], none()), none(), "unknown"),
            ("whole", host("h", &[]), none(), "agrees"),
            ("an apply leaves it", part(&[], none()), json!({"compared": 0}), "agrees"),
            ("a part finds drift", part(&edited, none()), none(), "drift"),
            ("a part clears none", part(&[], none()), none(), "drift"),
            ("nothing compared", host("h", &[]), json!({"compared": 0}), "unknown"),
            ("whole again", host("h", &[]), none(), "agrees"),
            ("its tasks are gone", with(host("h", &[]), json!({"idle": true})), none(), "unknown"),
            ("the kind counts", host("h", &edited), none(), "drift"),
            ("a hold compares nothing", part(&[held(in_seconds(900))], none()), none(), "drift"),
            ("held", host("h", &[held(in_seconds(900))]), none(), "agrees"),
            ("released", part(&[], json!({"released": ["file:/a"]})), none(), "unknown"),
            ("the hold ran out", host("h", &[held(in_seconds(-1))]), none(), "unknown"),
            ("the sender knows worse", with(host("h", &[]), json!({"verdict": "drift"})), none(), "drift"),
            ("a guard fails", host("h", &guard), none(), "drift"),
            ("another passes", part(&[], json!({"guards": ["other"]})), none(), "drift"),
            ("it passes", part(&[], json!({"guards": ["up"]})), none(), "agrees"),
            ("another project's drift", host("h", &edited), json!({"project": "base"}), "drift"),
            ("is not this one's to clear", host("h", &[]), none(), "drift"),
        ] {
            send(&server, report(&[subject], more));
            assert_eq!(verdict(&server, "/hosts/h"), expected, "{why}");
        }
        assert_eq!(
            [verdict(&server, "/projects/site"), verdict(&server, "/projects/base")],
            ["agrees", "drift"]
        );
        send(&server, report(&[part(&[], json!({"name": "applied"}))], json!({"compared": 0})));
        let idle = ["new", "applied"].map(|name| with(host(name, &[]), json!({"idle": true})));
        send(&server, report(&idle, none()));
        assert_eq!(get(&server, "/projects/site")["members"].as_array().unwrap().len(), 1);
        let own = json!({"kind": "project", "name": "site", "whole": true, "verdict": "agrees"});
        send(&server, report(&[own], json!({"partial": true})));
        assert_eq!(verdict(&server, "/projects/site"), "unknown");
    });
}

#[test]
fn repeats_old_reports_and_wrong_clocks_change_nothing() {
    on_both(|mut server| {
        server.add_tenant("shop");
        let future = report(&[host("h", &[])], json!({"time": in_seconds(9999), "summary": "agrees."}));
        assert_eq!(send(&server, future.clone()), 1);
        assert_eq!(send(&server, report(&[host("h", &[finding("edited")])], json!({}))), 1);
        let old = json!({"time": in_seconds(-60)});
        let old_by_a_fast_clock = json!({"time": in_seconds(9000), "sent": in_seconds(9060)});
        for again in [future, report(&[host("h", &[])], old), report(&[host("h", &[])], old_by_a_fast_clock)]
        {
            assert_eq!(send(&server, again), 0);
        }
        server.daemon.stop();
        let server = Server::start(server.storage.clone(), &[]);
        assert_eq!(verdict(&server, "/hosts/h"), "drift");
        let timeline = get(&server, "/timeline?host=h&project=site");
        let kinds: Vec<_> = timeline.as_array().unwrap().iter().map(|event| event["event"].clone()).collect();
        assert_eq!(kinds, ["verdict", "run", "verdict"]);
        let slow = in_seconds(-999_999);
        send(&server, report(&[host("h", &[])], json!({"time": slow, "sent": slow})));
        assert_eq!(verdict(&server, "/hosts/h"), "agrees");
    });
}

#[test]
fn senders_speak_only_for_their_own_and_within_limits() {
    on_both(|server| {
        server.add_tenant("shop");
        let new = json!({"name": "ci", "role": "operator", "project": "site", "seconds": 600});
        let token = server.post(&server.admin, &format!("{SHOP}/tokens"), new)["token"].take();
        let (token, agent) = (token.as_str().unwrap(), enrol(&server, "h"));
        let (of_token, of_agent) = ((token, "/api/v1/tenants/-/reports"), (&*agent, "/api/v1/agent/reports"));
        let (h, none) = (|| host("h", &[]), || json!({}));
        let many: Vec<_> = (0..1001).map(|at| host(&at.to_string(), &[])).collect();
        for ((token, path), body, status) in [
            (of_token, report(&[h()], json!({"project": "other"})), 403),
            (of_token, report(&[with(h(), json!({"kind": "project"}))], none()), 422),
            (of_token, report(&[h(), h()], none()), 422),
            (of_token, report(&[host("a\tb", &[])], none()), 422),
            (of_token, report(&[h()], json!({"format": 2})), 422),
            (of_token, report(&many, none()), 422),
            (of_token, report(&[host("h", &vec![finding("edited"); 1001])], none()), 422),
            (of_token, report(&[], json!({"padding": "x".repeat(4 << 20)})), 413),
            (of_agent, report(&[host("other", &[])], none()), 403),
            (of_agent, report(&[with(h(), json!({"kind": "stack"}))], none()), 403),
            (of_token, report(&[h()], none()), 200),
        ] {
            let answer = server.call(token, "POST", path, Some(body));
            assert_eq!(answer.status, status, "{}", answer.text);
        }
        assert_eq!(verdict(&server, "/hosts/h"), "unknown", "its agent has not reported");
        server.post(&agent, of_agent.1, report(&[h()], json!({"project": "base"})));
        assert_eq!(verdict(&server, "/hosts/h"), "agrees");
        for path in ["fleet", "hosts/h", "projects/site"] {
            let seen = server.get(token, &format!("{SHOP}/{path}")).to_string();
            assert!(seen.contains("site") && !seen.contains("base"), "{seen}");
        }
        assert_eq!(server.call(token, "GET", &format!("{SHOP}/projects/base"), None).status, 404);

        let claim = |(token, path), project: usize| {
            server
                .call(token, "POST", path, Some(report(&[h()], json!({"project": project.to_string()}))))
                .status
        };
        assert_eq!((2..=64).find(|project| claim(of_agent, *project) == 409), Some(64));
        assert_eq!(claim((&server.admin, "/api/v1/tenants/shop/reports"), 64), 200);

        let long = with(finding("edited"), json!({"reason": "x".repeat(200_000)}));
        send(&server, report(&[host("long", &[long])], json!({})));
        assert!(get(&server, "/timeline?host=long").to_string().len() < 20_000);
        let large = [with(finding("edited"), json!({"content": {"live": "x".repeat(400_000)}}))];
        for project in ["a", "b", "c"] {
            send(&server, report(&[host("large", &large)], json!({"project": project})));
        }
        assert_eq!(get(&server, "/hosts/large").to_string().matches("too-large").count(), 1);
    });
}

#[test]
fn reports_that_come_together_are_all_kept() {
    on_both(|server| {
        server.add_tenant("shop");
        let (url, admin) = (server.url.clone(), server.admin.clone());
        let access = aplomb_client::Access { url, token: admin, tenant: None, authority: None };
        let client = aplomb_client::Client::new(access).unwrap();
        std::thread::scope(|threads| {
            for at in 0..24 {
                let (client, found) =
                    (&client, [with(finding("edited"), json!({"resource": at.to_string()}))]);
                let subjects = [host(&format!("h{at}"), &[]), part(&found, json!({}))];
                threads.spawn(move || {
                    client.post::<Value>(&format!("{SHOP}/reports"), &report(&subjects, json!({}))).unwrap()
                });
            }
        });
        assert_eq!(get(&server, "/projects/site")["members"].as_array().unwrap().len(), 25);
        assert_eq!(get(&server, "/hosts/h")["standing"]["findings"], 25);
    });
}

/// Refuses the first post, and gives the body of the second.
fn receive_second(listener: &TcpListener) -> Value {
    let bodies = ["500 No", "200 OK"].map(|status| {
        let mut reader = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> =
            (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap()];
        reader.read_exact(&mut body).unwrap();
        write!(reader.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        body
    });
    serde_json::from_slice(&bodies[1]).unwrap()
}

#[test]
fn silence_is_unknown_and_one_alert_over_all_replicas() {
    for storage in [Storage::sqlite(), Storage::postgres()] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let flags = ["--alert-webhook", &format!("http://{}/", listener.local_addr().unwrap())];
        let (server, _replica) = (Server::start(storage.clone(), &flags), Server::start(storage, &flags));
        let receiver = std::thread::spawn(move || receive_second(&listener));
        server.add_tenant("shop");
        send(&server, report(&[host("h", &[])], json!({"time": in_seconds(-5), "next_within": 1})));
        send(&server, report(&[part(&[], json!({"guards": ["up"]}))], json!({})));
        let fleet = get(&server, "/fleet")["subjects"].take();
        assert!(
            fleet.as_array().unwrap().iter().all(|it| it["verdict"] == "unknown" && it["silent"] == true),
            "{fleet}"
        );
        wait_until("the webhook is tried again", || receiver.is_finished());
        let posted = receiver.join().unwrap();
        assert_eq!(
            (posted["alerts"].as_array().unwrap().len(), &posted["alerts"][0]["host"]),
            (1, &json!("h"))
        );
        let metrics = server.call(&server.admin, "GET", "/metrics", None).text;
        assert!(
            metrics.contains(r#"aplomb_server_subjects_silent{tenant="shop",kind="host"} 1"#),
            "{metrics}"
        );

        send(&server, report(&[host("h", &[])], json!({})));
        assert_eq!((events(&server, "silent").len(), events(&server, "recovered").len()), (1, 1));
        assert_eq!(verdict(&server, "/hosts/h"), "agrees");

        let agent = enrol(&server, "new");
        server.storage.execute("UPDATE subjects SET since = 1, due = 2 WHERE name = 'new'");
        wait_until("an agent that never reported is silent", || events(&server, "silent").len() == 2);
        server.post(&agent, "/api/v1/agent/reports", report(&[host("new", &[])], json!({})));
        assert_eq!(
            (events(&server, "recovered").len(), verdict(&server, "/hosts/new")),
            (2, json!("agrees"))
        );
    }
}

#[test]
fn holds_and_rollouts_are_listed_and_forgetting_is_audited() {
    on_both(|server| {
        server.add_tenant("shop");
        let stack = with(host("net", &[]), json!({"kind": "stack"}));
        send(
            &server,
            report(
                &[host("h", &[held(in_seconds(900))]), host("g", &[held(in_seconds(-1))]), stack],
                json!({}),
            ),
        );
        send(&server, report(&[host("h", &[held(in_seconds(-1))])], json!({"project": "base"})));
        let holds = get(&server, "/holds");
        assert_eq!((holds.as_array().unwrap().len(), &holds[0]["hold"]["reason"]), (1, &json!("A fix")));
        assert_eq!(get(&server, "/timeline?stack=net").as_array().unwrap().len(), 1);

        for (state, age, expected) in [
            ("running", 600, "unknown"),
            ("running", 0, "running"),
            ("landed", 9, "landed"),
            ("running", 0, "landed"),
        ] {
            let rollout = json!({"id": "r", "started": in_seconds(-600), "state": state, "waves": []});
            send(&server, report(&[], json!({"rollout": rollout, "time": in_seconds(-age)})));
            assert_eq!(get(&server, "/push-rollouts")[0]["rollout"]["state"], expected);
        }

        for (path, status, left) in [
            ("hosts/h?project=base", 200, 4),
            ("hosts/g", 200, 3),
            ("hosts/g", 404, 3),
            ("projects/site", 200, 0),
        ] {
            assert_eq!(server.call(&server.admin, "DELETE", &format!("{SHOP}/{path}"), None).status, status);
            assert_eq!(
                server.get(&server.admin, "/api/v1/fleet")["subjects"].as_array().unwrap().len(),
                left
            );
        }
        assert_eq!(get(&server, "/audit")[0]["action"], "project.forget");
    });
}

#[test]
fn a_hosts_owner_sees_the_findings_on_what_it_shares() {
    on_both(|server| {
        ["shop", "platform"].iter().for_each(|name| server.add_tenant(name));
        let found = [finding("edited"), with(finding("edited"), json!({"resource": "file:/private"}))];
        let theirs = report(&["h", "h2", "other"].map(|name| host(name, &found)), json!({"project": "base"}));
        server.post(&server.admin, "/api/v1/tenants/platform/reports", theirs);
        send(&server, report(&[host("h", &[]), host("other", &[])], json!({})));
        assert_eq!(verdict(&server, "/hosts/h"), "agrees");
        let share = json!({"owner": "platform", "tenant": "shop", "hosts": ["h*"], "resources": ["/a"]});
        server.post(&server.admin, "/api/v1/shares", share);
        let fleet = get(&server, "/fleet")["subjects"].take();
        let seen =
            fleet.as_array().unwrap().iter().map(|it| json!([it["name"], it["verdict"], it["projects"]]));
        let expected = json!([
            ["site", "agrees", ["site"]],
            ["h", "drift", ["platform/base", "site"]],
            ["other", "agrees", ["site"]]
        ]);
        assert_eq!(seen.collect::<Value>(), expected);
        let shown = get(&server, "/hosts/h").to_string();
        assert!(shown.contains("file:/a") && !shown.contains("private"), "{shown}");
    });
}
