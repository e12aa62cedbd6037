//! Policies, exceptions and shares, on the server and from files.

use serde_json::{Value, json};

use crate::support::{Server, Storage, on_both, wait_until};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/policies");
const T: &str = "/api/v1/tenants/payments";
const NOTHING: &str = "@id(\"nothing\") @reason(\"Closed.\") forbid (principal, action, resource);";

fn run(storage: &Storage, line: &str) -> (i32, String) {
    let words: Vec<String> = line.split(' ').map(|word| word.replace("EXAMPLES", EXAMPLES)).collect();
    storage.run(&words.iter().map(String::as_str).collect::<Vec<_>>())
}

#[track_caller]
fn expect(storage: &Storage, line: &str, code: i32, said: &str) -> String {
    let (exit, printed) = run(storage, line);
    assert!(exit == code && printed.contains(said), "{line}: {exit} {printed}");
    printed
}

/// The `file` module on `web1`, which is in production.
fn plan(effect: &str, path: &str) -> Value {
    let resource = format!("file:{path}");
    let deed = json!({
        "host": "web1", "machine": "web1", "module": "file", "bridged": false, "task": "<b>Tidy</b>",
        "source": "site.yml:4", "resource": resource
    });
    json!({
        "format": 1, "project": "shop", "by": "ops@laptop", "made": 0, "hosts": ["web1"],
        "changes": [{"host": "web1", "resource": resource, "effect": effect, "properties": []}],
        "unpredictable": [], "actions": [], "handlers": [], "held": [],
        "particulars": {"groups": {"web1": ["production"]}, "deeds": [deed]}
    })
}

fn submit(server: &Server, tenant: &str, plan: Value) -> Value {
    server.post(
        &server.admin,
        &format!("/api/v1/tenants/{tenant}/plans"),
        json!({"document": plan, "authors": []}),
    )
}

fn denials(server: &Server, tenant: &str, plan: Value) -> String {
    submit(server, tenant, plan)["denials"].to_string()
}

fn put(server: &Server, place: &str, text: &str) {
    server.post(&server.admin, &format!("{place}/policies"), json!({"name": "own", "text": text}));
}

#[test]
fn plans_are_judged_by_the_baseline_and_its_exceptions() {
    on_both(|server| {
        let (storage, doomed) = (&server.storage, || plan("destroy", "/srv/cache"));
        ["payments", "search"].into_iter().for_each(|name| server.add_tenant(name));
        expect(storage, "policy put EXAMPLES/baseline/no-destroy.cedar", 0, "Put no-destroy in the baseline");
        expect(storage, "policy list", 0, "no-destroy  4");
        expect(storage, "policy show no-destroy", 0, "@id(\"no-destroy-in-production\")");
        put(&server, T, "permit (principal, action, resource);");
        assert!(
            denials(&server, "payments", doomed()).contains("baseline policy `no-destroy-in-production`")
        );
        assert_eq!(denials(&server, "payments", plan("update", "/srv/cache")), "[]");

        let add =
            "exception add no-destroy-in-production --tenant payments --reason Moving --resource /srv/cache";
        expect(storage, &format!("{add} --for 1h"), 1, "pass --baseline");
        expect(storage, &format!("{add} --baseline --for 400d"), 1, "366 days");
        expect(storage, &format!("{add} --baseline --for 1h"), 0, "payments is excepted");
        assert_eq!(denials(&server, "payments", doomed()), "[]");
        assert_ne!(denials(&server, "search", doomed()), "[]");
        let granted = server.get(&server.admin, "/api/v1/exceptions")[0].clone();
        let by_tenant = server.call(
            &server.token("payments", "admin"),
            "POST",
            &format!("{T}/exceptions"),
            Some(granted.clone()),
        );
        assert_eq!(by_tenant.status, 403, "{}", by_tenant.text);

        std::fs::write(storage.scratch().join("plan"), doomed().to_string()).unwrap();
        let printed = expect(storage, "policy export out --tenant payments", 0, "--policies out/policies");
        let check = printed.split_once("aplomb-server ").unwrap().1.trim().replace("PLAN", "plan");
        expect(storage, &check, 0, "excepted from");
        expect(storage, &format!("{check} --at 2999-01-01T00:00Z"), 2, "denied");

        let id = granted["id"].as_str().unwrap();
        expect(storage, &format!("exception remove {id} --tenant search"), 1, "no exception");
        expect(storage, &format!("exception remove {id} --tenant payments"), 0, "Ended");
        let stored = submit(&server, "payments", doomed());
        assert_ne!(stored["denials"], json!([]));
        expect(storage, "policy remove no-destroy", 0, "Removed");
        put(
            &server,
            T,
            "@id(\"two\") forbid (principal is Author, action, resource) unless { context.approvals >= 2 };",
        );
        let again = format!("{T}/plans/{}/judgement", stored["digest"].as_str().unwrap());
        let judged = server.post(&server.admin, &again, Value::Null);
        assert_eq!((&judged["denials"], &judged["needed"]), (&json!([]), &json!(2)));

        let faulty = server.call(
            &server.admin,
            "POST",
            "/api/v1/policies",
            Some(json!({"name": "a", "text": "\nforbid"})),
        );
        assert!(faulty.status == 400 && faulty.text.contains("a:2:"), "{}", faulty.text);
        let log = server.get(&server.admin, "/api/v1/audit").to_string();
        assert!(
            ["policy.put", "policy.remove", "exception.add", "exception.remove"]
                .iter()
                .all(|it| log.contains(it))
        );
    });
}

