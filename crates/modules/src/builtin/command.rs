use aplomb_protocol::{Outcome, Payload};
use aplomb_pytext::shell;

use crate::change::Effect;
use crate::host::process::Command;
use crate::running::{Options, Prepared, Written};
use crate::{Failure, Host, Module, Part, Plan, Result, params};

pub struct CommandModule;

params! {
    pub struct Args {
        /// Expand `$VARIABLE` and `~` in each word.
        expand_argument_vars: bool = "true",
        /// Has no effect, and warns. It belongs to `shell`.
        executable: Option<String>,
    }
    .. options: Options
}

impl Module for CommandModule {
    const NAME: &'static str = "command";
    const SUMMARY: &'static str = "Runs a program, without a shell.";
    const PART: Part = Part::COMMAND;

    type Args = Args;
    type State = Prepared;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Prepared> {
        let words = match args.options.written()? {
            Written::Words(words) => words,
            Written::Line(line) => shell::split(&line)
                .map_err(|error| Failure::new(format!("Cannot split the command into words: {error}")))?,
        };
        let expanded =
            words.iter().map(|word| if args.expand_argument_vars { host.expand(word) } else { word.clone() });
        let command = Command::new(expanded);
        args.options.prepare(Written::Words(words), command, host)
    }

    fn plan(args: &Args, prepared: &Prepared) -> Result<Plan> {
        let ignored =
            |shell| format!("executable={shell} is no longer supported by command. Use the shell module.");
        Ok(Plan { warnings: args.executable.iter().map(ignored).collect(), ..prepared.plan() })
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
