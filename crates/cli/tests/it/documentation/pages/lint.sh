# shellcheck shell=bash
site
commit
