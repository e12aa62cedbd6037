//! Enrolment, orders, rollouts and the stop, with agents that the test plays.

use std::thread::scope;

use serde_json::{Value, json};

use crate::support::{Server, on_both, wait_until};

const SHOP: &str = "/api/v1/tenants/shop";
const WAIT: &str = "/api/v1/agent/wait";
const COMMIT: &str = "0123456789012345678901234567890123456789";

/// The tenant `shop`, with an agent for each letter.
struct Shop<'s> {
    server: &'s Server,
    hosts: &'static str,
    tokens: Vec<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl<'s> Shop<'s> {
    fn open(server: &'s Server, hosts: &'static str) -> Shop<'s> {
        server.add_tenant("shop");
        let mut shop = Shop { server, hosts, tokens: Vec::new() };
        shop.tokens = hosts.chars().map(|host| shop.enrol(&host.to_string())).collect();
        shop
    }

    fn enrolment(&self, host: Option<&str>) -> String {
        let new =
            json!({"hosts": Vec::from_iter(host), "unbound": u8::from(host.is_none()), "seconds": 3600});
        text(&self.post("/enrolments", new)[0]["token"])
    }

    fn enrol(&self, host: &str) -> String {
        text(
            &self.server.post(&self.enrolment(Some(host)), "/api/v1/agent/enrol", json!({"host": host}))["token"],
        )
    }

    fn get(&self, path: &str) -> Value {
        self.server.get(&self.server.admin, &format!("{SHOP}{path}"))
    }

    fn post(&self, path: &str, body: Value) -> Value {
        self.server.post(&self.server.admin, &format!("{SHOP}{path}"), body)
    }

    #[track_caller]
    fn refuses(&self, path: &str, body: Value, status: u16, why: &str) {
        let answer = self.server.call(&self.server.admin, "POST", &format!("{SHOP}{path}"), Some(body));
        assert!(answer.status == status && answer.text.contains(why), "{answer:?}");
    }

    fn delete(&self, path: &str) {
        self.server.call(&self.server.admin, "DELETE", path, None).json();
    }

    fn token(&self, host: char) -> &str {
        &self.tokens[self.hosts.find(host).unwrap()]
    }

    fn order(&self, id: &str, hosts: &[&str], patience: Value) -> Value {
        self.post(
            "/orders",
            json!({"id": id, "action": {"kind": "check"}, "hosts": hosts, "patience": patience}),
        )
    }

    /// The ids of its next orders.
    fn fetch(&self, host: char) -> Vec<String> {
        let mut orders = Vec::new();
        wait_until("an order comes", || {
            orders =
                self.server.post(self.token(host), WAIT, json!({}))["orders"].as_array().unwrap().clone();
            !orders.is_empty()
        });
        orders.iter().map(|order| text(&order["id"])).collect()
    }

    fn answer(&self, host: char, id: &str, state: &str) {
        self.server.post(self.token(host), "/api/v1/agent/results", json!([{"id": id, "state": state}]));
    }

    /// Plays steps of a rollout: the hosts, the order that each must get, and its result.
    fn play(&self, steps: &[(&str, &str, &str)]) {
        for (hosts, id, state) in steps {
            for host in hosts.chars() {
                assert_eq!(self.fetch(host), [*id], "{host}");
                self.answer(host, id, state);
            }
        }
    }

    fn ended(&self, path: &str) -> Value {
        wait_until(path, || !self.get(path)["ended"].is_null());
        self.get(path)
    }

    fn await_waiting(&self, count: usize) {
        let line = format!("aplomb_server_agents_waiting {count}\n");
        wait_until(&line, || {
            self.server.call(&self.server.admin, "GET", "/metrics", None).text.contains(&line)
        });
    }

    fn rollout(&self, id: &str, patience: Value) -> Value {
        let hosts: Vec<String> = self.hosts.chars().map(String::from).collect();
        let layout = json!({"waves": [{"count": 1}, {"percent": 50}]});
        json!({"id": id, "revision": COMMIT, "hosts": hosts, "layout": layout, "patience": patience})
    }

    /// Its state, then each wave's.
    fn outcome(&self, id: &str) -> String {
        let rollout = self.ended(&format!("/rollouts/{id}"));
        let waves = rollout["waves"].as_array().unwrap().iter().map(|wave| text(&wave["state"]));
        format!("{}: {}", text(&rollout["state"]), waves.collect::<Vec<_>>().join(" "))
    }
}

