- shell: {cmd: "{{ step.before | default(':') }} && (cksum key || true)", chdir: "{{ out }}"}
  register: old
- community.crypto.openssh_keypair: "{{ {'path': out ~ '/key'} | combine(step.args) }}"
  check_mode: "{{ step.check is defined }}"
  register: result
  ignore_errors: true
- shell:
    cmd: cksum key; stat -c '%n %a' key*; cut -d' ' -f1,3- key.pub; ssh-keygen -P '' -yf key | cut -d' ' -f1,3-; true
    chdir: "{{ out }}"
  register: new
- set_fact:
    "{{ step.name }}":
      result: "{{ result | dict2items | rejectattr('key', 'in', ['msg', 'exception']) | items2dict if result is succeeded else 'failed' }}"
      is_same_key: "{{ old.stdout in new.stdout }}"
      files: "{{ new.stdout_lines[1:] }}"
    old: ""
    new: ""
