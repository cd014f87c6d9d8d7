#!/bin/sh
# Runs each line read from the guest's second serial port, and replies with its output and exit status.
exec <>/dev/ttyS1 >&0 2>&0
stty raw -echo
echo "@status 0"
while read -r line; do
	(set -e; eval "$line") </dev/null
	printf '\n@status %d\n' $?
done
