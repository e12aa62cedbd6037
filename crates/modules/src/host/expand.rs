//! Variables and home folders in paths and arguments.

use std::path::PathBuf;

use aplomb_pytext::path::expand_variables;
use rustix::process::getuid;

use super::accounts::User;
use crate::Host;

impl Host<'_> {
    /// Expands `$VARIABLE`, `~` and `~user`. What is not known stays as written.
    pub fn expand_path(&mut self, path: &str) -> PathBuf {
        self.expand(path).into()
    }

    pub fn expand(&mut self, text: &str) -> String {
        let text = expand_variables(text, |name| self.variable(name));
        let Some(after_tilde) = text.strip_prefix('~') else { return text };
        let (user, rest) = after_tilde.split_at(after_tilde.find('/').unwrap_or(after_tilde.len()));
        match self.home_of(user) {
            Some(home) if rest.is_empty() && home.trim_end_matches('/').is_empty() => "/".to_owned(),
            Some(home) => format!("{}{rest}", home.trim_end_matches('/')),
            None => text,
        }
    }

    fn home_of(&mut self, name: &str) -> Option<String> {
        let home = |user: User| user.home.to_string_lossy().into_owned();
        match name {
            "" => self.variable("HOME").or_else(|| self.user_by_id(getuid().as_raw()).map(home)),
            name => self.user(name).map(home),
        }
    }
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::Request;

    use crate::host::testing::with_host;

    #[test]
    fn expands_as_python_does() {
        let cases = [
            ("/home/a/", "~", "/home/a"),
            ("/home/a", "~/x/", "/home/a/x/"),
            ("/", "~", "/"),
            ("/", "~/x", "/x"),
            ("/home/a", "~root/x", "/root/x"),
            ("/home/a", "~no-such-user/x", "~no-such-user/x"),
            ("/home/a", "x/~", "x/~"),
            ("/home/a", "${HOME}b/$NO_SUCH_NAME", "/home/ab/$NO_SUCH_NAME"),
            ("/home/a", "$TILDE/x", "/home/a/x"),
        ];
        for (home, text, expected) in cases {
            let environment = vec![("HOME".into(), home.into()), ("TILDE".into(), "~".into())];
            let (found, _) =
                with_host(&Request { environment, ..Request::default() }, |host| host.expand(text));
            assert_eq!(found, expected, "{text}");
        }
    }
}
