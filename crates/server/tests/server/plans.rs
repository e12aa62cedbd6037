//! Submitted plans and their approvals.

use serde_json::{Value, json};

use crate::stream::follow;
use crate::support::{Server, on_both};

const PLANS: &str = "/api/v1/tenants/shop/plans";

fn document(resource: &str, by: &str) -> Value {
    let change = json!({"host": "h1", "resource": resource, "effect": "update", "properties": []});
    json!({
        "format": 1, "project": "web", "by": by, "changes": [change], "unpredictable": [], "actions": [],
        "handlers": [], "held": []
    })
}

fn token(server: &Server, maker: &str, name: &str, role: &str) -> String {
    let new = json!({"name": name, "role": role, "seconds": 3600});
    server.post(maker, "/api/v1/tenants/shop/tokens", new)["token"].as_str().unwrap().to_owned()
}

/// Gives the plan's path.
fn submit(server: &Server, token: &str, document: Value, authors: &[&str]) -> String {
    let plan = server.post(token, PLANS, json!({"document": document, "authors": authors}));
    assert_eq!(plan["digest"], aplomb_api::plan_digest(&document));
    format!("{PLANS}/{}", plan["digest"].as_str().unwrap())
}

#[test]
fn nobody_approves_their_own_plan_or_counts_twice() {
    on_both(|server| {
        server.add_tenant("shop");
        let made = |maker: &str, name, role| token(&server, maker, name, role);
        let [ann, bob, cy] = ["ann", "bob", "Cy@example.com"].map(|name| made(&server.admin, name, "admin"));
        let (anns_ci, anns_other) = (made(&ann, "ci", "operator"), made(&ann, "other", "approver"));
        let approve = |token: &str, plan: &str| {
            server.call(token, "POST", &format!("{plan}/approvals"), Some(json!({})))
        };

        let plan = submit(&server, &anns_ci, document("file:/a", "ops@laptop"), &["cy@example.com"]);
        assert_eq!([&ann, &anns_other, &cy, &anns_ci].map(|token| approve(token, &plan).status), [403; 4]);
        assert_eq!(server.get(&ann, &plan)["state"], "waiting");
        approve(&bob, &plan).json();
        let again = approve(&made(&bob, "spare", "approver"), &plan).json();
        assert_eq!((&again["state"], &again["given"]), (&json!("approved"), &json!(1)));

        let renamed = submit(&server, &bob, document("file:/a", "someone@else"), &[]);
        assert_eq!(approve(&ann, &renamed).status, 403);
        submit(&server, &bob, document("file:/a", "ops@laptop"), &[]);
        assert_eq!(server.get(&ann, &plan)["state"], "waiting");

        let namesake = made(&server.admin, "admin", "admin");
        let plan =
            submit(&server, &made(&namesake, "job", "operator"), document("file:/c", "ops@laptop"), &[]);
        let approvers = [&made(&namesake, "second", "approver"), &namesake, &bob];
        assert_eq!(approvers.map(|token| approve(token, &plan).status), [403, 403, 200]);

        let admins = submit(&server, &server.admin, document("file:/b", "ops@laptop"), &[]);
        assert_eq!(approve(&bob, &admins).status, 403);
    });
}

