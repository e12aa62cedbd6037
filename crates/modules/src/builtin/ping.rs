use aplomb_protocol::{Payload, fields};

use crate::{Failure, Host, Module, Part, Plan, Result, params};

pub struct Ping;

params! {
    pub struct Args {
        /// What to return as `ping`. The value `crash` fails the task.
        data: String = "pong",
    }
}

impl Module for Ping {
    const NAME: &'static str = "ping";
    const SUMMARY: &'static str = "Checks that the host can run modules.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = ();

    fn observe(_: &Args, _: &Payload, _: &mut Host) -> Result<()> {
        Ok(())
    }

    fn plan(args: &Args, (): &()) -> Result<Plan> {
        if args.data == "crash" {
            return Err(Failure::new("Task failed: Module failed: boom"));
        }
        Ok(Plan { fields: fields! { "ping" => &args.data }, ..Plan::default() })
    }
}
