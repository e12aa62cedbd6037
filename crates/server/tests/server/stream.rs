//! The event stream.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::reports::{SHOP, host, report, send};
use crate::support::{Server, on_both, wait_until};

/// The data of each event, until the stream ends.
pub fn follow(
    server: &Server,
    token: &str,
    path: &str,
    last: Option<&str>,
) -> impl Iterator<Item = Value> + use<> {
    let config =
        ureq::Agent::config_builder().proxy(None).timeout_global(Some(std::time::Duration::from_secs(300)));
    let request = config.build().new_agent().get(format!("{}{path}", server.url));
    let request = last.into_iter().fold(request, |request, id| request.header("last-event-id", id));
    let body = request.header("authorization", format!("Bearer {token}")).call().unwrap().into_body();
    let lines = BufReader::new(body.into_reader()).lines().map(Result::unwrap);
    lines.filter_map(|line| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap()))
}

fn add_hosts(server: &Server, names: std::ops::Range<usize>) {
    send(server, report(&names.map(|at| host(&at.to_string(), &[])).collect::<Vec<_>>(), json!({})));
}

fn hosts(events: impl Iterator<Item = Value>) -> Vec<usize> {
    events.map(|event| event["host"].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn it_resumes_keeps_to_its_tenant_and_ends_with_its_credential() {
    on_both(|server| {
        server.add_tenant("shop");
        server.add_tenant("bank");
        let (viewer, path) = (server.token("shop", "viewer"), format!("{SHOP}/events/stream"));
        add_hosts(&server, 0..600);
        let mut resumed = follow(&server, &viewer, &format!("{path}?after=0"), Some("10"));
        let mut live = follow(&server, &viewer, &path, None);
        let mut all = follow(&server, &server.admin, "/api/v1/events/stream", None);
        server.post(&server.admin, "/api/v1/tenants/bank/reports", report(&[host("9999", &[])], json!({})));
        assert_eq!(all.next().unwrap()["tenant"], "bank");
        add_hosts(&server, 600..1300);
        assert_eq!(hosts(resumed.by_ref().take(1290)), Vec::from_iter(10..1300));
        assert_eq!(hosts(live.by_ref().take(700)), Vec::from_iter(600..1300));

        let id = viewer.split('_').nth(1).unwrap();
        server.call(&server.admin, "DELETE", &format!("{SHOP}/tokens/{id}"), None).json();
        add_hosts(&server, 1300..1301);
        assert_eq!((live.next(), resumed.next()), (None, None));
    });
}

#[test]
fn a_reader_behind_retention_is_told() {
    on_both(|mut server| {
        server.add_tenant("shop");
        add_hosts(&server, 0..3);
        let page =
            |server: &Server, after: i64| server.get(&server.admin, &format!("{SHOP}/events?after={after}"));
        assert_eq!([0, 3, 4].map(|after| page(&server, after)["gap"].take()), [false, false, true]);
        server.daemon.stop();
        server.storage.execute("UPDATE events SET time = 1; UPDATE receipts SET time = 1");
        let server = Server::start(server.storage.clone(), &[]);
        wait_until("old events go", || page(&server, 1)["gap"] == true);
        wait_until("old receipts go", || !server.storage.dump().contains(r"site\t"));
        assert_eq!(
            (page(&server, 2)["gap"].take(), page(&server, 2)["next"].take()),
            (json!(false), json!(3))
        );
        let events = follow(&server, &server.admin, "/api/v1/events/stream?after=1", None);
        assert_eq!(
            events.take(2).map(|event| event["event"].clone()).collect::<Vec<_>>(),
            ["gap", "verdict"]
        );
    });
}
