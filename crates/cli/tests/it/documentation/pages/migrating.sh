# shellcheck shell=bash
# A repository that Ansible has applied.
site
rm aplomb.yml
cp files/motd "$HOST_ROOT/etc/motd"
commit

after() {
    grep '<testsuite' drift.xml
    grep '"2.1.0"' lint.sarif
}