#[test]
fn a_plan_is_approved_rejected_applied_or_expires() {
    on_both(|server| {
        server.add_tenant("shop");
        let [operator, approver] = ["operator", "approver"].map(|role| server.token("shop", role));
        let [a, b, c] =
            ["file:/a", "file:/b", "file:/c"].map(|it| submit(&server, &operator, document(it, "ops"), &[]));
        let post = |token: &str, plan: &str, deed: &str, body| {
            server.call(token, "POST", &format!("{plan}/{deed}"), Some(body))
        };
        let signed = |plan: &str, seconds: i64| {
            let statement = json!({"plan": plan.rsplit('/').next(), "until": jiff::Timestamp::now().as_second() + seconds});
            json!({"signed": {"statement": statement.to_string(), "signature": "-----BEGIN SSH SIGNATURE-----\n"}})
        };
        for (body, status) in [
            (signed(&b, 600), 400),
            (signed(&a, -9), 400),
            (signed(&a, 1 << 30), 400),
            (signed(&a, 600), 200),
        ] {
            assert_eq!(post(&approver, &a, "approvals", body).status, status);
        }
        assert!(post(&approver, &a, "approvals", json!({})).json()["approvals"][0]["signed"].is_object());
        server.storage.execute("UPDATE approvals SET expires = 1");
        assert_eq!(post(&operator, &a, "judgement", json!({})).json()["state"], "waiting");
        post(&operator, &a, "applied", json!({})).json();
        assert_eq!(post(&approver, &b, "rejection", json!({"reason": " "})).status, 400);
        post(&approver, &b, "rejection", json!({"reason": "Not now"})).json();
        server.storage.execute("UPDATE plans SET expires = submitted");
        assert_eq!(
            [&a, &b, &c].map(|plan| server.get(&operator, plan)["state"].clone()),
            ["applied", "rejected", "expired"]
        );
        assert_eq!([&a, &b, &c].map(|plan| post(&approver, plan, "approvals", json!({})).status), [409; 3]);
        assert_eq!(server.get(&operator, PLANS).as_array().unwrap().len(), 3);
        assert_eq!(server.call(&operator, "POST", PLANS, Some(json!({"document": []}))).status, 400);

        let glass = json!({"id": "1", "time": "2027-01-01T00:00:00Z", "by": "ops", "command": "run", "reason": "Fire"});
        (0..2).for_each(|_| _ = server.post(&operator, "/api/v1/tenants/shop/broken-glass", glass.clone()));
        let audit = server.get(&operator, "/api/v1/tenants/shop/audit").to_string();
        let actions = ["plan.submit", "plan.approve", "plan.reject", "plan.apply", "glass.break"];
        assert_eq!(actions.map(|action| audit.matches(action).count()), [3, 2, 1, 1, 1]);
        let events = follow(&server, &operator, "/api/v1/tenants/shop/events/stream?after=0", None).take(8);
        let told = |it: Value| format!("{} {}", it["event"], it.get("step").unwrap_or(&it["reason"]));
        let told = events.map(told).collect::<Vec<_>>().join(", ").replace('"', "");
        let rest = "plan approve, plan approve, plan apply, plan reject, glass Fire";
        assert_eq!(told, "plan submit, ".repeat(3) + rest);
    });
}

#[test]
fn a_projects_token_has_only_that_projects_plans() {
    let server = Server::start(crate::support::Storage::sqlite(), &[]);
    server.add_tenant("shop");
    let [web, other] = ["web", "other"].map(|project| {
        let new = json!({"name": project, "role": "operator", "project": project, "seconds": 600});
        server.post(&server.admin, "/api/v1/tenants/shop/tokens", new)["token"].as_str().unwrap().to_owned()
    });
    let stack = |project| json!({"outline": {"project": project, "groups": [], "changes": []}});
    let of_stacks = |second| json!({"format": 1, "stacks": {"a": stack("web"), "b": stack(second)}});
    let offer =
        |token, document| server.call(token, "POST", PLANS, Some(json!({"document": document}))).status;
    for document in [document("file:/a", "ops"), of_stacks("web")] {
        assert_eq!(offer(&other, document.clone()), 403);
        let plan = submit(&server, &web, document, &[]);
        for (method, deed) in [("GET", ""), ("POST", "/judgement"), ("POST", "/applied")] {
            let status = |token| server.call(token, method, &format!("{plan}{deed}"), None).status;
            assert_eq!([status(&other), status(&web)], [404, 200], "{deed}");
        }
    }
    assert_eq!([offer(&web, of_stacks("other")), offer(&other, of_stacks("other"))], [403; 2]);
    assert_eq!(server.get(&other, PLANS), json!([]));
}
