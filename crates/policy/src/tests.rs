use std::collections::HashSet;

use aplomb_api::Ruling::{Allowed, Denied, NeedsApproval};
use aplomb_api::{Changes, Decision, Exception, Permission, PolicyFile, Share};
use serde_json::{Value, json};

use crate::{Bench, Caller, Rules, Submission};

/// A Tuesday, 11:00 in Berlin.
const IN_WINDOW: &str = "2027-01-05T10:00Z";
const ALL: &str = "permit (principal, action, resource);";
const NO_DESTROY: &str = include_str!("../../../examples/policies/baseline/no-destroy.cedar");
const MODULES: &str = include_str!("../../../examples/policies/baseline/modules.cedar");
const PATHS: &str = include_str!("../../../examples/policies/baseline/paths.cedar");
const WINDOW: &str = include_str!("../../../examples/policies/baseline/window.cedar");
const OWN_HOSTS: &str = include_str!("../../../examples/policies/baseline/own-hosts.cedar");
const NAMING: &str = include_str!("../../../examples/policies/payments/naming.cedar");
const ACCESS: &str = include_str!("../../../examples/policies/payments/access.cedar");

fn compile(texts: &[&str]) -> Result<Rules, String> {
    let file = |(at, text): (usize, &&str)| PolicyFile { name: format!("f{at}"), text: (*text).to_owned() };
    Rules::compile(&texts.iter().enumerate().map(file).collect::<Vec<_>>())
}

/// Each line is `HOST MODULE EFFECT RESOURCE`, or `HOST MODULE` and `KEY=VALUE`s, with `?` for an unknown value.
/// Hosts named `web…` are in production.
fn plan(lines: &[&str]) -> Changes {
    let (mut changes, mut deeds, mut groups) = (Vec::new(), Vec::new(), json!({}));
    let known = |word: &str| if word == "?" { Value::Null } else { json!(word) };
    for line in lines {
        let words: Vec<&str> = line.split(' ').collect();
        let (host, module) = (words[0], words[1]);
        groups[host] = json!([if host.starts_with("web") { "production" } else { "staging" }]);
        let mut deed = json!({
            "host": host, "machine": known(host), "module": known(module), "bridged": false,
            "task": "Do it", "source": "site.yml:4"
        });
        match words[2..] {
            [effect, resource] if !effect.contains('=') => {
                deed["resource"] = json!(resource);
                let properties = json!([{"name": "mode", "to": "0777"}]);
                changes.push(
                    json!({"host": host, "resource": resource, "effect": effect, "properties": properties}),
                );
            }
            ref pairs => {
                let pairs = pairs.iter().filter_map(|pair| pair.split_once('='));
                deed["arguments"] = pairs.map(|(key, value)| (key, known(value))).collect();
            }
        }
        deeds.push(deed);
    }
    let plan = json!({
        "format": 1, "project": "shop", "changes": changes, "unpredictable": [], "actions": [], "handlers": [],
        "held": [], "particulars": {"groups": groups, "deeds": deeds}
    });
    Changes::of_plan(&plan).unwrap()
}

struct Case {
    baseline: Rules,
    own: Rules,
    exceptions: Vec<Exception>,
    shares: Vec<Share>,
    tenant: &'static str,
    at: &'static str,
    approvals: u32,
}

impl Case {
    fn of(baseline: &[&str], own: &[&str]) -> Case {
        let (baseline, own) = (compile(baseline).unwrap(), compile(own).unwrap());
        Case {
            baseline,
            own,
            exceptions: vec![],
            shares: vec![],
            tenant: "payments",
            at: IN_WINDOW,
            approvals: 0,
        }
    }

