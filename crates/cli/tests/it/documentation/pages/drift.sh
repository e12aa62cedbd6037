# shellcheck shell=bash
site
cp files/motd "$HOST_ROOT/etc/motd"
mkdir metrics

after() { grep 'verdict="agrees".* 1$' metrics/aplomb.prom; }
