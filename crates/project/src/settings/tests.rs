use std::path::PathBuf;

use super::{Gathering, Settings};
use crate::fixture::Fixture;

fn fixture(files: &[(&str, &str)], vars: &[(&str, &str)]) -> Fixture {
    let mut fixture = Fixture::new(files);
    fixture.environment.vars.extend(vars.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    fixture
}

#[test]
fn reads_the_file_as_configparser_does() {
    let text = "\u{feff}# c\r\n[defaults]\r\nremote_user = \"bob\" ; c\r\nTimeout: 7\r\nroles_path = a:~/b:{{CWD}}/c\r\n\
                inventory = x , ../y\nhost_key_checking = False # c\nansible_managed = a\n  b %Y\ngathering=smart\n\
                [ssh_connection]\n  ssh_args =\n  control_path = %(directory)s/%%h\n[tags]\nrun = a, \"b\"";
    let fixture = fixture(&[("etc/ansible.cfg", text)], &[("ANSIBLE_CONFIG", "etc")]);
    let (settings, warnings) = Settings::load(&fixture.environment).unwrap();
    assert_eq!(warnings, []);
    assert_eq!((settings.remote_user.as_deref(), settings.timeout), (Some("bob"), 7));
    assert_eq!(settings.roles_path, ["etc/a", "home/b", "c"].map(|name| fixture.path(name)));
    assert_eq!(fixture.relative(&settings.inventory.join(" ")), "./etc/x ./y");
    assert_eq!((settings.host_key_checking, settings.gathering), (Some(false), Gathering::Smart));
    assert_eq!(settings.ansible_managed.as_deref(), Some("a\nb %Y"));
    assert_eq!(settings.ssh_args.as_deref(), Some(""));
    assert_eq!(settings.tags_run, ["a", "b"]);
}

#[test]
fn variables_and_specific_keys_win() {
    let text = "[defaults]\nforks=2\ntimeout=1\nhome=state\n[ssh_connection]\ntimeout=2\n\
                [sudo_become_plugin]\nuser=by_sudo\n[su_become_plugin]\nuser=by_su";
    let vars = [
        ("ANSIBLE_FORKS", "9"),
        ("ANSIBLE_LIBRARY", "lib"),
        ("ANSIBLE_HOST_KEY_CHECKING", ""),
        ("NO_COLOR", "x"),
    ];
    let fixture = fixture(&[("home/.ansible.cfg", text)], &vars);
    let (settings, _) = Settings::load(&fixture.environment).unwrap();
    assert_eq!((settings.forks, settings.timeout, settings.become_user.as_str()), (Some(9), 2, "by_sudo"));
    assert_eq!((settings.host_key_checking, settings.no_color), (None, true));
    assert_eq!(settings.library, [fixture.path("lib")]);
    assert_eq!(
        settings.collections_path,
        [fixture.path("home/state/collections"), PathBuf::from("/usr/share/ansible/collections")]
    );
}

#[test]
fn passes_over_a_missing_file_and_a_folder_that_everyone_can_write() {
    let fixture =
        fixture(&[("ansible.cfg", ""), ("home/.ansible.cfg", "")], &[("ANSIBLE_CONFIG", "gone.cfg")]);
    let load = || {
        Settings::load(&fixture.environment)
            .map(|(settings, warnings)| (settings.config_file, warnings.len()))
    };
    assert_eq!(load(), Ok((Some(fixture.path("ansible.cfg")), 1)));
    fixture.set_mode("", 0o777);
    assert_eq!(load(), Ok((Some(fixture.path("home/.ansible.cfg")), 2)));
}

#[test]
fn refuses_or_warns_at_the_line() {
    for (text, expected) in [
        (
            "[defaults]\nnocows=1\nsu=False\nprecedence=\nvars_plugins=none\nfacts_modules=smart\n[colors]\nok=blue",
            "",
        ),
        (
            "[defaults]\nbecome=true",
            "warning ./ansible.cfg:2: `become` in [defaults] has no effect: ansible-core has no such setting; it belongs in [privilege_escalation]",
        ),
        (
            "[defaults]\nrole_path=x",
            "warning ./ansible.cfg:2: `role_path` in [defaults] has no effect: ansible-core has no such setting; did you mean `roles_path`?",
        ),
        (
            "[defaults]\n\nplaybook_vars_root=all",
            "./ansible.cfg:3: the value of `playbook_vars_root` is not supported; `group_vars` and `host_vars` are read beside the playbook and the inventory only",
        ),
        (
            "[defaults]\nvars_plugins_enabled=mine",
            "./ansible.cfg:2: the value of `vars_plugins_enabled` is not supported; add `host_group_vars`, which is always on",
        ),
        (
            "[defaults]\nhost_key_checking=True # c",
            "./ansible.cfg:2: the value of `host_key_checking` must be true or false; after a value, a comment starts with `;`",
        ),
        ("[defaults]\nforks=0", "./ansible.cfg:2: the value of `forks` must be a whole number in its range"),
        (
            "[defaults]\nhash_behaviour=both",
            "./ansible.cfg:2: the value of `hash_behaviour` must be one of: replace, merge",
        ),
        ("[defaults]\nforks=1\nForks=2", "./ansible.cfg:3: `forks` is already set on line 2"),
        ("[defaults]\nforks", "./ansible.cfg:2: expected `key = value` or `[section]`"),
        ("forks=1", "./ansible.cfg:1: a section such as [defaults] must come first"),
    ] {
        let fixture = fixture(&[("ansible.cfg", text)], &[]);
        let said: String = match Settings::load(&fixture.environment) {
            Ok((_, warnings)) => {
                warnings.iter().map(|warning| format!("warning {}", fixture.describe(warning))).collect()
            }
            Err(error) => fixture.describe(&error),
        };
        assert_eq!(said, expected);
    }
}
