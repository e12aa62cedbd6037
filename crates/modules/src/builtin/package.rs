use aplomb_protocol::{Data, Difference, Fields, Outcome, Payload, Remark};

use super::apt::{self, Apt};
use super::dnf::{self, Dnf};
use crate::change::Effect;
use crate::params::{Param, Params};
use crate::{Change, Claims, Failure, Host, Module, Part, Plan, Result, params};

pub struct Package;

params! {
    struct Choice {
        /// `apt` or `dnf`, or `auto` to detect it. The other parameters are those of that module.
        r#use: String = "auto",
    }
}

pub enum Args {
    Apt(apt::Args),
    Dnf(dnf::Args),
}

pub enum State {
    Apt(apt::State),
    Dnf(dnf::State),
}

impl Params for Args {
    fn describe() -> Vec<Param> {
        let mut all = [Choice::describe(), apt::Args::describe()].concat();
        let mut more = dnf::Args::describe();
        more.retain(|param| all.iter().all(|known| known.name != param.name));
        all.append(&mut more);
        all
    }

    fn parse(args: &Fields, host: &mut Host) -> Result<Args> {
        let chosen = Choice::parse(args, host)?.r#use;
        let manager = if chosen == "auto" { host.package_manager() } else { &chosen };
        match manager.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.") {
            "apt" => backend::<Apt>(args, host).map(Args::Apt),
            "dnf" | "dnf5" | "yum" => backend::<Dnf>(args, host).map(Args::Dnf),
            "unknown" => {
                Err(Failure::new("Could not detect the host's package manager. Name it with `use`."))
            }
            other => Err(Failure::new(format!(
                "The package manager {other} is not supported; only apt and dnf are."
            ))),
        }
    }
}

/// The modules that `package` hands its work to.
pub const MANAGERS: [&str; 2] = [Apt::NAME, Dnf::NAME];

/// The argument in which the controller sends a manager's `module_defaults`.
pub fn defaults_key(manager: &str) -> String {
    format!("_defaults_of_{manager}")
}

/// The controller cannot tell which of the parameters this host's manager takes.
fn backend<M: Module>(args: &Fields, host: &mut Host) -> Result<M::Args> {
    let mut own = args.clone();
    own.retain(|name, _| MANAGERS.iter().all(|manager| *name != defaults_key(manager)));
    let mut args = match args.get(&defaults_key(M::NAME)) {
        Some(Data::Map(defaults)) => defaults.clone(),
        Some(_) => {
            return Err(Failure::new(format!("The module_defaults of {} must be a mapping.", M::NAME)));
        }
        None => Fields::new(),
    };
    args.extend(own);
    let known = M::Args::describe();
    let is_known = |name: &str| {
        name == "use" || known.iter().any(|param| param.name == name || param.aliases.contains(&name))
    };
    match args.keys().find(|name| !is_known(name)) {
        Some(name) => Err(Failure::new(format!("Unsupported parameters for ({}) module: {name}.", M::NAME))),
        None => M::Args::parse(&args, host),
    }
}

/// Calls the function of the module that the arguments and the state are for.
macro_rules! hand_over {
    ($function:ident($args:expr, $state:expr $(, $rest:expr)*)) => {
        match ($args, $state) {
            (Args::Apt(args), State::Apt(state)) => Apt::$function(args, state $(, $rest)*),
            (Args::Dnf(args), State::Dnf(state)) => Dnf::$function(args, state $(, $rest)*),
            _ => unreachable!("a state is observed with its own arguments"),
        }
    };
}

impl Module for Package {
    const NAME: &'static str = "package";
    const SUMMARY: &'static str = "Installs and removes packages with the host's package manager.";
    const PART: Part = Part::PACKAGES;

    type Args = Args;
    type State = State;

    fn prepare(args: &Args, host: &mut Host) -> Result<Vec<Change>> {
        match args {
            Args::Apt(args) => Apt::prepare(args, host),
            Args::Dnf(args) => Dnf::prepare(args, host),
        }
    }

    fn observe(args: &Args, payload: &Payload, host: &mut Host) -> Result<State> {
        match args {
            Args::Apt(args) => Apt::observe(args, payload, host).map(State::Apt),
            Args::Dnf(args) => Dnf::observe(args, payload, host).map(State::Dnf),
        }
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        hand_over!(plan(args, state))
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        hand_over!(claim(args, state, claims));
    }

    fn excuse(args: &Args, state: &State, difference: &Difference) -> Option<Remark> {
        hand_over!(excuse(args, state, difference))
    }

    fn report(
        args: &Args,
        state: &State,
        effects: &[Effect],
        host: &mut Host,
        outcome: &mut Outcome,
    ) -> Result<()> {
        hand_over!(report(args, state, effects, host, outcome))
    }
}

#[cfg(test)]
mod tests {
    use aplomb_protocol::{Request, fields};

    use super::*;
    use crate::host::testing::with_host;

    #[test]
    fn takes_the_defaults_of_its_own_manager_alone() {
        let cases = [
            ("apt", "purge", true),
            ("dnf", "purge", false),
            ("dnf", "nobest", true),
            ("apt", "nobest", false),
        ];
        for (manager, parameter, is_taken) in cases {
            for owner in MANAGERS {
                let mut args = fields! { "use" => manager, "name" => "tree" };
                args.insert(defaults_key(owner), fields! { parameter => true }.into());
                let (parsed, _) = with_host(&Request::default(), |host| Args::parse(&args, host));
                assert_eq!(parsed.is_ok(), is_taken || owner != manager, "{manager} {owner} {parameter}");
            }
        }
    }
}