#[test]
fn access_policy_narrows_roles_on_every_replica_and_locks_no_admin_out() {
    on_both(|server| {
        server.add_tenant("payments");
        let (other, viewer) =
            (Server::start(server.storage.clone(), &[]), server.token("payments", "viewer"));
        let auditor = server.post(
            &server.admin,
            "/api/v1/tokens",
            json!({"name": "a", "role": "viewer", "seconds": 600}),
        );
        let auditor = auditor["token"].as_str().unwrap();
        let status =
            |server: &Server, token| server.call(token, "GET", &format!("{T}/policies"), None).status;
        put(&server, T, NOTHING);
        assert!(
            server.call(&viewer, "GET", &format!("{T}/policies"), None).text.contains("`nothing`: Closed.")
        );
        assert_eq!(server.get(&viewer, "/api/v1/tenants"), json!([]));
        wait_until("the other replica denies", || status(&other, &viewer) == 403);
        assert_eq!(status(&server, auditor), 200);
        put(&server, "/api/v1", NOTHING);
        assert_eq!((status(&server, auditor), status(&server, &server.admin)), (403, 200));
        for place in ["/api/v1", T] {
            put(&server, place, "permit (principal, action, resource);");
        }
        assert_eq!(status(&server, &viewer), 200);
        assert_eq!(server.call(&viewer, "DELETE", &format!("{T}/policies/own"), None).status, 403);
    });
}

