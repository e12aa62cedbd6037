# shellcheck shell=bash
site
cp files/motd "$HOST_ROOT/etc/motd"
serve shop

after() { grep -o web1 drift.html; }
