//! What `lsb_release` says, where it is installed.

use aplomb_protocol::{Data, Fields, fields};

use super::Assignments;
use crate::Result;
use crate::facts::Survey;

/// Each fact, its label in the output of `lsb_release`, and its name in `/etc/lsb-release`.
const PARTS: [(&str, &str, &str); 4] = [
    ("id", "Distributor ID:", "DISTRIB_ID"),
    ("description", "Description:", "DISTRIB_DESCRIPTION"),
    ("release", "Release:", "DISTRIB_RELEASE"),
    ("codename", "Codename:", "DISTRIB_CODENAME"),
];

pub fn facts(survey: &mut Survey) -> Result<Fields> {
    // Debian's program only repeats `os-release`. Other families' have rules of their own.
    let mut lsb = if survey.distribution.family == "Debian" && survey.host.which("lsb_release").is_some() {
        from_os_release(&Assignments::os_release(&survey.root))
    } else if let Some(answer) = survey.ask("lsb_release", &["-a"])? {
        collect(|label, _| {
            Some(answer.lines().find_map(|line| line.strip_prefix(label))?.trim().trim_matches('"'))
        })
    } else {
        let file = Assignments::read(&survey.root, "/etc/lsb-release");
        collect(|_, name| file.as_ref()?.get(name))
    };
    if let Some(major) = lsb.get("release").and_then(|release| release.as_str()?.split('.').next()) {
        lsb.insert("major_release".to_owned(), major.into());
    }
    Ok(fields! { "lsb" => lsb })
}

fn collect<'a>(find: impl Fn(&str, &str) -> Option<&'a str>) -> Fields {
    PARTS
        .iter()
        .filter_map(|(fact, label, name)| Some((fact.to_string(), Data::from(find(label, name)?))))
        .collect()
}

fn from_os_release(os: &Assignments) -> Fields {
    let get = |name| os.get(name).filter(|value| !value.is_empty()).unwrap_or("n/a");
    let mut id = get("ID").to_owned();
    if let Some(initial) = id.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    fields! {
        "id" => if get("NAME").eq_ignore_ascii_case(&id) { get("NAME") } else { &id },
        "description" => get("PRETTY_NAME"),
        "release" => get("VERSION_ID"),
        "codename" => get("VERSION_CODENAME"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn as_debians_program_gives_them() {
        let cases = [
            (
                "ID=debian\nNAME=\"Debian GNU/Linux\"\nVERSION_CODENAME=forky\nPRETTY_NAME=D",
                ["Debian", "D", "n/a", "forky"],
            ),
            ("ID=linuxmint\nNAME=\"Linux Mint\"\nVERSION_ID=22", ["Linuxmint", "n/a", "22", "n/a"]),
            ("ID=osmc\nNAME=OSMC", ["OSMC", "n/a", "n/a", "n/a"]),
        ];
        for (text, expected) in cases {
            let found = from_os_release(&Assignments(text.to_owned()));
            assert_eq!(found.into_values().collect::<Vec<_>>(), expected.map(Data::from));
        }
    }
}
