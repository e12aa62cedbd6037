# shellcheck shell=bash
after() {
    test -s ~/.local/share/man/man1/aplomb-drift.1
    complete -p aplomb
}
