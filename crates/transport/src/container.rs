//! A container that is entered from its Proxmox VE node, and so needs no sshd.

use crate::Error;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Container {
    pub vmid: u32,
    /// What makes a user root on the node without a password, such as `sudo`.
    pub elevator: String,
}

impl Container {
    /// The words in front of a command that put it in the container, for any login shell.
    pub(crate) fn entry(&self) -> Result<String, Error> {
        let Container { vmid, elevator } = self;
        if !elevator.chars().all(|letter| letter.is_ascii_alphanumeric() || " /._-=".contains(letter)) {
            return Err(Error::new(format!("proxmox_become_method takes plain words, not {elevator:?}")));
        }
        // Only the node knows who logs in, since ssh's own configuration may say.
        let as_root = format!(r#"[ "$(id -u)" = 0 ] || set -- {elevator} "$@"; exec "$@""#);
        Ok(format!("/bin/sh -c '{as_root}' sh /usr/sbin/pct exec {vmid} -- "))
    }
}
