# Packages from files and URLs, and what it takes to build one.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - {apt: {deb: /srv/debs/demo-app_1.0_all.deb, state: absent}, register: wrong_state}
    - {apt: {deb: /nonesuch.deb}, register: missing}
    - {apt: {deb: /srv/debs/demo-app_1.0_all.deb}, check_mode: true, register: dry_run}
    - {apt: {deb: /srv/debs/demo-app_1.0_all.deb}, register: with_dependency}
    - {apt: {deb: /srv/debs/demo-app_1.0_all.deb}, register: again}
    - {command: apt-mark showauto, register: marks}

    - shell: |
        systemd-run --quiet python3 -m http.server --bind 127.0.0.1 --directory /srv/debs 8000
        until ss -Hltn 'sport = 8000' | grep -q .; do sleep 0.05; done
    - {apt: {deb: "http://127.0.0.1:8000/demo-versioned_2.0_all.deb"}, register: downloaded}
    - {apt: {deb: "file:///srv/debs/demo-versioned_2.0_all.deb"}, register: file_url}
    - {apt: {deb: /srv/debs/demo-versioned_1.0_all.deb}, register: older}
    - {apt: {deb: /srv/debs/demo-versioned_1.0_all.deb, allow_downgrade: true}, register: downgraded}

    - shell: |
        mkdir /srv/sources
        printf '%s\n' 'Package: demo-source' 'Binary: demo-source' 'Version: 1' 'Build-Depends: demo-provider' \
          'Files:' ' 00000000000000000000000000000000 0 demo-source_1.dsc' >/srv/sources/Sources
        echo 'deb-src [trusted=yes] file:/srv/sources ./' >/etc/apt/sources.list.d/sources.list
        echo 'APT::Build-Essential "cron";' >/etc/apt/apt.conf.d/essential
    - {apt: {name: demo-source, state: build-dep, update_cache: true}, register: build_dependencies}
    - {apt: {name: demo-source, state: build-dep}, register: build_dependencies_again}

    - set_fact: {marked: "{{ marks.stdout_lines }}", message: "{{ older.msg }}"}
