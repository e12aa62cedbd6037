//! One overlay for all of a session's workers. The login worker passes facts to its children and takes theirs.
//! An unprivileged child hears only content that it could read, and is believed only in what it could change.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::Access;
use rustix::process::{getegid, geteuid, getgroups};

use super::files::PRETENDED_DEVICE;
use super::{Body, Fact, Inode, Overlay, Topic, units};
use crate::Host;
use crate::host::files::{Stat, folder_of};

const STICKY: u32 = 0o1000;

/// Another worker of the session.
pub struct Peer {
    rights: Rights,
    /// The version of our overlay that it has.
    told: usize,
}

#[derive(Clone)]
pub(super) struct Rights {
    uid: u32,
    gids: Vec<u32>,
}

impl Rights {
    pub fn own() -> &'static Rights {
        static OWN: OnceLock<Rights> = OnceLock::new();
        OWN.get_or_init(|| {
            let gids = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
            Rights { uid: geteuid().as_raw(), gids: gids.map(|gid| gid.as_raw()).collect() }
        })
    }

    /// By the mode alone.
    pub fn allow(&self, stat: &Stat, access: Access) -> bool {
        let granted = match self.uid {
            0 if stat.is_folder() || stat.mode & 0o111 != 0 => 0o7,
            0 => 0o6,
            uid if uid == stat.uid => stat.mode >> 6,
            _ if self.gids.contains(&stat.gid) => stat.mode >> 3,
            _ => stat.mode,
        };
        Access::from_bits_truncate(granted as _).contains(access)
    }
}

impl Peer {
    /// One that hears everything and is believed in everything: a worker of root, or the one that started this one.
    pub fn trusted() -> Peer {
        Peer { rights: Rights { uid: 0, gids: Vec::new() }, told: 0 }
    }

    /// One with the rights that everybody has.
    pub fn stranger() -> Peer {
        Peer { rights: Rights { uid: u32::MAX, gids: Vec::new() }, told: 0 }
    }

    /// A child that runs as this user.
    pub fn user(uid: u32, host: &mut Host) -> Peer {
        let mut gids = Vec::new();
        if let Some(user) = (uid != 0).then(|| host.user_by_id(uid)).flatten() {
            gids.extend(host.groups_of(&user.name).into_iter().map(|(_, gid)| gid).chain([user.gid]));
        }
        Peer { rights: Rights { uid, gids }, told: 0 }
    }

    /// Hands `send` each fact that the peer has not heard.
    pub fn tell(&mut self, host: &mut Host, mut send: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let topics = BTreeSet::from_iter(host.pretence.get().history[self.told..].iter().cloned());
        self.told = host.pretence.version();
        for topic in topics {
            let fact = host.pretence.get().fact(topic);
            if let Some(fact) = fact.and_then(|fact| self.censor(fact, host)) {
                send(&postcard::to_stdvec(&fact).map_err(io::Error::other)?)?;
            }
        }
        Ok(())
    }

    /// Takes in one fact. The peer must have been told all that went before.
    pub fn hear(&mut self, bytes: &[u8], host: &mut Host) -> io::Result<()> {
        let fact: Fact = postcard::from_bytes(bytes).map_err(io::Error::other)?;
        if self.rights.uid == 0 || host.viewing(true, |host| self.could_bring_about(&fact, host)) {
            host.record(fact);
            host.forget_folders();
            self.told = host.pretence.version();
        }
        Ok(())
    }

    fn censor(&self, mut fact: Fact, host: &mut Host) -> Option<Fact> {
        match &mut fact {
            _ if self.rights.uid == 0 => {}
            Fact::Shadow(..) => return None,
            Fact::Crontab(user, _) if !self.is_user(user, host) => return None,
            Fact::Inode(
                _,
                Some(Inode { path, stat, body: body @ (Body::Bytes(_) | Body::Withheld(_)), .. }),
            ) => {
                let mut is_open =
                    |pretending| host.viewing(pretending, |host| self.may_read(path.as_ref(), host));
                if !(self.rights.allow(stat, Access::READ_OK) && is_open(true) && is_open(false)) {
                    *body = Body::Withheld(None);
                }
            }
            _ => {}
        }
        Some(fact)
    }

