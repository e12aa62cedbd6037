# shellcheck shell=bash
site
publish
echo 'Port 443 is open.' >files/motd
cp ~/.ssh/id_ed25519.pub "$HOST_ROOT/root"

before() { [[ $LINE != */etc/aplomb* ]] || on_host; }

after() {
    cmp files/motd "$HOST_ROOT/etc/motd"
    git ls-remote origin stable | grep "$(git rev-parse HEAD)"
}
