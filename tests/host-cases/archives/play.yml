# unarchive and assemble.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  tasks:
    - apt: {name: [zip, unzip, xz-utils]}
    - shell: |
        mkdir -p /srv/www /root/app-1/bin /root/app-1/doc /root/app-1/empty; cd /root
        echo run >app-1/bin/run; echo read >'app-1/doc/read mé.txt'; echo conf >app-1/app.conf
        chmod 755 app-1/bin/run; chmod 664 app-1/app.conf; chmod 750 app-1/doc; chown plain: app-1/app.conf
        ln -s bin/run app-1/link; ln app-1/bin/run app-1/bin/same
        find app-1 -exec touch -h -d 2020-01-01 {} +
        for kind in tar tar.gz tar.xz; do tar --sort=name -caf /srv/www/app.$kind app-1; done
        tar --sort=name -C app-1 -czf /srv/www/dot.tgz .
        tar -czf /srv/www/bare.tgz app-1/bin/run
        find app-1 | sort | zip -qy@ /srv/www/app.zip
        cd /srv; mkdir out; cd out; mkdir a b c d e f g h i j k l m n
        systemd-run --quiet python3 -m http.server --bind 127.0.0.1 --directory /srv/www 8000
        timeout 30 sh -c "until ss -Hltn 'sport = 8000' | grep -q .; do sleep 0.05; done"
    - {unarchive: {src: sent.tar.gz, dest: /srv/out/a}, register: sent}
    - {unarchive: {src: sent.tar.gz, dest: /srv/out/a}, register: sent_again}
    - {unarchive: {src: sent.tar.gz, dest: /srv/out/a, creates: /srv/out/a/sent.txt}, register: created}
    - {unarchive: {src: sent.tar.gz, dest: /srv/out/none}, register: no_dest}
    - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/b, copy: false}, register: not_copied}
    - module_defaults: {unarchive: {remote_src: true}}
      block:
        - {unarchive: {src: /srv/www/app.tar.gz, dest: /srv/out/c}, check_mode: true, register: checked}
        - {unarchive: {src: /srv/www/app.tar.gz, dest: /srv/out/c, list_files: true}, register: listed}
        - {unarchive: {src: /srv/www/app.tar.gz, dest: /srv/out/c}, register: again}
        - shell: cd /srv/out/c/app-1; echo edit >app.conf; chmod 700 bin/run; rm link
        - {unarchive: {src: /srv/www/app.tar.gz, dest: /srv/out/c}, register: repaired}
        - shell: echo newer >/srv/out/b/app-1/app.conf
        # Ansible reports a change here, though it makes none.
        - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/b, keep_newer: true}, changed_when: false}
        - unarchive: {src: /srv/www/app.tar.xz, dest: /srv/out/d, extra_opts: [--strip-components=1], owner: plain, group: plain, mode: "0750", list_files: true}
          register: stripped
          loop: [1, 2]
        - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/e, exclude: [doc, "*.conf"], list_files: true}, register: excluded}
        - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/f, include: [app-1/bin], mode: "go-rx", list_files: true}, register: included}
        - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/f, include: [nonesuch]}, register: include_missing}
        - {unarchive: {src: /srv/www/app.tar, dest: /srv/out/g, extra_opts: [--transform, s/app-1/app/, --no-same-owner], list_files: true}, register: renamed}
        - {unarchive: {src: /srv/www/dot.tgz, dest: /srv/out/h, owner: plain, list_files: true}, register: dotted}
        - {unarchive: {src: /srv/www/bare.tgz, dest: /srv/out/i, owner: plain, mode: "0700"}, register: bare}
        - {unarchive: {src: "http://127.0.0.1:8000/app.tar.gz", dest: /srv/out/j}, register: downloaded, loop: [1, 2]}
        - {unarchive: {src: "http://127.0.0.1:8000/gone.tar.gz", dest: /srv/out/j}, register: not_found}
        - {unarchive: {src: /srv/www/app.zip, dest: /srv/out/k}, register: zipped}
        - {unarchive: {src: /srv/www/app.zip, dest: /srv/out/l, exclude: ["app-1/doc/*", app-1/link], owner: plain, list_files: true}, register: zip_excluded, loop: [1, 2]}
        - {unarchive: {src: /srv/www/app.zip, dest: /srv/out/m, include: ["*/run"], extra_opts: [-j]}}
        - {unarchive: {src: /srv/www/none.zip, dest: /srv/out/n}, register: no_source}
        - {unarchive: {src: /etc/hostname, dest: /srv/out/n}, register: no_archive}

    - copy: {src: parts, dest: /root/}
    - {assemble: {src: /root/parts, dest: /srv/out/all}, check_mode: true, register: joined_checked}
    - {assemble: {src: /root/parts, dest: /srv/out/all, mode: "0640"}, register: joined, loop: [1, 2]}
    - {assemble: {src: /root/parts, dest: /srv/out/all, delimiter: '#\t--', ignore_hidden: true, backup: true}, register: delimited}
    - {assemble: {src: /root/parts, dest: /srv/out/some, regexp: 'conf$', delimiter: "--\n", validate: "grep -q first %s"}, register: chosen}
    - {assemble: {src: /root/parts, dest: /srv/out/invalid, validate: "grep -q nothing %s"}, register: invalid}
    - {assemble: {src: /root/none, dest: /srv/out/invalid}, register: no_folder}
    - {assemble: {src: parts, dest: /srv/out/sent, remote_src: false, delimiter: "--", ignore_hidden: true}, register: joined_here, loop: [1, 2]}
