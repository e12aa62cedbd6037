//! What a listener takes, and what it refuses.

use std::io::{Read, Write};

use serde_json::json;

use super::{Reacting, WEBHOOK, project, write_rules};
use crate::support::Run;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_token_is_needed_and_never_kept,
        a_signature_covers_the_body,
        bad_requests_are_refused_and_do_no_harm,
        idle_and_slow_clients_shut_nobody_out,
        tls_takes_only_the_clients_of_cafile,
        each_alert_is_an_event_for_its_host,
        a_port_that_is_taken_stops_the_start,
    ]
}

const PRINT: &str = "condition: true, action: {print_event: }";

fn a_token_is_needed_and_never_kept() {
    let project = project("ansible.eda.webhook: {port: 0, token: '{{ TOKEN }}'}", &[PRINT]);
    let arguments = ["-r", "rules.yml", "-E", "TOKEN", "--print-events", "--spool", "spool"];
    let mut reacting = Reacting::start_with(&project, &arguments, &[("TOKEN", "swordfish")]);
    assert!(reacting.url().starts_with("http://127.0.0.1:"));
    for header in [
        "X: y",
        "Authorization: Bearer swordfis",
        "Authorization: Bearer swordfish2",
        "Authorization: Basic swordfish",
    ] {
        assert_eq!(reacting.post_with(&[header], "{}"), 401, "{header}");
    }
    let headers =
        ["authorization: Bearer swordfish", "X-GitHub-Event: push", "Cookie: a=b", "X-Echo: swordfish"];
    assert_eq!(reacting.post_with(&headers, r#"{"said": "it is swordfish"}"#), 200);
    let [event] = &reacting.printed(1)[..] else { panic!("a refused request made an event") };
    assert_eq!(
        (&event["payload"], &event["meta"]["endpoint"]),
        (&json!({"said": "it is ********"}), &json!("hook"))
    );
    assert_eq!(
        event["meta"]["headers"],
        json!({"X-GitHub-Event": "push", "X-Echo": "********", "Content-Length": "27"})
    );
    let run = reacting.stop().says("a request was refused: 401");
    let spool = std::fs::read_to_string(project.path("spool/00000001.jsonl")).unwrap();
    assert!(spool.contains("X-GitHub-Event") && !format!("{run}{spool}").contains("swordfish"));
}

fn a_signature_covers_the_body() {
    // From `openssl dgst -hmac key`.
    for (options, signature) in [
        (
            "hmac_secret: key",
            "X-Hub-Signature-256: sha256=670a11c4f7cf992d6173202e1bc32da523ca283ae69867f86888560bcbf8979c",
        ),
        (
            "hmac_secret: key, hmac_algo: sha1, hmac_format: base64, hmac_header: X-Sig",
            "x-sig: 95mO0E7mtPTCv7w0M7RtrFV6Bmo=",
        ),
    ] {
        let project = project(&format!("webhook: {{port: 0, {options}}}"), &[PRINT]);
        let mut reacting = Reacting::start(&project, &[]);
        assert_eq!(reacting.post("[1]"), 401);
        assert_eq!(reacting.post_with(&[signature], "[2]"), 401);
        assert_eq!(reacting.post_with(&[&signature[..signature.len() - 4]], "[1]"), 401);
        assert_eq!(reacting.post_with(&[signature], "[1]"), 200);
        assert_eq!(reacting.printed(1)[0]["meta"]["headers"], json!({"Content-Length": "3"}));
    }
}

fn bad_requests_are_refused_and_do_no_harm() {
    let project = project(WEBHOOK, &[PRINT]);
    let mut reacting = Reacting::start(&project, &[]);
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    for (body, status) in
        [("", 400), ("{", 400), (&*nested(65), 400), (&*nested(20_000), 400), (&*nested(64), 200)]
    {
        assert_eq!(reacting.post(body), status);
    }
    let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", 405),
        ("POST / HTTP/1.1\r\nContent-Length: 1048577\r\n\r\n", 413),
        (&format!("{chunked}100001\r\n{}", " ".repeat(0x10_0001)), 413),
        ("POST / HTTP/1.1\r\nOrigin: http://example.test\r\nContent-Length: 2\r\n\r\n{}", 403),
        (&format!("{chunked}5\r\n\u{feff}{{}}\r\n0\r\n\r\n"), 200),
    ] {
        assert_eq!(reacting.send(request), status);
    }
    assert_eq!(reacting.printed(2).len(), 2);
}

fn idle_and_slow_clients_shut_nobody_out() {
    let project = project(WEBHOOK, &[PRINT]);
    let reacting = Reacting::start(&project, &[]);
    let mut idle: Vec<_> = (0..200).map(|_| reacting.connect()).collect();
    assert_eq!(reacting.post("{}"), 200);
    let mut half_a_head = idle.pop().unwrap();
    half_a_head.write_all(b"POST / HT").unwrap();
    assert_eq!(reacting.send("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{"), 408);
    for stream in [&mut half_a_head, &mut idle[0]] {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}

fn tls_takes_only_the_clients_of_cafile() {
    let project = project(
        "webhook: {port: 0, certfile: server.pem, keyfile: server.key, cafile: client.pem}",
        &[PRINT],
    );
    for name in ["server", "client"] {
        let flags = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        Run::of(project.command("openssl").args(flags.split(' '))).success();
    }
    let mut reacting = Reacting::start(&project, &[]);
    let post = |own: &[&str]| {
        Run::of(
            project
                .command("curl")
                .args(["-fsS", "--cacert", "server.pem", "-d", "7", &reacting.url()])
                .args(own),
        )
    };
    assert_ne!(post(&[]).code, 0);
    assert_ne!(post(&["--cert", "server.pem", "--key", "server.key"]).code, 0);
    post(&["--cert", "client.pem", "--key", "client.key"]).success();
    assert_eq!(reacting.printed(1)[0]["payload"], 7);
}

fn each_alert_is_an_event_for_its_host() {
    let project = project("ansible.eda.alertmanager: {port: 0}", &[PRINT]);
    let mut reacting = Reacting::start(&project, &[]);
    let payload = json!({"alerts": [{"labels": {"instance": "a:9100"}}, {"labels": {}}]});
    assert_eq!((reacting.send("GET / HTTP/1.1\r\n\r\n"), reacting.post(&payload.to_string())), (200, 202));
    let events = reacting.printed(3);
    assert_eq!((&events[0]["payload"], &events[1]["alert"]), (&payload, &payload["alerts"][0]));
    assert_eq!((&events[1]["meta"]["hosts"], &events[2]["meta"]["hosts"]), (&json!(["a"]), &json!([])));
}

fn a_port_that_is_taken_stops_the_start() {
    let (project, taken) = (project(WEBHOOK, &[]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    write_rules(
        &project,
        "",
        &format!("webhook: {{port: {}}}", taken.local_addr().unwrap().port()),
        &[PRINT],
    );
    project
        .aplomb(&["react", "rules.yml"])
        .ends_with(1)
        .says("cannot listen on 127.0.0.1")
        .says("rules.yml:5");
}
