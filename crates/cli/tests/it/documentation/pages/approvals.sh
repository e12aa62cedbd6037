# shellcheck shell=bash
site
commit
serve shop
token you operator ~/you.token
token reviewer approver ~/reviewer.token
echo "reviewer $(<~/.ssh/id_ed25519.pub)" | install -D -m 644 /dev/stdin "$HOST_ROOT/etc/aplomb/approvers"
export APLOMB_SERVER=https://aplomb.example.org APLOMB_TOKEN_FILE

before() {
    APLOMB_TOKEN_FILE=~/you.token
    case $LINE in
    'aplomb plan'*) swap --submit '--submit | tee ../submitted' ;;
    'aplomb approve'*)
        APLOMB_TOKEN_FILE=~/reviewer.token
        swap DIGEST "$(grep -oEm1 '[0-9a-f]{64}' ../submitted) --yes"
        ;;
    esac
}

after() { cmp files/motd "$HOST_ROOT/etc/motd"; }
