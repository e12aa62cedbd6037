# shellcheck shell=bash
cp ../blocks/1 inventory.ini
cp ../blocks/2 site.yml

after() {
    grep -x 'Reboot on Friday.' files/motd
    grep -x 'Out of order.' "$HOST_ROOT/etc/motd"
}
