//! The `sops` program, for keys other than age's own. Clear text goes through pipes, never through arguments.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::{Format, Keys, Rule};
use crate::PrivateFolder;
use crate::fault::{Fault, Result};

/// Stands in for the user. SOPS starts it again after text that it cannot read, and then it gives up.
const EDITOR: &str = r#"sh -c 'test ! -e "$TMPDIR/done" && : >"$TMPDIR/done" && cat >"$0"'"#;
const UNCHANGED: i32 = 200;

fn sops(keys: &Keys, config: Option<&Path>, action: &str, format: Format) -> Command {
    let mut command = keys.command(keys.variable(Keys::PROGRAM).unwrap_or("sops"));
    command.args(config.into_iter().flat_map(|config| [Path::new("--config"), config]));
    command.args([action, "--input-type", format.name(), "--output-type", format.name()]);
    command
}

pub fn decrypt(keys: &Keys, format: Format, sealed: &[u8]) -> Result<Vec<u8>> {
    run(sops(keys, None, "decrypt", format).arg("/dev/stdin"), sealed)
}

pub fn encrypt(keys: &Keys, rule: &Rule, path: &Path, format: Format, clear: &[u8]) -> Result<Vec<u8>> {
    let mut command = sops(keys, rule.config.as_deref(), "encrypt", format);
    run(command.arg("--filename-override").arg(path).arg("/dev/stdin"), clear)
}

/// Other content under the same data key and recipients.
pub fn revise(keys: &Keys, format: Format, sealed: &[u8], clear: &[u8]) -> Result<Vec<u8>> {
    let folder = PrivateFolder::new(&keys.environment)?;
    let copy = folder.path().join("sealed");
    let failed = |error| Fault::new(format!("cannot use {}: {error}", copy.display()));
    std::fs::write(&copy, sealed).map_err(failed)?;
    let mut command = sops(keys, None, "edit", format);
    run(
        command.arg(&copy).env("TMPDIR", folder.path()).envs([("SOPS_EDITOR", EDITOR), ("EDITOR", EDITOR)]),
        clear,
    )?;
    std::fs::read(&copy).map_err(failed)
}

fn run(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let cannot_run = |error: io::Error| {
        Fault::new(format!("it needs the `sops` program, which cannot be run: {error}"))
            .with_hint("Aplomb itself handles plain age keys; install SOPS 3.9 or later for other keys and for INI files")
    };
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(cannot_run)?;
    let pipe = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // If it stops reading, its exit code says why.
        scope.spawn(|| pipe.map(|mut pipe| pipe.write_all(input)));
        child.wait_with_output()
    });
    let output = output.map_err(cannot_run)?;
    match output.status.code() {
        Some(0 | UNCHANGED) => Ok(output.stdout),
        // What it says about these holds a sum of the clear values, or a line of them.
        Some(51 | 52) => Err(super::wrong_mac()),
        Some(2) => Err(Fault::new("the `sops` program cannot read the content")),
        _ => {
            let said = String::from_utf8_lossy(&output.stderr);
            let lines: Vec<&str> =
                said.lines().map(str::trim).filter(|line| !line.is_empty()).take(12).collect();
            Err(Fault::new(format!("the `sops` program failed with {}", output.status))
                .with_hint(lines.join("\n")))
        }
    }
}
