//! What the host runs in, and what it can run. The first sign that is found gives the type and the role.

use aplomb_protocol::{Fields, fields};

use super::{Folder, hardware, processor};

/// A firmware file, how its value starts, and the hypervisor that this shows.
const FIRMWARE_SIGNS: &[(&str, &[&str], &str)] = &[
    ("product_name", &["KVM", "Bochs", "AHV"], "kvm"),
    ("sys_vendor", &["oVirt"], "oVirt"),
    ("product_family", &["RHV"], "RHV"),
    ("product_name", &["VMware"], "VMware"),
    ("product_name", &["OpenStack Compute", "OpenStack Nova"], "openstack"),
    ("bios_vendor", &["Xen"], "xen"),
    ("bios_vendor", &["innotek GmbH"], "virtualbox"),
    ("bios_vendor", &["Amazon EC2", "DigitalOcean", "Hetzner"], "kvm"),
    ("sys_vendor", &["QEMU", "Amazon EC2", "DigitalOcean", "Google", "Scaleway", "Nutanix"], "kvm"),
    ("sys_vendor", &["KubeVirt"], "KubeVirt"),
    ("sys_vendor", &["Microsoft Corporation"], "VirtualPC"),
    ("sys_vendor", &["Parallels"], "parallels"),
    ("sys_vendor", &["OpenStack Foundation"], "openstack"),
];

const CGROUP_SIGNS: &[(&[&str], &str)] = &[
    (&["/docker/", "/docker-"], "docker"),
    (&["/lxc/", "/machine.slice/machine-lxc"], "lxc"),
    (&["/system.slice/containerd.service"], "containerd"),
];

const PROCESSOR_SIGNS: &[(&str, &str, &str)] = &[
    ("model name", "QEMU Virtual CPU", "kvm"),
    ("machine", "(emulated by qemu)", "kvm"),
    ("vendor_id", "User Mode Linux", "uml"),
];

#[derive(Default)]
struct Signs {
    first: Option<(String, &'static str)>,
    guest: Vec<String>,
    host: Vec<String>,
}

impl Signs {
    fn note(&mut self, technology: &str, role: &'static str) {
        self.first.get_or_insert_with(|| (technology.to_owned(), role));
        let list = if role == "host" { &mut self.host } else { &mut self.guest };
        if !list.iter().any(|known| known == technology) {
            list.push(technology.to_owned());
        }
    }

    fn container(&mut self, technology: &str) {
        self.note(technology, "guest");
        self.note("container", "guest");
    }

    fn find_containers(&mut self, root: &Folder) {
        let groups = root.text("/proc/1/cgroup").unwrap_or_default();
        for (_, name) in
            CGROUP_SIGNS.iter().filter(|(signs, _)| signs.iter().any(|sign| groups.contains(sign)))
        {
            self.container(name);
        }
        if root.has("/.dockerenv") || root.has("/.dockerinit") {
            self.container("docker");
        }
        let variables = root.text("/proc/1/environ").unwrap_or_default();
        if let Some(manager) = variables.split('\0').find_map(|variable| variable.strip_prefix("container="))
        {
            self.container(
                ["lxc", "podman"].into_iter().find(|name| manager.starts_with(name)).unwrap_or("container"),
            );
        }
        match root.has("/proc/vz") && !root.has("/proc/lve") {
            true if root.has("/proc/bc") => self.note("openvz", "host"),
            true => self.container("openvz"),
            false => {}
        }
        if let Some(manager) = root.value("/run/systemd/container") {
            self.container(&manager);
        }
    }

