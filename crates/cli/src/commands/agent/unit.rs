//! The program that goes to hosts, and the systemd unit that runs it.

use std::path::{Path, PathBuf};

use aplomb_protocol::Digest;
use aplomb_template::{Error, Result};

pub const INSTALLED: &str = "/usr/local/bin/aplomb";
/// ELF's numbers, and what `uname -m` says.
const MACHINES: [(u16, &str); 3] = [(62, "x86_64"), (183, "aarch64"), (243, "riscv64")];

pub struct Program {
    pub path: PathBuf,
    pub architecture: &'static str,
    digest: Digest,
}

impl Program {
    pub fn read(path: &Path) -> Result<Program> {
        let fault =
            |why: &dyn std::fmt::Display| Error::invalid(format!("cannot send {}: {why}", path.display()));
        let bytes = std::fs::read(path).map_err(|error| fault(&error))?;
        let machine = bytes.get(18..20).filter(|_| bytes.starts_with(b"\x7fELF"));
        let known = MACHINES.iter().find(|(number, _)| machine == Some(&number.to_le_bytes()));
        let (_, architecture) =
            known.ok_or_else(|| fault(&"it is no Linux program for a known architecture"))?;
        Ok(Program { path: path.to_owned(), architecture, digest: Digest::of(&bytes) })
    }

    /// The variable tells whether the running agent is this program with these flags.
    pub fn unit(&self, flags: &[String]) -> String {
        let command: Vec<String> = flags.iter().map(|word| quoted(word)).collect();
        let command = command.join(" ");
        let setup = Digest::of(format!("{} {command}", self.digest).as_bytes());
        format!(
            "# Written by `aplomb agent install`.
[Unit]
Description=Aplomb agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=notify
User=root
Environment=APLOMB_AGENT_SETUP={setup}
ExecStart={INSTALLED} agent {command}
ExecReload=kill -HUP $MAINPID
SyslogIdentifier=aplomb-agent
Restart=always
RestartSec=5
TimeoutStartSec=30
WatchdogSec=5min
# What a playbook has started outlives the agent.
KillMode=process

[Install]
WantedBy=multi-user.target
"
        )
    }
}

/// One word of `ExecStart`, in which systemd expands nothing.
fn quoted(word: &str) -> String {
    let escape = |letter: char| match letter {
        '%' | '$' => format!("{letter}{letter}"),
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", letter as u32),
        _ => letter.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_stays_one_word() {
        assert_eq!(super::quoted("a \"b\"\\ %h $X\nUser=x"), r#""a \"b\"\\ %%h $$X\x0aUser=x""#);
    }
}
