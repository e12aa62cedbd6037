use std::collections::BTreeMap;

use aplomb_client::escape;

use super::{Answer, Server};

/// As much of a browser as keeps cookies and sends forms.
#[derive(Clone, Default)]
pub struct Visitor {
    pub cookies: BTreeMap<String, String>,
}

impl Visitor {
    #[track_caller]
    pub fn signed_in(server: &Server, token: &str) -> Visitor {
        let mut visitor = Visitor::default();
        let answer = visitor.submit(server, "/login", &[("token", token)]);
        assert_eq!(answer.status, 303, "{}", answer.text);
        visitor
    }

    pub fn get(&mut self, server: &Server, path: &str) -> Answer {
        self.keep(server.send("GET", path, &[("cookie", &self.line())], ""))
    }

    pub fn submit(&mut self, server: &Server, path: &str, fields: &[(&str, &str)]) -> Answer {
        let fields = Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={}", escape(value))));
        let (cookies, form) = (self.line(), "application/x-www-form-urlencoded");
        let headers = [("cookie", &*cookies), ("origin", &server.url), ("content-type", form)];
        self.keep(server.send("POST", path, &headers, &fields.join("&")))
    }

    pub fn line(&self) -> String {
        Vec::from_iter(self.cookies.iter().map(|(name, value)| format!("{name}={value}"))).join("; ")
    }

    fn keep(&mut self, answer: Answer) -> Answer {
        for line in answer.headers.get_all("set-cookie") {
            match line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.to_owned(), value.to_owned()),
            };
        }
        answer
    }
}
