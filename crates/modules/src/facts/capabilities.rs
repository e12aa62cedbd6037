//! The worker's capabilities. Ansible cuts these facts from a line of `capsh --print`, odd edges included.

use aplomb_protocol::{Fields, fields};

use super::Survey;

/// By number.
const NAMES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap \
    linux_immutable net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio \
    sys_chroot sys_ptrace sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod \
    lease audit_write audit_control setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read \
    perfmon bpf checkpoint_restore";

pub fn facts(survey: &Survey) -> Fields {
    let read = || {
        survey.host.which("capsh")?;
        let status = survey.root.text("/proc/self/status")?;
        let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"))?;
        let last: usize = survey.root.number("/proc/sys/kernel/cap_last_cap")?;
        Some(describe(u64::from_str_radix(effective.trim(), 16).ok()?, last + 1))
    };
    match read() {
        Some(parts) => fields! {
            "system_capabilities_enforced" => if parts.is_empty() { "False" } else { "True" },
            "system_capabilities" => parts,
        },
        None => fields! { "system_capabilities_enforced" => "N/A", "system_capabilities" => "N/A" },
    }
}

fn describe(effective: u64, known: usize) -> Vec<String> {
    let lacking = NAMES.split(' ').take(known).enumerate().filter(|(bit, _)| effective >> bit & 1 == 0);
    let lacking: Vec<_> = lacking.map(|(_, name)| format!("cap_{name}")).collect();
    match lacking.len() {
        0 => Vec::new(),
        _ if effective == 0 => vec![String::new()],
        count if count * 2 >= known => vec!["ep".to_owned()],
        _ => format!("ep {}-ep", lacking.join(",")).split(',').map(str::to_owned).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn as_capsh_words_them() {
        let all = (1 << 41) - 1;
        let cases: [(u64, &[&str]); 4] = [
            (all, &[]),
            (0, &[""]),
            (0b100011, &["ep"]),
            (all & !(1 | 1 << 5 | 1 << 24), &["ep cap_chown", "cap_kill", "cap_sys_resource-ep"]),
        ];
        for (effective, expected) in cases {
            assert_eq!(super::describe(effective, 41), expected);
        }
    }
}
