# Facts that the image settles are compared. Those that come from the machine under it are checked against it.
- hosts: fleet
  tasks:
    - set_fact:
        settled: "{{ ansible_facts | dict2items | selectattr('key', 'in', names.split()) | items2dict }}"
        python: "{{ [ansible_python.version.minor, ansible_python.executable, ansible_python.type] }}"
        network: "{{ [ansible_interfaces | select('in', ['eth0', 'lo']) | sort, ansible_eth0.ipv4, ansible_lo.ipv4] }}"
        systemd: "{{ ansible_systemd.version }}"
        clock_keys: "{{ ansible_date_time | sort }}"
        mount_keys: "{{ ansible_mounts | first | sort }}"
        always_there: "{{ ansible_facts | select('match', always) | sort }}"
      vars:
        always: bios|board|chassis|product|processor|mem|swap|ssh_host|virtual|system_|device|.*cmdline|loadavg
        names: >-
          distribution distribution_major_version distribution_release distribution_file_path os_family pkg_mgr
          distribution_file_variety service_mgr system hostname nodename fqdn domain dns lsb lvm local is_chroot
          default_ipv4 default_ipv6 all_ipv4_addresses user_id user_uid user_gid user_dir user_shell user_gecos
          real_user_id effective_group_id userspace_bits virtualization_role iscsi_iqn gather_subset module_setup
    - shell: |
        uname -r; uname -m; cat /var/lib/dbus/machine-id /etc/debian_version; nproc; python3 -V
        awk '/^MemTotal/ { print int($2 / 1024) }' /proc/meminfo
        cut -d' ' -f2 /etc/ssh/ssh_host_ed25519_key.pub
      register: machine
    - set_fact: {machine: "{{ machine.stdout_lines == gathered | map('string') }}"}
      vars:
        gathered:
          - "{{ ansible_kernel }}"
          - "{{ ansible_architecture }}"
          - "{{ ansible_machine_id }}"
          - "{{ ansible_distribution_version }}"
          - "{{ ansible_processor_nproc }}"
          - Python {{ ansible_python_version }}
          - "{{ ansible_memtotal_mb }}"
          - "{{ ansible_ssh_host_key_ed25519_public }}"
    - assert: {that: machine}

    - command: sed -i 's/ h1$/ h1.example.test h1/' /etc/hosts
    - {setup: {filter: [fqdn, domain]}, register: renamed}
    - {setup: {filter: "user_*"}, become: true, become_user: plain, register: as_other}
    - {setup: {gather_subset: "!min,systemd"}}
    - set_fact: {on_request: "{{ '+PAM' in ansible_systemd.features }}"}
