use std::path::PathBuf;
use std::time::Duration;

use aplomb_protocol::{Payload, fields};

use crate::facts::{Gathered, Question, gather};
use crate::{Failure, Host, Module, Part, Plan, Result, params};

pub struct Setup;

params! {
    pub struct Args {
        /// The groups of facts to gather besides `min`, such as `network` or `hardware`. `!` leaves one out.
        gather_subset: Vec<String> = "all",
        /// Return only the facts whose names match one of these wildcards.
        filter: Vec<String> = "",
        /// Seconds to wait for each mount or program before going on without it.
        gather_timeout: i64 = "10",
        /// The folder whose `*.fact` files make `ansible_local`. Each holds JSON or INI, or prints it.
        fact_path: PathBuf = "/etc/ansible/facts.d",
        /// Set by the controller to `ansible_python_interpreter`.
        _python: Option<String>,
    }
}

impl Module for Setup {
    const NAME: &'static str = "setup";
    const SUMMARY: &'static str = "Gathers facts about the host.";
    const PART: Part = Part::READS;

    type Args = Args;
    type State = Gathered;

    fn observe(args: &Args, _: &Payload, host: &mut Host) -> Result<Gathered> {
        let timeout = match args.gather_timeout {
            ..0 => return Err(Failure::new("gather_timeout must not be negative")),
            // Ansible takes 0 as not given.
            0 => 10,
            seconds => seconds.unsigned_abs(),
        };
        let question = Question {
            subsets: &args.gather_subset,
            filter: &args.filter,
            timeout: Duration::from_secs(timeout),
            local_folder: &args.fact_path,
            python: args._python.as_deref(),
        };
        gather(&question, host)
    }

    fn plan(_: &Args, gathered: &Gathered) -> Result<Plan> {
        let fields = fields! { "ansible_facts" => gathered.facts.clone() };
        Ok(Plan { fields, warnings: gathered.warnings.clone(), ..Plan::default() })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use aplomb_protocol::{Data, Fields, Request};

    use super::*;
    use crate::host::testing::Listener;

    fn setup(mut args: Fields) -> (Fields, Vec<String>) {
        args.entry("_python".to_owned()).or_insert("/no/python".into());
        let request = Request { args, environment: vec![("OWN".into(), "set".into())], ..Request::default() };
        let mut outcome =
            crate::find("setup").unwrap().execute(&request, &mut Host::new(&mut Listener::default()));
        match outcome.fields.swap_remove("ansible_facts") {
            Some(Data::Map(facts)) => (facts, outcome.warnings),
            _ => panic!("{outcome:?}"),
        }
    }

    fn write(path: PathBuf, text: &str) {
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    }

    /// Another test's child could hold a file that this process wrote open, which would keep it from running.
    fn write_program(path: PathBuf, script: &str) {
        let install = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
        assert!(
            std::process::Command::new("sh")
                .args(["-c", install])
                .arg(path)
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
    }

    #[test]
    fn filters() {
        let cases: [(&str, &[&str]); 4] = [
            ("os_family", &["ansible_os_family"]),
            ("ansible_fips,*setup", &["ansible_fips", "module_setup"]),
            ("user_[ug]id", &["ansible_user_uid", "ansible_user_gid"]),
            ("python*", &[]),
        ];
        for (filter, expected) in cases {
            let (facts, _) = setup(
                fields! { "filter" => filter, "gather_subset" => "!all,!min,distribution,fips,user,python" },
            );
            assert_eq!(facts.keys().collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn the_environment_has_the_tasks_own() {
        let (facts, _) = setup(fields! { "gather_subset" => "!min,env" });
        let Data::Map(variables) = &facts["ansible_env"] else { panic!("{facts:?}") };
        assert_eq!(variables["OWN"], "set".into());
        assert!(variables.contains_key("PATH"));
    }

    #[test]
    fn the_chosen_python() {
        let folder = tempfile::tempdir().unwrap();
        let python = folder.path().join("python");
        write_program(python.clone(), "echo Python 3.9.2");
        let (facts, _) = setup(fields! { "gather_subset" => "!min,python", "_python" => python.as_path() });
        let Data::Map(found) = &facts["ansible_python"] else { panic!("{facts:?}") };
        assert_eq!(found["executable"], python.as_path().into());
        assert_eq!(
            found["version_info"],
            Data::List(vec![3.into(), 9.into(), 2.into(), "final".into(), 0.into()])
        );
        assert!(!facts.contains_key("discovered_interpreter_python"));
    }

    #[test]
    fn local_facts() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        write(file("json.fact"), "\u{feff}{\"a-b\": [1, 1.5, null]}\r\n");
        write(file("ini.fact"), "[a]\nB = c\n");
        write(file("bad.fact"), "hello");
        write(file(".hidden.fact"), "1");
        write(file("other.txt"), "1");
        write_program(file("run.fact"), "echo true");
        write_program(file("fail.fact"), "echo why >&2; exit 3");
        write_program(file("hang.fact"), "exec sleep 600");
        let (facts, warnings) = setup(
            fields! { "gather_subset" => "!min,local", "fact_path" => folder.path(), "gather_timeout" => 2 },
        );
        let top = folder.path().display();
        let expected = fields! {
            "bad" => format!("error loading facts as JSON or ini - please check content: {top}/bad.fact"),
            "fail" => format!("Failure executing fact script ({top}/fail.fact), rc: 3, err: why\n"),
            "hang" => format!("The fact script {top}/hang.fact was ended, since it gave no answer within gather_timeout."),
            "ini" => fields! { "a" => fields! { "b" => "c" } },
            "json" => fields! { "a-b" => vec![Data::Int(1), Data::Float(1.5), Data::Null] },
            "run" => true,
        };
        assert_eq!(facts["ansible_local"], expected.into());
        assert_eq!(warnings.len(), 3);
    }
}
