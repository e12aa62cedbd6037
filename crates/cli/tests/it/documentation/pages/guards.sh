# shellcheck shell=bash
# The page's guards of files.
{ echo 'inventory: inventory.ini' && head -n 4 ../blocks/1; } >aplomb.yml
printf '%s\n' '[hypervisors]' 'pve[1:2] ansible_host=h1' >inventory.ini
touch "$HOST_ROOT"/{root/audit.sh,var/log/audit-report.dat}
