- hosts: all
  gather_facts: false
  tasks:
    - include_tasks: key.yml
      loop_control: {loop_var: step}
      loop:
        - {name: made, args: {type: ed25519, comment: one}}
        - {name: again, args: {type: ed25519}}
        - {name: renamed, args: {type: ed25519, comment: two words}}
        - {name: public_lost, before: rm key.pub, args: {type: ed25519}}
        - {name: public_wrong, before: echo ssh-rsa AAAA x >key.pub, args: {type: ed25519}}
        - {name: public_renamed, before: "sed -i 's/$/ more/' key.pub", args: {type: ed25519}}
        - {name: with_mode, args: {type: ed25519, mode: "0400"}}
        - {name: mode_stays, args: {type: ed25519}}
        - {name: never, args: {type: ecdsa, regenerate: never}}
        - {name: fail, args: {type: ecdsa, regenerate: fail}}
        - {name: other_type, args: {type: ecdsa}}
        - {name: other_size, args: {type: ecdsa, size: 384}}
        - {name: bad_size, args: {type: ecdsa, size: 300}}
        - {name: rsa, args: {size: 1024}}
        - {name: rsa_again, args: {size: 1024, regenerate: fail}}
        - {name: small, args: {size: 512}}
        - {name: forced, args: {type: ed25519, size: 9, force: true}}
        - {name: always, args: {type: ed25519, regenerate: always}}
        - {name: checked, check: true, args: {type: ecdsa}}
        - {name: broken, before: rm -f key; echo broken >key; chmod 400 key, args: {type: ed25519}}
        - {name: broken_replaced, args: {type: ed25519, regenerate: full_idempotence}}
        - {name: sealed, before: chmod 600 key; ssh-keygen -qpf key -N secret; chmod 400 key, args: {type: ed25519}}
        - {name: removed, args: {state: absent}}
        - {name: removed_again, args: {state: absent}}
        - {name: checked_new, check: true, args: {type: ed25519}}
        - {name: no_folder, args: {type: ed25519, path: "{{ out }}/no/key"}}
        - {name: folder, args: {type: ed25519, path: "{{ out }}"}}