    fn find_hypervisors(&mut self, root: &Folder, cpuinfo: &str) {
        if root.has("/proc/xen") {
            let controls =
                root.value("/proc/xen/capabilities").is_some_and(|list| list.contains("control_d"));
            self.note("xen", if controls { "host" } else { "guest" });
        }
        let firmware = hardware::firmware_folder(root);
        let values = ["product_name", "product_family", "sys_vendor", "bios_vendor"]
            .map(|file| (file, firmware.value(file)));
        for (file, starts, name) in FIRMWARE_SIGNS {
            let value = values.iter().find(|(own, _)| own == file).and_then(|(_, value)| value.as_deref());
            if value.is_some_and(|value| starts.iter().any(|start| value.starts_with(start))) {
                self.note(name, "guest");
            }
        }
        for (line, sign, name) in PROCESSOR_SIGNS {
            if processor::lines(cpuinfo)
                .find(|(own, _)| own == line)
                .is_some_and(|(_, value)| value.contains(sign))
            {
                self.note(name, "guest");
            }
        }
    }

    fn find_modules(&mut self, root: &Folder) {
        let modules = root.text("/proc/modules").unwrap_or_default();
        for (module, name, role) in
            [("kvm ", "kvm", "host"), ("vboxdrv ", "virtualbox", "host"), ("virtio ", "kvm", "guest")]
        {
            if modules.lines().any(|line| line.starts_with(module)) {
                self.note(name, role);
            }
        }
        if root.has("/dev/kvm") {
            self.note("kvm", "host");
        }
    }
}

pub fn facts(root: &Folder, cpuinfo: &str) -> Fields {
    let mut signs = Signs::default();
    signs.find_containers(root);
    signs.find_hypervisors(root, cpuinfo);
    signs.find_modules(root);
    let (technology, role) = signs.first.unwrap_or(("NA".to_owned(), "NA"));
    fields! {
        "virtualization_type" => technology,
        "virtualization_role" => role,
        "virtualization_tech_guest" => signs.guest,
        "virtualization_tech_host" => signs.host,
    }
}

#[cfg(test)]
mod tests {
    use crate::facts::folder::{Files, tree};
    use crate::params::text_of;

    #[test]
    fn signs() {
        const VENDOR: &str = "/sys/devices/virtual/dmi/id/sys_vendor";
        const PRODUCT: &str = "/sys/devices/virtual/dmi/id/product_name";
        let cases: &[(Files, &str)] = &[
            (&[], "NA NA [] []"),
            (&[(VENDOR, "Dell Inc.\n"), ("/proc/modules", "kvm_intel 1\nkvm 1\n")], "kvm host [] ['kvm']"),
            (&[(VENDOR, "QEMU\n"), ("/dev/kvm", "")], "kvm guest ['kvm'] ['kvm']"),
            (&[(VENDOR, "QEMU\n"), (PRODUCT, "OpenStack Nova\n")], "openstack guest ['openstack', 'kvm'] []"),
            (&[(VENDOR, "Microsoft Corporation\n")], "VirtualPC guest ['VirtualPC'] []"),
            (&[(PRODUCT, "VMware7,1\n")], "VMware guest ['VMware'] []"),
            (&[("/.dockerenv", ""), (VENDOR, "Google")], "docker guest ['docker', 'container', 'kvm'] []"),
            (&[("/proc/1/cgroup", "1:cpu:/lxc/100\n")], "lxc guest ['lxc', 'container'] []"),
            (&[("/proc/1/environ", "A=b\0container=podman\0")], "podman guest ['podman', 'container'] []"),
            (&[("/proc/1/environ", "container=oci\0")], "container guest ['container'] []"),
            (&[("/run/systemd/container", "wsl\n")], "wsl guest ['wsl', 'container'] []"),
            (&[("/proc/vz/x", ""), ("/proc/bc/x", "")], "openvz host [] ['openvz']"),
            (&[("/proc/xen/capabilities", "control_d\n")], "xen host [] ['xen']"),
            (&[("/proc/cpuinfo", "model name\t: QEMU Virtual CPU version 2.5+\n")], "kvm guest ['kvm'] []"),
        ];
        for (files, expected) in cases {
            let (root, _top) = tree(files);
            let facts = super::facts(&root, &root.text("/proc/cpuinfo").unwrap_or_default());
            assert_eq!(facts.values().map(text_of).collect::<Vec<_>>().join(" "), *expected, "{files:?}");
        }
    }
}
