#!/bin/sh
# Collects what bare.sh left, installs the package $1, and runs the job with that and with each
# further program.
set -e
cd "$KFLAME_OUT"
echo "-- static"
cat /run/guest/bare/log
[ "$(cat /run/guest/bare/status)" = 0 ]
cp /run/guest/bare/static.* .

echo "-- deb"
mkdir /tmp/upper /tmp/work /tmp/dpkg
mount -t overlay -o lowerdir=/usr,upperdir=/tmp/upper,workdir=/tmp/work usr /usr
# With an empty database, any dependency would be unmet.
dpkg="dpkg --admindir=/tmp/dpkg --log=/tmp/dpkg.log"
$dpkg --path-include='*' --install "/run/guest/bin/$1"
damaged=$($dpkg --verify kflame)
[ -z "$damaged" ] || { echo "$damaged"; exit 1; }
gzip -dc /usr/share/man/man1/kflame-callers.1.gz | grep -q TARGET
bash -ec '. /usr/share/bash-completion/completions/kflame; complete -p kflame >/dev/null'
job /usr/bin/kflame deb

shift
for program; do
    echo "-- $program"
    job "$program" "$program"
done
