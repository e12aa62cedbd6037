//! Two replicas under load, while each part fails in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use aplomb_api::{Origin, Report, Subject, SubjectKind};
use aplomb_client::{Access, Client, Error};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::support::{Daemon, Postgres, Server, Storage, free_port, wait_until};

const TENANT: &str = "/api/v1/tenants/web";
const AGENTS: usize = 6;
/// It dies in the middle of every order.
const FRAIL: &str = "h0";

#[derive(Default)]
struct Load {
    urls: Mutex<[String; 2]>,
    turn: AtomicUsize,
    stops_sending: AtomicBool,
    is_over: AtomicBool,
    acknowledged: Mutex<BTreeSet<String>>,
    orders: Mutex<Vec<String>>,
    /// By order and host.
    runs: Mutex<BTreeMap<(String, String), u32>>,
}

impl Load {
    /// To either replica. `None` if the outcome is not known.
    fn post(&self, token: &str, path: &str, body: &Value) -> Option<Value> {
        let url = self.urls.lock().unwrap()[self.turn.fetch_add(1, SeqCst) % 2].clone();
        let client = Client::new(Access { url, token: token.into(), tenant: None, authority: None }).unwrap();
        match client.with_patience(Duration::from_secs(120)).post(path, body) {
            Err(Error::Away(_)) => std::thread::sleep(Duration::from_millis(20)),
            answer => return Some(answer.unwrap()),
        }
        None
    }

    fn insist(&self, token: &str, path: &str, body: &Value) {
        while self.post(token, path, body).is_none() && !self.is_over.load(SeqCst) {}
    }

    /// Each report is of a new host, and is sent only once.
    fn report(&self, token: &str, sender: usize) {
        for host in (0..).take_while(|_| !self.stops_sending.load(SeqCst)).map(|n| format!("r{sender}-{n}")) {
            let subjects = vec![Subject::new(SubjectKind::Host, &host, true, Vec::new())];
            let report =
                Report { compared: 1, subjects, ..Report::new(Some("site"), Origin::Ci, "drift", "ci") };
            if self.post(token, &format!("{TENANT}/reports"), &json!(report)).is_some() {
                self.acknowledged.lock().unwrap().insert(host);
            }
        }
    }

    fn order(&self, token: &str) {
        for id in (0..).take_while(|_| !self.stops_sending.load(SeqCst)).map(|n| format!("o{n}")) {
            self.insist(
                token,
                &format!("{TENANT}/orders"),
                &json!({"id": id, "action": {"kind": "check"}, "hosts": ["all"]}),
            );
            self.orders.lock().unwrap().push(id);
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Unlike the real one it remembers no order, so only the server keeps it from running one twice.
    fn agent(&self, host: &str, token: &str) {
        let mut holding = Some(json!([]));
        while !self.is_over.load(SeqCst) {
            let wait = json!({"version": "0", "stopped": false, "holding": holding.take()});
            let Some(answer) = self.post(token, "/api/v1/agent/wait", &wait) else {
                holding = Some(json!([]));
                continue;
            };
            for id in answer["orders"].as_array().unwrap().iter().map(|order| order["id"].as_str().unwrap()) {
                *self.runs.lock().unwrap().entry((id.into(), host.into())).or_default() += 1;
                match host {
                    FRAIL => holding = Some(json!([])),
                    _ => self.insist(
                        token,
                        "/api/v1/agent/results",
                        &json!([{"id": id, "state": "done", "detail": ""}]),
                    ),
                }
            }
        }
    }

    fn goes_on(&self, after: &str) {
        let progress = || (self.acknowledged.lock().unwrap().len(), self.runs.lock().unwrap().len());
        let (reports, runs) = progress();
        wait_until(after, || progress().0 > reports + 20 && progress().1 > runs + 2 * AGENTS);
    }
}

/// Lets the threads end when the test fails.
struct Ending<'l>(&'l Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        [&self.0.stops_sending, &self.0.is_over].iter().for_each(|flag| flag.store(true, SeqCst));
    }
}

