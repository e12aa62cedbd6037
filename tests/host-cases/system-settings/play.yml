# The host's name, time zone, locales and alternatives.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {apt: {name: [tzdata, locales]}}
    - {hostname: {name: web.example.test}, register: name_dry, check_mode: true}
    - {hostname: {name: web.example.test}, register: named}
    - {hostname: {name: web.example.test}, register: named_again}
    - {hostname: {name: db, use: debian}, register: named_debian}
    - {shell: hostname; cat /etc/hostname, register: names}
    - {hostname: {name: db, use: systemd}, register: named_systemd}
    - {hostname: {name: "{{ 'a' * 65 }}"}, register: name_too_long}

    - {community.general.timezone: {name: Europe/Paris}, register: zone_dry, check_mode: true}
    - {timezone: {name: Europe/Paris}, register: zone}
    - {timezone: {name: Europe/Paris}, register: zone_again}
    - {shell: echo Etc/UTC >/etc/timezone}
    - {timezone: {name: Europe/Paris}, register: zone_file_stale}
    - {timezone: {name: No/Where}, register: zone_unknown}
    - {timezone: {}, register: zone_missing}

    - {community.general.locale_gen: {name: [de_DE, en_US.ISO-8859-15]}, register: locales}
    - {locale_gen: {name: [en_US.ISO-8859-15, C.UTF-8]}, register: locales_again}
    - {locale_gen: {name: de_DE, state: absent}, register: locale_removed}
    - {locale_gen: {name: xx_XX}, register: locale_unknown}
    - {shell: "locale -a; grep -E 'de_DE |^[^#]' /etc/locale.gen", register: generated}

    - {community.general.alternatives: &first {name: demo, path: /bin/true, link: /usr/bin/demo}, register: choice_dry, check_mode: true}
    - {alternatives: *first, register: selected}
    - {alternatives: *first, register: selected_again}
    - {alternatives: {name: demo, path: /bin/false, priority: 70, state: present}, register: added}
    - {alternatives: {name: demo, path: /bin/false, state: present}, register: added_again}
    - {alternatives: {name: demo, path: /bin/false, state: auto}, register: automatic}
    - {alternatives: {name: demo, path: /bin/false}, register: already_chosen}
    - alternatives: &followed {name: demo, path: /bin/false, subcommands: [{name: demo2, link: /usr/bin/demo2, path: /bin/ls}]}
      register: follower
    - {alternatives: *followed, register: follower_again}
    - {command: update-alternatives --query demo, register: choices}
    - {alternatives: {name: demo, path: /bin/true, state: absent}, register: removed}
    - {alternatives: {name: demo, path: /bin/true, state: absent}, register: removed_again}
    - {alternatives: {name: demo, path: /bin/none}, register: no_program}
    - {alternatives: {name: unknown, path: /bin/true}, register: no_link}
