# `aplomb doc schema` prints this as JSON. It knows keys and types; rules between keys are the parser's alone.
# The tests in `install/schema.rs` compare the two. A new key also goes into `every-key.yml` there.
$schema: http://json-schema.org/draft-07/schema#
title: aplomb.yml
description: What Aplomb adds to an Ansible repository. Paths start at this file.

definitions:
  text: &text {type: [string, "null"], pattern: '\S'}
  # Wherever a list goes, one entry can stand alone.
  texts: &texts {type: [string, array, "null"], pattern: '\S', items: {type: string, pattern: '\S'}}
  hostPath: &host_path {type: [string, "null"], pattern: ^/}
  hostPaths: &host_paths {type: [string, array, "null"], pattern: ^/, items: {type: string, pattern: ^/}}
  duration: &duration {type: [string, "null"], pattern: '\d', examples: [30s, 5m, 4h, 2d]}
  # Ansible's words for true and false count too.
  flag: &flag {type: [boolean, string, number, "null"]}
  count: &count {type: [integer, string, "null"], minimum: 0, pattern: '^\+?\d+$'}
  section: &section {type: [object, "null"], additionalProperties: false}
  entry: &entry {type: object, additionalProperties: false}
  entries: &entries {type: [object, array, "null"], additionalProperties: false}
  guests: &guests {type: [integer, string, array, "null"], items: {type: [integer, string]}}

