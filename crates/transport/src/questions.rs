//! Who answers which of ssh's questions.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use tokio::sync::{Mutex, oneshot};

use crate::{Error, Prompter};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    HostKey,
    Passphrase,
    Password,
    /// Such as a one-time code or a new password.
    Other,
}

impl Kind {
    fn of(question: &str) -> Kind {
        let lower = question.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        // ssh puts `(user@host)` before the questions that a server words.
        if lower.starts_with("enter passphrase for ") {
            Kind::Passphrase
        } else if !lower.starts_with('(') && has(&["(yes/no", "type 'yes'"]) {
            Kind::HostKey
        } else if has(&["password:", "password for "]) && !has(&["new password", "one-time", "otp password"])
        {
            Kind::Password
        } else {
            Kind::Other
        }
    }
}

/// The user, shared by all connections.
pub struct Desk {
    prompter: Option<Arc<dyn Prompter>>,
    /// Held during a prompt. It keeps passphrases by question, so that one key is asked for once.
    turn: Arc<Mutex<HashMap<String, String>>>,
}

impl Desk {
    pub fn new(prompter: Option<Arc<dyn Prompter>>) -> Desk {
        Desk { prompter, turn: Arc::default() }
    }

    pub fn is_attended(&self) -> bool {
        self.prompter.is_some()
    }

    async fn ask(&self, question: &str, kind: Kind, repeated: bool) -> io::Result<String> {
        let prompter =
            self.prompter.clone().ok_or_else(|| io::Error::other("there is no terminal to ask on"))?;
        let mut passphrases = self.turn.clone().lock_owned().await;
        if let Some(known) = passphrases.get(question).filter(|_| !repeated) {
            return Ok(known.clone());
        }
        let (question, (sender, answer)) = (question.to_owned(), oneshot::channel());
        // Not one of the runtime's blocking threads, which it would wait for when it ends.
        std::thread::Builder::new().spawn(move || {
            let answer = prompter.ask(&question, kind == Kind::HostKey);
            if let (Kind::Passphrase, Ok(answer)) = (kind, &answer) {
                passphrases.insert(question, answer.clone());
            }
            sender.send(answer)
        })?;
        answer.await.map_err(io::Error::other)?
    }
}

/// The questions of one connection.
pub struct Interview<'a> {
    desk: &'a Desk,
    password: Option<&'a str>,
    password_given: bool,
    previous: Option<String>,
}

impl<'a> Interview<'a> {
    pub fn new(desk: &'a Desk, password: Option<&'a str>) -> Interview<'a> {
        Interview { desk, password, password_given: false, previous: None }
    }

    /// Whether a secret may have been tried, so that trying again could lock the account.
    pub fn took_place(&self) -> bool {
        self.password_given || self.desk.is_attended() && self.previous.is_some()
    }

    /// `None` refuses, and lets ssh go on. Where it would then try an empty password, the answer is an error.
    pub async fn answer(&mut self, question: &str, from_proxy: bool) -> Result<Option<String>, Error> {
        let kind = Kind::of(question);
        let repeated =
            self.previous.replace(question.to_owned()).is_some_and(|previous| previous == question);
        if let Some(password) = self.password.filter(|_| kind == Kind::Password && !from_proxy) {
            let is_first = !std::mem::replace(&mut self.password_given, true);
            return is_first
                .then(|| Some(password.to_owned()))
                .ok_or_else(|| Error::new("Invalid/incorrect password"));
        }
        match self.desk.ask(question, kind, repeated).await {
            Ok(answer) => Ok(Some(answer)),
            Err(_) if matches!(kind, Kind::HostKey | Kind::Passphrase) => Ok(None),
            Err(error) => Err(Error::new(format!("ssh asked {:?}, and {error}", question.trim()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWORD: &str = "ops@h1's password: ";
    const PASSPHRASE: &str = "Enter passphrase for key '/home/ops/password:': ";

    #[test]
    fn kinds_of_question() {
        let cases = [
            (PASSWORD, Kind::Password),
            ("(ops@h1) Password: ", Kind::Password),
            ("(ops@h1) Password for ops@h1:", Kind::Password),
            ("(ops@h1) New password: ", Kind::Other),
            ("(ops@h1) One-time password (OATH) for `ops': ", Kind::Other),
            ("(ops@h1) Enter passphrase for key (yes/no): ", Kind::Other),
            (PASSPHRASE, Kind::Passphrase),
            ("The authenticity of host 'password:' …\nAre you sure (yes/no/[fingerprint])? ", Kind::HostKey),
            ("Please type 'yes', 'no' or the fingerprint: ", Kind::HostKey),
        ];
        for (question, kind) in cases {
            assert_eq!(Kind::of(question), kind, "{question}");
        }
    }

    #[tokio::test]
    async fn a_given_password_goes_once_to_the_host_itself() {
        let desk = Desk::new(None);
        let mut interview = Interview::new(&desk, Some("secret"));
        assert_eq!(interview.answer(PASSPHRASE, false).await, Ok(None));
        assert!(interview.answer(PASSWORD, true).await.unwrap_err().message.contains("no terminal"));
        assert!(!interview.took_place());
        assert_eq!(interview.answer(PASSWORD, false).await, Ok(Some("secret".into())));
        assert_eq!(interview.answer(PASSWORD, false).await, Err(Error::new("Invalid/incorrect password")));
    }

    struct Counter(std::sync::atomic::AtomicU32);

    impl Prompter for Counter {
        fn ask(&self, _: &str, _: bool) -> io::Result<String> {
            Ok(self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string())
        }
    }

    #[tokio::test]
    async fn a_passphrase_is_asked_for_again_only_if_it_was_wrong() {
        let desk = Desk::new(Some(Arc::new(Counter(1.into()))));
        let mut connections = [Interview::new(&desk, None), Interview::new(&desk, None)];
        let steps = [
            (0, PASSPHRASE, "1"),
            (0, PASSPHRASE, "2"),
            (1, PASSPHRASE, "2"),
            (0, PASSWORD, "3"),
            (1, PASSWORD, "4"),
        ];
        for (connection, question, answer) in steps {
            assert_eq!(connections[connection].answer(question, false).await, Ok(Some(answer.into())));
        }
    }
}