#[test]
fn a_token_enrols_one_host_once_and_takes_none_over() {
    on_both(|server| {
        let shop = Shop::open(&server, "a");
        let enrol = |token: &str, host| {
            server.call(token, "POST", "/api/v1/agent/enrol", Some(json!({"host": host}))).status
        };
        let (bound, free) = (shop.enrolment(Some("b")), shop.enrolment(None));
        assert_eq!(server.call(&free, "POST", WAIT, Some(json!({}))).status, 403);
        for (token, host, status) in [
            (&*bound, "c", 403),
            (&free, "a", 409),
            (&free, "", 400),
            (&server.admin, "c", 403),
            (shop.token('a'), "c", 403),
            (&free, "c", 200),
            (&free, "d", 401),
            (&bound, "b", 200),
        ] {
            assert_eq!(enrol(token, host), status, "{host}");
        }
        let shared = &shop.enrolment(None);
        let racers = scope(|s| {
            ["d", "e", "f"].map(|host| s.spawn(move || enrol(shared, host))).map(|it| it.join().unwrap())
        });
        assert_eq!(racers.iter().filter(|status| **status == 200).count(), 1, "{racers:?}");
        let old = shop.enrolment(None);
        server.storage.execute("UPDATE credentials SET expires = 1 WHERE kind = 'enrolment'");
        assert_eq!(enrol(&old, "g"), 401);
        shop.refuses("/enrolments", json!({"unbound": 10_001, "seconds": 60}), 400, "1 to 10000");
    });
}

#[test]
fn revoking_ends_the_wait_and_the_orders_and_frees_the_name() {
    on_both(|server| {
        let shop = Shop::open(&server, "ab");
        shop.order("early", &["b"], json!({}));
        scope(|s| {
            let waiting =
                s.spawn(|| server.call(shop.token('a'), "POST", WAIT, Some(json!({"version": "7"}))));
            shop.await_waiting(1);
            wait_until("it is seen", || shop.get("/agents")[0]["connected"] == true);
            assert_eq!(
                (&shop.get("/agents")[0]["version"], &shop.get("/agents")[1]["seen"]),
                (&json!("7"), &json!(null))
            );
            ["a", "b"].iter().for_each(|host| shop.delete(&format!("{SHOP}/agents/{host}")));
            assert_eq!(waiting.join().unwrap().status, 401);
        });
        assert_eq!(shop.ended("/orders/early")["counts"], json!({"cancelled": 1}));
        shop.refuses(
            "/orders",
            json!({"id": "x", "action": {"kind": "check"}, "hosts": ["all"]}),
            400,
            "no enrolled",
        );
        let anew = shop.enrol("a");
        let status = |token| server.call(token, "POST", WAIT, Some(json!({"seconds": 0}))).status;
        assert_eq!([status(&anew), status(shop.token('a'))], [200, 401]);
    });
}

#[test]
fn an_order_carries_nothing_but_its_kind() {
    on_both(|server| {
        let shop = Shop::open(&server, "ab");
        let first = shop.order("once", &["[ab]", "a"], json!({}));
        assert_eq!(
            (&first["counts"], &first),
            (&json!({"waiting": 2}), &shop.order("once", &["[ab]", "a"], json!({})))
        );
        for (change, status, why) in [
            (json!({"id": "once"}), 409, "used for something else"),
            (json!({"id": "a.b"}), 400, "an id has"),
            (json!({"vars": {"x": 1}}), 422, "unknown field"),
            (json!({"action": {"kind": "check", "vars": {}}}), 422, "unknown field"),
            (json!({"action": {"kind": "run", "playbook": "a.yml", "flags": "-e x"}}), 422, "unknown field"),
            (json!({"action": {"kind": "shell"}}), 422, "unknown variant"),
            (
                json!({"action": {"kind": "retreat", "revision": COMMIT, "rollout": "r"}}),
                400,
                "only a rollout",
            ),
            (json!({"hosts": ["a", "z*"]}), 400, "`z*` matches no"),
            (json!({"hosts": []}), 400, "needs hosts"),
            (json!({"patience": {"fetch": 0}}), 400, "between a second"),
        ] {
            let mut new = json!({"id": "x", "action": {"kind": "check"}, "hosts": ["all"]});
            new.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
            shop.refuses("/orders", new, status, why);
        }
        assert_eq!(shop.get("/orders").as_array().unwrap().len(), 1);
    });
}

