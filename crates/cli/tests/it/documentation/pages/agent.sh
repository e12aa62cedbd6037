# shellcheck shell=bash
site
publish

before() {
    case $LINE in
    *'agent status'*) await ssh h1 aplomb agent status ;;
    journalctl*) on_host ;;
    esac
}

after() { cmp files/motd "$HOST_ROOT/etc/motd"; }
