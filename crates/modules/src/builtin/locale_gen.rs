use aplomb_protocol::{Fields, Payload, fields};

use crate::change::setting::Method;
use crate::files::{Passage, Presence, TextFile, join_lines};
use crate::host::process::Command;
use crate::host::settings::{Setting, Topic, presence};
use crate::{Claims, Failure, Host, Module, Part, Plan, Result, params};

const LIST: &str = "/etc/locale.gen";
const SUPPORTED: [&str; 2] = ["/usr/share/i18n/SUPPORTED", "/usr/local/share/i18n/SUPPORTED"];

pub struct LocaleGen;

params! {
    pub struct Args {
        /// The locales, such as `en_GB.UTF-8`.
        name: Vec<String>,
        /// Whether they are generated.
        state: Presence = "present",
    }
}

pub struct State {
    /// One for each name.
    locales: Vec<Setting>,
    list: TextFile,
    /// Lines of a name and its character set.
    supported: String,
}

impl Module for LocaleGen {
    const NAME: &'static str = "locale_gen";
    const SUMMARY: &'static str = "Generates or removes locales through `/etc/locale.gen`.";
    const PART: Part = Part {
        drift: "It compares whether `locale -a` lists each.",
        ownership: "It owns `setting:locale/NAME` and its lines of the file.",
        undo: "The file's old content comes back. The generated locales do not, and are listed.",
    };

    type Args = Args;
    type State = State;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<State> {
        let list = TextFile::open(LIST.as_ref(), host)?;
        if list.node.is_none() {
            return Err(Failure::lacking(format!("{LIST} is missing. Install the locales package.")));
        }
        let locales =
            args.name.iter().map(|name| host.setting(Topic::Locale, name)).collect::<Result<_>>()?;
        let supported =
            SUPPORTED.map(|path| host.text_if_any(path)).into_iter().collect::<Result<Vec<_>>>()?;
        Ok(State { locales, list, supported: supported.join("\n") })
    }

    fn plan(args: &Args, State { locales, list, supported }: &State) -> Result<Plan> {
        let mut plan = Plan::returning(args.fields());
        let line_of = |name: &str| supported.lines().find(|line| name_on(line) == Some(name));
        if let Some((name, _)) =
            args.name.iter().zip(locales).find(|(name, live)| !live.is_present() && line_of(name).is_none())
        {
            let message = format!("The locale {name} is not listed in {}.", SUPPORTED[0]);
            return Err(Failure::new(message).with_all(args.fields()));
        }
        let is_wanted = args.state == Presence::Present;
        let mut differing = locales.iter().filter(|live| live.is_present() != is_wanted);
        let Some(first) = differing.next() else { return Ok(plan) };
        let mut lines: Vec<String> = list.text.lines().map(|line| args.switch(line)).collect();
        let unlisted =
            args.name.iter().filter(|name| !list.text.lines().any(|line| name_on(line) == Some(name)));
        lines.extend(unlisted.filter(|_| is_wanted).filter_map(|name| line_of(name)).map(str::to_owned));
        let text = join_lines(lines);
        plan.changes.extend((text != list.text).then(|| list.write(&text).into()));
        plan.changes.push(first.change(presence(is_wanted), Method::Run(Command::new(["locale-gen"]))));
        plan.changes.extend(differing.map(|live| live.change(presence(is_wanted), Method::Follows)));
        Ok(plan)
    }

    fn claim(args: &Args, state: &State, claims: &mut Claims) {
        for live in &state.locales {
            claims.named(live.resource.clone(), presence(args.state == Presence::Present));
        }
        let names = args.name.join(" ");
        state.list.claim(&names, Passage::Pattern(&names).or_absent(args.state), claims);
    }
}

fn uncommented(line: &str) -> &str {
    line.trim_start_matches(['#', ' ', '\t'])
}

/// Of a line that has a name and a character set, even as a comment.
fn name_on(line: &str) -> Option<&str> {
    let mut words = uncommented(line).split_whitespace();
    words.next().filter(|_| words.count() == 1)
}

impl Args {
    fn switch(&self, line: &str) -> String {
        match (self.name.iter().any(|name| name_on(line) == Some(name)), self.state) {
            (false, _) => line.to_owned(),
            (true, Presence::Present) => uncommented(line).to_owned(),
            (true, Presence::Absent) => format!("# {}", uncommented(line)),
        }
    }

    fn fields(&self) -> Fields {
        fields! { "name" => self.name.clone(), "mechanism" => "glibc", "ubuntu_mode" => false }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::steps;

    #[test]
    fn plans() {
        let cases = [
            ("name=a,b", [true, true], "", ""),
            (
                "name=a,b",
                [false, false],
                "# a X\n# a.1 X\n",
                r"write /f a X\n# a.1 X\nb Y\n; locale-gen (state absent>present); then (state absent>present)",
            ),
            ("name=a,b", [true, false], "a X\nb Y\n", "locale-gen (state absent>present)"),
            (
                "name=a,b state=absent",
                [true, false],
                "a X\n",
                r"write /f # a X\n; locale-gen (state present>absent)",
            ),
            ("name=a,c", [true, false], "", "The locale c is not listed in /usr/share/i18n/SUPPORTED."),
        ];
        for (args, generated, text, expected) in cases {
            let locales =
                generated.map(|is| Setting { resource: Topic::Locale.resource("a"), state: presence(is) });
            let state = State {
                locales: locales.into(),
                list: TextFile::holding("/f", text),
                supported: "a X\nb Y\n".into(),
            };
            assert_eq!(steps::<LocaleGen>(args, &state), expected, "{args}");
        }
    }
}
