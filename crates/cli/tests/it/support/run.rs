use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// The counts of `PLAY RECAP`, by host and then by name.
pub type Recap = BTreeMap<String, BTreeMap<String, u32>>;

/// A program that has ended.
pub struct Run {
    /// As a shell reports it: 128 and the signal's number if it was killed.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.ends_with(0)
    }

    #[track_caller]
    pub fn ends_with(self, code: i32) -> Self {
        assert!(self.code == code, "{self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "{text:?} is missing: {self}");
        self
    }

    pub fn recap(&self) -> Recap {
        let lines = self.stdout.lines().skip_while(|line| !line.starts_with("PLAY RECAP")).skip(1);
        lines.map_while(recap_line).collect()
    }
}

fn recap_line(line: &str) -> Option<(String, BTreeMap<String, u32>)> {
    let (host, counts) = line.split_once(" : ")?;
    let counts = counts.split_whitespace().map(|count| {
        let (name, number) = count.split_once('=')?;
        Some((name.to_owned(), number.parse().ok()?))
    });
    Some((host.trim_end().to_owned(), counts.collect::<Option<_>>()?))
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit code {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
