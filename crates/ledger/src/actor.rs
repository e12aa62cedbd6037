//! Acting with an unprivileged user's rights, so that no link of that user's can lead root elsewhere.

use std::path::Path;

use aplomb_modules::Host;
use aplomb_modules::host::files::Kind;
use rustix::fs::{Access, AtFlags, CWD};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::Result;

const NO_GROUP: u32 = 65534;

#[derive(Clone)]
struct Credentials {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

/// Whose rights files are reached with.
pub struct Actor(Option<Credentials>);

/// Gives root its rights back, also when the thread unwinds.
struct Restorer(Credentials);

impl Drop for Restorer {
    fn drop(&mut self) {
        let Credentials { uid, gid, groups } = &self.0;
        let restored = set_thread_res_uid(None, *uid, None)
            .and_then(|()| set_thread_res_gid(None, *gid, None))
            .and_then(|()| set_thread_groups(groups));
        if restored.is_err() {
            // Going on would run root's tasks as someone else.
            std::process::abort();
        }
    }
}

impl Actor {
    /// Only root can take another's rights. Anyone else has none to misuse.
    pub fn of(uid: Option<u32>, host: &mut Host) -> Actor {
        Actor(uid.filter(|_| geteuid().is_root()).map(|uid| {
            let user = host.user_by_id(uid);
            let groups = user.iter().flat_map(|user| host.groups_of(&user.name));
            let groups = groups.map(|(_, gid)| Gid::from_raw(gid)).collect();
            let gid = Gid::from_raw(user.map_or(NO_GROUP, |user| user.gid));
            Credentials { uid: Uid::from_raw(uid), gid, groups }
        }))
    }

    pub fn is_borrowed(&self) -> bool {
        self.0.is_some()
    }

    /// Only this thread changes its rights.
    pub fn act<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(Credentials { uid, gid, groups }) = &self.0 else { return work() };
        let failed = |error| format!("Cannot act as the user {}: {error}", uid.as_raw());
        let own = Credentials { uid: geteuid(), gid: getegid(), groups: getgroups().map_err(failed)? };
        set_thread_groups(groups).map_err(failed)?;
        let _restorer = Restorer(own);
        set_thread_res_gid(None, *gid, None)
            .and_then(|()| set_thread_res_uid(None, *uid, None))
            .map_err(failed)?;
        work()
    }

    /// Whether `path` is a resource's name, and this user could change what is there.
    pub fn may_change(&self, path: &Path, host: &mut Host) -> bool {
        let Some(user) = &self.0 else { return true };
        let may = |path: &Path| match rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS) {
            Err(Errno::NOENT) => None,
            // Linux before 5.8 cannot tell.
            found => Some(matches!(found, Ok(()) | Err(Errno::NOSYS))),
        };
        let decide = || {
            let is_named =
                host.file_resource(path).is_ok_and(|resource| resource.name == path.to_string_lossy());
            let stat = host.lstat(path).ok().flatten();
            let is_link = stat.is_some_and(|stat| stat.kind == Kind::Link);
            let is_own = stat.is_some_and(|stat| stat.uid == user.uid.as_raw());
            let is_open = !is_link && may(path) == Some(true);
            Ok(is_named && (is_own || is_open || path.ancestors().skip(1).find_map(may) == Some(true)))
        };
        self.act(decide).unwrap_or(false)
    }
}
