//! The collectors, and which of them `gather_subset` selects.

use std::collections::BTreeSet;

use aplomb_protocol::{Fields, fields};

use super::{
    Survey, capabilities, date_time, distribution, hardware, local, managers, network, platform, python,
    settings, virtualization,
};
use crate::{Failure, Result};

type Collect = fn(&mut Survey) -> Result<Fields>;

pub struct Collector {
    /// Its own name, then others that select it too, with spaces between.
    names: &'static str,
    /// Whether it is part of the subset `min`.
    minimal: bool,
    /// Collectors whose facts come with its own.
    brings: &'static [&'static str],
    pub collect: Collect,
}

const fn minimal(names: &'static str, collect: Collect) -> Collector {
    Collector { names, minimal: true, brings: &[], collect }
}

const fn further(names: &'static str, collect: Collect) -> Collector {
    Collector { names, minimal: false, brings: &[], collect }
}

/// Those that wait for a program come last.
static COLLECTORS: &[Collector] = &[
    minimal("apparmor", |survey| Ok(settings::apparmor(&survey.root))),
    minimal("caps system_capabilities system_capabilities_enforced", |survey| {
        Ok(capabilities::facts(survey))
    }),
    further("chroot is_chroot", |survey| Ok(platform::chroot(survey))),
    minimal("cmdline", |survey| Ok(settings::kernel_arguments(&survey.root))),
    minimal("date_time", |survey| Ok(date_time::facts(&survey.host.now()))),
    minimal(
        "distribution distribution_cpe_name distribution_major_version distribution_release \
         distribution_version os_family",
        |survey| Ok(survey.distribution.facts()),
    ),
    minimal("dns", |survey| Ok(settings::resolver(&survey.root))),
    minimal("env", |survey| Ok(platform::environment(survey.host))),
    further("fibre_channel_wwn", |survey| Ok(settings::fibre_channel(&survey.root))),
    minimal("fips", |survey| Ok(settings::fips(&survey.root))),
    further("hardware devices mounts processor processor_cores processor_count", hardware::facts)
        .bringing(&["platform"]),
    further("iscsi", |survey| Ok(settings::iscsi(&survey.root))),
    further("loadavg", |_| Ok(platform::load())),
    minimal("local", local::facts),
    minimal("lsb", distribution::lsb::facts),
    further("network all_ipv4_addresses all_ipv6_addresses default_ipv4 default_ipv6 interfaces", |survey| {
        Ok(network::facts(survey))
    })
    .bringing(&["platform", "distribution"]),
    further("nvme", |survey| Ok(settings::nvme(&survey.root))),
    minimal("pkg_mgr", |survey| {
        Ok(fields! { "pkg_mgr" => managers::package_manager(&survey.root, &survey.distribution) })
    })
    .bringing(&["distribution"]),
    minimal("selinux", |survey| Ok(settings::selinux(&survey.root))),
    minimal("service_mgr", |survey| Ok(fields! { "service_mgr" => managers::service_manager(&survey.root) }))
        .bringing(&["platform", "distribution"]),
    minimal(
        "ssh_pub_keys ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_ecdsa_public \
         ssh_host_key_ed25519_public ssh_host_key_rsa_public",
        |survey| Ok(settings::ssh_host_keys(&survey.root)),
    ),
    further("systemd", managers::systemd),
    minimal(
        "user effective_group_ids effective_user_id real_user_id user_dir user_gecos user_gid user_id \
         user_shell user_uid",
        |survey| Ok(platform::user(survey.host)),
    ),
    further(
        "virtual virtualization_role virtualization_tech_guest virtualization_tech_host virtualization_type",
        |survey| Ok(virtualization::facts(&survey.root, &survey.cpuinfo)),
    ),
    further("facter", |survey| local::from_tool(survey, "facter", &["--puppet", "--json"])),
    further("ohai", |survey| local::from_tool(survey, "ohai", &[])),
    minimal(
        "platform architecture kernel kernel_version machine machine_id python_version system",
        platform::facts,
    ),
    minimal("python", python::facts),
];

impl Collector {
    const fn bringing(self, brings: &'static [&'static str]) -> Collector {
        Collector { brings, ..self }
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }

    fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    fn is_among(&self, names: &BTreeSet<&str>) -> bool {
        self.names().any(|name| names.contains(name))
    }

    pub fn prefix(&self) -> &'static str {
        match self.names {
            "facter" => "facter_",
            "ohai" => "ohai_",
            _ => "ansible_",
        }
    }
}