    fn bench(&self) -> Bench<'_> {
        let Case { baseline, own, exceptions, tenant, at, .. } = self;
        Bench { baseline, own, exceptions, tenant, at: at.parse().unwrap() }
    }

    fn judge_plan(&self, plan: &Changes) -> Decision {
        let (approvals, shares, foreign) =
            (self.approvals, &self.shares, &HashSet::from(["theirs".to_owned()]));
        self.bench().plan(&Submission { plan, author: "token:ci", approvals, shares, foreign }).unwrap()
    }

    fn judge(&self, lines: &[&str]) -> Decision {
        self.judge_plan(&plan(lines))
    }

    #[track_caller]
    fn tells_apart(&self, allowed: &[&str], denied: &[&str]) {
        assert_eq!(self.judge(allowed).denials, []);
        for line in denied {
            assert_eq!(self.judge(&[line]).ruling, Denied, "{line}");
        }
    }
}

fn said(decision: &Decision) -> Vec<String> {
    decision.denials.iter().map(ToString::to_string).collect()
}

#[test]
fn each_example_passes_some_plans_and_denies_others() {
    Case::of(&[NO_DESTROY], &[]).tells_apart(
        &["web1 copy update file:/a", "test1 file destroy file:/a", "web1 service name=ssh state=restarted"],
        &["web1 file destroy file:/a", "web1 apt name=x state=absent", "web1 file path=/a state=?", "web1 ?"],
    );
    Case::of(&[MODULES], &[]).tells_apart(
        &["web1 copy update file:/a", "web1 service name=ssh state=restarted"],
        &["web1 shell", "web1 community.general.ufw", "web1 git update checkout:/a", "web1 ?"],
    );
    Case::of(&[PATHS], &[]).tells_apart(
        &[
            "h copy create file:/srv//payments/./a",
            "h lineinfile update line:/srv/payments/a#/../../x",
            "h shell",
        ],
        &[
            "h copy create file:/srv/payments/../search/a",
            "h copy create file:/srv/payments2",
            "h lineinfile update line:/etc/hosts#x",
            "h git create checkout:/opt/a",
            "h community.general.ini_file path=/etc/a",
            "h copy dest=?",
            "h copy dest=~/a",
        ],
    );
    Case::of(&[], &[NAMING]).tells_apart(
        &["h user create user:pay-api", "h user update user:root"],
        &["h user create user:api", "h group create group:api", "h user name=api"],
    );
    Case::of(&[OWN_HOSTS], &[]).tells_apart(&["ours shell"], &["theirs shell", "? shell"]);
    Case::of(&[], &[OWN_HOSTS]).tells_apart(&["theirs shell"], &[]);
}

#[test]
fn a_window_is_in_its_zone_and_approvals_are_counted() {
    for (at, approvals, ruling, needed) in [
        (IN_WINDOW, 0, Allowed, 0),
        ("2027-01-05T08:00Z", 0, Allowed, 0),
        ("2027-01-05T16:00Z", 0, NeedsApproval, 2),
        ("2027-07-06T15:00Z", 1, NeedsApproval, 2),
        ("2027-01-08T10:00Z", 2, Allowed, 0),
    ] {
        let decision = Case { at, approvals, ..Case::of(&[WINDOW], &[]) }.judge(&["web1 shell"]);
        assert_eq!((decision.ruling, decision.approvals_needed), (ruling, needed), "{at}");
    }
    let three = "@id(\"three\") forbid (principal, action in Action::\"change\", resource) \
                 unless { context.approvals >= 3 };";
    let late = Case { at: "2027-01-09T10:00Z", ..Case::of(&[WINDOW, NO_DESTROY], &[three]) };
    assert_eq!(late.judge(&["web1 shell"]).approvals_needed, 3);
    assert_eq!(late.judge(&["web1 shell", "web1 file destroy file:/a"]).ruling, Denied);
}

#[test]
fn no_permit_undoes_anything() {
    let only_copy = "permit (principal, action, resource is Change) when { resource.module == \"copy\" };\n\
                     permit (principal, action == Action::\"run\", resource);";
    let (fine, destroy) = (["web1 copy update file:/a", "web1 shell"], ["web1 file destroy file:/a"]);
    Case::of(&[NO_DESTROY], &[ALL]).tells_apart(&fine, &destroy);
    Case::of(&[ALL], &[NO_DESTROY, ALL]).tells_apart(&fine, &destroy);
    Case::of(&[only_copy, ALL], &[ALL]).tells_apart(&fine, &destroy);
}

