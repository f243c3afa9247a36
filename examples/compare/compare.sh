#!/bin/sh
# Usage: compare.sh FIRST SECOND REPORT [SECONDS]
# Writes the lines that two files share to REPORT, after standing in for SECONDS of real work.
set -e

steps=$(( ${4:-0} * 5 ))
while [ "$steps" -gt 0 ]; do
    sleep 0.2
    steps=$((steps - 1))
done

grep -Fx -f "$1" "$2" > "$3" || true
echo "$1 and $2 have $(wc -l < "$3") lines in common"
echo "compared as user $(id -un), with niceness $(nice)" >&2
