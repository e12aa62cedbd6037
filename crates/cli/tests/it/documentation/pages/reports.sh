# shellcheck shell=bash
site
cp files/motd "$HOST_ROOT/etc/motd"
serve shop
token you admin ~/.config/aplomb/token