#[test]
fn denials_are_merged_over_hosts_and_errors_are_named() {
    let decision =
        Case::of(&[NO_DESTROY], &[]).judge(&["web2 file destroy file:/a", "web1 file destroy file:/a"]);
    let line = "destroy file:/a with file on web1, web2 (Do it, site.yml:4): \
                baseline policy `no-destroy-in-production`: Nothing in production is destroyed or replaced.";
    assert_eq!(said(&decision), [line]);
    let overflow =
        "@id(\"sum\") forbid (principal, action, resource) when { 9223372036854775807 + context.hour < 0 };";
    let said = said(&Case::of(&[], &[overflow]).judge(&["h shell"]));
    assert!(said[0].contains("`sum` cannot be evaluated, since integer overflow"), "{said:?}");
    let open = "@id(\"open\") forbid (principal, action, resource is Change) when { resource.values.contains(\"mode=0777\") };";
    Case::of(&[open], &[]).tells_apart(&["h shell"], &["h file update file:/a", "h file path=/a"]);
}

#[test]
fn older_plans_are_denied_for_what_they_do_not_tell() {
    for sample in [
        include_str!("../../fleet/fixtures/plan-format-1.json"),
        include_str!("../../stacks/fixtures/plan-format-1.json"),
    ] {
        let plan = Changes::of_plan(&serde_json::from_str(sample).unwrap()).unwrap();
        assert_eq!(Case::of(&[ALL], &[]).judge_plan(&plan).ruling, Allowed);
        let said = said(&Case::of(&[NO_DESTROY], &[]).judge_plan(&plan));
        assert!(said[0].contains("the plan does not tell `groups`"), "{said:?}");
    }
}

#[test]
fn an_exception_holds_only_where_and_while_it_says() {
    let granted = json!({
        "policy": "no-destroy-in-production", "baseline": true, "tenant": "payments", "project": "shop",
        "host": "web*", "resource": "/srv/cache", "reason": "It moves.", "expires": "2027-01-05T10:00:01Z"
    });
    for (key, value, ruling) in [
        ("id", json!("x"), Allowed),
        ("expires", json!(IN_WINDOW), Denied),
        ("baseline", json!(false), Denied),
        ("tenant", json!("search"), Denied),
        ("project", json!("other"), Denied),
        ("host", json!("web2"), Denied),
        ("resource", json!("/srv/cac"), Denied),
        ("policy", json!("other"), Denied),
    ] {
        let mut exception = granted.clone();
        exception[key] = value;
        let exceptions = vec![serde_json::from_value(exception).unwrap()];
        let decision = Case { exceptions, ..Case::of(&[NO_DESTROY], &[]) }
            .judge(&["web1 file destroy file:/srv/cache/a"]);
        assert_eq!(
            (decision.ruling, decision.exceptions.len()),
            (ruling, usize::from(ruling == Allowed)),
            "{key}"
        );
    }
}

#[test]
fn a_share_binds_both_tenants() {
    let share = json!({
        "owner": "platform", "tenant": "payments", "hosts": ["web*", "theirs"],
        "resources": ["/etc/ssh", "unit:ssh.service", "task:command"]
    });
    let case = |tenant| Case {
        tenant,
        shares: vec![serde_json::from_value(share.clone()).unwrap()],
        ..Case::of(&[], &[])
    };
    let inside = [
        "web1 copy create file:/etc/ssh/a",
        "web1 lineinfile update line:/etc/ssh/b#x",
        "web1 service name=ssh",
    ];
    let outside = [
        "web1 copy update file:/etc/sshd",
        "web1 file update file:/etc",
        "web1 service name=a",
        "web1 shell",
    ];
    let neither = ["web1 file destroy file:/etc", "web1 file destroy file:/", "web1 copy dest=?", "web1 ?"];
    case("platform").tells_apart(&inside, &[outside, neither].concat());
    case("payments").tells_apart(&outside, &[&inside[..], &neither, &["? copy dest=/etc/ssh/a"]].concat());
    case("payments").tells_apart(&["db1 file destroy file:/etc/ssh", "web1 command"], &[]);
    Case { baseline: compile(&[OWN_HOSTS]).unwrap(), ..case("platform") }
        .tells_apart(&["theirs command", "own shell"], &[]);
}

