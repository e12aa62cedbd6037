# shellcheck shell=bash
site
mkdir group_vars
echo 'port: 8080' >group_vars/web.yml
aplomb apply
