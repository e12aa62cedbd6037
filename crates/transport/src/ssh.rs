//! The command line of the system's `ssh`, and what its failures mean.

use std::fmt;
use std::process::Command;

use crate::{Container, Error};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SshTarget {
    pub executable: String,
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub private_key_file: Option<String>,
    pub password: Option<String>,
    pub host_key_checking: bool,
    /// In seconds. With 0, ssh's own configuration decides.
    pub connect_timeout: u32,
    /// How often a connection that failed before anything ran is tried again.
    pub retries: u32,
    /// The user's `ssh_args`, `ssh_common_args` and `ssh_extra_args`, split into words.
    pub args: Vec<String>,
    /// The worker runs in there, and `host` is only its node.
    pub container: Option<Container>,
}

/// Leaves out the password, and the arguments, which may hold one.
impl fmt::Debug for SshTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SshTarget { host, port, user, .. } = self;
        f.debug_struct("SshTarget")
            .field("host", host)
            .field("port", port)
            .field("user", user)
            .finish_non_exhaustive()
    }
}

/// ssh passes names to a shell in `ProxyCommand` and `Match exec`.
const SHELL_LETTERS: &str = "'`\";&<>|(){}";
/// Whatever ssh's configuration says, it must run our command, pass on its input, stay our child and say why it failed.
const OVERRULED: [&str; 5] = [
    "RemoteCommand=none",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
    "LogLevel=INFO",
];

impl SshTarget {
    /// ssh with every option and no destination. For each option it takes the first value that it meets.
    pub(crate) fn options(&self) -> Result<Command, Error> {
        check_name("host", &self.host, " $\\")?;
        let mut ssh = Command::new(if self.executable.is_empty() { "ssh" } else { &self.executable });
        if let Some(port) = self.port {
            ssh.args(["-p", &port.to_string()]);
        }
        if let Some(user) = &self.user {
            check_name("user", user, "")?;
            ssh.args(["-l", user]);
        }
        if let Some(key) = &self.private_key_file {
            ssh.args(["-i", key]);
        }
        ssh.args(&self.args);
        Ok(ssh)
    }

    /// Runs `script`, which has no single quote, through the user's login shell.
    pub(crate) fn command(&self, script: &str, can_prompt: bool, timed: bool) -> Result<Command, Error> {
        let mut ssh = self.options()?;
        if !self.host_key_checking {
            ssh.args(["-o", "StrictHostKeyChecking=no"]);
        }
        if timed && self.connect_timeout > 0 {
            ssh.args(["-o", &format!("ConnectTimeout={}", self.connect_timeout)]);
        }
        if self.password.is_some() {
            ssh.args(["-o", "BatchMode=no", "-o", "NumberOfPasswordPrompts=1"]);
        } else if !can_prompt {
            ssh.args(["-o", "BatchMode=yes"]);
        }
        let entry = self.container.as_ref().map(Container::entry).transpose()?.unwrap_or_default();
        ssh.args(OVERRULED.iter().flat_map(|option| ["-o", option]));
        // A terminal would mangle the frames.
        ssh.args(["-T", "--", &self.host, &format!("exec {entry}/bin/sh -c '{script}'")]);
        Ok(ssh)
    }
}

fn check_name(kind: &str, name: &str, also_refused: &str) -> Result<(), Error> {
    let is_refused =
        |letter: char| letter.is_control() || SHELL_LETTERS.contains(letter) || also_refused.contains(letter);
    let cause = match name.chars().find(|&letter| is_refused(letter)) {
        _ if name.is_empty() => "it is empty".to_owned(),
        _ if name.starts_with('-') => "it starts with '-', like an option".to_owned(),
        Some(letter) => format!("it contains {letter:?}"),
        None => return Ok(()),
    };
    Err(Error::new(format!("The {kind} name {name:?} is refused: {cause}")))
}

pub fn hint_for(words: &str, has_password: bool) -> Option<&'static str> {
    let denied = if has_password {
        "Check the user and the password."
    } else {
        "Check the user and the key, or give a password with --ask-pass."
    };
    let hints = [
        (
            "Host key for ",
            "If the host was reinstalled, check its new key and remove the old one with `ssh-keygen -R`.",
        ),
        (
            "Host key verification failed",
            "Check the host's key and add it to known_hosts, or run on a terminal to be asked.",
        ),
        ("Permission denied (", denied),
        ("Could not resolve hostname", "Set ansible_host if the inventory's name is not the host's address."),
    ];
    hints.iter().find(|(sign, _)| words.contains(sign)).map(|&(_, hint)| hint)
}

/// sshd drops connections before its greeting once too many are logging in (`MaxStartups`), as at a jump host.
pub fn was_turned_away(words: &str) -> bool {
    let is_last_of_a_pair =
        |line: &str| line.starts_with("Connection closed by") || line.starts_with("Connection reset by");
    let says_more = |line: &str| !line.contains("kex_exchange_identification") && !is_last_of_a_pair(line);
    !words.is_empty() && !words.lines().any(says_more)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(host: &str) -> SshTarget {
        SshTarget { host: host.to_owned(), host_key_checking: true, ..SshTarget::default() }
    }

    #[test]
    fn command_lines() {
        let full = SshTarget {
            port: Some(2222),
            user: Some("DOMAIN\\ops".into()),
            private_key_file: Some("my key".into()),
            password: Some("secret".into()),
            host_key_checking: false,
            connect_timeout: 7,
            args: vec!["-J".into(), "jump".into()],
            ..target("h")
        };
        let cases = [
            (target("h"), true, ""),
            (target("h"), false, "-o BatchMode=yes "),
            (
                full,
                false,
                "-p 2222 -l DOMAIN\\ops -i my key -J jump -o StrictHostKeyChecking=no -o ConnectTimeout=7 \
                 -o BatchMode=no -o NumberOfPasswordPrompts=1 ",
            ),
        ];
        for (target, can_prompt, options) in cases {
            let command = target.command("true", can_prompt, true).unwrap();
            let words: Vec<_> = command.get_args().map(|word| word.to_str().unwrap()).collect();
            assert_eq!(
                words.join(" "),
                format!("{options}-o {} -T -- h exec /bin/sh -c 'true'", OVERRULED.join(" -o "))
            );
            assert!(!format!("{target:?}").contains("secret"));
        }
    }

    #[test]
    fn names_stay_names() {
        for host in ["", "-oProxyCommand=x", "a b", "a;b", "$(x)", "a\nb"] {
            assert!(target(host).options().unwrap_err().message.contains("is refused"), "{host}");
        }
        for host in ["web-1.example", "fe80::1%eth0", "ops@web", "café"] {
            assert!(target(host).options().is_ok(), "{host}");
        }
        for (user, accepted) in [("-x", false), ("`x`", false), ("ops@example", true), ("machine$", true)] {
            assert_eq!(
                SshTarget { user: Some(user.into()), ..target("h") }.options().is_ok(),
                accepted,
                "{user}"
            );
        }
    }

    #[test]
    fn only_a_drop_without_a_reason_is_throttling() {
        let dropped = "kex_exchange_identification: Connection closed by remote host\nConnection closed by UNKNOWN port 65535";
        assert!(was_turned_away(dropped));
        assert!(!was_turned_away(&format!("ops@jump: Permission denied (publickey).\n{dropped}")));
        assert!(!was_turned_away(""));
    }
}
