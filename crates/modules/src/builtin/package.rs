use aplomb_protocol::{Difference, Outcome, Payload, Remark};

use super::apt::{self, Apt};
use crate::change::Effect;
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Package;

params! {
    pub struct Args {
        /// The package manager, or `auto` to detect it. Only `apt` is supported.
        r#use: String = "auto",
    }
    .. apt: apt::Args
}

impl Module for Package {
    const NAME: &'static str = "package";
    const SUMMARY: &'static str = "Installs and removes packages with the host's package manager.";
    const PART: Part = Part::PACKAGES;

    type Args = Args;
    type State = apt::State;

    fn prepare(args: &Args, host: &mut Host) -> Result<Vec<Change>> {
        let manager = if args.r#use == "auto" { host.package_manager() } else { &args.r#use };
        match manager.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.") {
            "apt" => Apt::prepare(&args.apt, host),
            "unknown" => {
                Err(Failure::new("Could not detect the host's package manager. Name it with `use`."))
            }
            other => Err(Failure::new(format!("The package manager {other} is not supported; only apt is."))),
        }
    }

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<apt::State> {
        Apt::observe(&args.apt, payload, host)
    }

    fn plan(args: &Args, state: &apt::State) -> Result<Plan> {
        Apt::plan(&args.apt, state)
    }

    fn claim(args: &Args, state: &apt::State, claims: &mut Claims) {
        Apt::claim(&args.apt, state, claims);
    }

    fn excuse(args: &Args, state: &apt::State, difference: &Difference) -> Option<Remark> {
        Apt::excuse(&args.apt, state, difference)
    }

    fn report(
        args: &Args,
        state: &apt::State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        Apt::report(&args.apt, state, effects, host, outcome)
    }
}
