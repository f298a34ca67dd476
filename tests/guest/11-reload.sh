#!/bin/bash
# SPDX-License-Identifier: MIT
# The module unloads only when nothing is open, leaves nothing behind, and comes back.
set -u

result() { # STATUS DESCRIPTION
	if (($1)); then echo "not ok $2"; else echo "ok $2"; fi
}

echo 1..3
nodes=$(ls /dev/kaccel)
! rmmod kaccel </dev/kaccel/cpu 2>/dev/null
result $? '1 - an open node keeps the module'

# An earlier test's files may still be on their way out.
for _ in {1..600}; do
	(($(</sys/module/kaccel/refcnt))) || break
	sleep 0.1
done
rmmod kaccel && [[ ! -e /dev/kaccel && ! -e /sys/class/kaccel ]]
result $? '2 - unloading removes every node'

insmod "$KACCEL_KO" && [[ $(ls /dev/kaccel) == "$nodes" ]]
result $? '3 - loading makes them again'