#[test]
fn access_and_orders_are_judged_apart_from_plans() {
    let case = Case::of(&[NO_DESTROY, "permit (principal, action == Action::\"run\", resource);"], &[ACCESS]);
    let caller =
        |group: &str| Caller { name: "a@example.org".into(), roles: vec![], groups: vec![group.into()] };
    for (group, permission, ruling) in [
        ("seniors", Permission::Approve, Allowed),
        ("x", Permission::Approve, Denied),
        ("x", Permission::View, Allowed),
    ] {
        assert_eq!(case.bench().access(&caller(group), permission, None).unwrap().ruling, ruling);
    }
    let order =
        |playbook| case.bench().order(&caller("x"), "run", playbook, &["web1".into(), "db1".into()]).unwrap();
    assert_eq!((order("").ruling, &*order("a.yml").denials[0].hosts), (Allowed, &["db1".to_owned()][..]));
}

fn forbid(condition: &str) -> String {
    format!(
        "// A remark; with (\n@id(\"a\")\nforbid (principal, action, resource is Change)\nwhen {{ {condition} }};"
    )
}

#[test]
fn faulty_text_is_refused_with_its_line() {
    for (text, message) in [
        (forbid("resource.modul == \"\""), "f0:4: for policy `a`, attribute `modul`"),
        (format!("{ALL}\r\n{}", forbid("1 ==")), "f0:5: unexpected token `}`"),
        (forbid("resource has modul"), "impossible"),
        (forbid("true").replace("action,", "action == Action::\"destory\","), "unrecognized action"),
        (forbid("true").replace("@id(\"a\")", ""), "f0:3: a `forbid` needs an @id"),
        (forbid("true").replace("\nforbid", "@zone(\"Mars\") forbid"), "no time zone `Mars`"),
        (forbid("true").replace("\nforbid", "@zoen(\"UTC\") forbid"), "@zoen means nothing"),
        (forbid("true").repeat(2), "another policy has the id `a`"),
        (forbid("true").replace("principal,", "principal == ?principal,"), "template"),
        ("// Nothing.".to_owned(), "it holds no policy"),
        (forbid(&"(".repeat(20_000)), "f0:4: a policy has at most 12 levels"),
        (forbid(&"true && ".repeat(5000)), "at most 300 operators"),
        (forbid(&"if true then true else ".repeat(2000)), "at most 300 operators"),
        (forbid("context has a.b"), "`has` takes one name"),
        (forbid(&"resource is Change && ".repeat(5)), "uses of `is`"),
        (" ".repeat(70_000), "at most 64 KiB"),
    ] {
        let error = compile(&[&text]).err().unwrap_or_default();
        assert!(error.contains(message), "{message}: {error}");
    }
}

#[test]
fn the_deepest_text_that_is_accepted_is_judged() {
    for condition in [
        "context.hour".to_owned() + &" + 1".repeat(290) + " < 0",
        "if resource.bridged then true else ".repeat(140) + "false",
    ] {
        let text = format!("\u{feff}{}", forbid(&format!("{}{condition}{}", "(".repeat(4), ")".repeat(4))));
        Case::of(&[&text], &[]).tells_apart(&["h shell"], &[]);
        let over_access =
            text.replace("is Change", "is Tenant").replace("resource.bridged", "0 > context.hour");
        let caller = Caller { name: "token:a".into(), roles: vec![], groups: vec![] };
        assert_eq!(
            Case::of(&[&over_access], &[]).bench().access(&caller, Permission::View, None).unwrap().denials,
            []
        );
    }
}
