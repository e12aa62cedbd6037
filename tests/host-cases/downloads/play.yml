# get_url and uri, against a server on the host's own loopback.
- hosts: fleet
  gather_facts: false
  ignore_errors: true
  vars:
    web: http://127.0.0.1:8000
    one: 2c8b08da5ce60398e1f19af0e5dccc744df274b826abe585eaba68c525434806
  tasks:
    - copy: {src: server.py, dest: /root/server.py}
    - shell: |
        mkdir /srv/www /srv/got /srv/got/folder; cd /srv/www
        echo one >one.txt; echo two >two.txt; sha256sum --binary two.txt one.txt >SUMS; echo {{ one }} >BARE
        touch -d 2020-01-01 *; cd /root
        key='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $key -subj /CN=ca -keyout ca.key -out ca.crt
        $key -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
          -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
        systemd-run --quiet python3 /root/server.py
        timeout 30 sh -c "until ss -Hltn 'sport = 8000' | grep -q .; do sleep 0.05; done"

    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a}, check_mode: true, register: get_checked}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a, mode: "0640", owner: plain}, register: get_new}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a}, register: get_again}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a}, check_mode: true, register: get_checked_again}
    - {get_url: {url: "{{ web }}/two.txt", dest: /srv/got/a}, register: get_not_newer}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a, force: true}, register: get_forced_same}
    - {get_url: {url: "{{ web }}/two.txt", dest: /srv/got/a, force: true, backup: true}, register: get_forced}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a, checksum: "sha256:{{ one | upper }}"}, register: get_sum}
    - {get_url: {url: "{{ web }}/gone", dest: /srv/got/a, checksum: "sha256:{{ one }}"}, register: get_sum_met}
    - {get_url: {url: "{{ web }}/gone", dest: /srv/got/a, checksum: "sha256:{{ one }}", mode: "0644"}, register: get_sum_mode}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/a, checksum: "sha256:{{ one }}", force: true}, register: get_sum_forced}
    - {get_url: {url: "{{ web }}/two.txt", dest: /srv/got/b, checksum: "sha256:{{ one }}"}, register: get_sum_wrong}
    - {get_url: {url: "{{ web }}/two.txt", dest: /srv/got/b, checksum: nonsense}, register: get_sum_bad}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/c, checksum: "sha256:{{ web }}/SUMS"}, register: get_sums}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/c, checksum: "sha256:{{ web }}/BARE"}, register: get_sums_bare}
    - {get_url: {url: "{{ web }}/echo", dest: /srv/got/b, checksum: "sha256:{{ web }}/SUMS"}, register: get_sums_lack}
    - {get_url: {url: "{{ web }}/status/302?/one.txt", dest: /srv/got/folder}, register: get_into}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/folder/}, register: get_into_again}
    - {get_url: {url: "{{ web }}/named", dest: /srv/got/folder}, register: get_named}
    - {get_url: {url: "{{ web }}/status/404", dest: /srv/got/b}, register: get_missing}
    - {get_url: {url: "{{ web }}/one.txt", dest: /srv/got/no/b}, register: get_no_folder}
    - {get_url: {url: "http://127.0.0.1:1/", dest: /srv/got/b}, register: get_refused}
    - {get_url: {url: "file:///srv/www/two.txt", dest: /srv/got/d}, register: get_file}
    - {get_url: {url: "{{ web }}/gzip", dest: /srv/got/e}, register: get_gzip}
    - {get_url: {url: "{{ web }}/auth", dest: /srv/got/f, username: ops, password: sesame, headers: {X-Token: t}}, register: get_auth}
    - {get_url: {url: "https://localhost:8443/one.txt", dest: /srv/got/g}, register: get_untrusted}
    - {get_url: {url: "https://localhost:8443/one.txt", dest: /srv/got/g, validate_certs: false}, register: get_unchecked}

    - {uri: {url: "{{ web }}/one.txt"}, register: plain}
    - {uri: {url: "{{ web }}/one.txt"}, check_mode: true, register: checked}
    - {uri: {url: "{{ web }}/one.txt", method: HEAD, return_content: true}, register: head}
    - {uri: {url: "{{ web }}/echo?a=b", return_content: true, force: true}, register: echo}
    - {uri: {url: "{{ web }}/echo", method: post, body: {a: [1, é]}, body_format: json}, register: as_json}
    - {uri: {url: "{{ web }}/echo", method: PUT, body: '{"a":1}', body_format: json, headers: {content-type: text/x}}, register: json_text}
    - {uri: {url: "{{ web }}/echo", method: POST, body: {a: [1, b c], d: é&/~}, body_format: form-urlencoded}, register: form}
    - {uri: {url: "{{ web }}/echo", method: POST, body: [[a, 1], [a, true]], body_format: form-urlencoded}, register: pairs}
    - {uri: {url: "{{ web }}/echo", method: PURGE, body: text}, register: raw_body}
    - {uri: {url: "{{ web }}/echo", method: DELETE}, register: no_body}
    - {uri: {url: "{{ web }}/echo", method: POST, src: upload.txt}, register: uploaded}
    - {uri: {url: "{{ web }}/echo", method: POST, src: /srv/www/two.txt, remote_src: true}, register: uploaded_remote}
    - {uri: {url: "{{ web }}/status/500"}, register: refused_status}
    - {uri: {url: "{{ web }}/status/404", status_code: [200, "404"]}, register: expected_status}
    - {uri: {url: "{{ web }}/status/201", method: POST}, register: unexpected_success}
    - {uri: {url: "http://127.0.0.1:1/"}, register: no_server}
    - {uri: {url: "http://127.0.0.1:1/", status_code: -1}, register: expected_no_server}
    - {uri: {url: "{{ web }}/status/302?/echo", headers: {X-Token: t}}, register: followed}
    - {uri: {url: "{{ web }}/status/302?/echo", headers: {X-Token: t}, unredirected_headers: [x-token]}, register: withheld}
    - {uri: {url: "{{ web }}/status/302?/echo", follow_redirects: none, status_code: 302}, register: not_followed}
    - {uri: {url: "{{ web }}/status/302?/echo", method: POST, body: x}, register: unsafe_redirect}
    - {uri: {url: "{{ web }}/status/303?/echo", method: POST, body: x, follow_redirects: all}, register: see_other}
    - {uri: {url: "{{ web }}/status/307?/echo", method: POST, body: x, follow_redirects: all}, register: repeated}
    - {uri: {url: "{{ web }}/auth"}, register: unauthorized}
    - {uri: {url: "http://ops:sesame@127.0.0.1:8000/auth"}, register: in_url}
    - {uri: {url: "{{ web }}/echo", user: ops, password: sesame}, register: not_asked}
    - {uri: {url: "{{ web }}/echo", user: ops, password: sesame, force_basic_auth: true}, register: forced_auth}
    - {uri: {url: "{{ web }}/digest", user: ops, password: sesame, return_content: true}, register: digest}
    - {copy: {dest: /root/.netrc, mode: "0600", content: "machine 127.0.0.1 login ops password sesame\n"}}
    - {uri: {url: "{{ web }}/auth"}, register: netrc}
    - {uri: {url: "{{ web }}/cookies"}, register: cookies}
    - {uri: {url: "{{ web }}/latin", return_content: true}, register: latin}
    - {uri: {url: "{{ web }}/gzip", return_content: true}, register: squeezed}
    - {uri: {url: "https://localhost:8443/one.txt", ca_path: /root/ca.crt}, register: own_authority}
    - {uri: {url: "{{ web }}/one.txt", dest: /srv/got/h, mode: "0600"}, register: saved}
    - {uri: {url: "{{ web }}/one.txt", dest: /srv/got/h, status_code: [200, 304]}, register: saved_again}
    - {uri: {url: "{{ web }}/one.txt", dest: /srv/got/h, force: true}, register: saved_forced}
    - {uri: {url: "{{ web }}/two.txt", dest: /srv/got/folder, return_content: true}, register: saved_into}
    - {uri: {url: "{{ web }}/status/500", dest: /srv/got/i}, register: not_saved}
    - {uri: {url: "{{ web }}/echo", creates: /srv/got/h}, register: created}
    - {uri: {url: "{{ web }}/echo", removes: /srv/got/z}, register: removed}
    - {uri: {url: "http://localhost:1/echo"}, environment: {http_proxy: "{{ web }}"}, register: proxied}
    - {uri: {url: "{{ web }}/one.txt"}, environment: {http_proxy: "http://127.0.0.1:1", no_proxy: 127.0.0.1}, register: direct}
    - shell: cp /root/ca.crt /usr/local/share/ca-certificates && update-ca-certificates
    - {uri: {url: "https://localhost:8443/one.txt"}, register: host_trust}
