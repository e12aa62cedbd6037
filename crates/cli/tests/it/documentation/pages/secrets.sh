# shellcheck shell=bash
mkdir group_vars
export EDITOR='sed -i s/token/key/'
echo 'variable "password" {}' >main.tf

after() { sops decrypt group_vars/all.sops.yml | grep -E 'key: "?[0-9a-f]{40}'; }
