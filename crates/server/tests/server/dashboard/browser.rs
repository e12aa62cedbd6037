//! The dashboard in one real browser. `APLOMB_SCREENSHOTS` names a folder for a picture of each page.

use std::path::Path;

use aplomb_api::{Report, SubjectKind};
use aplomb_pages::ReportFile;
use serde_json::json;

use super::chromium::{Chromium, ENTER, TAB};
use super::example::{self, Example, MARKUP};
use crate::support::{Server, Storage};

const LOOKS: [(&str, u32, &str); 3] =
    [("phone", 360, "light"), ("dark", 1280, "dark"), ("light", 1280, "light")];

#[test]
fn every_page_works_in_chromium() {
    let (browser, server) = (Chromium::start(), Server::start(Storage::sqlite(), &[]));
    browser.open(&server.url);
    inspect(&browser, "sign-in", "Sign in");
    sign_in(&browser, &server.admin, "Add the first tenant");
    inspect(&browser, "empty", "aplomb-server tenant add");

    let example = example::ordinary_day(&server);
    walk(&browser, &server, &example);
    markup_stays_text(&browser, &server);
    live_parts_leave_the_focus_alone(&browser, &server);
    approve_by_keyboard_without_scripts(&browser, &server, &example);
    let requests = browser.requests();
    assert!(requests.iter().any(|url| url.contains("/assets/live.js")));
    assert_eq!(
        Vec::from_iter(requests.iter().filter(|url| !url.starts_with(&format!("{}/", server.url)))),
        [""; 0]
    );

    the_file_works_from_disk(&browser, &server, "file", &example::storefront(), "worker_connections 8192");
    the_file_works_from_disk(&browser, &server, "", &example::all_markup_report(), MARKUP);
}

/// The open page is sound, and says `text`. One without a `name` is seen only on a phone, and gets no picture.
#[track_caller]
fn inspect(browser: &Chromium, name: &str, text: &str) {
    let (url, said) = (browser.eval("location.href"), browser.text());
    assert!(said.contains(text), "{url} lacks {text:?}:\n{said}");
    let folder = std::env::var_os("APLOMB_SCREENSHOTS").filter(|_| !name.is_empty());
    let looks = if folder.is_some() {
        3
    } else if name.is_empty() {
        1
    } else {
        2
    };
    for (look, width, scheme) in LOOKS.into_iter().take(looks) {
        browser.emulate(width, scheme);
        if let Some(folder) = &folder {
            browser.photograph(&Path::new(folder).join(format!("{name}-{look}.png")));
        }
        let found = browser.eval(&format!("({})", include_str!("inspect.js")));
        assert_eq!(found["faults"], json!([]), "{url}, {look}");
        assert_eq!(found["luminance"].as_f64().unwrap() < 0.5, scheme == "dark", "{url}, {look}");
    }
    assert_eq!(browser.complaints(), [""; 0], "{url}");
}

fn sign_in(browser: &Chromium, token: &str, next_says: &str) {
    browser.tab_to("Token");
    browser.press(format!("{token}{ENTER}"));
    browser.wait_for(next_says);
    assert_eq!(browser.eval("document.cookie"), "");
}

fn walk(browser: &Chromium, server: &Server, example: &Example) {
    for (name, path, says) in [
        ("fleet", "/", "640 agree"),
        ("filtered", "/t/shop?verdict=drift", "web-11"),
        ("host", "/t/shop/hosts/web-3", "multi_accept on;"),
        ("stack", "/t/platform/stacks/network", "nothing differs"),
        ("project", "/t/shop/projects/storefront", "web-20"),
        ("timeline", "/t/shop/timeline", "Applied 4 changes"),
        ("rollouts", "/t/shop/rollouts", "soaking"),
        ("order", &example.order, "3 findings."),
        ("approvals", "/plans", "developer@example.org"),
        ("plan", &example.plan, "1.22.1 -> 1.26.3"),
        ("holds", "/holds", "payments-retry.timer"),
        ("audit", "/audit", "tenant.add"),
        ("missing", "/t/shop/hosts/gone", "Not found"),
    ] {
        browser.open(&format!("{}{path}", server.url));
        inspect(browser, name, says);
    }
}

fn markup_stays_text(browser: &Chromium, server: &Server) {
    let Example { plan, order } = example::all_markup(server);
    browser.open(&format!("{}/t/lab", server.url));
    let linked = browser.eval("[...document.querySelectorAll('.map a, .sections a')].map(link => link.href)");
    let mut urls: Vec<String> = serde_json::from_value(linked).unwrap();
    assert_eq!(urls.len(), 10, "six sections, a project, two hosts and a stack");
    let search = format!("/t/lab?q={}", aplomb_client::escape(MARKUP));
    urls.extend([plan, order, search].map(|path| format!("{}{path}", server.url)));
    for url in urls {
        browser.open(&url);
        // The stop's banner has the text on every page, so it must be in the page proper too.
        assert!(
            browser.eval("document.querySelector('main').innerText").as_str().unwrap().contains("onerror"),
            "{url}"
        );
        inspect(browser, "", MARKUP);
    }
}

fn live_parts_leave_the_focus_alone(browser: &Chromium, server: &Server) {
    browser.open(&format!("{}/t/platform", server.url));
    browser.tab_to("Host, stack or project");
    browser.press("dn");
    let late = example::report("late", 0, vec![example::subject(SubjectKind::Host, "latecomer", json!([]))]);
    example::send(server, "platform", late);
    browser.wait_for("latecomer");
    assert_eq!(browser.eval("document.activeElement.value"), "dn");

    server.storage.execute("DELETE FROM credentials WHERE kind = 'browser'");
    browser.wait_for("out of date: the session has ended");
}

fn approve_by_keyboard_without_scripts(browser: &Chromium, server: &Server, example: &Example) {
    let approver = server.token("shop", "approver");
    browser.allow_scripts(false);
    browser.open(&format!("{}/plans", server.url));
    sign_in(browser, &approver, "17 steps on 8 hosts");
    assert!(!browser.text().contains("Pause updates"));
    browser.tab_to("Skip to the content");
    browser.press(format!("{ENTER}{TAB}"));
    assert_eq!(browser.eval("document.activeElement.innerText"), "17 steps on 8 hosts");
    browser.press(ENTER);
    browser.wait_for("Your decision");
    browser.tab_to("Approve this plan");
    browser.press(ENTER);
    browser.wait_for("for the server only");
    let plan = server.get(&approver, &example.plan.replace("/t/", "/api/v1/tenants/"));
    assert_eq!(plan["approvals"][0]["by"], "token:approver");
    browser.tab_to("Sign out");
    browser.press(ENTER);
    browser.wait_for("admin-token");
    browser.allow_scripts(true);
}

fn the_file_works_from_disk(browser: &Chromium, server: &Server, name: &str, report: &Report, says: &str) {
    let (headline, extent) = ("3 edited, 1 conflict", "Compared 138 operations on 20 hosts.");
    let path = server.storage.scratch().join(format!("drift-{name}.html"));
    std::fs::write(&path, ReportFile { report, headline, extent, guards: Vec::new() }.page()).unwrap();
    let url = format!("file://{}", path.display());
    browser.open(&url);
    inspect(browser, name, says);
    assert_eq!(browser.requests(), [url]);
}