/// How many of the stream's consumers have been sent a signal.
fn consumers_that_heard(url: &str) -> usize {
    let count = async {
        let stream = async_nats::jetstream::new(async_nats::connect(url).await?).get_stream("APLOMB").await?;
        let consumers: Vec<_> = stream.consumers().try_collect().await?;
        Ok::<_, async_nats::Error>(consumers.iter().filter(|it| it.delivered.consumer_sequence > 0).count())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(count).unwrap_or(0)
}

#[test]
fn no_acknowledged_report_is_lost_and_no_order_runs_twice() {
    let (postgres, port, load) = (Postgres::start(), free_port().to_string(), Load::default());
    let (storage, nats_url) = (Storage::in_cluster(postgres.clone()), format!("nats://127.0.0.1:{port}"));
    let start_nats = || {
        let mut nats = Command::new("nats-server");
        // Debian keeps it where only root's PATH looks.
        nats.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        nats.args(["-js", "-a", "127.0.0.1", "-p", &port, "-sd"]).arg(storage.scratch());
        Daemon::start(&nats, "KILL", "Server is ready")
    };
    let start_replica = |at: usize| {
        let replica = Server::start(storage.clone(), &["--nats", &nats_url]);
        load.urls.lock().unwrap()[at].clone_from(&replica.url);
        replica
    };
    let mut nats = start_nats();

    std::thread::scope(|threads| {
        let (load, mut replicas) = (&load, [0, 1].map(start_replica));
        let (_ending, admin) = (Ending(load), replicas[0].admin.clone());
        replicas[0].add_tenant("web");
        for host in (0..AGENTS).map(|n| format!("h{n}")) {
            let once = replicas[0].post(
                &admin,
                &format!("{TENANT}/enrolments"),
                json!({"hosts": [host], "unbound": 0, "seconds": 600}),
            );
            let own = replicas[1].post(
                once[0]["token"].as_str().unwrap(),
                "/api/v1/agent/enrol",
                json!({"host": host}),
            );
            threads.spawn(move || load.agent(&host, own["token"].as_str().unwrap()));
        }
        let senders = [0, 1, 2, 3].map(|sender| {
            let token = replicas[0].token("web", "operator");
            threads.spawn(move || if sender == 0 { load.order(&token) } else { load.report(&token, sender) })
        });
        load.goes_on("the start");
        wait_until("both replicas hear through NATS", || consumers_that_heard(&nats_url) >= 2);

        for at in [0, 1] {
            replicas[at].daemon.stop();
            load.goes_on("a replica's death");
            replicas[at] = start_replica(at);
        }
        postgres.crash_and_restart();
        load.goes_on("PostgreSQL's crash");
        nats.stop();
        load.goes_on("the death of NATS");
        // With its stream lost too.
        std::fs::remove_dir_all(storage.scratch().join("jetstream")).unwrap();
        nats = start_nats();
        wait_until("both replicas are back on NATS", || consumers_that_heard(&nats_url) >= 2);
        load.goes_on("the return of NATS");

        load.stops_sending.store(true, SeqCst);
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        audit(load, &replicas[1]);
    });
}

fn audit(load: &Load, server: &Server) {
    let get = |path: &str| server.get(&server.admin, &format!("{TENANT}/{path}"));
    let fleet = get("fleet");
    let stored = fleet["subjects"].as_array().unwrap().iter().filter(|it| it["verdict"] == "agrees");
    let stored: BTreeSet<String> = stored.map(|it| it["name"].as_str().unwrap().into()).collect();
    assert_eq!(load.acknowledged.lock().unwrap().difference(&stored).next(), None);

    for id in load.orders.lock().unwrap().iter() {
        wait_until("every order ends", || !get(&format!("orders/{id}"))["ended"].is_null());
        let deliveries = get(&format!("orders/{id}/hosts"));
        assert_eq!(deliveries.as_array().unwrap().len(), AGENTS);
        for delivery in deliveries.as_array().unwrap() {
            let host = delivery["host"].as_str().unwrap();
            let runs = load.runs.lock().unwrap().get(&(id.clone(), host.into())).copied().unwrap_or(0);
            let expected = if runs == 0 || host == FRAIL { "unknown" } else { "done" };
            assert!(runs <= 1 && delivery["state"] == expected, "{id} ran {runs} times: {delivery}");
        }
    }
    server.storage.succeed(&["audit", "verify"]);
}
