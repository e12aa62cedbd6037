//! The dashboard's pages and buttons.

mod browser;
mod chromium;
mod example;

use serde_json::json;

use crate::support::{Server, Storage, Visitor, on_both};

const SECTIONS: [&str; 6] = ["/", "/timeline", "/rollouts", "/plans", "/holds", "/audit"];

#[test]
fn pages_show_ones_own_tenants_and_the_buttons_of_ones_role() {
    on_both(|server| {
        let example = example::ordinary_day(&server);
        server.post(&server.admin, "/api/v1/tenants/data/stop", json!({"reason": "batch is late"}));
        let mut stranger = Visitor::signed_in(&server, &server.token("platform", "admin"));
        for path in SECTIONS {
            let page = stranger.get(&server, path);
            assert_eq!(page.status, 200, "{path}");
            assert!(
                !["shop", "pay-", "storefront", "batch"].iter().any(|name| page.text.contains(name)),
                "{path}"
            );
            assert!(
                page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'")
            );
            let form = Visitor::default().get(&server, path);
            assert!(
                form.status == 401 && form.text.contains(&format!(r#"name="next" value="{path}""#)),
                "{path}"
            );
        }
        let refused = stranger.get(&server, &example.plan);
        assert!(refused.status == 403 && refused.text.contains("<h1>Not allowed"), "{refused:?}");

        let buttons = [
            ("/t/shop/hosts/web-3", "Reconcile now", "operator"),
            ("/", "Check all agents now", "operator"),
            ("/rollouts", "Reason for the stop", "operator"),
            ("/rollouts", "Halt and take back", "operator"),
            (&example.plan, "Approve this plan", "approver"),
        ];
        for role in ["viewer", "operator", "approver"] {
            let mut visitor = Visitor::signed_in(&server, &server.token("shop", role));
            for (path, button, holder) in buttons {
                assert_eq!(
                    visitor.get(&server, path).text.contains(button),
                    role == holder,
                    "{role}: {button}"
                );
            }
        }
    });
}

#[test]
fn buttons_do_what_they_say() {
    let server = Server::start(Storage::sqlite(), &[]);
    let example = example::ordinary_day(&server);
    let mut admin = Visitor::signed_in(&server, &server.admin);
    let own = json!({"name": "developer@example.org", "role": "approver", "seconds": 600});
    let own = server.post(&server.admin, "/api/v1/tenants/shop/tokens", own);
    let page = Visitor::signed_in(&server, own["token"].as_str().unwrap()).get(&server, &example.plan).text;
    assert!(page.contains("is an author of the plan") && !page.contains("Approve this plan"), "{page}");

    let (approve, reject) = (format!("{}/approve", example.plan), format!("{}/reject", example.plan));
    for (path, fields, says) in [
        ("/t/shop/hosts/web-3/orders", &[("action", "reconcile")][..], "For web-3 in shop"),
        ("/t/shop/hosts/web-*/orders", &[("action", "reconcile")], "has no agent in force"),
        ("/t/shop/orders", &[("action", "check"), ("hosts", "web-3, web-4")], "2 waiting"),
        ("/t/shop/orders", &[("action", "check"), ("hosts", "db-*")], "matches no enrolled host"),
        ("/t/shop/rollouts/tls/halt", &[], "token:admin halted it"),
        ("/t/shop/stop", &[("reason", "Sale")], "stopped in shop: </b>Sale"),
        ("/t/shop/stop/lift", &[], r#"<div id="stops" data-live></div>"#),
        ("/stop", &[("reason", "Outage")], "stopped in the whole organisation: </b>Outage"),
        ("/stop/lift", &[], r#"<div id="stops" data-live></div>"#),
        (&approve, &[], "for the server only"),
        (&reject, &[("reason", "Not on a Friday")], "Not on a Friday"),
    ] {
        let mut answer = admin.submit(&server, path, fields);
        if let Some(next) = answer.headers.get("location") {
            answer = admin.get(&server, next.to_str().unwrap());
        }
        assert!(answer.text.contains(says), "{path}: {}", answer.text);
    }
}

#[test]
fn a_large_fleet_is_a_small_page_from_which_every_host_is_reached() {
    let server = Server::start(Storage::sqlite(), &[]);
    server.add_tenant("big");
    for part in 0..10 {
        let mut hosts = example::hosts("node", part * 1000..(part + 1) * 1000);
        let (kind, name) = (hosts[7].kind, hosts[7].name.clone());
        hosts[7] = example::subject(kind, &name, json!([example::conflict()]));
        example::send(
            &server,
            "big",
            aplomb_api::Report { partial: true, ..example::report("grid", 0, hosts) },
        );
    }
    let mut visitor = Visitor::signed_in(&server, &server.admin);
    for (path, tiles, says) in [
        ("/", 10, "List these: 9,990 agree"),
        ("/?verdict=drift", 10, ">node-9007<"),
        ("/?q=NODE-999", 11, ">node-9999<"),
        ("/?q=nowhere", 0, "Nothing matches"),
        ("/?group=big%2Fgrid", 600, "from=600"),
        ("/?group=big%2Fgrid&from=9600", 400, ">node-9999<"),
        ("/?group=big%2Fgrid&from=18446744073709551615", 0, "Previous"),
        ("/t/big/projects/grid", 600, "from=600"),
    ] {
        let page = visitor.get(&server, path).text;
        assert!(page.contains(says) && page.len() < 150_000, "{path}: {} bytes", page.len());
        assert_eq!(page.matches("<i class=\"mark\"").count(), tiles, "{path}");
    }
}
