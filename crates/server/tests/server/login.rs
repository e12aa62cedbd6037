//! Signing in with a token, and through an identity provider.

use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use aplomb_client::escape;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreEdDsaPrivateSigningKey, CoreJwsSigningAlgorithm};
use openidconnect::url::{Url, form_urlencoded};
use openidconnect::{PkceCodeChallenge, PkceCodeVerifier, PrivateSigningKey};
use serde_json::{Value, json};

use crate::support::{Answer, Daemon, Server, Storage, Visitor, free_port, on_both};

fn header<'a>(answer: &'a Answer, name: &str) -> &'a str {
    answer.headers.get(name).unwrap_or_else(|| panic!("no {name}: {answer:?}")).to_str().unwrap()
}

fn deeds(server: &Server) -> Vec<String> {
    let entries = server.get(&server.admin, "/api/v1/audit");
    let entries = entries.as_array().unwrap().iter().rev();
    let lines = entries.map(|entry| format!("{} {}", entry["action"], entry["actor"]).replace('"', ""));
    lines.filter(|line| line.starts_with("log")).collect()
}

#[test]
fn a_session_has_its_tokens_rights_and_ends_with_it() {
    on_both(|server| {
        server.add_tenant("web");
        let (token, mut visitor) = (server.token("web", "viewer"), Visitor::default());
        let refused = visitor.submit(&server, "/login", &[("token", &format!("{token}0"))]);
        assert!(refused.status == 401 && refused.text.contains("wrong, expired or revoked"), "{refused:?}");
        assert!(visitor.cookies.is_empty() && !refused.text.contains(&token));

        let pasted = [("token", &*format!(" {token}\r\n")), ("next", "//example.org")];
        let entered = visitor.submit(&server, "/login", &pasted);
        assert_eq!((entered.status, header(&entered, "location")), (303, "/"));
        assert!(header(&entered, "set-cookie").ends_with("; Path=/; Max-Age=43200; HttpOnly; SameSite=Lax"));
        let session = visitor.cookies["aplomb_session"].clone();
        assert!(session != token && !server.storage.dump().contains(&session));
        assert_eq!(visitor.get(&server, "/api/v1/me").json(), server.get(&token, "/api/v1/me"));
        assert_eq!(visitor.get(&server, "/api/v1/tenants/web/tokens").status, 403);
        assert_eq!(Visitor::default().submit(&server, "/login", &[("token", &session)]).status, 401);

        let mut copy = visitor.clone();
        assert_eq!(visitor.submit(&server, "/logout", &[]).status, 303);
        assert!(visitor.cookies.is_empty());
        assert_eq!(copy.get(&server, "/api/v1/me").status, 401);

        let mut visitor = Visitor::signed_in(&server, &token);
        let id = token.split('_').nth(1).unwrap();
        server.call(&server.admin, "DELETE", &format!("/api/v1/tenants/web/tokens/{id}"), None).json();
        assert_eq!(visitor.get(&server, "/api/v1/me").status, 401);
        assert_eq!(deeds(&server), ["login token:viewer", "logout token:viewer", "login token:viewer"]);

        let mut visitor = Visitor::signed_in(&server, &server.admin);
        server.storage.execute("UPDATE credentials SET expires = expires - 43200000");
        assert_eq!(visitor.get(&server, "/api/v1/me").status, 401);
        server.get(&server.admin, "/api/v1/me");
    });
}

#[test]
fn cookies_are_secure_under_https_and_forms_come_from_own_pages() {
    let server = Server::start(Storage::sqlite(), &["--url", "https://aplomb.example.org"]);
    let from = |origin| {
        let headers = [("origin", origin), ("content-type", "application/x-www-form-urlencoded")];
        server.send("POST", "/login", &headers, &format!("token={}", server.admin))
    };
    assert!(header(&from("https://aplomb.example.org"), "set-cookie").ends_with("; Secure"));
    let foreign = from("https://other.example.org");
    assert!(foreign.status == 403 && !foreign.headers.contains_key("set-cookie"));
    assert!(header(&foreign, "content-type").starts_with("text/html"));
}

fn start_with(storage: Storage, issuer: &str, more: &[&str]) -> Server {
    Server::start(storage, &[&["--oidc-issuer", issuer, "--oidc-client-id", "aplomb"], more].concat())
}

