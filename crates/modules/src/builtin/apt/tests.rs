use super::*;
use crate::host::packages_apt::Offer;
use crate::host::testing::{arguments, claimed, planned};

fn installed(version: &str, automatic: bool) -> Package {
    Package { name: "a".into(), version: version.into(), condition: Condition::Installed, automatic }
}

fn found(installed: Option<Package>) -> Found {
    let offer = Offer {
        name: "a".into(),
        candidate: Some("2".into()),
        versions: vec!["2".into()],
        providers: vec![],
    };
    Found { wanted: debian::parse("a").unwrap(), installed, offer: Some(offer) }
}

#[test]
fn jobs() {
    let upgrade = |full| Ok(Job::Solved(PackageAction::Upgrade { full }));
    let cases = [
        ("", Ok(Job::Nothing)),
        ("pkg=a,b upgrade=no", Ok(Job::Install)),
        ("name=a state=absent autoremove=yes", Ok(Job::Remove)),
        ("name=* state=latest", upgrade(false)),
        ("upgrade=safe update-cache=yes", upgrade(false)),
        ("upgrade=full", upgrade(true)),
        ("autoremove=yes", Ok(Job::Solved(PackageAction::RemoveUnused))),
        ("autoremove=yes autoclean=yes", Ok(Job::Solved(PackageAction::CleanObsolete))),
        ("autoremove=yes cache_valid_time=9", Ok(Job::Nothing)),
        ("clean=yes update_cache=yes", Ok(Job::Clean)),
        ("deb=/a.deb,/b.deb", Ok(Job::Files(vec!["/a.deb".into(), "/b.deb".into()]))),
        ("deb=http://h/a,b.deb", Ok(Job::Files(vec!["http://h/a,b.deb".into()]))),
        ("deb=/a.deb state=latest", Err("deb only supports state=present")),
        ("name=a upgrade=dist", Err("parameters are mutually exclusive: deb|package|upgrade")),
        (
            "name=*,a state=latest",
            Err("unable to install additional packages when upgrading all installed packages"),
        ),
    ];
    for (words, expected) in cases {
        assert_eq!(arguments::<Args>(words).job(), expected.map_err(Failure::new), "{words}");
    }
}

#[test]
fn plans_for_names() {
    let cases = [
        ("name=a,a", vec![None, None], "package:a state absent>present"),
        ("name=a", vec![Some("1")], ""),
        ("name=a state=latest", vec![Some("1")], "package:a version 1>2"),
        ("name=a state=absent", vec![Some("1")], "package:a state present>absent"),
        ("name=a state=absent", vec![None], ""),
    ];
    for (words, versions, expected) in cases {
        let found = versions.iter().map(|version| found(version.map(|version| installed(version, false))));
        assert_eq!(planned::<Apt>(words, &State::Packages(found.collect())), expected, "{words}");
    }
}

#[test]
fn a_named_dependency_is_kept_and_that_is_no_change() {
    let state = State::Packages(vec![found(Some(installed("1", true)))]);
    let changes = Apt::plan(&arguments("name=a"), &state).unwrap().changes;
    assert!(
        matches!(&changes[..], [Change::Package(change)] if change.action == PackageAction::Mark { automatic: false })
    );
    assert!(!changes[0].counts_as_changed() && changes[0].differences().is_empty());
}

#[test]
fn plans_for_files() {
    let cases = [
        ("", None, "package:a state absent>present"),
        ("", Some("2"), ""),
        ("", Some("1"), "package:a version 1>2"),
        ("", Some("10"), "A later version is already installed"),
        ("allow_downgrade=yes", Some("10"), "package:a version 10>2"),
    ];
    for (words, version, expected) in cases {
        let file = PackageFile { name: "a".into(), version: "2".into(), ..PackageFile::default() };
        let files = vec![(file, version.map(|version| installed(version, false)))];
        let state = State::Files { files, dependencies: None };
        assert_eq!(planned::<Apt>(&format!("deb=/a.deb {words}"), &state), expected, "{version:?}");
    }
}

#[test]
fn claims() {
    let named =
        |version: Option<&str>| State::Packages(vec![found(version.map(|old| installed(old, false)))]);
    let pinned = |spec| {
        State::Packages(vec![Found {
            wanted: debian::parse(spec).unwrap(),
            ..found(Some(installed("1", false)))
        }])
    };
    let solved = |action| {
        let steps = vec![Step { name: "b".into(), old: None, new: Target::Version("3".into()) }];
        State::Solved(action, Simulation { steps, ..Simulation::default() })
    };
    let cases = [
        ("", named(Some("1")), "package:a state=present"),
        ("state=absent", named(None), "package:a state=absent"),
        ("state=latest", named(None), "package:a state=present"),
        ("state=latest", named(Some("1")), "package:a state=present; package:a could be 2"),
        ("state=latest only_upgrade=yes", named(None), "package:a"),
        ("state=latest", pinned("a=2"), "package:a state=present version=2"),
        ("state=latest", pinned("a>=1"), "package:a state=present version=>=1; package:a could be 2"),
        ("upgrade=dist", solved(PackageAction::Upgrade { full: true }), "package:b could be 3"),
        ("autoremove=yes", solved(PackageAction::RemoveUnused), "package:(unused) state=absent"),
    ];
    for (words, state, expected) in cases {
        assert_eq!(claimed::<Apt>(words, &state), expected, "{words} {state:?}");
    }
}
