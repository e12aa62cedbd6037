//! Real Chromium, through chromedriver's WebDriver protocol.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Daemon, wait_until};

const READY: &str = "started successfully on port ";
pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';

pub struct Chromium {
    http: ureq::Agent,
    url: String,
    _driver: Daemon,
    _home: TempDir,
}

impl Chromium {
    pub fn start() -> Chromium {
        let (home, mut command) = (tempfile::tempdir().unwrap(), Command::new("sh"));
        command
            .args(["-c", "exec chromedriver --port=0 >&2"])
            .env("HOME", home.path())
            .env("TMPDIR", home.path());
        command.envs(std::env::var_os("FONTCONFIG_FILE").map(|file| ("FONTCONFIG_FILE", file)));
        let driver = Daemon::start(&command, "TERM", READY);
        let port = driver.log().split_once(READY).unwrap().1.split('.').next().unwrap().to_owned();
        // With the pipe, the browser ends when its driver does.
        let mut flags = Vec::from_iter(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync \
             --disable-component-update --disable-dev-shm-usage --no-proxy-server --remote-debugging-pipe"
                .split_whitespace(),
        );
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let http = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut browser =
            Chromium { http, url: format!("http://127.0.0.1:{port}/session"), _driver: driver, _home: home };
        let wishes = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "WARNING", "performance": "ALL"},
            "timeouts": {"script": 300_000},
        });
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.open("about:blank");
        browser.requests();
        browser
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let mut answer = self.http.post(format!("{}{path}", self.url)).send(body.to_string()).unwrap();
        let text = answer.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap();
        assert!(answer.status().is_success(), "{path} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    pub fn text(&self) -> String {
        self.eval("document.body?.innerText ?? ''").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(text, || self.text().contains(text) && self.eval("document.readyState") == "complete");
    }

    pub fn press(&self, keys: impl ToString) {
        let keys = keys.to_string();
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.call(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// Presses Tab until the control with this name has the focus, which must show at each step.
    #[track_caller]
    pub fn tab_to(&self, name: &str) {
        for _ in 0..60 {
            self.press(TAB);
            let focused = self.eval(
                "(it => [it.ariaLabel ?? (it.labels?.[0] ?? it).innerText, it.tagName, getComputedStyle(it).outlineStyle])\
                 (document.activeElement)",
            );
            assert!(focused[1] == "BODY" || focused[2] == "solid", "the focus does not show on {focused}");
            if focused[0] == name {
                return;
            }
        }
        panic!("the keyboard does not reach {name:?} in:\n{}", self.text());
    }

    /// `scheme` is `light` or `dark`.
    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 720, "deviceScaleFactor": 1, "mobile": width < 600});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let scheme = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", scheme);
    }

    pub fn allow_scripts(&self, allowed: bool) {
        self.devtools("Emulation.setScriptExecutionDisabled", json!({"value": !allowed}));
    }

    pub fn photograph(&self, file: &Path) {
        let size = self.eval("[innerWidth, document.documentElement.scrollHeight]");
        let clip = json!({"x": 0, "y": 0, "width": size[0], "height": size[1], "scale": 1});
        let picture =
            self.devtools("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}));
        std::fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.call("/se/log", json!({"type": kind}));
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["message"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The console since the last call, but for the statuses of error pages.
    pub fn complaints(&self) -> Vec<String> {
        let is_status =
            |line: &str| line.contains("responded with a status of 40") && !line.contains("/assets/");
        self.log("browser").into_iter().filter(|line| !is_status(line)).collect()
    }

    /// Every address that was asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let events =
            self.log("performance").into_iter().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        events.filter_map(|it| Some(it["message"]["params"]["request"]["url"].as_str()?.to_owned())).collect()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.http.delete(&self.url).call();
    }
}
