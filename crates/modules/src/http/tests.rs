//! The client against servers on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::JoinHandle;

use super::{Login, Request};

/// Gives each answer to one connection. The thread returns the heads of the requests, in small letters.
pub fn serve(answers: &[&str]) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answers: Vec<String> = answers.iter().map(|answer| format!("HTTP/1.0 {answer}")).collect();
    let exchange = move |answer: String| {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
        stream.write_all(answer.as_bytes()).unwrap();
        head
    };
    (url, std::thread::spawn(move || answers.into_iter().map(exchange).collect()))
}

#[test]
fn credentials_stay_with_their_server() {
    let (other, heard_by_other) = serve(&["401 Who\r\nWWW-Authenticate: Basic realm=\"x\"\r\n\r\n"]);
    let away = format!("302 Found\r\nLocation: {other}/\r\n\r\n");
    let (own, heard) = serve(&["302 Found\r\nLocation: /next\r\nSet-Cookie: id=sesame\r\n\r\n", &away]);
    let login = Some(Login { user: "ops".into(), password: "sesame".into() });
    let mut request = Request { login, offers_login: true, ..Request::get(&own) };
    request.set_header("PRIVATE-TOKEN", "sesame");
    request.set_header("Accept", "text/plain");
    assert_eq!(request.send().status, Some(401));

    let (second, third) = (heard.join().unwrap().remove(1), heard_by_other.join().unwrap().remove(0));
    for header in ["authorization: basic", "private-token: sesame", "cookie: id=sesame"] {
        assert!(second.contains(header) && !third.contains(header), "{header} in {second} and {third}");
    }
    assert!(third.contains("accept: text/plain"), "{third}");
}

#[test]
fn bad_answers_are_failures() {
    for (answers, cause) in [
        (&["302 Found\r\nLocation: file:///dev/null\r\n\r\n"][..], "scheme `file` is not supported"),
        (&["302 Found\r\nLocation: /\r\n\r\n"; 11], "more than 10 redirects"),
        (&["200 OK\r\nContent-Length: 9\r\n\r\nshort"], "disconnected"),
    ] {
        let response = Request::get(&serve(answers).0).send();
        assert!(response.status == Some(-1) && response.message.contains(cause), "{response:?}");
    }
}

#[test]
fn a_suggested_name_stays_in_its_folder() {
    for (suggested, name) in
        [("\"../../a; b\"", "a; b"), ("..", "last"), ("/etc/", "last"), ("c; size=1", "c")]
    {
        let answer = format!("200 OK\r\nContent-Disposition: attachment; filename={suggested}\r\n\r\n");
        assert_eq!(Request::get(&format!("{}/x/last?q", serve(&[&answer]).0)).send().file_name(), name);
    }
}