pub struct Selection {
    selected: BTreeSet<&'static str>,
    /// Asked for one by one.
    named: BTreeSet<&'static str>,
}

impl Selection {
    /// As in Ansible, `min` is always implied, and `all` only by an empty list: `!hardware` alone gives `min`.
    pub fn new(subsets: &[String]) -> Result<Selection> {
        let all: BTreeSet<_> = COLLECTORS.iter().flat_map(Collector::names).collect();
        let min: BTreeSet<_> =
            COLLECTORS.iter().filter(|collector| collector.minimal).map(Collector::name).collect();
        let mut selected = if subsets.is_empty() { all.clone() } else { min.clone() };
        let (mut excluded, mut named) = (BTreeSet::new(), BTreeSet::new());
        for subset in subsets {
            match (subset.as_str(), subset.strip_prefix('!')) {
                ("min", _) => {}
                ("all", _) => selected.extend(&all),
                ("!min", _) => excluded.extend(&min),
                ("!all", _) => excluded.extend(all.difference(&min)),
                (_, Some(name)) => {
                    excluded.extend(all.get(name));
                    excluded.extend(
                        COLLECTORS.iter().filter(|found| found.name() == name).flat_map(Collector::names),
                    );
                }
                (name, None) => named.extend([*all.get(name).ok_or_else(|| unknown_subset(name, &all))?]),
            }
        }
        selected.retain(|name| !excluded.contains(name));
        selected.extend(&named);
        let brought = COLLECTORS
            .iter()
            .filter(|collector| collector.is_among(&selected))
            .flat_map(|found| found.brings);
        selected.extend(brought.collect::<Vec<_>>());
        Ok(Selection { selected, named })
    }

    pub fn collectors(&self) -> impl Iterator<Item = &'static Collector> {
        COLLECTORS.iter().filter(|collector| collector.is_among(&self.selected))
    }

    pub fn has(&self, name: &str) -> bool {
        self.collectors().any(|collector| collector.name() == name)
    }

    /// Whether the task has that very word in `gather_subset`.
    pub fn names(&self, name: &str) -> bool {
        self.named.contains(name)
    }
}

fn unknown_subset(name: &str, all: &BTreeSet<&str>) -> Failure {
    let known = all.iter().copied().collect::<Vec<_>>().join(", ");
    Failure::new(format!("Bad subset '{name}' in gather_subset. The subsets are: all, min, {known}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(subsets: &str) -> Result<BTreeSet<&'static str>> {
        let subsets: Vec<_> = subsets.split_terminator(',').map(str::to_owned).collect();
        Ok(Selection::new(&subsets)?.collectors().map(Collector::name).collect())
    }

    #[test]
    fn subsets() {
        // The list, one that gives nearly the same, and how they differ.
        let cases = [
            ("", "all", ""),
            ("!all", "min", ""),
            ("!hardware", "min", ""),
            ("!unheard_of", "min", ""),
            ("network", "min", "+network"),
            ("network,!network", "min", "+network"),
            ("!all,mounts,!hardware", "min", "+hardware"),
            ("!all,!user_id", "min", ""),
            ("!all,!distribution", "min", ""),
            ("!all,!dns", "min", "-dns"),
            ("all,!devices", "all", ""),
            ("all,!hardware,!virtual", "all", "-hardware -virtual"),
            ("!min", "!all,!min", ""),
            ("!all,!min,user_dir", "!min", "+user"),
            ("!min,default_ipv4", "!min", "+distribution +network +platform"),
            ("!all,!min,pkg_mgr", "!min", "+distribution +pkg_mgr"),
        ];
        for (subsets, base, expected) in cases {
            let (found, base) = (selected(subsets).unwrap(), selected(base).unwrap());
            let added = found.difference(&base).map(|name| format!("+{name}"));
            let changes: Vec<_> =
                added.chain(base.difference(&found).map(|name| format!("-{name}"))).collect();
            assert_eq!(changes.join(" "), expected, "{subsets}");
        }
        assert_eq!(selected("all").unwrap().len(), COLLECTORS.len());
        assert_eq!(selected("min").unwrap().len(), 17);
        assert!(selected("!min").unwrap().is_empty());
        assert!(selected("netwrok").unwrap_err().message.starts_with("Bad subset 'netwrok'"));
    }
}