#[test]
fn a_real_provider_signs_people_in_on_any_replica() {
    let (port, storage) = (free_port().to_string(), Storage::sqlite());
    let (issuer, secret) = (format!("http://127.0.0.1:{port}"), storage.scratch().join("secret"));
    std::fs::write(&secret, "the client's\n").unwrap();
    let flags = ["--url", "http://127.0.0.1:1", "--oidc-secret-file", secret.to_str().unwrap()];
    let [first, second] = [(); 2].map(|()| start_with(storage.clone(), &issuer, &flags));

    let early = Visitor::default().get(&first, "/login/provider");
    assert!(early.status == 424 && early.text.contains("cannot be used now"), "{early:?}");
    Visitor::signed_in(&first, &first.admin);

    let mut command =
        Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/bin/oidc-provider-mock"));
    command.args(["--port", &port, "--require-nonce", "true"]);
    for (name, verified, groups) in
        [("oncall", true, ["sre"]), ("guest", true, ["x"]), ("new", false, ["sre"])]
    {
        let email = format!("{name}@example.org");
        let claims = json!({"sub": name, "email": email, "email_verified": verified, "groups": groups});
        command.args(["--user-claims", &claims.to_string()]);
    }
    let _provider = Daemon::start(&command, "KILL", "Uvicorn running");
    let visit = |choice: (&str, &str)| {
        let mut visitor = Visitor::default();
        let left = visitor.get(&first, "/login/provider?next=%2Faudit");
        let config = ureq::Agent::config_builder().max_redirects(0).proxy(None).build();
        let back = config.new_agent().post(header(&left, "location")).send_form([choice]).unwrap();
        let back = back.headers()["location"].to_str().unwrap().strip_prefix(flags[1]).unwrap();
        let (mut copy, answer) = (visitor.clone(), visitor.get(&second, back));
        assert_ne!(copy.get(&second, back).status, 303, "a code is good once");
        (visitor, answer)
    };

    first.add_tenant("web");
    first.post(&first.admin, "/api/v1/tenants/web/members", json!({"who": "group:sre", "role": "operator"}));
    let (mut oncall, answer) = visit(("sub", "oncall"));
    assert_eq!(header(&answer, "location"), "/audit");
    assert_eq!(Vec::from_iter(oncall.cookies.keys()), ["aplomb_session"]);
    assert_eq!(
        oncall.get(&first, "/api/v1/me").json(),
        json!({"name": "oncall@example.org", "grants": [{"tenant": "web", "role": "operator"}], "project": null})
    );
    let (mut guest, _) = visit(("sub", "guest"));
    assert_eq!(guest.get(&first, "/api/v1/me").json()["grants"], json!([]));
    let page = guest.get(&first, "/");
    assert!(page.status == 403 && page.text.contains("You have no role yet"), "{page:?}");
    for (choice, says) in [(("sub", "new"), "no verified email"), (("action", "deny"), "did not sign you in")]
    {
        let (visitor, answer) = visit(choice);
        assert!(!visitor.cookies.contains_key("aplomb_session") && answer.text.contains(says), "{answer:?}");
    }
    assert_eq!(deeds(&first), ["login token:admin", "login oncall@example.org", "login guest@example.org"]);
}

fn new_key() -> CoreEdDsaPrivateSigningKey {
    let made = Command::new("openssl").args(["genpkey", "-algorithm", "ed25519"]).output().unwrap();
    CoreEdDsaPrivateSigningKey::from_ed25519_pem(str::from_utf8(&made.stdout).unwrap(), None).unwrap()
}

fn signed(claims: &Value, key: Option<&CoreEdDsaPrivateSigningKey>) -> String {
    let head = json!({"alg": if key.is_some() { "EdDSA" } else { "none" }});
    let text = [&head, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = key.map(|key| key.sign(&CoreJwsSigningAlgorithm::EdDsa, text.as_bytes()).unwrap());
    format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap_or_default()))
}

/// A provider whose ID token is whatever code it is given.
struct StandIn {
    issuer: String,
    /// The last request for a token.
    asked: Arc<Mutex<HashMap<String, String>>>,
}

