use aplomb_protocol::{Payload, State, fields};

use crate::change::setting::Method;
use crate::host::process::Command;
use crate::host::settings::{Setting, Topic};
use crate::host::snapshot::state_from;
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

pub struct DpkgSelections;

choices! {
    pub enum Selection { Deinstall = "deinstall", Hold = "hold", Install = "install", Purge = "purge" }
}

params! {
    pub struct Args {
        /// A package that dpkg knows.
        name: String,
        /// What is to become of it. With `hold` it keeps its version. Nothing is installed or removed now.
        selection: Selection,
    }
}

impl Args {
    fn wants(&self) -> State {
        state_from([("selection", self.selection.to_string())])
    }
}

impl Module for DpkgSelections {
    const NAME: &'static str = "dpkg_selections";
    const SUMMARY: &'static str =
        "Holds a Debian package at its version, or otherwise sets dpkg's wish for it.";
    const PART: Part = Part {
        drift: "It compares the selection.",
        ownership: "It owns `setting:selection/NAME`.",
        undo: "It cannot be taken back, and is listed.",
    };

    type Args = Args;
    type State = Setting;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Setting> {
        host.setting(Topic::Selection, &args.name)
    }

    fn plan(args @ Args { name, selection }: &Args, setting: &Setting) -> Result<Plan> {
        let unknown = || {
            Failure::lacking(format!("Failed to find package '{name}' to perform selection '{selection}'."))
        };
        let before = setting.get("selection").ok_or_else(unknown)?;
        let stdin = Some(format!("{name} {selection}\n").into_bytes());
        let method = Method::Run(Command { stdin, ..Command::new(["dpkg", "--set-selections"]) });
        Ok(Plan {
            changes: Vec::from_iter(
                (setting.state != args.wants()).then(|| setting.change(args.wants(), method)),
            ),
            ..Plan::returning(fields! { "before" => before, "after" => selection.to_string() })
        })
    }

    fn claim(args: &Args, setting: &Setting, claims: &mut Claims) {
        claims.named(setting.resource.clone(), args.wants());
    }
}
