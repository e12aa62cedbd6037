# shellcheck shell=bash
site
cp ../blocks/1 rulebook.yml
cp site.yml deploy.yml

before() {
    case $LINE in
    curl*) await bash -c ': </dev/tcp/127.0.0.1/5000' ;;
    *--outcomes*) await cmp files/motd "$HOST_ROOT/etc/motd" ;;
    esac
}
