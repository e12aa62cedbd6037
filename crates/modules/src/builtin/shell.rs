use aplomb_protocol::{Outcome, Payload};
use aplomb_pytext::shell;

use crate::change::Effect;
use crate::change::run::{SHELL, shell_command};
use crate::running::{Options, Prepared, Written};
use crate::{Host, Module, Part, Plan, Result, params};

pub struct Shell;

params! {
    pub struct Args {
        /// The shell to use in place of `/bin/sh`.
        executable: Option<String>,
    }
    .. options: Options
}

impl Module for Shell {
    const NAME: &'static str = "shell";
    const SUMMARY: &'static str = "Runs a command line through a shell.";
    const PART: Part = Part::COMMAND;

    type Args = Args;
    type State = Prepared;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Prepared> {
        let written = args.options.written()?;
        let program = args.executable.as_deref().filter(|program| !program.is_empty()).unwrap_or(SHELL);
        let command = match &written {
            Written::Line(line) => shell_command(program, line, false, host),
            Written::Words(words) => shell_command(program, &shell::join(words), false, host),
        };
        args.options.prepare(written, command, host)
    }

    fn plan(_: &Args, prepared: &Prepared) -> Result<Plan> {
        Ok(prepared.plan())
    }

    fn report(
        args: &Args,
        prepared: &Prepared,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        args.options.report(prepared, effects, host, outcome);
        Ok(())
    }
}