#[test]
fn shares_and_orders_know_whose_hosts_they_are() {
    on_both(|server| {
        let storage = &server.storage;
        ["payments", "platform"].into_iter().for_each(|name| server.add_tenant(name));
        let enrolments = json!({"hosts": ["web1", "db1"], "unbound": 0, "seconds": 600});
        for one in server.post(&server.admin, &format!("{T}/enrolments"), enrolments).as_array().unwrap() {
            server.post(one["token"].as_str().unwrap(), "/api/v1/agent/enrol", json!({"host": one["host"]}));
        }
        expect(storage, "policy put EXAMPLES/baseline/own-hosts.cedar", 0, "Put");
        let (inside, outside) = (|| plan("update", "/etc/ssh/a"), || plan("update", "/etc/motd"));
        let report = crate::reports::report(&[crate::reports::host("web1", &[])], json!({}));
        server.post(&server.admin, "/api/v1/tenants/platform/reports", report);
        assert!(denials(&server, "platform", inside()).contains("own-hosts"), "a report makes no owner");
        assert_eq!(denials(&server, "payments", inside()), "[]");

        let add = "share add platform --tenant payments --host web* --resource";
        expect(storage, &format!("{add} etc/ssh"), 1, "names no resource");
        expect(storage, &format!("{} /etc/ssh", add.replace("platform", "nobody")), 1, "no tenant `nobody`");
        expect(storage, &format!("{add} /etc/ssh"), 0, "platform has the share");
        storage.execute("UPDATE subjects SET created = 1 WHERE tenant = 'platform'");
        assert_eq!(
            [denials(&server, "platform", inside()), denials(&server, "payments", outside())],
            ["[]"; 2]
        );
        assert!(denials(&server, "platform", outside()).contains("may change only /etc/ssh"));
        assert!(denials(&server, "payments", inside()).contains("platform owns /etc/ssh"));
        let listed = expect(storage, "share list --tenant payments", 0, "web*");
        let id = listed.lines().nth(1).unwrap().split(' ').next().unwrap();
        expect(storage, &format!("share remove {id}"), 0, "Ended");
        server.call(&server.admin, "DELETE", "/api/v1/tenants/platform/hosts/web1", None).json();
        assert_eq!(denials(&server, "payments", inside()), "[]");

        expect(storage, "policy put EXAMPLES/payments/access.cedar --tenant payments", 0, "Put");
        for (hosts, status) in [("all", 403), ("web*", 200)] {
            let order = json!({"id": "a", "action": {"kind": "run", "playbook": "a.yml"}, "hosts": [hosts]});
            let answer = server.call(&server.admin, "POST", &format!("{T}/orders"), Some(order));
            assert_eq!(answer.status, status, "{}", answer.text);
        }
        let closed = r#"@id("by-hand") forbid (principal, action, resource is Order) when { resource.kind == "rollout" };"#;
        put(&server, T, closed);
        let rollout = json!({"id": "r", "revision": "a".repeat(40), "hosts": ["web1"], "layout": {"waves": [], "apart": []}});
        let answer = server.call(&server.admin, "POST", &format!("{T}/rollouts"), Some(rollout));
        assert!(answer.status == 403 && answer.text.contains("by-hand"), "{answer:?}");
    });
}

#[test]
fn plans_are_judged_with_no_server() {
    let storage = &Storage::sqlite();
    let write = |name: &str, text: String| std::fs::write(storage.scratch().join(name), text).unwrap();
    write("fine", format!("\u{feff}{}", plan("update", "/srv/payments/a")));
    write("cache", plan("destroy", "/srv/payments/cache").to_string());
    write("other", "{\"format\": 1}".to_owned());
    std::fs::create_dir(storage.scratch().join("empty")).unwrap();
    let flags = "--tenant payments --baseline EXAMPLES/baseline --policies EXAMPLES/payments";
    for (words, code, said) in [
        ("fine --at 2027-01-05T10:00Z", 0, "fine: allowed (1 change judged)"),
        ("fine --at 2027-01-09T10:00Z", 3, "fine: needs 2 approvals"),
        ("fine --at 2027-01-09T10:00Z --approvals 2", 0, "allowed"),
        ("fine cache", 2, "    destroy file:/srv/payments/cache with file on web1 (<b>Tidy</b>, site.yml:4)"),
        ("cache --format markdown", 2, r"(\<b\>Tidy\</b\>, site.yml:4)"),
        ("cache --format json", 2, "\"ruling\": \"denied\""),
        (
            "cache --at 2027-01-05T10:00Z --exceptions EXAMPLES/exceptions.json",
            0,
            "The cache moves to Redis.",
        ),
        ("fine other", 1, "other: this is not a saved plan"),
        ("fine --exceptions other/x", 1, "cannot read"),
    ] {
        expect(storage, &format!("policy check {words} {flags}"), code, said);
    }
    expect(storage, "policy check fine --tenant a --baseline empty", 1, "holds no *.cedar");
    expect(storage, "policy check fine --tenant a --baseline gone", 1, "cannot read gone");
    expect(storage, "policy schema", 0, "entity Change");
}