<<: *section
properties:
  name: {<<: *text, description: "The owner that hosts record. Projects without one share an owner, and cannot prune."}
  playbook: {<<: *texts, description: The playbooks of every command that is given none.}
  inventory: {<<: *texts, description: The inventory of every command that is given none.}

  drift:
    <<: *section
    description: What counts as drift.
    properties:
      watch: {<<: *host_paths, description: Folders on the hosts in which to report unmanaged files.}
      ignore: {<<: *texts, description: Wildcards for files in them.}
      probes: {<<: *texts, description: "Tasks whose commands only read, so that drift may run them."}
      shared: {<<: *host_paths, description: Files that their own service rewrites.}
      expect:
        description: The least number of hosts that each pattern must match.
        type: [object, "null"]
        additionalProperties: {type: integer, minimum: 1}
      accept:
        description: Findings to set aside.
        <<:
        - *entries
        - &acceptance
          required: [reason]
          properties:
            task: {<<: *text, description: The name of a task.}
            resource: {<<: *text, description: "A path, or KIND:NAME."}
            hosts: {<<: *texts, description: A pattern. The default is every host.}
            reason: {<<: *text, description: Why it is accepted.}
        items: {<<: [*entry, *acceptance]}

  guards:
    description: Checks that are part of the verdict.
    <<:
    - *entries
    - &guard
      required: [name]
      properties:
        name: {<<: *text, description: Unique among guards.}
        hosts: {<<: *texts, description: "A pattern. Without one, the guard runs once, on the controller."}
        from: {enum: [host, controller], description: Where it runs for each host.}
        timeout: {<<: *duration, description: "The default is 10s, or 2m for restic."}
        files: {<<: *texts, description: "Files to examine, with wildcards."}
        identical: {<<: *flag, description: The hosts have the same files with the same content.}
        never: {<<: *texts, description: Regular expressions that no line may match.}
        contains: {<<: *texts, description: Regular expressions that a line of every file must match.}
        fresh: {<<: *duration, description: "How old the newest file, run of the unit or snapshot may be."}
        http: {<<: *text, description: A URL that must answer.}
        status:
          description: The answer's status. The default is any from 200 to 299.
          type: [integer, array]
          <<: &status {minimum: 100, maximum: 599}
          items: {<<: *status, type: integer}
        body: {<<: *text, description: Text that the answer must hold.}
        validate_certs: {<<: *flag, description: "With false, any certificate will do."}
        tcp: {type: [integer, string], minimum: 1, maximum: 65535, description: "A port, or HOST:PORT, that must accept."}
        dns: {<<: *text, description: A name that must resolve.}
        server: {<<: *text, description: "The name server, as HOST or HOST:PORT."}
        answer: {<<: *texts, description: Addresses that must be among the answers.}
        unit: {<<: *text, description: A systemd unit.}
        command: {<<: *texts, description: "A shell command, or a list of words, that must succeed."}
        restic: {<<: *text, description: A restic repository.}
        paths: {<<: *texts, description: What its snapshots must hold.}
        machine: {<<: *text, description: The host name in the snapshots.}
        password: {<<: *text, description: "A sealed variable, as a template."}
        password_file: {<<: *text, description: A file on the machine where restic runs.}
        credentials: {<<: *text, description: A sealed file of variables for restic.}
    items: {<<: [*entry, *guard]}

  rollout:
    <<: *section
    description: How a change reaches the hosts.
    properties:
      <<: &waves
        waves:
          description: "The size of each wave: a count, a percentage or a group. The last repeats."
          type: [integer, string, array, "null"]
          minimum: 1
          minItems: 1
          items: {type: [integer, string], minimum: 1}
        apart: {<<: *texts, description: Groups of which no wave has two members.}
        gates: {<<: *texts, description: The names of guards.}
        settle: {<<: *duration, description: How long after a wave a gate may take to turn green.}
        soak: {<<: *duration, description: How long it must then stay green.}
      deadline: {<<: *duration, description: How long a host waits for a heartbeat before it takes its wave back.}
      revert:
        description: Tasks, or files of them, that take back what has no native undo.
        type: [string, object, array, "null"]
        items: {type: [string, object]}
      before_wave: {<<: *text, description: A playbook to run before hosts are changed or undone.}
      after_wave: {<<: *text, description: A playbook to run once their gates are green.}
      on_failure: {<<: *text, description: A playbook to run when the rollout halts.}
      max_hosts: {<<: *count, description: No plan may affect more hosts.}
      max_deletions: {<<: *count, description: No plan may destroy more resources.}
      protected: {<<: *texts, description: "Resources, with wildcards, that no plan may change."}

  lint:
    <<: *section
    description: Settings of aplomb lint.
    properties:
      ignore:
        description: Findings to set aside.
        <<:
        - *entries
        - &ignored
          required: [rule, reason]
          properties:
            rule: {<<: *text, description: The name of a rule.}
            path: {<<: *texts, description: "Files, written as in .gitignore. The default is all."}
            reason: {<<: *text, description: Why it is ignored.}
        items: {<<: [*entry, *ignored]}

  secrets:
    <<: *section
    description: Sealed files.
    properties:
      ignore: {<<: *texts, description: "Files that are no secrets, whatever they look like."}
      files:
        description: Sealed files, each alone or with its clear copy.
        type: [string, object, array, "null"]
        <<: &secret_file
          additionalProperties: false
          required: [sealed]
          properties:
            sealed: {<<: *text, description: The file that is committed.}
            clear: {<<: *text, description: Its clear copy.}
        items: {<<: *secret_file, type: [string, object]}

  agent:
    <<: *section
    description: Settings of aplomb agent.
    properties:
      repair: {<<: *texts, description: "Where hand edits are undone: paths and unit:NAME, with wildcards."}
      interval: {<<: *duration, description: Between pulls. The default is 5m.}
      check: {<<: *duration, description: Between full checks. The default is 30m.}
      metrics: {<<: *host_path, description: The text file for Prometheus.}
      orderable: {<<: *texts, description: The playbooks that a server may have run.}
      follow_rollouts: {<<: *flag, description: An enrolled agent takes a new revision only from a server's rollout.}
      notify:
        description: Who hears when the verdict changes.
        <<:
        - *entries
        - &recipient
          properties:
            ntfy: {<<: *text, description: The URL of a topic.}
            webhook: {<<: *text, description: A URL to post to.}
            token_file: {<<: *host_path, description: A file on the host with a bearer token.}
        items: {<<: [*entry, *recipient]}

  server:
    <<: *section
    description: What reports tell a server. Its address never comes from a repository.
    properties:
      content: {<<: *flag, description: Reports carry the content of files that differ.}
      expect: {<<: *duration, description: "With no report for this long, a host, a stack or the project is silent."}

  proxmox:
    description: Proxmox VE servers whose guests need a stack and a backup job.
    <<:
    - *entries
    - &cluster
      properties:
        name: {<<: *text, description: What findings call it.}
        inventory: {<<: *text, description: "An inventory file that gives url, credentials and validate_certs."}
        url: {type: [string, "null"], pattern: "^https://", description: The server.}
        credentials: {<<: *text, description: A sealed file with the login.}
        validate_certs: {<<: *flag, description: "With false, any certificate will do."}
        ca: {<<: *text, description: A file of certificates to trust.}
        stacks: {<<: *texts, description: The stacks that declare its guests. The default is all.}
        ignore: {<<: *guests, description: Guests that need neither a stack nor a backup job.}
        no_stack: {<<: *guests, description: Guests that need no stack.}
        no_backup: {<<: *guests, description: Guests that need no backup job.}
    items: {<<: [*section, *cluster]}

  stacks:
    description: OpenTofu, Terraform and Packer folders.
    <<:
    - *entries
    - &stack
      required: [name, dir]
      properties:
        name: {<<: *text, description: Unique among stacks.}
        dir: {<<: *text, description: The folder of its configuration.}
        program: {<<: *text, description: "A name or a path. The default is packer, tofu or terraform."}
        files: {<<: *texts, description: More files and folders that it rests on.}
        inventory: {<<: *text, description: The output that lists its hosts.}
        volatile: {<<: *texts, description: Wildcards for attributes that change by themselves.}
        used_by: {<<: *text, description: What uses this template outside the project.}
        timeout: {<<: *duration, description: For each command that only reads. The default is 15m.}
        rollout: {<<: *section, description: How a change reaches its instances., properties: *waves}
        <<: &instance
          vars: {type: [object, "null"], description: Values for its variables.}
          var_files: {<<: *texts, description: Files of such values.}
          needs:
            description: "Stacks that come first: their names, or STACK: {VARIABLE: OUTPUT}."
            type: [string, object, array, "null"]
            <<: &need {additionalProperties: {type: object, additionalProperties: {type: string}}}
            items: {<<: *need, type: [string, object]}
          backend:
            description: Settings or files for -backend-config.
            type: [string, object, array, "null"]
            <<: &backend {additionalProperties: {type: [string, integer, boolean]}}
            items: {<<: *backend, type: [string, object]}
          workspace: {<<: *text, description: The workspace that holds its state.}
          credentials:
            <<: *section
            description: Sealed files of environment variables.
            properties:
              read: {<<: *text, description: For commands that only read.}
              write: {<<: *text, description: For commands that write.}
          pass_env: {<<: *texts, description: Variables of your environment that its program gets.}
          account: {<<: *text, description: "Objects of different accounts are different, whatever their ids."}
          environment: {<<: *text, description: "What policies know it by, such as production."}
        instances:
          description: Copies of the stack, by name, each with its own state.
          type: [object, "null"]
          minProperties: 1
          additionalProperties: {<<: *section, properties: *instance}
    items: {<<: [*entry, *stack]}

  snapshots:
    <<: *section
    description: Sealed copies of the stacks' states.
    properties:
      recipients: {<<: *texts, description: age public keys.}
      dir: {<<: *text, description: Where they are kept.}
      keep: {type: [integer, "null"], minimum: 2, description: How many are kept of each state. The default is 100.}
