//! A scope for tests, and the tables that were recorded from ansible-core.

mod errors;
mod fuzz;
mod laziness;
mod limits;
mod marks;
mod plugins;

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use crate::{Dict, Error, ErrorKind, Origin, Result, Scope, Syntax, Templar, Text, Value, View, yaml};

/// Besides its variables it has `hostvars` with the host `web`, and `later`, which is not known yet.
#[derive(Default)]
struct Fixture {
    variables: Dict,
    noted: RefCell<Vec<String>>,
    /// Each lookup that ran, and each warning.
    log: RefCell<Vec<String>>,
}

impl Fixture {
    fn new(variables: &str) -> Fixture {
        let document = yaml::load(variables, Some(&Arc::from(Path::new("vars.yml"))), true).unwrap();
        Fixture { variables: document.value.as_dict().cloned().unwrap_or_default(), ..Fixture::default() }
    }

    fn render(&self, source: &str) -> Result<Value> {
        Templar::new(self).resolve(&Text::trusted(source, None).into())
    }

    fn render_file(&self, source: &str) -> Result<Text> {
        Templar::new(self).render_file(&file("main.j2", source), &Syntax::default())
    }
}

fn file(name: &str, source: &str) -> Text {
    Text::trusted(source, Some(Origin { file: Path::new(name).into(), line: 1, column: 1 }))
}

impl Scope for Fixture {
    fn variable(&self, name: &str) -> Result<Option<Value>> {
        match name {
            "hostvars" => Ok(Some(Value::View(View { kind: "hostvars", name: None }))),
            "later" => Err(Error::new(ErrorKind::Unknown, "not known yet")),
            _ => Ok(self.variables.get(name).cloned()),
        }
    }

    fn names(&self) -> Vec<Text> {
        self.variables.keys().filter_map(Value::as_text).cloned().collect()
    }

    fn view_item(&self, view: &View, key: &str) -> Result<Option<Value>> {
        match view.name {
            None => Ok((key == "web").then(|| Value::View(View { kind: "host", name: Some(key.into()) }))),
            Some(_) => Templar::new(self).variable(key),
        }
    }

    fn view_keys(&self, view: &View) -> Result<Vec<Text>> {
        Ok(if view.name.is_some() { self.names() } else { vec!["web".into()] })
    }

    fn lookup(&self, name: &str, terms: &[Value], options: &Dict) -> Result<Vec<Value>> {
        self.log.borrow_mut().push(format!("{name} {}", Value::from(terms.to_vec())));
        let variable = |term: &Value| {
            let found = self.variable(&term.to_text()?)?.or_else(|| options.get("default").cloned());
            Ok(found.unwrap_or_else(|| Value::undefined(format!("No variable named '{term}' was found."))))
        };
        match name {
            "items" => Ok(terms
                .iter()
                .flat_map(|term| term.as_list().unwrap_or(std::slice::from_ref(term)))
                .cloned()
                .collect()),
            "first_found" => {
                Ok(terms[0].children().find(|term| !term.is_undefined()).into_iter().cloned().collect())
            }
            "vars" => terms.iter().map(variable).collect(),
            "echo" => Ok(vec![format!("<{}>", terms[0]).into()]),
            "file" => Err(Error::invalid(format!("there is no file {}", terms[0]))),
            _ => Err(Error::invalid(format!("there is no lookup {name}")).fatal()),
        }
    }

    fn warn(&self, problem: &Error) {
        self.log.borrow_mut().push(format!("warning: {problem}"));
    }

    fn template(&self, name: &str) -> Result<Option<Text>> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases/templates").join(name);
        Ok(std::fs::read_to_string(path).ok().map(|source| file(name, &source)))
    }

    fn unseal(&self, sealed: &Text) -> Result<Text> {
        self.log.borrow_mut().push("unseal".to_owned());
        Ok(Text::from(sealed.as_str()).into_secret())
    }

    fn note_secret(&self, text: &str) {
        self.noted.borrow_mut().push(text.to_owned());
    }
}

/// The limits are set for a main thread's 8 MiB. Half of that is left for whatever calls the evaluator.
fn on_half_the_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(4 << 20).spawn(test).unwrap().join().unwrap();
}

/// `cases/record.py` explains the rows. A third column is our result where it differs on purpose.
fn check(table: &'static str, evaluate: fn(&Fixture, &str) -> Result<Value>) {
    on_half_the_stack(move || {
        let fixture = Fixture::new(include_str!("../../../cases/variables.json"));
        let mut wrong = Vec::new();
        for row in table.lines().filter(|row| !row.is_empty()) {
            let (source, results) = row.split_once('\t').unwrap();
            let expected = results.rsplit('\t').next().unwrap();
            let signs = [("⏎", "\n"), ("␍", "\r"), ("⇥", "\t"), ("␣", " ")];
            let result = evaluate(
                &fixture,
                &signs.iter().fold(source.to_owned(), |text, (sign, meaning)| text.replace(sign, meaning)),
            );
            let actual = match &result {
                Ok(Value::Omit) => "'omitted'".to_owned(),
                Ok(value) => value.repr(),
                Err(error) if error.kind() == ErrorKind::Undefined => "!undefined".to_owned(),
                Err(_) => "!error".to_owned(),
            };
            if actual != expected {
                let message = result.err().map(|error| error.to_string()).unwrap_or_default();
                wrong.push(format!("{source}\n    expected {expected}\n    got      {actual} {message}"));
            }
        }
        assert!(wrong.is_empty(), "{} rows differ:\n{}", wrong.len(), wrong.join("\n"));
    });
}

#[test]
fn inline_templates_match_ansible() {
    check(include_str!("../../../cases/inline.tsv"), Fixture::render);
}

#[test]
fn conditions_match_ansible() {
    check(include_str!("../../../cases/conditions.tsv"), |fixture, source| {
        Templar::new(fixture).condition(&Text::trusted(source, None).into()).map(Value::Bool)
    });
}

#[test]
fn files_match_ansible() {
    check(include_str!("../../../cases/files.tsv"), |fixture, source| {
        fixture.render_file(source).map(Value::Str)
    });
}
