//! How a worker is started through a shell, and the lines that come back before the first frame.

const SCRIPT: &str = include_str!("bootstrap.sh");
/// Starts each signal. The script holds it without the colon, so a shell that echoes the script signals nothing.
const MARK: &str = "aplomb-bootstrap";

/// Both ends must be of one version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The worker's first argument when the controller starts it.
pub const SERVE: &str = "serve";
/// The worker's first argument when another worker starts it.
pub const SERVE_ESCALATED: &str = "serve-escalated";

pub struct Bootstrap<'a> {
    /// Letters and digits.
    pub build_id: &'a str,
    pub escalated: bool,
    /// How many bytes are sent without waiting. A host that lacks the worker drops them.
    pub early_bytes: usize,
    /// Replace the cached worker, which did not start.
    pub fresh: bool,
}

impl Bootstrap<'_> {
    /// One line for a POSIX shell, which can stand between single quotes in any other.
    pub fn script(&self) -> String {
        let Bootstrap { build_id, early_bytes, .. } = self;
        let verb = if self.escalated { SERVE_ESCALATED } else { SERVE };
        let fresh = if self.fresh { "1" } else { "" };
        let mut script =
            format!("_say={MARK} _id={build_id} _verb={verb} _skip={early_bytes} _fresh={fresh};");
        for line in SCRIPT.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let goes_on = ["{", "(", "||", " do", " then"].iter().any(|end| line.ends_with(end));
            script.extend([" ", line, if goes_on { "" } else { ";" }]);
        }
        script
    }
}

/// One step of starting a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// sudo or its like has started a shell, which waits for the script.
    Shell,
    /// The script waits for the worker's size on a line, and then for the worker. A second number on that line is its
    /// size as gzip's data, and says that it comes so.
    Missing {
        system: String,
        architecture: String,
        has_gzip: bool,
    },
    Starting,
    /// Frames follow.
    Ready {
        version: String,
    },
}

impl Signal {
    /// Finds a signal at the end of a line, which a banner without a final newline may have begun.
    pub fn parse(line: &str) -> Option<Signal> {
        let (_, rest) = line.rsplit_once(MARK)?;
        let words: Vec<&str> = rest.strip_prefix(':')?.split_whitespace().collect();
        match words[..] {
            ["shell"] => Some(Signal::Shell),
            ["missing", system, architecture, ref tools @ ..] => Some(Signal::Missing {
                system: system.to_owned(),
                architecture: architecture.to_owned(),
                has_gzip: tools.contains(&"gzip"),
            }),
            ["starting"] => Some(Signal::Starting),
            ["ready", version] => Some(Signal::Ready { version: version.to_owned() }),
            _ => None,
        }
    }
}

/// What a worker says first.
pub fn ready_line() -> String {
    format!("{MARK}:ready {VERSION}\n")
}

/// Signals [`Signal::Shell`], then reads a script. It has no `$`, which `sudo -i` would expand.
pub fn shell_command() -> String {
    format!("echo {MARK}:shell; exec /bin/sh")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script() -> String {
        Bootstrap { build_id: "abc", escalated: false, early_bytes: 7, fresh: false }.script()
    }

    #[test]
    fn the_script_survives_every_login_shell() {
        assert_eq!(script().find(['\'', '\\', '!', '\n']), None);
        assert!(std::process::Command::new("sh").args(["-nc", &script()]).status().unwrap().success());
    }

    #[test]
    fn signals_are_found_after_noise() {
        let missing =
            |has_gzip| Signal::Missing { system: "Linux".into(), architecture: "riscv64".into(), has_gzip };
        let cases = [
            ("aplomb-bootstrap:starting".to_owned(), Some(Signal::Starting)),
            ("Welcome!aplomb-bootstrap:missing Linux riscv64\r".to_owned(), Some(missing(false))),
            ("aplomb-bootstrap:missing Linux riscv64 gzip".to_owned(), Some(missing(true))),
            (ready_line(), Some(Signal::Ready { version: VERSION.into() })),
            ("aplomb-bootstrap:missing".to_owned(), None),
            (script(), None),
            (shell_command(), None),
        ];
        for (line, expected) in cases {
            assert_eq!(Signal::parse(&line), expected, "{line}");
        }
    }
}
