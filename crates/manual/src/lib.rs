//! The `doc man` and `doc completions` commands of both programs.

use std::path::PathBuf;
use std::{fs, io};

use clap::{Command, Subcommand};
use clap_complete::Shell;

#[derive(Subcommand)]
pub enum Manual {
    /// Write a man page for every command
    Man {
        /// Where they go, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    /// Print the completions for a shell
    Completions {
        /// The shell that will read them
        shell: Shell,
    },
}

impl Manual {
    /// Gives what is to be printed.
    pub fn make(self, program: Command) -> io::Result<String> {
        match self {
            Manual::Man { folder } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(program, &folder))
                .map(|()| String::new())
                .map_err(|error| io::Error::other(format!("cannot write to {}: {error}", folder.display()))),
            Manual::Completions { shell } => Ok(completions(shell, program)),
        }
    }
}

fn completions(shell: Shell, mut program: Command) -> String {
    let name = program.get_name().to_owned();
    // With a hyphen in the name, clap's script for bash completes nothing after a subcommand.
    let stand_in = if shell == Shell::Bash { name.replace('-', "_") } else { name.clone() };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, &stand_in, &mut script);
    String::from_utf8_lossy(&script).replace(&stand_in, &name)
}
