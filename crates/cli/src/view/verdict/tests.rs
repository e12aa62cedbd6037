use aplomb_fleet::git::Commit;
use aplomb_fleet::{Finding, Property};
use aplomb_protocol::DiffSide;
use aplomb_protocol::ledger::Versions;

use super::*;

const NOW: Time = 1_000_000;

fn file(kind: Kind, reason: &'static str, host: &str, path: &str) -> Finding {
    let finding = Finding::new(kind, reason, "Why.").on(host).about(&path.parse().unwrap());
    Finding { task: Some("Copy".into()), source: Some("site.yml:4".into()), ..finding }
}

fn edited(host: &str, path: &str, live: &str) -> Finding {
    let side = |text: &str| Some(DiffSide::Text(text.to_owned()));
    Finding {
        properties: vec![Property { name: "content".into(), applied: None, live: None, wanted: None }],
        versions: Some(Versions { applied: side("old\n"), live: side(live), wanted: side("old\n") }),
        ..file(Kind::Edited, "host-moved", host, path)
    }
}

fn shown(format: Format, findings: &[Finding], flags: &str) -> String {
    let hosts = ["h1", "h2", "h3", "h4"].map(String::from).into();
    let assessment =
        &Assessment { compared: 12, hosts, findings: findings.to_vec(), ..Assessment::default() };
    let (invocation, verbose) = (&Invocation::default(), flags == "-v");
    let report = Report { assessment, project: Some("lab"), invocation, now: NOW, verbose };
    let mut page = Page::default();
    match format {
        Format::Text => text::write(&mut page, &report, false, 100),
        _ => VerdictFlags { format, diff: flags == "--diff" }.write(&mut page, &report),
    }
    page.as_str().to_owned()
}

fn a_morning() -> Vec<Finding> {
    let commit = Commit { id: "0123456789ab".into(), time: NOW - 8 * 86_400, subject: "Add it".into() };
    let mode = Property {
        name: "mode".into(),
        applied: None,
        live: Some("0600".into()),
        wanted: Some("0644".into()),
    };
    let pending = file(Kind::Pending, "repository-moved", "h2", "/b");
    vec![
        edited("h1", "/etc/a b", "new\n"),
        edited("h2", "/etc/a b", "new\n"),
        edited("h3", "/etc/a b", "new\n"),
        Finding { matches: Some(commit), properties: vec![mode], ..pending },
        Finding::new(Kind::Unknown, "unreachable", "Timed out.").on("h4"),
        file(Kind::Held, "differs", "h1", "unit:cron.service"),
    ]
}

#[test]
fn text_has_the_verdict_first_and_merges_hosts() {
    let expected = "\
drift: 3 edited, 1 pending, 1 unknown, 1 held
Compared 12 operations on 3 hosts. Not compared: 1 host.

edited  /etc/a b  on h[1-3]
  Why.
  Copy  site.yml:4
    /etc/a b (last applied -> live)
    @@ -1 +1 @@
    -old
    +new
  keep the edit:      aplomb adopt h1 '/etc/a b'
  leave it for now:   aplomb hold h1,h2,h3 '/etc/a b' --for 4h --reason TEXT
  replace every edit: aplomb apply --overwrite --limit h1,h2,h3

pending  /b  on h2
  Why.
  Copy  site.yml:4
    mode is 0600, and should be 0644
    The live copy matches commit 01234567, made 8 days ago: Add it
  apply it: aplomb apply --limit h2

unknown  h4
  Timed out.
  try it: aplomb run h4 -m ping

held  unit:cron.service  on h1  Why.
";
    assert_eq!(shown(Format::Text, &a_morning(), ""), expected);
    assert_eq!(shown(Format::Text, &[], ""), "agrees: nothing differs\nCompared 12 operations on 4 hosts.\n");
}

#[test]
fn many_findings_of_one_cause_are_folded() {
    let findings: Vec<_> =
        (0..500).map(|n| file(Kind::Pending, "never-applied", "h1", &format!("/f{n}"))).collect();
    for format in [Format::Text, Format::Markdown] {
        let folded = shown(format, &findings, "");
        assert!(folded.lines().count() < 40 && folded.contains("and 488 others; -v shows all"), "{folded}");
        assert_eq!(shown(format, &findings, "-v").matches("/f").count(), 500);
    }
}

