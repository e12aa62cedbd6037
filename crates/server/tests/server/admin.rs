//! Starting, tenants, members and tokens.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use aplomb_client::{Access, Client, Error};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Server, Storage, on_both, wait_until};

#[test]
fn the_first_token_goes_to_a_private_file_and_is_made_once() {
    let first = Server::start(Storage::sqlite(), &[]);
    assert_eq!(first.get(&first.admin, "/api/v1/me")["grants"], json!([{"tenant": null, "role": "admin"}]));
    assert_eq!(first.send("GET", "/api/v1/me", &[], "").status, 401);
    assert!(!first.daemon.log().contains(&first.admin) && !first.storage.dump().contains(&first.admin));
    for file in std::fs::read_dir(first.storage.data()).unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    let second = Server::start(first.storage.clone(), &["serve"]);
    assert_eq!(second.admin, first.admin);

    first.storage.succeed(&["admin-token"]);
    let renewed = std::fs::read_to_string(first.storage.data().join("admin-token")).unwrap();
    assert_ne!(renewed.trim(), first.admin);
    assert_eq!(first.get(renewed.trim(), "/api/v1/tokens").as_array().unwrap().len(), 2);
}

#[test]
fn anywhere_but_loopback_needs_tls() {
    let storage = Storage::sqlite();
    let (code, printed) = storage.run(&["--listen", "0.0.0.0:0"]);
    assert!(code == 1 && printed.contains("needs --tls-cert"), "{printed}");
    let access = |url: &str, token: &str, authority| Access {
        url: url.into(),
        token: token.into(),
        tenant: None,
        authority,
    };
    assert!(matches!(Client::new(access("http://192.0.2.1", "", None)), Err(Error::Local(_))));

    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| storage.scratch().join(name));
    let make_certificate = || {
        let words = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                     -addext basicConstraints=critical,CA:FALSE -out cert.pem -keyout key.pem";
        let made =
            Command::new("openssl").args(words.split_whitespace()).current_dir(storage.scratch()).output();
        assert!(made.unwrap().status.success());
    };
    make_certificate();
    let flags = ["--tls-cert", certificate.to_str().unwrap(), "--tls-key", key.to_str().unwrap()];
    let server = Server::start(storage.clone(), &flags);
    let ask =
        |authority| Client::new(access(&server.url, &server.admin, authority))?.get::<Value>("/api/v1/me");
    assert_eq!(ask(Some(certificate.clone())).unwrap()["name"], "token:admin");
    assert!(matches!(ask(None), Err(Error::Away(_))));

    make_certificate();
    assert!(ask(Some(certificate.clone())).is_err());
    server.daemon.signal(Signal::HUP);
    wait_until("the new certificate is served", || ask(Some(certificate.clone())).is_ok());
}

#[test]
fn a_token_has_one_role_in_one_tenant_and_ends() {
    on_both(|server| {
        let cli = |words: &str| server.storage.succeed(&words.split(' ').collect::<Vec<_>>());
        cli("tenant add web");
        cli("tenant add data");
        let token = cli("token create ci --tenant web --role viewer").lines().last().unwrap().to_owned();
        assert_eq!(server.get(&token, "/api/v1/tenants"), json!([{"name": "web"}]));
        assert_eq!(server.get(&token, "/api/v1/tenants/-/audit")[0]["action"], "token.create");
        assert_eq!(server.call(&token, "GET", "/api/v1/tenants/web/tokens", None).status, 403);
        assert_eq!(server.call(&format!("{token}0"), "GET", "/api/v1/me", None).status, 401);

        assert!(token.ends_with("_web"), "a client's spool goes by it");
        let id = token.split('_').nth(1).unwrap();
        assert!(cli("token list --tenant web").contains(id));
        assert_eq!(server.storage.run(&["token", "revoke", id, "--tenant", "data"]).0, 1);
        cli(&format!("token revoke {id} --tenant web"));
        assert_eq!(server.call(&token, "GET", "/api/v1/me", None).status, 401);

        let brief = cli("token create brief --role admin --for 1s").lines().last().unwrap().to_owned();
        wait_until("the token expires", || server.call(&brief, "GET", "/api/v1/me", None).status == 401);
    });
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    on_both(|server| {
        server.add_tenant("web");
        let before = server.storage.dump();
        let token = |name: &str, seconds: u64| json!({"name": name, "role": "viewer", "seconds": seconds});
        for (path, body, status, cause) in [
            ("tenants", json!({"name": "Web site"}), 400, "small letters"),
            ("tenants", json!({"name": "web"}), 409, "already"),
            ("tenants", json!({"title": "web"}), 422, "unknown field `title`"),
            ("tenants/nobody/members", json!({"who": "a@example.org", "role": "admin"}), 404, "no tenant"),
            ("tenants/-/members", json!({"who": "a@example.org", "role": "admin"}), 400, "APLOMB_TENANT"),
            ("tenants/web%00/members", json!({}), 400, "NUL"),
            ("members", json!({"who": "sre", "role": "admin"}), 400, "group:NAME"),
            ("members", json!({"who": "group:sre", "role": "root"}), 422, "unknown variant `root`"),
            ("tokens", token("a\0b", 60), 400, "control character"),
            ("tokens", token("ci", u64::MAX), 400, "366 days"),
        ] {
            let answer = server.call(&server.admin, "POST", &format!("/api/v1/{path}"), Some(body));
            assert!(answer.status == status && answer.text.contains(cause), "{path}: {answer:?}");
        }
        let form = [("content-type", "application/x-www-form-urlencoded")];
        assert_eq!(server.send("POST", "/login", &form, "token=aplomb_%00_0").status, 401);
        assert_eq!(server.storage.dump(), before);
    });
}

