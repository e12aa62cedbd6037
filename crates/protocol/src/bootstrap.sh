# shellcheck shell=dash disable=SC2015,SC2154
# Starts the cached worker, after receiving it if need be. `bootstrap.rs` sets _say, _id, _verb, _skip and _fresh,
# and folds this into one line that every login shell passes on unchanged. So each line is a whole statement,
# and none has a single quote, a backslash or an exclamation mark.
_arch=$(uname -m)

# Prints the path of $1/$2 if nobody else can write to it or replace it. Checking from inside defeats a swapped link.
private() (
    cd -P "$1" && _path=$PWD/$2 || exit
    [ -d "$_path" ] || mkdir -m 700 "$_path"
    cd -P "$_path" && [ "$PWD" = "$_path" ] && [ -O . ] || exit
    case $(ls -ld . ..) in d???--[-S]---*.?d????-??-* | d???--[-S]---*.?d????????t*) pwd ;; *) exit 1 ;; esac
)

unpack() {
    if [ -n "$_packed" ]; then head -c "$_packed" | gzip -dc; else head -c "$_size"; fi
}

# Returns 1, with nothing read, if the folder is read-only, full or noexec.
receive() {
    _new=$(mktemp "$_folder/upload-XXXXXX" 2>/dev/null) || return
    { echo : >"$_new" && chmod 700 "$_new" && "$_new"; } 2>/dev/null || { rm -f "$_new"; return 1; }
    # `head` may read too far, so the other end sends nothing more until it has heard the next word.
    head -c "$_skip" >/dev/null
    echo "$_say:missing $(uname -s) $_arch $(gzip </dev/null >/dev/null 2>&1 && echo gzip)"
    read -r _size _packed && unpack >"$_new" && [ "$(wc -c <"$_new")" -eq "$_size" ] ||
        { rm -f "$_new"; echo "the worker did not arrive whole in $_folder" >&2; exit 1; }
    "$_new" install "$_worker" </dev/null || { rm -f "$_new"; exit 1; }
}

try() {
    _folder=$(private "$1" "$2" 2>/dev/null) || return
    _worker=$_folder/worker-$_id-$_arch
    [ -z "$_fresh" ] && [ -O "$_worker" ] && [ -x "$_worker" ] || receive || return
    echo "$_say:starting"
    exec "$_worker" "$_verb" "$_id"
}

# HOME may be another user's, after sudo without -H.
if [ -O "$HOME" ]; then
    [ -d "$HOME/.cache" ] || mkdir -m 700 "$HOME/.cache" 2>/dev/null
    [ -O "$HOME/.cache" ] && try "$HOME/.cache" aplomb
fi
for _base in /var/tmp /tmp /dev/shm; do
    try "$_base" "aplomb-$(id -u)"
done
echo "no private folder can hold and run a program: tried ~/.cache, /var/tmp, /tmp and /dev/shm" >&2
exit 1