#[test]
fn reports_that_travel_have_content_only_if_asked() {
    for format in [Format::Json, Format::Markdown, Format::Html, Format::Junit] {
        let has_content = |flags| shown(format, &[edited("h1", "/a", "hotfix\n")], flags).contains("hotfix");
        assert_eq!(["", "-v", "--diff"].map(has_content), [false, false, true]);
    }
}

#[test]
fn text_from_hosts_stays_text() {
    let findings = [edited("h\"\\<1>", "/a`<b>&\n\x1b\u{ffff}", "````\n</failure>\n")];
    for (format, part) in [
        (Format::Text, "edited  /a`<b>&\\n\\x1b\u{ffff}  on"),
        (Format::Markdown, "### edited: `` /a`<b>&\\n\\x1b\u{ffff} `` on `h\"\\<1>`\n"),
        (Format::Markdown, "+````\n+</failure>\n`````\n"),
        (Format::Junit, "classname=\"h&quot;\\&lt;1&gt;\" name=\"edited /a`&lt;b&gt;&amp;\\n\\x1b\u{fffd}\""),
        (Format::Junit, "+&lt;/failure&gt;\n"),
        (Format::Html, "<code>/a`&lt;b&gt;&amp;\n\\u001b\u{ffff}</code>"),
        (Format::Html, "h&quot;\\&lt;1&gt;</"),
        (Format::Html, "<code>&lt;/failure&gt;</code>"),
        (Format::Prometheus, r#"aplomb_drift_findings{project="lab",host="h\"\\<1>",kind="edited"} 1"#),
    ] {
        let shown = shown(format, &findings, "--diff");
        assert!(shown.contains(part), "{part:?} is not in:\n{shown}");
    }
    let json: serde_json::Value = serde_json::from_str(&shown(Format::Json, &findings, "")).unwrap();
    assert_eq!(json["findings"][0]["resource"], "file:/a`<b>&\n\x1b\u{ffff}");
}

#[test]
fn html_has_a_tile_for_each_host_and_alike_findings_once() {
    let shown = shown(Format::Html, &a_morning(), "--diff");
    assert_eq!(
        ["class=\"mark\"", "<article", "class=\"diff\""].map(|it| shown.matches(it).count()),
        [4, 4, 1]
    );
    assert!(shown.contains("<title>lab: drift") && shown.contains("<b>h1, h2, h3</b>"), "{shown}");
}

#[test]
fn junit_has_a_case_for_each_host_and_finding() {
    for (findings, counts) in [
        (Vec::new(), r#"tests="4" failures="0" errors="0" skipped="0""#),
        (a_morning(), r#"tests="10" failures="7" errors="2" skipped="1""#),
        (
            vec![Finding::new(Kind::Unknown, "nothing-compared", "")],
            r#"tests="6" failures="0" errors="2" skipped="0""#,
        ),
    ] {
        let shown = shown(Format::Junit, &findings, "");
        assert_eq!(shown.lines().nth(1).unwrap(), format!(r#"<testsuites name="aplomb drift" {counts}>"#));
    }
}

#[test]
fn prometheus_has_the_verdict_the_counts_and_the_time() {
    let shown = shown(Format::Prometheus, &a_morning(), "");
    for line in [
        r#"aplomb_drift_verdict{project="lab",verdict="agrees"} 0"#,
        r#"aplomb_drift_verdict{project="lab",verdict="drift"} 1"#,
        r#"aplomb_drift_timestamp_seconds{project="lab"} 1000000"#,
        r#"aplomb_drift_findings{project="lab",host="h4",kind="edited"} 0"#,
        r#"aplomb_drift_findings{project="lab",host="h4",kind="unknown"} 1"#,
    ] {
        assert!(shown.lines().any(|shown| shown == line), "{line} is not in:\n{shown}");
    }
}
