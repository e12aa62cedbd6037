use std::path::PathBuf;

use aplomb_protocol::{Outcome, Payload};

use super::copy::{Placement, State};
use crate::change::Effect;
use crate::{Claims, Host, Module, Part, Plan, Result, params};

/// The controller renders the template, so on the host this is `copy`.
pub struct Template;

params! {
    pub struct Args {
        /// The Jinja template on the controller, looked for in `templates/` too. It must be UTF-8.
        src: PathBuf,
        /// What ends the lines of the result: `\n`, `\r` or `\r\n`.
        newline_sequence: String = "\\n",
        /// The encoding of the result.
        output_encoding: String = "utf-8",
        /// Drop the newline that follows a statement.
        trim_blocks: bool = "true",
        /// Drop the spaces and tabs between the start of a line and a statement.
        lstrip_blocks: bool = "false",
        /// What opens a statement.
        block_start_string: String = "{%",
        /// What closes a statement.
        block_end_string: String = "%}",
        /// What opens an expression.
        variable_start_string: String = "{{",
        /// What closes an expression.
        variable_end_string: String = "}}",
        /// What opens a comment.
        comment_start_string: String = "{#",
        /// What closes a comment.
        comment_end_string: String = "#}",
    }
    .. placement: Placement
}

impl Module for Template {
    const NAME: &'static str = "template";
    const SUMMARY: &'static str = "Renders a Jinja template and puts the result on the host.";
    const PART: Part = Part::WHOLE_FILES;

    type Args = Args;
    type State = State;

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        State::observe(&args.placement, Some(&args.src), payload, host)
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        state.plan(&args.placement)
    }

    fn claim(_: &Args, state: &State, claims: &mut Claims) {
        state.claim(claims);
    }

    fn report(
        _: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        state.report(effects, host, &mut outcome.fields);
        Ok(())
    }
}
