use aplomb_protocol::{Outcome, Payload, fields};

use crate::change::Effect;
use crate::change::run::{SHELL, shell_command};
use crate::host::process::Command;
use crate::running::{output_of, report_untrimmed};
use crate::{Change, Host, Module, Part, Plan, Result, params};

pub struct Raw;

params! {
    pub struct Args {
        /// The command, written in place of the parameters.
        _raw_params: String,
        /// The shell to use in place of the login shell.
        executable: Option<String>,
        /// Set by the controller where Ansible would run the command on a terminal.
        _terminal: bool = "false",
    }
}

impl Module for Raw {
    const NAME: &'static str = "raw";
    const SUMMARY: &'static str = "Runs a command line as `ssh` would.";
    const PART: Part = Part { drift: "It is unknown.", ..Part::COMMAND };

    type Args = Args;
    type State = Command;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Command> {
        // `become` drops the variables of the SSH session, and with them goes the login shell.
        let login_shell =
            || host.variable("SSH_CONNECTION").filter(|_| args._terminal).and(host.variable("SHELL"));
        let chosen = args.executable.clone().filter(|program| !program.is_empty());
        let shell = chosen.or_else(login_shell).unwrap_or_else(|| SHELL.to_owned());
        Ok(shell_command(&shell, &args._raw_params, args._terminal, host))
    }

    fn plan(_: &Args, command: &Command) -> Result<Plan> {
        Ok(Plan {
            changes: vec![Change::Run { command: command.clone(), guarded: false }],
            ..Plan::default()
        })
    }

    fn report(
        args: &Args,
        _: &Command,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        match output_of(effects) {
            Some(output) => report_untrimmed(output, args._terminal, outcome),
            None => outcome.fields = fields! { "msg" => "Task `raw` did not execute due to check_mode" },
        }
        Ok(())
    }
}