#[test]
fn each_host_gets_an_order_at_most_once_over_two_replicas() {
    on_both(|server| {
        let (shop, other) = (Shop::open(&server, "abcde"), Server::start(server.storage.clone(), &[]));
        let copy = Shop { server: &other, hosts: shop.hosts, tokens: shop.tokens.clone() };
        let ids =
            |replica: &Server| replica.post(shop.token('a'), WAIT, json!({"seconds": 3}))["orders"].clone();
        scope(|s| {
            let twins = [&server, &other].map(|replica| s.spawn(move || ids(replica)));
            shop.order("x", &["a"], json!({}));
            let handed = twins.into_iter().flat_map(|twin| twin.join().unwrap().as_array().unwrap().clone());
            let handed = handed.count();
            assert_eq!(handed + if handed == 0 { shop.fetch('a').len() } else { 0 }, 1);
        });
        shop.order("y", &["b", "c", "d", "e"], json!({}));
        assert_eq!([shop.fetch('b'), copy.fetch('c'), shop.fetch('d')], [["y"], ["y"], ["y"]]);
        drop(other);
        for (host, holding) in [('b', vec!["y"]), ('c', vec![])] {
            let again = server.post(shop.token(host), WAIT, json!({"holding": holding, "seconds": 0}));
            assert_eq!(again["orders"], json!([]));
        }
        // A repeat changes nothing, nor does a result for what the host was never handed.
        [('b', "done"), ('b', "failed"), ('e', "done"), ('a', "done")]
            .into_iter()
            .for_each(|(host, state)| shop.answer(host, "y", state));
        assert_eq!(
            shop.get("/orders/y")["counts"],
            json!({"waiting": 1, "running": 1, "done": 1, "unknown": 1})
        );
        server.storage.execute("UPDATE orders SET fetch_by = 0, finish_by = 0");
        assert_eq!(shop.ended("/orders/y")["counts"], json!({"done": 1, "unknown": 2, "expired": 1}));
        shop.answer('d', "y", "failed");
        let hosts = shop.get("/orders/y/hosts");
        let states: Vec<_> = hosts.as_array().unwrap().iter().map(|host| text(&host["state"])).collect();
        assert_eq!(states, ["done", "unknown", "failed", "expired"]);
        assert_eq!(shop.ended("/orders/y")["counts"]["failed"], 1);
        let metrics = server.call(&server.admin, "GET", "/metrics", None).text;
        assert!(metrics.contains("aplomb_server_orders{tenant=\"shop\",state=\"unknown\"} 2\n"), "{metrics}");
        let forgetful = Server::start(server.storage.clone(), &["--history", "1ms"]);
        wait_until("old orders go", || forgetful.get(&server.admin, &format!("{SHOP}/orders")) == json!([]));
    });
}

