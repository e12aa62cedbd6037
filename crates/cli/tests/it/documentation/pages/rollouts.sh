# shellcheck shell=bash
site

after() { cmp files/motd "$HOST_ROOT/etc/motd"; }
