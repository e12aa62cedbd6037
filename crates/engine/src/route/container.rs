//! The `proxmox_pct_remote` connection: ssh to a node of Proxmox VE, then `pct exec`.

use aplomb_project::boolean;
use aplomb_template::{Error, Result, Text};
use aplomb_transport::{Container, SshTarget};

use super::{Settings, port_of};
use crate::convert::number;

pub(super) const NAMES: [&str; 4] = [
    "pct",
    "proxmox_pct_remote",
    "community.proxmox.proxmox_pct_remote",
    "community.general.proxmox_pct_remote",
];

impl Settings<'_, '_> {
    /// The plugin logs in with Paramiko, whose variables outrank those of ssh.
    pub(super) fn container(&self, name: &Text, is_stranger: bool) -> Result<SshTarget> {
        let mut node = self.ssh(name, is_stranger)?;
        let own = |option: &str| self.variable(&[&format!("ansible_paramiko_{option}")]);
        let text =
            |option: &str| Result::Ok(own(option)?.map(|it| it.to_string()).filter(|it| !it.is_empty()));
        node.host = text("host")?.filter(|_| !is_stranger).unwrap_or(node.host);
        node.port = text("port")?.map(port_of).transpose()?.or(node.port);
        node.user = text("user")?.or(node.user);
        node.password = text("password")?.or(text("pass")?).or(node.password);
        node.private_key_file = text("private_key_file")?.or(node.private_key_file);
        if let Some(checks) = own("host_key_checking")? {
            node.host_key_checking = boolean(&checks)?;
        }
        if let Some(seconds) = own("timeout")? {
            node.connect_timeout = number(&seconds, "ansible_paramiko_timeout")? as u32;
        }
        if let Some(command) = text("proxy_command")? {
            node.args.insert(0, format!("-oProxyCommand={command}"));
        }
        let vmid = self.text(&["proxmox_vmid"])?.and_then(|id| id.trim().parse().ok()).ok_or_else(|| {
            Error::invalid(format!("{name} is reached through `pct`, which needs a number in `proxmox_vmid`"))
        })?;
        let elevator = self.text(&["proxmox_become_method"])?.unwrap_or_else(|| "sudo".to_owned());
        Ok(SshTarget { container: Some(Container { vmid, elevator }), ..node })
    }
}
