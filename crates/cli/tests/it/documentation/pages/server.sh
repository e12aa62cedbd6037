# shellcheck shell=bash
site
cp files/motd "$HOST_ROOT/etc/motd"

before() { [[ $LINE != 'aplomb-server tenant add'* ]] || await aplomb-server tenant list; }
