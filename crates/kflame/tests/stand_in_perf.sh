#!/bin/bash
# Stands in for `perf record` on hardware that is not there. The real perf parses the options,
# against the made-up sysfs, and records nothing.
echo "$*" > "$HOME/options"
options=("${@:2}")
# perf takes --snapshot only on an Intel processor.
grep -q GenuineIntel /proc/cpuinfo || options=("${options[@]/--snapshot=e/--quiet}")
"$REAL_PERF" record --dry-run "${options[@]}" || exit
if [ -n "$REFUSAL" ]; then
	echo "$REFUSAL" >&2
	exit 255
fi
[[ $* =~ --pid=([0-9]+) ]] && readlink /proc/"${BASH_REMATCH[1]}"/fd/* > "$HOME/held"
[[ $* =~ --control=fd:([0-9]+),([0-9]+) ]]
while read -r order <&"${BASH_REMATCH[1]}"; do
	echo "$order" >> "$HOME/orders"
	printf 'ack\n\0' >&"${BASH_REMATCH[2]}"
	[ "$order" = stop ] && break
done
cp "$HOME/recording" perf.data