    fn is_user(&self, name: &str, host: &mut Host) -> bool {
        host.user(name).is_some_and(|user| user.uid == self.rights.uid)
    }

    /// Nothing that is there, from the root down, is closed to the peer.
    fn may_read(&self, path: &Path, host: &mut Host) -> bool {
        path.ancestors().all(|place| match host.lstat(place) {
            Ok(Some(stat)) => {
                self.rights.allow(&stat, if stat.is_folder() { Access::EXEC_OK } else { Access::READ_OK })
            }
            Ok(None) => true,
            Err(_) => self.is_in_own_folder(place, host),
        })
    }

    /// For what this worker may not look at: the folder that shuts it out is the peer's.
    fn is_in_own_folder(&self, path: &Path, host: &mut Host) -> bool {
        let seen = path.ancestors().find_map(|folder| host.lstat(folder).ok());
        seen.flatten().is_some_and(|stat| stat.uid == self.rights.uid)
    }

    fn could_bring_about(&self, fact: &Fact, host: &mut Host) -> bool {
        let uid = self.rights.uid;
        match fact {
            Fact::Inode(identity, inode) => {
                let known = host.pretence.get().inodes.get(identity).map(|known| known.stat.uid);
                let Some(Inode { path, stat, body, .. }) = inode else { return known == Some(uid) };
                let is_own = match known {
                    Some(owner) => owner == uid,
                    None if identity.0 == PRETENDED_DEVICE => true,
                    None => match host.lstat(path.as_ref()) {
                        Ok(real) => real.is_some_and(|real| (real.identity(), real.uid) == (*identity, uid)),
                        Err(_) => self.is_in_own_folder(path.as_ref(), host),
                    },
                };
                is_own && stat.identity() == *identity && host.pretence.get().has_room_for(body.size())
            }
            Fact::Name(path, identity) => {
                let is_known =
                    identity.is_none_or(|identity| host.pretence.get().inodes.contains_key(&identity));
                is_known && self.may_rename(path.as_ref(), host)
            }
            Fact::Unit(key, _) => key.starts_with(&units::prefix_of_user(uid)),
            Fact::Crontab(user, _) => self.is_user(user, host),
            Fact::Setting(..) => false,
            Fact::Pending(_) => true,
            Fact::User(..) | Fact::Group(..) | Fact::Shadow(..) | Fact::Package(..) => false,
        }
    }

    fn may_rename(&self, path: &Path, host: &mut Host) -> bool {
        let is_own = |stat: Stat| stat.uid == self.rights.uid;
        match (host.lstat(folder_of(path)), host.lstat(path)) {
            (Ok(Some(folder)), Ok(old)) if !is_own(folder) => {
                let may_replace = folder.mode & STICKY == 0 || old.is_none_or(is_own);
                folder.is_folder() && may_replace && self.rights.allow(&folder, Access::WRITE_OK)
            }
            (Ok(folder), Ok(_)) => folder.is_some_and(|folder| folder.is_folder()),
            _ => self.is_in_own_folder(path, host),
        }
    }
}

impl Overlay {
    /// `None` for a name that went with its folder.
    fn fact(&self, topic: Topic) -> Option<Fact> {
        Some(match topic {
            Topic::Inode(identity) => Fact::Inode(identity, self.inodes.get(&identity).cloned()),
            Topic::Name(path) => Fact::Name(path.clone().into(), *self.names.get(&path)?),
            Topic::User(name) => Fact::User(name.clone(), self.users.get(&name)?.clone()),
            Topic::Group(name) => Fact::Group(name.clone(), self.groups.get(&name)?.clone()),
            Topic::Shadow(name) => Fact::Shadow(name.clone(), self.shadows.get(&name)?.clone()),
            Topic::Package(name) => Fact::Package(name.clone(), self.packages.get(&name)?.clone()),
            Topic::Unit(key) => Fact::Unit(key.clone(), *self.units.get(&key)?),
            Topic::Setting(name) => Fact::Setting(name.clone(), self.settings.get(&name)?.clone()),
            Topic::Crontab(user) => Fact::Crontab(user.clone(), self.crontabs.get(&user)?.clone()),
            Topic::Pending => Fact::Pending(self.pending.clone()?),
        })
    }
}
