#!/bin/sh
printf '[%s]' "$@" "${WORDS-}" "${0##*/}"
echo
echo note >&2
[ "${1-}" != fail ]
