use std::path::PathBuf;

use aplomb_protocol::{Data, Payload, State as Properties};

use crate::change::setting::Method;
use crate::host::process::Command;
use crate::host::settings::alternatives::{followers_of, priority_of, show_followers};
use crate::host::settings::{Setting, Topic};
use crate::host::snapshot::state_from;
use crate::params::{FromData, Params};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, choices, params};

const TOOL: &str = "update-alternatives";
const DEFAULT_PRIORITY: &str = "50";

pub struct Alternatives;

params! {
    pub struct Args {
        /// The group, such as `editor`.
        name: String,
        /// The program that is one of the group's choices.
        path: PathBuf,
        /// The link that leads to the chosen program. Needed for a new group.
        link: Option<PathBuf>,
        /// The highest is chosen in automatic mode. A new choice gets 50.
        priority: Option<i64>,
        /// `present` adds the choice, `selected` also chooses it, and `auto` also lets priorities choose.
        state: Wanted = "selected",
        /// Links that follow the choice, each with a `name`, a `link` and a `path`.
        subcommands ["slaves"]: Option<Vec<Follower>>,
    }
}

params! {
    pub struct Follower {
        name: String,
        link: PathBuf,
        path: PathBuf,
    }
}

impl FromData for Follower {
    const KIND: &'static str = "mapping";

    fn from_data(data: &Data, host: &mut Host) -> std::result::Result<Follower, String> {
        Follower::parse_mapping(data, host)
    }
}

choices! {
    pub enum Wanted { Present = "present", Selected = "selected", Auto = "auto", Absent = "absent" }
}

pub struct State {
    group: Setting,
    has_program: bool,
}

impl Module for Alternatives {
    const NAME: &'static str = "alternatives";
    const SUMMARY: &'static str = "Adds, chooses or removes a program with `update-alternatives`.";
    const PART: Part = Part {
        drift: "It compares whether the program is a choice, and the priority, followers and selection that are given.",
        ownership: "It owns those properties of `setting:alternative/NAME`.",
        undo: "It cannot be taken back, and is listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        if args.name.is_empty() || args.name.starts_with(['-', '.']) || args.name.contains('/') {
            return Err(Failure::new(format!("'{}' is not the name of a group of alternatives", args.name)));
        }
        let group = host.setting(Topic::Alternative, &args.name)?;
        Ok(State { group, has_program: host.stat(&args.path)?.is_some() })
    }

    fn plan(args: &Args, state: &State) -> Result<Plan> {
        let (name, path) = (&args.name, &args.path());
        let mut steps = Steps { group: state.group.clone(), changes: Vec::new(), said: Vec::new() };
        let is_choice = state.group.get(&priority_of(path)).is_some();
        if args.state == Wanted::Absent {
            if is_choice {
                let mut after = state.group.state.clone();
                after.retain(|property, _| ![priority_of(path), followers_of(path)].contains(property));
                after.extend(
                    (state.group.get("selected") == Some(path)).then(|| ("mode".into(), "auto".into())),
                );
                steps.add(
                    ["--remove", name, path],
                    after,
                    format!("Remove alternative '{path}' from '{name}'."),
                );
            }
        } else if !is_choice
            || args.definition().iter().any(|(name, value)| state.group.get(name) != Some(value))
        {
            install(args, state, &mut steps)?;
        }
        // What was observed decides, so a new choice is set even if its priority has just selected it.
        if args.state == Wanted::Selected
            && [&state.group, &steps.group].iter().any(|group| group.get("selected") != Some(path))
        {
            let after = steps.with([("mode", "manual"), ("selected", path)]);
            steps.add(["--set", name, path], after, format!("Set alternative '{path}' for '{name}'."));
        }
        if args.state == Wanted::Auto && state.group.get("mode") == Some("manual") {
            steps.add(
                ["--auto", name],
                steps.with([("mode", "auto")]),
                format!("Set alternative to auto for '{name}'."),
            );
        }
        Ok(Plan { changes: steps.changes, ..Plan::saying(steps.said.join(" ")) })
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        let (mut wants, path) = (args.definition(), args.path());
        wants.extend(match args.state {
            Wanted::Selected => Some(("selected".to_owned(), path.clone())),
            Wanted::Auto => Some(("mode".to_owned(), "auto".to_owned())),
            Wanted::Present | Wanted::Absent => None,
        });
        wants.insert(path, if args.state == Wanted::Absent { "no choice" } else { "a choice" }.to_owned());
        claims.named(state.group.resource.clone(), wants);
    }
}

