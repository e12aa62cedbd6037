# shellcheck shell=bash
site "$(<../blocks/1)"
publish
serve shop
token you admin ~/.aplomb-token

before() {
    case $LINE in
    'aplomb order check'*) await ssh h1 aplomb agent status ;;
    'aplomb rollout'*)
        echo Ordered. >files/motd
        git -c gpg.format=ssh commit -q -a -S"$HOME/.ssh/id_ed25519" -m Change
        git push -q
        ;;
    esac
}

after() { cmp files/motd "$HOST_ROOT/etc/motd"; }
