# Copy this folder to .github/actions/ssh.
name: SSH
description: Gives later steps a key, and lets them reach known hosts only
inputs:
  key:
    description: The private key
    required: true
  known-hosts:
    description: Lines of a known_hosts file
    required: true
runs:
  using: composite
  steps:
    # The runner empties this folder after each job.
    - shell: bash
      env:
        KEY: ${{ inputs.key }}
        KNOWN_HOSTS: ${{ inputs.known-hosts }}
      run: |
        umask 077
        printf '%s\n' "$KEY" >"$RUNNER_TEMP/key"
        printf '%s\n' "$KNOWN_HOSTS" >"$RUNNER_TEMP/known_hosts"
        {
          echo "ANSIBLE_PRIVATE_KEY_FILE=$RUNNER_TEMP/key"
          echo "ANSIBLE_HOST_KEY_CHECKING=true"
          echo "ANSIBLE_SSH_COMMON_ARGS=-o StrictHostKeyChecking=yes -o UserKnownHostsFile=$RUNNER_TEMP/known_hosts"
        } >>"$GITHUB_ENV"
