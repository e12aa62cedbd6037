# shellcheck shell=bash
site
sed -i 's|/etc/motd|/srv/payments/motd|' site.yml
mkdir "$HOST_ROOT/srv/payments"
ln -s "$REPOSITORY/examples" .
serve payments platform