#[test]
fn the_description_has_every_route_and_no_loose_reference() {
    let server = Server::start(Storage::sqlite(), &[]);
    let answer = server.send("GET", "/api/v1/openapi.json", &[], "");
    let document = answer.json();
    for route in aplomb_server::routes::table().iter().filter(|route| route.path.starts_with("/api/")) {
        let operation = &document["paths"][route.path][route.method.as_str().to_lowercase()];
        assert_eq!(operation["summary"], route.summary, "{} {}", route.method, route.path);
    }
    let targets: Vec<_> =
        answer.text.split(r#""$ref":""#).skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(!targets.is_empty());
    for target in targets {
        assert!(target.strip_prefix('#').and_then(|it| document.pointer(it)).is_some(), "{target}");
    }
}

#[test]
fn the_example_alerts_name_metrics_that_exist() {
    let server = Server::start(Storage::sqlite(), &[]);
    server.add_tenant("web");
    let metrics = server.call(&server.admin, "GET", "/metrics", None).text;
    let names = |text: &'static str| text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    let named = names(include_str!("../../../../examples/prometheus/alerts.yml"));
    let named: Vec<_> = named.filter(|word| word.starts_with("aplomb_")).collect();
    assert!(!named.is_empty());
    for name in named {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}: {metrics}");
    }
}

/// As `promtool check metrics` demands.
#[test]
fn every_metric_has_help_under_its_own_name() {
    let server = Server::start(Storage::sqlite(), &[]);
    server.add_tenant("web");
    let answer = server.call(&server.admin, "GET", "/metrics", None);
    assert!(answer.headers["content-type"].to_str().unwrap().starts_with("text/plain; version=0.0.4"));
    assert!(answer.text.contains("# TYPE aplomb_server_requests_total counter\n"), "{}", answer.text);
    for sample in answer.text.lines().filter(|line| !line.starts_with('#')) {
        let name = sample.split(['{', ' ']).next().unwrap();
        let family = ["_bucket", "_count", "_sum"].iter().find_map(|part| name.strip_suffix(part));
        assert!(answer.text.contains(&format!("# HELP {} ", family.unwrap_or(name))), "{name}");
    }
}

#[test]
fn work_that_the_end_cuts_off_is_not_logged_as_a_fault() {
    let server = Server::start(Storage::sqlite(), &[]);
    let health =
        || Server::agent().get(format!("{}/health", server.url)).call().map(|answer| answer.status());
    let write = Server::agent()
        .post(format!("{}/api/v1/tenants", server.url))
        .header("authorization", format!("Bearer {}", server.admin))
        .header("content-type", "application/json");
    // A write that waits for this lock keeps the server up while it closes the database.
    server.storage.execute_around("BEGIN IMMEDIATE", || {
        std::thread::spawn(|| write.send(r#"{"name": "web"}"#).is_ok());
        std::thread::sleep(Duration::from_millis(500));
        server.daemon.signal(Signal::TERM);
        wait_until("the database is closed", || !health().is_ok_and(|status| status == 200));
    });
    wait_until("the server is gone", || health().is_err());
    assert!(!server.daemon.log().contains("closed pool"), "{}", server.daemon.log());
}
