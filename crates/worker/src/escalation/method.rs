//! The command lines of sudo, su and doas, and how each asks for a password.

use aplomb_protocol::Become;
use aplomb_protocol::bootstrap::shell_command;
use aplomb_pytext::shell;

const SUDO_PROMPT: &str = "[sudo via aplomb] password:";
const SUDO_SWITCHES: &str = "AbBEHikKnNPsS";
const NON_INTERACTIVE: Switch = Switch { letter: 'n', long: "--non-interactive", among: SUDO_SWITCHES };
const ASKPASS: Switch = Switch { letter: 'A', long: "--askpass", among: SUDO_SWITCHES };
const OWN_TERMINAL: Switch = Switch { letter: 'P', long: "--pty", among: "flmpP" };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Sudo,
    Su,
    Doas,
}

impl Method {
    pub fn named(name: &str) -> Result<Method, String> {
        match name {
            "sudo" | "ansible.builtin.sudo" | "ansible.legacy.sudo" => Ok(Method::Sudo),
            "su" | "ansible.builtin.su" | "ansible.legacy.su" => Ok(Method::Su),
            "doas" | "community.general.doas" => Ok(Method::Doas),
            _ => Err(format!("The become method '{name}' is not supported. Use sudo, su or doas.")),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Method::Sudo => "sudo",
            Method::Su => "su",
            Method::Doas => "doas",
        }
    }

    /// Starts a shell as the other user.
    pub fn argv(self, run_as: &Become) -> Result<Vec<String>, String> {
        let user = run_as.user.as_str();
        if user.is_empty() || user.starts_with('-') {
            return Err(format!("'{user}' is not a valid become_user."));
        }
        let mut argv =
            words("become_exe", run_as.exe.as_deref().filter(|exe| !exe.trim().is_empty()), self.name())?;
        let default_flags = if self == Method::Sudo { "-H -S -n" } else { "" };
        let flags = words("become_flags", run_as.flags.as_deref(), default_flags)?;
        match (self, &run_as.password) {
            (Method::Sudo, Some(_)) => argv.extend(NON_INTERACTIVE.take_out_of(flags)),
            // su gets a new terminal anyway. One of its own would garble what the worker is sent.
            (Method::Su, _) => argv.extend(OWN_TERMINAL.take_out_of(flags)),
            (Method::Doas, None) => argv.extend(flags.into_iter().chain(["-n".to_owned()])),
            _ => argv.extend(flags),
        }
        // Whatever the flags, a prompt must come where it can be seen. But sudo refuses `-S` beside `-A`.
        if self == Method::Sudo && !argv.iter().any(|flag| ASKPASS.is_in(flag)) {
            argv.push("-S".to_owned());
        }
        let script = shell_command();
        // su wants the terminal as its input, so the shell reads from the socket that is its output.
        let through_login_shell = shell::join(["exec", "/bin/sh", "-c", &format!("{script} <&1")]);
        let rest: &[&str] = match self {
            Method::Sudo => &["-p", SUDO_PROMPT, "-u", user, "/bin/sh", "-c", &script],
            Method::Su => &[user, "-c", &through_login_shell],
            Method::Doas => &["-u", user, "/bin/sh", "-c", &script],
        };
        argv.extend(rest.iter().map(|&word| word.to_owned()));
        if let Some(folder) = &run_as.folder {
            argv.splice(
                ..0,
                ["/bin/sh", "-c", r#"cd -- "$1" && shift && exec "$@""#, "sh", folder].map(String::from),
            );
        }
        Ok(argv)
    }

    /// Whether the program now waits for a password. su and doas word that in the host's language.
    pub fn is_asking(self, said: &str, input_is_hidden: bool) -> bool {
        match self {
            Method::Sudo => said.contains(SUDO_PROMPT),
            Method::Su | Method::Doas => input_is_hidden && said.trim_end_matches(' ').ends_with([':', '：']),
        }
    }
}

pub fn wants_password(said: &str) -> bool {
    let said = said.to_lowercase();
    let signs = [
        "password is required",
        "authentication is required",
        "authentication required",
        "authorization required",
    ];
    signs.iter().any(|sign| said.contains(sign))
}

pub fn rejects_password(said: &str) -> bool {
    let said = said.to_lowercase();
    ["incorrect password", "authentication fail", "authorization fail"].iter().any(|sign| said.contains(sign))
}

fn words(setting: &str, text: Option<&str>, default: &str) -> Result<Vec<String>, String> {
    shell::split_without_comments(text.unwrap_or(default))
        .map_err(|error| format!("Cannot read {setting}: {error}"))
}

/// An option that takes no value.
struct Switch {
    letter: char,
    long: &'static str,
    /// All such letters of its program, which may share one dash.
    among: &'static str,
}

impl Switch {
    fn is_in(&self, flag: &str) -> bool {
        let has_it = |letters: &str| {
            letters.contains(self.letter) && letters.chars().all(|one| self.among.contains(one))
        };
        flag == self.long || flag.strip_prefix('-').is_some_and(has_it)
    }

