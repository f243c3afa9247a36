#!/bin/sh
# Runs on your machine, after the node's job. Its exit code decides whether the node has succeeded.
[ "$1" = 0 ] || exit "$1"
grep -q '^[1-9][0-9]*$' "$2" || { echo "$2 holds no count" >&2; exit 1; }