impl StandIn {
    fn start(key: &CoreEdDsaPrivateSigningKey) -> StandIn {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        // One document serves for discovery, keys and the user's details.
        let document = json!({
            "issuer": issuer, "authorization_endpoint": format!("{issuer}/in"), "jwks_uri": format!("{issuer}/keys"),
            "token_endpoint": format!("{issuer}/token"), "userinfo_endpoint": format!("{issuer}/user"),
            "response_types_supported": ["code"], "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["EdDSA", "none"], "keys": [key.as_verification_key()],
            "sub": "1", "email": "thin@example.org", "email_verified": true,
        });
        let asked = Arc::new(Mutex::new(HashMap::new()));
        let noted = asked.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let length =
                    head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).max();
                let mut body = vec![0; length.unwrap_or(0)];
                reader.read_exact(&mut body).unwrap();
                let form: HashMap<String, String> = form_urlencoded::parse(&body).into_owned().collect();
                let mut answer = document.clone();
                if let Some(code) = form.get("code") {
                    answer = json!({"access_token": "a", "token_type": "bearer", "id_token": code});
                    *noted.lock().unwrap() = form;
                }
                let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
                write!(stream, "{head}\r\n\r\n{answer}").unwrap();
            }
        });
        StandIn { issuer, asked }
    }
}

#[test]
fn only_the_providers_own_answer_to_this_browser_is_accepted() {
    let (key, other_key) = (new_key(), new_key());
    let provider = StandIn::start(&key);
    let server = start_with(Storage::sqlite(), &provider.issuer, &[]);
    let begin = || {
        let mut visitor = Visitor::default();
        let left = visitor.get(&server, "/login/provider?next=https://example.org");
        let asked: BTreeMap<_, _> =
            Url::parse(header(&left, "location")).unwrap().query_pairs().into_owned().collect();
        (visitor, asked)
    };
    let ((_, others), now) = (begin(), jiff::Timestamp::now().as_second());
    let thin = json!({"email": null, "email_verified": null});
    for (changes, key, state, outcome) in [
        (json!({}), Some(&key), None, Ok("ops@example.org")),
        (thin, Some(&key), None, Ok("thin@example.org")),
        (json!({}), Some(&key), Some(&others["state"]), Err(400)),
        (json!({}), Some(&key), Some(&String::new()), Err(400)),
        (json!({"nonce": others["nonce"]}), Some(&key), None, Err(401)),
        (json!({"nonce": null}), Some(&key), None, Err(401)),
        (json!({"aud": "another"}), Some(&key), None, Err(401)),
        (json!({"iss": "https://id.example.org"}), Some(&key), None, Err(401)),
        (json!({"exp": now - 60}), Some(&key), None, Err(401)),
        (json!({"sub": "2", "email_verified": null}), Some(&key), None, Err(401)),
        (json!({"email_verified": false}), Some(&key), None, Err(403)),
        (json!({}), Some(&other_key), None, Err(401)),
        (json!({}), None, None, Err(401)),
    ] {
        let (mut visitor, asked) = begin();
        let mut claims = json!({"iss": provider.issuer, "aud": "aplomb", "sub": "1", "iat": now, "exp": now + 3600,
            "nonce": asked["nonce"], "email": "ops@example.org", "email_verified": true, "groups": []});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let (code, state) = (escape(&signed(&claims, key)), state.unwrap_or(&asked["state"]));
        let back = format!("/login/callback?code={code}&state={state}");
        assert_eq!(Visitor::default().get(&server, &back).status, 400, "in another browser");
        let (answer, me) = (visitor.get(&server, &back), visitor.get(&server, "/api/v1/me"));
        match outcome {
            Err(status) => assert_eq!((answer.status, me.status), (status, 401), "{changes}"),
            Ok(name) => {
                assert_eq!((header(&answer, "location"), &me.json()["name"]), ("/", &json!(name)));
                let verifier = PkceCodeVerifier::new(provider.asked.lock().unwrap()["code_verifier"].clone());
                let challenge = PkceCodeChallenge::from_code_verifier_sha256(&verifier);
                assert_eq!(
                    [challenge.as_str(), "S256"],
                    [&asked["code_challenge"], &asked["code_challenge_method"]]
                );
            }
        }
    }
}

#[test]
fn a_provider_that_is_set_wrongly_stops_the_start() {
    for (flags, says) in [
        ("--oidc-issuer http://id.example.org --oidc-client-id a", "must begin with https://"),
        ("--oidc-issuer https://id.example.org", "--oidc-client-id"),
        (
            "--oidc-issuer https://id.example.org --oidc-client-id a --oidc-secret-file gone",
            "cannot read gone",
        ),
    ] {
        let flags = Vec::from_iter(flags.split(' ').chain(["--listen", "127.0.0.1:0"]));
        let (code, printed) = Storage::sqlite().run(&flags);
        assert!(code != 0 && printed.contains(says), "{printed}");
    }
}