/// The changes so far, and the group as they leave it.
struct Steps {
    group: Setting,
    changes: Vec<crate::Change>,
    said: Vec<String>,
}

impl Steps {
    fn with<'a>(&self, properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Properties {
        self.group.state.clone().into_iter().chain(state_from(properties)).collect()
    }

    fn add<'a>(&mut self, words: impl IntoIterator<Item = &'a str>, mut after: Properties, said: String) {
        if after.get("mode").is_some_and(|mode| mode == "auto") {
            let choices = after.iter().filter_map(|(property, priority)| {
                Some((priority.parse::<i64>().ok()?, property.strip_prefix(&priority_of(""))?.to_owned()))
            });
            match choices.max() {
                Some((_, best)) => _ = after.insert("selected".to_owned(), best),
                None => after = crate::host::settings::presence(false),
            }
        }
        self.changes.push(self.group.change(after.clone(), Method::Run(Command::new([TOOL]).args(words))));
        self.group.state = after;
        self.said.push(said);
    }
}

fn install(args: &Args, State { group, has_program }: &State, steps: &mut Steps) -> Result<()> {
    let (name, path) = (args.name.as_str(), args.path());
    if !has_program {
        return Err(Failure::lacking(format!("Specified path {path} does not exist")));
    }
    let link = args.link.as_ref().map(|link| link.to_string_lossy());
    let link = link.as_deref().or(group.get("link"));
    let link =
        link.ok_or_else(|| Failure::lacking(format!("link is required, since there is no group '{name}'")))?;
    let (priority_name, followers_name) = (priority_of(&path), followers_of(&path));
    let priority = args.priority.map(|priority| priority.to_string());
    let priority = priority.as_deref().or(group.get(&priority_name)).unwrap_or(DEFAULT_PRIORITY);
    let mut after = steps.with([
        ("link", link),
        ("mode", group.get("mode").unwrap_or("auto")),
        (&priority_name, priority),
        (&followers_name, &args.shown_followers()),
    ]);
    after.remove("state");
    let followers = args.followers();
    let flags = followers.iter().flat_map(|[name, link, path]| ["--slave", link, name, path]);
    let words = ["--install", link, name, &path, priority].into_iter().chain(flags);
    steps.add(words, after, format!("Install alternative '{path}' for '{name}'."));
    Ok(())
}

impl Args {
    fn path(&self) -> String {
        self.path.to_string_lossy().into_owned()
    }

    fn followers(&self) -> Vec<[String; 3]> {
        let words = |Follower { name, link, path }: &Follower| {
            [name.clone(), link.to_string_lossy().into_owned(), path.to_string_lossy().into_owned()]
        };
        self.subcommands.iter().flatten().map(words).collect()
    }

    fn shown_followers(&self) -> String {
        show_followers(self.followers().iter().map(|words| words.each_ref().map(String::as_str)))
    }

    /// The properties of the choice that are given.
    fn definition(&self) -> Properties {
        let priority = self.priority.map(|priority| (priority_of(&self.path()), priority.to_string()));
        let followers =
            Some((followers_of(&self.path()), self.shown_followers())).filter(|(_, shown)| !shown.is_empty());
        priority.into_iter().chain(followers).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            ("path=/a", ""),
            ("path=/b state=auto priority=5", ""),
            ("path=/c state=absent", ""),
            ("path=/b", "update-alternatives --set x /b (mode auto>manual, selected /a>/b)"),
            (
                "path=/b state=present priority=70",
                "update-alternatives --install /x x /b 70 (priority of /b 5>70, selected /a>/b)",
            ),
            (
                "path=/a state=absent",
                "update-alternatives --remove x /a (selected /a>/b, priority of /a 50>)",
            ),
        ];
        for (args, expected) in cases {
            let state = state_from([
                ("mode", "auto"),
                ("link", "/x"),
                ("selected", "/a"),
                ("priority of /a", "50"),
                ("priority of /b", "5"),
                ("followers of /b", ""),
            ]);
            let state = State {
                group: Setting { resource: Topic::Alternative.resource("x"), state },
                has_program: true,
            };
            assert_eq!(steps::<Alternatives>(&format!("name=x {args}"), &state), expected, "{args}");
        }
    }
}
