//! The lookups that write files or reach a server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use libtest_mimic::Trial;

use super::{apply, site};
use crate::support::Run;

pub fn tests() -> Vec<Trial> {
    tests![runs_at_once_agree_on_a_password, a_password_gains_a_salt_and_keeps_it, a_url_is_fetched]
}

fn runs_at_once_agree_on_a_password() {
    let project =
        site("- copy: {dest: \"seen{{ run }}\", content: \"{{ lookup('password', 'keys/db') }}\\n\"}\n");
    thread::scope(|scope| {
        for run in 0..4 {
            let project = &project;
            let own = format!("run={run} aplomb_state_dir={}/state{run}", project.scratch().display());
            scope.spawn(move || apply(project, &["-e", &own]).success());
        }
    });
    let read = |name: &str| fs::read_to_string(project.path(name)).unwrap();
    assert_eq!(read("keys/db").len(), 21);
    assert!((0..4).all(|run| read(&format!("seen{run}")) == read("keys/db")));
    let mode = |name: &str| project.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("keys"), mode("keys/db")], [0o700, 0o600]);
}

fn a_password_gains_a_salt_and_keeps_it() {
    let project =
        site("- copy: {dest: hash, content: \"{{ lookup('password', 'db encrypt=md5_crypt') }}\"}\n");
    project.write("db", "chosen by hand\r\n");
    apply(&project, &[]).success();
    let read = |name: &str| fs::read_to_string(project.path(name)).unwrap();
    assert_eq!(read("db"), format!("chosen by hand salt={}\n", &read("hash")[3..11]));
    assert_eq!(apply(&project, &[]).success().recap()["web1"]["changed"], 0);
}

/// Answers on the loopback address, mostly with the head of the request.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let status = match head.split(' ').nth(1) {
                Some("/gone") => "404 Not Found",
                Some("/moved") => "302 Found\r\nLocation: /here",
                Some("/closed") if !head.contains("Basic bWU6cHc=") => {
                    "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\""
                }
                _ => "200 OK",
            };
            let length = head.len();
            write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{head}"
            )
            .unwrap();
        }
    });
    address
}

fn a_url_is_fetched() {
    let checks = [
        "q('url', at ~ '/a')[0] == 'GET /a HTTP/1.1'",
        "q('url', at ~ '/a', split_lines=false) | length == 1",
        "'x-a: b' in lookup('url', at, headers={'X-A': 'b'}) | lower",
        "q('url', at ~ '/moved')[0] == 'GET /here HTTP/1.1'",
        "q('url', at ~ '/moved', follow_redirects='none', errors='ignore') == []",
        "q('url', at ~ '/gone', errors='ignore') == []",
        "q('url', at ~ '/closed', errors='ignore') == []",
        "q('url', at ~ '/closed', username='me', password='pw') != []",
        "'Basic' not in lookup('url', at, username='me', password='pw')",
        "'Basic' in lookup('url', at, username='me', password='pw', force_basic_auth=true)",
        "'http://localhost:1/' in q('url', 'http://localhost:1/')[0]",
    ];
    let project = site(&checks.map(|check| format!("- assert: {{that: \"{check}\"}}\n")).concat());
    let address = serve();
    let mut command = project.aplomb_command();
    command.envs([("http_proxy", address.as_str()), ("no_proxy", "127.0.0.1")]);
    Run::of(command.args(["apply", "-e", &format!("at={address}")])).success();
}
