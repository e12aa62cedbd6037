# The tasks of `aplomb agent install`, by stage. Its input is in the variable `aplomb_agent`.
examine:
  - name: See that the program fits
    shell: |
      if [ "$(uname -m)" != "$ARCHITECTURE" ]; then
        echo "the program is for $ARCHITECTURE, and the host is $(uname -m). Name a build for it with --program" >&2
        exit 1
      fi
      [ -d /run/systemd/system ] || { echo "the host does not run systemd" >&2; exit 1; }
    environment: {ARCHITECTURE: "{{ aplomb_agent.architecture }}"}
    changed_when: false

place:
  - name: Look for Git and the program that verifies signatures
    shell: command -v git >/dev/null || echo git; [ -z "$GPG" ] || command -v gpg >/dev/null || echo gnupg
    environment: {GPG: "{{ aplomb_agent.gpg }}"}
    register: aplomb_agent_lacks
    changed_when: false
  - name: Install them
    package: {name: "{{ aplomb_agent_lacks.stdout_lines }}"}
    when: aplomb_agent_lacks.stdout != ''
  - name: Make the agent's folders
    file: {path: "{{ item }}", state: directory}
    loop: [/etc/aplomb, /usr/local/bin]
  - name: Write the repository's address
    copy: {content: "{{ aplomb_agent.url }}\n", dest: "{{ aplomb_agent.url_file }}", mode: "0600", owner: root}
    no_log: "{{ aplomb_agent.url_is_secret }}"
  - name: Send the keys that may sign
    copy: {src: "{{ aplomb_agent.keys_from }}", dest: "{{ aplomb_agent.keys_file }}", mode: "0644", owner: root}
    when: aplomb_agent.keys_from is not none
  - name: Send the program
    copy: {src: "{{ aplomb_agent.program }}", dest: "{{ aplomb_agent.installed }}", mode: "0755", owner: root}
  - name: Write the unit
    copy:
      content: "{{ aplomb_agent.units[inventory_hostname] }}"
      dest: /etc/systemd/system/aplomb-agent.service
      mode: "0644"
      owner: root
  - name: Enable the unit
    systemd_service: {name: aplomb-agent, enabled: true}

start:
  - name: Run the agent that the unit describes
    shell: |
      unit=aplomb-agent.service
      main() { systemctl show --property MainPID --value $unit; }
      if [ ! -e /etc/systemd/system/$unit ]; then
        systemctl stop $unit; systemctl reset-failed $unit; exit 0
      fi
      setup=$(sed -n 's/^Environment=\(APLOMB_AGENT_SETUP=\)/\1/p' /etc/systemd/system/$unit)
      grep -qsxz -- "$setup" "/proc/$(main)/environ" && exit
      systemctl daemon-reload
      since=$(date +%s)
      if systemctl restart $unit 2>/dev/null && first=$(main) && sleep 2 && [ "$(main)" = "$first" ]; then
        echo started
      else
        echo "the agent did not start:" $(journalctl --unit $unit --since "@$since" --output cat --lines 4) >&2
        exit 1
      fi
    register: aplomb_agent_start
    changed_when: aplomb_agent_start.stdout == 'started'

enrol:
  - name: Send the server's certificates
    copy:
      src: "{{ aplomb_agent.server.authority_from }}"
      dest: "{{ aplomb_agent.server.authority_file }}"
      mode: "0644"
      owner: root
    when: aplomb_agent.server.get('authority_from') is not none
  - name: Enrol at the server
    command:
      argv: >-
        {{ [aplomb_agent.installed, 'agent', 'enrol', '--server=' ~ aplomb_agent.server.url, '--host-name=' ~ inventory_hostname]
        + (['--server-ca=' ~ aplomb_agent.server.authority_file] if aplomb_agent.server.authority_from else []) }}
      stdin: "{{ aplomb_agent.server.tokens[inventory_hostname] }}"
    when: inventory_hostname in aplomb_agent.server.get('tokens', {})
