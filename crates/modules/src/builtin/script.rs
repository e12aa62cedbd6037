use std::path::Path;

use aplomb_protocol::{Outcome, Payload, SourceFile, Status, fields};
use aplomb_pytext::path::basename;

use crate::change::Effect;
use crate::change::run::Script;
use crate::running::{Guard, output_of, report_untrimmed};
use crate::{Change, Failure, Host, Module, Part, Plan, Result, params};

pub struct ScriptModule;

params! {
    pub struct Args {
        /// The script and its arguments, written in place of the parameters.
        _raw_params: Option<String>,
        /// The script's path on the controller, then its arguments, which pass through a shell.
        cmd: Option<String>,
        /// The absolute path of the folder to run it in.
        chdir: Option<String>,
        /// Skip the task if this path exists.
        creates: Option<String>,
        /// Skip the task unless this path exists.
        removes: Option<String>,
        /// The program that reads the script, in place of the one in its `#!` line.
        executable: Option<String>,
        /// Set by the controller where Ansible would run the script on a terminal.
        _terminal: bool = "false",
    }
}

pub struct State {
    file: SourceFile,
    guard: Guard,
}

impl Module for ScriptModule {
    const NAME: &'static str = "script";
    const SUMMARY: &'static str = "Runs a script from the controller on the host.";
    const PART: Part = Part::COMMAND;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        let Payload::File(file) = payload else { return Err(Failure::new("no script given")) };
        let exists = |path: &str| matches!(host.stat(Path::new(path)), Ok(Some(_)));
        Ok(State {
            file: file.clone(),
            guard: Guard::new(args.creates.as_deref(), args.removes.as_deref(), exists),
        })
    }

    fn plan(args: &Args, State { file, guard }: &State) -> Result<Plan> {
        let line = match (&args._raw_params, &args.cmd) {
            (Some(line), None) | (None, Some(line)) => line,
            _ => return Err(Failure::new("give the script either in free form or as cmd")),
        };
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let script = Script {
            name: basename(file.name.as_deref().unwrap_or("script")).to_owned(),
            content: file.blob,
            interpreter: given(&args.executable),
            arguments: after_first_word(line).trim_end().to_owned(),
            folder: given(&args.chdir),
            joined_output: args._terminal,
        };
        match &script.folder {
            Some(folder) if !folder.starts_with('/') && guard.objection().is_none() => Err(Failure::new(
                format!("chdir {folder} must be an absolute path for a Unix-aware remote node"),
            )),
            _ => {
                let changes = guard.permit(|guarded| Change::RunScript { script: Box::new(script), guarded });
                Ok(Plan { changes, ..Plan::default() })
            }
        }
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        _: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        match (output_of(effects), &state.guard) {
            (Some(output), _) => report_untrimmed(output, args._terminal, outcome),
            (None, Guard::Closed(reason)) => {
                outcome.status = Status::Skipped;
                let message = format!("{} {}, matching {} option", reason.path, reason.state, reason.option);
                outcome.fields = fields! { "msg" => message };
            }
            (None, Guard::Unguarded) => {
                outcome.fields = fields! { "msg" => "Check mode is not supported for this task." };
            }
            (None, Guard::Open) => {}
        }
        Ok(())
    }
}

/// The rest of a shell line, untouched.
fn after_first_word(line: &str) -> &str {
    let line = line.trim_start();
    let mut quote = None;
    let mut chars = line.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => drop(chars.next()),
            ('\'' | '"', None) => quote = Some(c),
            (_, None) if c.is_ascii_whitespace() => return &line[at..],
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    ""
}
