- hosts: all
  gather_facts: false
  vars:
    env: {type: auth, control: required, module_path: pam_env.so}
    unix: {type: auth, control: "[success=1 default=ignore]", module_path: pam_unix.so}
    motd: {type: session, control: optional, module_path: pam_motd.so}
    new: {new_type: auth, new_control: requisite, new_module_path: pam_deny.so}
    rules:
      absent: "{{ motd | combine({'state': 'absent', 'backup': true}) }}"
      absent_already: "{{ env | combine({'state': 'absent', 'control': 'optional'}) }}"
      control: "{{ env | combine({'new_control': '[default=die success=ok]'}) }}"
      everything: "{{ motd | combine(new, {'module_arguments': 'a b=1'}) }}"
      unchanged: "{{ env | combine({'new_control': 'required'}) }}"
      arguments: "{{ unix | combine({'module_arguments': ['sha512', 'x = 1 [y z]']}) }}"
      same_arguments: "{{ env | combine({'module_arguments': 'readenv=1 debug'}) }}"
      no_arguments: "{{ env | combine({'module_arguments': ''}) }}"
      empty_arguments: "{{ env | combine({'module_arguments': []}) }}"
      before: "{{ motd | combine(new, {'state': 'before', 'module_arguments': 'quiet'}) }}"
      before_first: "{{ env | combine(new, {'state': 'before'}) }}"
      after: "{{ unix | combine(new, {'state': 'after'}) }}"
      after_each: "{{ motd | combine(new, {'state': 'after'}) }}"
      after_last: "{{ {'type': 'account', 'control': 'include', 'module_path': 'system-auth', 'state': 'after'} | combine(new) }}"
      args_present: "{{ env | combine({'state': 'args_present', 'module_arguments': ['readenv=0', 'quiet', 'debug']}) }}"
      args_present_keyed: "{{ motd | combine({'state': 'args_present', 'module_arguments': 'motd=/etc/motd'}) }}"
      args_absent: "{{ env | combine({'state': 'args_absent', 'module_arguments': 'debug readenv'}) }}"
      args_absent_keyed: "{{ env | combine({'state': 'args_absent', 'module_arguments': 'readenv=1'}) }}"
      args_absent_other: "{{ env | combine({'state': 'args_absent', 'module_arguments': 'readenv=2'}) }}"
      dashed: {type: -session, control: optional, module_path: pam_systemd.so, new_type: session}
      undashed: {type: session, control: optional, module_path: pam_systemd.so, state: absent}
      commented: {type: session, control: optional, module_path: pam_mail.so, state: args_present, module_arguments: quiet}
      bad_control: "{{ env | combine({'new_control': 'sometimes'}) }}"
      bad_bracket: "{{ env | combine({'new_control': '[success=perhaps]'}) }}"
      incomplete: "{{ env | combine({'state': 'before', 'new_type': 'auth'}) }}"
      no_list: "{{ env | combine({'state': 'args_present'}) }}"
      bracketed: "{{ env | combine({'state': 'args_present', 'module_arguments': '[a b]'}) }}"
    repeated: [absent, control, arguments, before, after, after_each, args_present]
    deny: {type: auth, control: requisite, module_path: pam_deny.so}
    more:
      - "{{ env | combine(new, {'name': 'bare', 'state': 'after'}) }}"
      - "{{ deny | combine({'name': 'bare', 'state': 'before', 'new_type': 'auth', 'new_control': 'required', 'new_module_path': 'pam_env.so'}) }}"
      - "{{ deny | combine({'name': 'bare', 'module_arguments': 'a'}) }}"
      - "{{ deny | combine({'name': 'bare', 'state': 'args_present', 'module_arguments': 'b=1 c'}) }}"
      - "{{ deny | combine({'name': 'bare', 'module_arguments': 'a b=1 c'}) }}"
      - "{{ deny | combine({'name': 'missing'}) }}"
  tasks:
    - shell: for name in {{ rules | join(' ') }}; do install -m 640 files/service {{ out }}/$name; done; install -m 644 files/bare {{ out }}
      args: {chdir: "{{ playbook_dir }}"}
    - community.general.pamd: "{{ (rules[item] | combine({'name': item}) if item is string else item) | combine({'path': out}) }}"
      loop: "{{ rules | list + repeated + more }}"
      register: edits
      ignore_errors: true