#[test]
fn a_rollout_goes_wave_by_wave_and_back_from_the_latest() {
    on_both(|server| {
        let shop = Shop::open(&server, "abcde");
        shop.post("/rollouts", shop.rollout("good", json!({})));
        assert_eq!(
            shop.post("/rollouts", shop.rollout("good", json!({})))["step"]["counts"],
            json!({"waiting": 1})
        );
        shop.refuses("/rollouts", shop.rollout("second", json!({})), 409, "a is in the rollout good");
        shop.play(&[
            ("a", "good.1.advance", "done"),
            ("bc", "good.2.advance", "done"),
            ("a", "good.2.gates", "done"),
        ]);
        shop.play(&[("de", "good.3.advance", "done"), ("abc", "good.3.gates", "done")]);
        assert_eq!(shop.outcome("good"), "landed: passed passed passed");

        // The second host of the wave has not fetched its order, and never gets it.
        shop.post("/rollouts", shop.rollout("bad", json!({})));
        shop.play(&[("a", "bad.1.advance", "done"), ("b", "bad.2.advance", "failed")]);
        shop.play(&[("b", "bad.2.retreat", "done"), ("a", "bad.1.retreat", "done")]);
        assert_eq!(shop.outcome("bad"), "restored: restored restored pending");
        assert_eq!(shop.get("/rollouts")[0]["cause"], "wave 2 ended with 1 failed, 1 cancelled");

        shop.post("/rollouts", shop.rollout("late", json!({})));
        shop.play(&[
            ("a", "late.1.advance", "done"),
            ("bc", "late.2.advance", "done"),
            ("a", "late.2.gates", "failed"),
        ]);
        shop.play(&[
            ("b", "late.2.retreat", "failed"),
            ("c", "late.2.retreat", "done"),
            ("a", "late.1.retreat", "done"),
        ]);
        assert_eq!(shop.outcome("late"), "not-restored: restored not-restored pending");
        assert_eq!(shop.get("/rollouts/late")["left"][0]["host"], "b");

        shop.post("/rollouts", shop.rollout("halted", json!({})));
        assert_eq!(shop.fetch('a'), ["halted.1.advance"]);
        shop.post("/rollouts/halted/halt", json!({}));
        shop.answer('a', "halted.1.advance", "done");
        shop.play(&[("a", "halted.1.retreat", "done")]);
        assert_eq!(shop.outcome("halted"), "restored: restored pending pending");

        shop.post("/rollouts", shop.rollout("silent", json!({"fetch": 1})));
        assert_eq!(shop.outcome("silent"), "restored: restored pending pending");
        assert_eq!(shop.get("/rollouts/silent")["alarms"][0]["state"], "expired");
    });
}

#[test]
fn a_stop_cancels_what_waits_and_reaches_agents_until_it_is_lifted() {
    on_both(|server| {
        let shop = Shop::open(&server, "abc");
        let hear = |stopped: bool| server.post(shop.token('c'), WAIT, json!({"stopped": stopped}));
        shop.post("/rollouts", shop.rollout("r", json!({})));
        shop.play(&[("a", "r.1.advance", "done")]);
        shop.order("x", &["a"], json!({}));
        scope(|s| {
            let waiting = s.spawn(|| hear(false));
            shop.await_waiting(1);
            server.post(&server.admin, "/api/v1/stop", json!({"reason": "Fire"}));
            let heard = waiting.join().unwrap();
            assert!(heard["stopped"] == true && text(&heard["reason"]).ends_with(": Fire"), "{heard}");
        });
        assert!(shop.outcome("r").starts_with("not-restored: not-restored"));
        assert_eq!(shop.ended("/orders/x")["counts"], json!({"cancelled": 1}));
        shop.refuses("/orders", json!({"id": "y", "action": {"kind": "check"}, "hosts": ["a"]}), 409, "Fire");
        shop.refuses("/rollouts", shop.rollout("s", json!({})), 409, "Fire");
        shop.post("/stop", json!({"reason": "Flood"}));
        assert_eq!(shop.get("/stop").as_array().unwrap().len(), 2);
        shop.delete("/api/v1/stop");
        assert!(text(&hear(false)["reason"]).ends_with(": Flood"));
        shop.delete(&format!("{SHOP}/stop"));
        assert_eq!((hear(true)["stopped"].clone(), shop.get("/stop")), (json!(false), json!([])));
        let actions: Vec<_> =
            shop.get("/audit").as_array().unwrap().iter().map(|it| text(&it["action"])).collect();
        assert_eq!(
            actions[..5],
            ["stop.lift", "stop.impose", "order.create", "rollout.create", "agent.enrol"]
        );
    });
}
