//! Containers and virtual machines.

use aplomb_template::{Error, Result, Value};

use crate::api::escaped;
use crate::{Api, field, is_set, printable, text};

pub struct Guest {
    pub vmid: u64,
    /// Its entry in one of the server's lists.
    pub resource: Value,
}

impl Guest {
    /// Only those that the login may audit: ask [`crate::Rights`] whether that is all.
    pub fn all(api: &Api) -> Result<Vec<Guest>> {
        let path = "/cluster/resources?type=vm";
        let guest = |resource: Value| {
            let vmid = field(&resource, "vmid").to_string().parse();
            let vmid = vmid.map_err(|_| Error::invalid(format!("{path} lists a guest with no id")))?;
            Ok(Guest { vmid, resource })
        };
        api.list(path)?.into_iter().map(guest).collect()
    }

    /// `lxc` or `qemu`.
    pub fn kind(&self) -> &str {
        text(&self.resource, "type")
    }

    /// Empty for some guests on a node that is down.
    pub fn name(&self) -> &str {
        text(&self.resource, "name")
    }

    pub fn node(&self) -> &str {
        text(&self.resource, "node")
    }

    pub fn is_template(&self) -> bool {
        is_set(&self.resource, "template")
    }

    /// Where the API has `part` of it, such as `config`.
    pub fn path(&self, part: &str) -> String {
        format!("/nodes/{}/{}/{}/{part}", escaped(self.node()), escaped(self.kind()), self.vmid)
    }

    /// Such as `lxc/101 (dns)`.
    pub fn label(&self) -> String {
        let name = if self.name().is_empty() { String::new() } else { format!(" ({})", self.name()) };
        printable(&format!("{}/{}{name}", self.kind(), self.vmid))
    }
}

#[cfg(test)]
mod tests {
    use aplomb_template::dict;

    use super::*;

    #[test]
    fn the_servers_words_stay_in_their_place() {
        let resource = dict! { "type" => "lxc", "node" => "../a?b", "name" => "x\u{1b}[2J\ny" };
        let guest = Guest { vmid: 7, resource: resource.into() };
        assert_eq!(guest.path("config"), "/nodes/%2E%2E%2Fa%3Fb/lxc/7/config");
        assert_eq!(guest.label(), "lxc/7 (x [2J y)");
    }
}
