#!/bin/sh
# Prints the first and last number of each of $2 ranges that together run from 1 to $1.
for part in $(seq "$2"); do
    echo $(( (part - 1) * $1 / $2 + 1 )) $(( part * $1 / $2 ))
done
