# The keys that conditions and loops add to a registered result.
- hosts: all
  gather_facts: false
  tasks:
    - {ping: , when: false, register: skipped}
    - {ping: , when: item, loop: [false, true], register: partly_skipped}
    - {ping: , loop: [], register: no_items}
    - {ping: , changed_when: true, register: made_changed}
    - {ping: , changed_when: false, failed_when: false, register: kept}
    - {ping: , changed_when: item, loop: [false, true], register: by_item}
    - {ping: , failed_when: true, ignore_errors: true, register: made_failed}
