#!/bin/busybox sh
# The guest's first process. It makes the host's files its root, runs the command and powers off.
# Any failure ends it, which panics the kernel, and xtask shows the console.
set -e

prepare_root() {
    export PATH=/bin
    busybox mkdir -p /proc /dev /new /host /extra/modules
    busybox mount -t proc proc /proc
    busybox --install -s /bin
    . /guest/settings
    for module in /modules/*.ko; do
        [ ! -e "$module" ] || insmod "$module"
    done

    share=trans=virtio,version=9p2000.L,msize=512000
    mount -t 9p -o "ro,$share,cache=loose" host /host
    if [ -n "$userland" ]; then
        # The host's programs are for another processor.
        mount -t tmpfs -o mode=755 tmpfs /new
        (cd /new && mkdir -p dev etc proc run sys tmp usr var/tmp && ln -s usr/bin usr/sbin usr/lib .)
        mount --bind "/host$userland/usr" /new/usr
        mount --bind "/host$userland/etc" /new/etc
    else
        mount --bind /host /new
    fi
    mount -t proc proc /new/proc
    mount -t sysfs sysfs /new/sys
    mount -t devtmpfs devtmpfs /new/dev
    mkdir -p /new/dev/pts /new/dev/shm
    mount -t devpts -o ptmxmode=666 devpts /new/dev/pts
    for folder in tmp var/tmp dev/shm; do
        mount -t tmpfs tmpfs "/new/$folder"
    done
    mount -t tmpfs -o mode=755 tmpfs /new/run
    # A kernel of the user's own may lack some of these.
    mount -t tracefs tracefs /new/sys/kernel/tracing || true
    mount -t debugfs debugfs /new/sys/kernel/debug || true
    mount -t securityfs securityfs /new/sys/kernel/security || true
    mount -t configfs configfs /new/sys/kernel/config 2>/dev/null || true
    mount -t bpf bpf /new/sys/fs/bpf || true
    mount -t cgroup2 cgroup2 /new/sys/fs/cgroup || true
    ln -s /proc/self/fd /new/dev/fd
    ln -s fd/0 /new/dev/stdin
    ln -s fd/1 /new/dev/stdout
    ln -s fd/2 /new/dev/stderr

    # Host folders that the mounts above would hide.
    while IFS= read -r folder; do
        mkdir -p "/new$folder"
        mount --bind "/host$folder" "/new$folder"
    done </guest/visible

    if [ -n "$modules" ]; then
        # The host may have no /lib/modules to mount on, and its files are read-only.
        [ -d "/new$lib/modules" ] || mount -t overlay -o "lowerdir=/extra:/host$lib" lib "/new$lib"
        mount -t tmpfs -o mode=755 tmpfs "/new$lib/modules"
        mkdir "/new$lib/modules/$(uname -r)"
        mount --bind "/host$modules" "/new$lib/modules/$(uname -r)"
    fi

    mkdir /new/run/host /new/run/out /new/run/home
    mount --move /host /new/run/host
    mount -t 9p -o "$share" out /new/run/out
    cp -a /guest /new/run/guest
    cp /init /bin/busybox /new/run/guest
    hostname guest
    ip link set lo up
    exec switch_root /new /run/guest/busybox sh /run/guest/init run
}

# Prints the device of a named virtio port. Ports appear some time after their driver.
port() {
    while :; do
        for path in /sys/class/virtio-ports/*; do
            if read -r name <"$path/name" && [ "$name" = "$1" ]; then
                echo "/dev/${path##*/}"
                return
            fi
        done 2>/dev/null
        $busybox sleep 0.01
    done
}

run_command() {
    busybox=/run/guest/busybox
    cd /run/guest
    . ./settings
    report=$(port status)
    status=0
    if [ -n "$interactive" ]; then
        $busybox setsid -c /bin/sh command <>/dev/hvc0 >&0 2>&0 || status=$?
    else
        # Pipes come between, since a port opens only once and programs open /dev/stdout.
        $busybox mkfifo -m 666 stdout stderr
        $busybox cat stdout >"$(port stdout)" &
        relays=$!
        $busybox cat stderr >"$(port stderr)" &
        relays="$relays $!"
        $busybox setsid /bin/sh command </dev/null >stdout 2>stderr || status=$?
        # What the command left in the background may hold the pipes open for ever.
        ($busybox sleep 2 && kill $relays) 2>/dev/null &
        wait $relays || true
    fi
    echo "$status" >"$report"
    $busybox reboot -f
}

if [ "$1" = run ]; then run_command; else prepare_root; fi