    fn take_out_of(&self, flags: Vec<String>) -> Vec<String> {
        let rest = |flag: String| {
            if !self.is_in(&flag) {
                return Some(flag);
            }
            Some(flag.replace(self.letter, "")).filter(|rest| flag != self.long && rest != "-")
        };
        flags.into_iter().filter_map(rest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_lines() {
        let cases = [
            ("sudo", "app", None, None, None, "sudo -H -S -n -S -p PROMPT -u app /bin/sh -c SCRIPT"),
            ("sudo", "a b", Some("pw"), Some(""), None, "sudo -H -S -S -p PROMPT -u a b /bin/sh -c SCRIPT"),
            (
                "sudo",
                "app",
                Some("pw"),
                Some("env 'my sudo'"),
                Some("-Hni -gnet --non-interactive"),
                "env my sudo -Hi -gnet -S -p PROMPT -u app /bin/sh -c SCRIPT",
            ),
            (
                "ansible.builtin.su",
                "app",
                Some("pw"),
                None,
                Some("-s /bin/sh"),
                "su -s /bin/sh app -c exec /bin/sh -c 'SCRIPT <&1'",
            ),
            ("sudo", "app", None, None, Some("-HA"), "sudo -HA -p PROMPT -u app /bin/sh -c SCRIPT"),
            ("su", "app", None, None, Some("- -P -fP --pty"), "su - -f app -c exec /bin/sh -c 'SCRIPT <&1'"),
            ("doas", "app", None, None, None, "doas -n -u app /bin/sh -c SCRIPT"),
            ("community.general.doas", "app", Some("pw"), None, None, "doas -u app /bin/sh -c SCRIPT"),
            ("su", "--help", None, None, None, "'--help' is not a valid become_user."),
            (
                "pbrun",
                "app",
                None,
                None,
                None,
                "The become method 'pbrun' is not supported. Use sudo, su or doas.",
            ),
        ];
        for (method, user, password, exe, flags, expected) in cases {
            let [password, exe, flags] =
                [password, exe, flags].map(|text: Option<&str>| text.map(String::from));
            let run_as =
                Become { method: method.into(), user: user.into(), password, exe, flags, folder: None };
            let line =
                Method::named(method).and_then(|method| method.argv(&run_as)).map(|argv| argv.join(" "));
            let line = line
                .unwrap_or_else(|error| error)
                .replace(SUDO_PROMPT, "PROMPT")
                .replace(&shell_command(), "SCRIPT");
            assert_eq!(line, expected);
        }
    }

    #[test]
    fn prompts() {
        let cases = [
            (Method::Sudo, "We trust you\n[sudo via aplomb] password:", false, true),
            (Method::Sudo, "Verification code: ", true, false),
            (Method::Su, "Passwort: ", true, true),
            (Method::Su, "密码：", true, true),
            (Method::Su, "su: ", false, false),
            (Method::Doas, "A note:\r\n", true, false),
        ];
        for (method, said, hidden, expected) in cases {
            assert_eq!(method.is_asking(said, hidden), expected, "{said}");
        }
    }
}
