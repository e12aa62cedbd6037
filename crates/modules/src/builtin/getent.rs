use aplomb_protocol::{Data, Fields, Payload, fields};
use indexmap::IndexMap;

use crate::host::process::Output;
use crate::{Failure, Host, Module, Part, Plan, Result, params};

const NOT_FOUND: &str = "One or more supplied key could not be found in the database.";
const ACCOUNT_DATABASES: [&str; 4] = ["passwd", "shadow", "group", "gshadow"];

pub struct Getent;

params! {
    pub struct Args {
        /// Such as `passwd`, `group` or `hosts`. The entries become the fact `getent_DATABASE`.
        database: String,
        /// The entry to look up. If left out, all are listed.
        key: Option<String>,
        /// Ask only this name service, such as `files`.
        service: Option<String>,
        /// What separates the values. It is a colon for accounts, and otherwise white space.
        split: Option<String>,
        /// Fail if there is no entry for `key`.
        fail_key: bool = "true",
    }
}

impl Module for Getent {
    const NAME: &'static str = "getent";
    const SUMMARY: &'static str = "Returns entries of a name service database as facts.";
    const PART: Part = Part {
        drift: "It compares nothing. An account that is still to be changed is unknown.",
        ..Part::READS
    };

    type Args = Args;
    type State = Output;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Output> {
        if args.split.as_deref() == Some("") {
            return Err(Failure::new("Invalid split value. The value must be a non-empty string"));
        }
        let is_asked = |name: &&String| args.key.as_ref().is_none_or(|key| key == *name);
        let pending = host.pretended(|overlay| match args.database.as_str() {
            "passwd" | "shadow" => overlay.users.keys().find(is_asked).cloned(),
            "group" | "gshadow" => overlay.groups.keys().find(is_asked).cloned(),
            _ => None,
        });
        host.unknowable = pending.map(|name| format!("the account {name} is still to be changed"));
        let service = args.service.iter().map(|service| format!("--service={service}"));
        let command = host.tool("getent")?.args(service).args(["--", &args.database]).args(&args.key);
        host.run(&command)
    }

    fn plan(args: &Args, output: &Output) -> Result<Plan> {
        let facts = |entries| fields! { format!("getent_{}", args.database) => Data::Map(entries) };
        match (output.rc, &args.key) {
            (0, _) => {
                Ok(Plan::returning(fields! { "ansible_facts" => facts(entries(args, &output.stdout)) }))
            }
            (1, _) => Err(Failure::new("Missing arguments, or database unknown.")),
            (2, Some(key)) if !args.fail_key => Ok(Plan::returning(
                fields! { "ansible_facts" => facts(fields! { key => Data::Null }), "msg" => NOT_FOUND },
            )),
            (2, _) => Err(Failure::lacking(NOT_FOUND)),
            (3, _) => Err(Failure::new("Enumeration not supported on this database.")),
            (rc, _) => Err(Failure::new(format!("getent ended with {rc}: {}", output.stderr.trim()))),
        }
    }
}

/// A key with several entries gets a list of them.
fn entries(args: &Args, text: &str) -> Fields {
    let separator = args.split.as_deref().or(ACCOUNT_DATABASES.contains(&&*args.database).then_some(":"));
    let mut rows = IndexMap::<&str, Vec<Data>>::new();
    for line in text.lines() {
        let words: Vec<&str> =
            separator.map_or_else(|| line.split_whitespace().collect(), |mark| line.split(mark).collect());
        if let Some((key, values)) = words.split_first() {
            rows.entry(key).or_default().push(values.to_vec().into());
        }
    }
    let value = |mut rows: Vec<Data>| if rows.len() == 1 { rows.remove(0) } else { Data::List(rows) };
    rows.into_iter().map(|(key, rows)| (key.to_owned(), value(rows))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::testing::arguments;
    use crate::params::text_of;

    #[test]
    fn lines_become_entries() {
        let cases = [
            (
                "database=group",
                "root:x:0:\nsudo:x:27:a,b\n",
                "{'root': ['x', '0', ''], 'sudo': ['x', '27', 'a,b']}",
            ),
            (
                "database=hosts",
                "::1   a b\n\n10.0.0.1 c\n::1 d\n",
                "{'::1': [['a', 'b'], ['d']], '10.0.0.1': ['c']}",
            ),
            ("database=services split=/", "ssh 22/tcp\n", "{'ssh 22': ['tcp']}"),
        ];
        for (words, text, expected) in cases {
            assert_eq!(text_of(&entries(&arguments(words), text).into()), expected);
        }
    }
}
