use super::*;
use crate::host::testing::{arguments, planned};

const MISSING: State = State::Missing { name_is_a_group: false, has_selinux: false };

fn existing(words: &str, hash: &str) -> Existing {
    let args: Args = arguments(&format!("name=u {words}"));
    let (home, shell) = ("/home/u".into(), "/bin/sh".into());
    Existing {
        user: accounts::User { name: "u".into(), uid: 1000, gid: 1000, comment: "Old".into(), home, shell },
        primary: args.group.as_ref().map(|gid| Group { gid: gid.parse().unwrap(), ..Group::default() }),
        wanted_groups: args.group_names().map(Into::into).collect(),
        memberships: vec!["b".into(), "a".into()],
        shadow: Shadow {
            hash: Secret(hash.into()),
            limits: [Some(0), Some(99_999), Some(7), None, Some(23_148)],
        },
        has_old_home: true,
        has_wanted_home: args.home.is_none_or(|home| home == Path::new("/home/u")),
        has_key: true,
    }
}

fn plan(words: &str, state: &State) -> String {
    planned::<User>(&format!("name=u {words}"), state).replace("user:u ", "")
}

#[test]
fn a_missing_user() {
    let cases = [
        ("state=absent", ""),
        ("", "state absent>present"),
        ("uid=7 groups=a,b shell=/bin/sh", "state absent>present; uid >7; groups >a,b; shell >/bin/sh"),
        ("password=$6$a$b generate_ssh_key=yes", "state absent>present; password >; ssh_key >"),
        ("expires=2000000000", "state absent>present; expires none>2033-05-18"),
        ("password=a:b", "value of password cannot hold a colon or a line break; it must be a hash"),
        ("local=yes umask=077", "'umask' can not be used with 'local'"),
    ];
    for (words, expected) in cases {
        assert_eq!(plan(words, &MISSING), expected, "{words}");
    }
}

#[test]
fn an_existing_user() {
    let cases = [
        ("uid=1000 group=1000 groups=a,b comment=Old home=/home/u/ shell=/bin/sh system=yes", ""),
        ("state=absent", "state present>absent"),
        ("uid=7 group=8", "uid 1000>7; group 1000>8"),
        ("comment= shell=/bin/bash", "comment Old>; shell /bin/sh>/bin/bash"),
        ("groups=a", "groups a,b>a"),
        ("groups=", "groups a,b>"),
        ("groups=a append=yes", ""),
        ("groups=c,a append=yes", "groups a,b>a,b,c"),
        ("home=/srv/u", "home /home/u>/srv/u; home_folder absent>present"),
        ("home=/srv/u move_home=yes", "home /home/u>/srv/u"),
        ("home=/srv/u createhome=no", "home /home/u>/srv/u"),
        ("expires=2000000001 password_expire_min=0 password_expire_account_disable=-1", ""),
        ("expires=-1 password_expire_max=30", "password_expire_max 99999>30; expires 2033-05-18>none"),
        ("generate_ssh_key=yes", ""),
        ("generate_ssh_key=yes force=yes", "ssh_key >"),
    ];
    for (words, expected) in cases {
        assert_eq!(plan(words, &State::Exists(Box::new(existing(words, "!")))), expected, "{words}");
    }
}

#[test]
fn passwords_and_locks() {
    let set = |hash: &str| Some(AccountAction::SetPassword(Secret(hash.into())));
    let cases = [
        ("password=old", "old", None),
        ("password=old", "!old", None),
        ("password=", "!", None),
        ("password=new", "!old", set("new")),
        ("password=new password_lock=yes", "old", set("!new")),
        ("password=new password_lock=no", "!old", set("new")),
        ("password=new update_password=on_create", "old", None),
        ("password=old password_lock=yes", "old", Some(AccountAction::SetLock(true))),
        ("password_lock=yes", "!old", None),
        ("password_lock=no", "!old", Some(AccountAction::SetLock(false))),
    ];
    for (words, current, expected) in cases {
        assert_eq!(password_change(&arguments(&format!("name=u {words}")), current), expected, "{words}");
    }
}

#[test]
fn a_plan_shows_no_secret() {
    let args = arguments("name=u password=hunter2 generate_ssh_key=yes ssh_key_passphrase=hunter2");
    assert!(!format!("{:?}", User::plan(&args, &MISSING).unwrap()).contains("hunter2"));
}
