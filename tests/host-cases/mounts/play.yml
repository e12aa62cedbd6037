- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    usual: "# note\n\n/dev/a\t/a  ext4 defaults 0 2 # why\n/dev/b /b\\040c ext4 ro\n/dev/s none swap sw 0 0\n/dev/e /e xfs ro 0 0\nnonsense"
    edits:
      - {path: /a, src: /dev/a, fstype: ext4, passno: 2, state: present}
      - {path: /a, src: /dev/a, fstype: ext4, state: present}
      - {path: /a, src: /dev/z, fstype: xfs, opts: ro, dump: 1, boot: false, state: present}
      - {name: /b c, src: /dev/b, fstype: ext4, opts: ro, state: present}
      - {path: /d e&, src: "LABEL=x y", fstype: ext4, boot: false, state: present}
      - {path: none, src: /dev/t, fstype: swap, opts: sw, state: present}
      - {path: none, src: /dev/t, state: absent_from_fstab}
      - {path: /e, src: /dev/z, state: absent_from_fstab}
      - {path: none, state: absent}
      - {path: /a, state: unmounted}
      - {path: /a, state: present}
  tasks:
    - {file: {path: /srv/mounts/source, state: directory}}
    - {copy: {dest: "/srv/mounts/{{ n }}", content: "{{ usual }}"}, loop: "{{ edits }}", loop_control: {index_var: n}}
    - ansible.posix.mount: "{{ item | combine({'fstab': '/srv/mounts/' ~ n}) }}"
      loop: "{{ edits }}"
      loop_control: {index_var: n}
      register: edited
    - {mount: {path: /a, src: a, fstype: b, state: present, fstab: /srv/mounts/new/fstab}, register: new_table}
    - {mount: {path: /b, src: a, fstype: b, state: present, fstab: /srv/mounts/new/fstab, backup: true}, register: backed_up}
    - {mount: &small {path: /srv/mounts/deep/t, src: tmpfs, fstype: tmpfs, opts: size=1m, state: mounted}, register: dry_run, check_mode: true}
    - {mount: *small, register: mounted}
    - {mount: *small, register: again}
    - {mount: {<<: *small, opts: size=2m}, register: resized}
    - {mount: {path: /srv/mounts/deep/t, state: remounted, opts: noexec}, register: remounted}
    - {mount: &bound {path: /srv/mounts/bound, src: /srv/mounts/source, fstype: none, opts: bind, state: mounted}, register: bound}
    - {mount: *bound, register: bound_again}
    - {mount: &brief {path: /srv/mounts/brief, src: brief, fstype: tmpfs, opts: size=1m, state: ephemeral}, register: ephemeral}
    - {mount: *brief, register: ephemeral_again}
    - {mount: {<<: *brief, src: other}, register: ephemeral_taken}
    - {mount: {path: /srv/mounts/bad/t, src: tmpfs, fstype: tmpfs, opts: nonsense, state: mounted}, register: refused}
    - {shell: "findmnt -rno TARGET,OPTIONS | grep ^/srv/mounts/[bd][re]; cat /etc/fstab", register: live}
    - {mount: {path: /srv/mounts/brief, state: absent}, register: absent_unlisted}
    - {mount: {path: /srv/mounts/brief, state: unmounted}, register: unmounted}
    - {mount: {path: /srv/mounts/bound, state: absent}, register: absent}
    - {mount: {path: /srv/mounts/deep/t, state: unmounted}}
    - {mount: {path: /srv/mounts/deep/t, state: remounted}, register: remounted_when_unmounted}
    - {shell: "findmnt -rno TARGET | grep -c ^/srv/mounts || true", register: left}
