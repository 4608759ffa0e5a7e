#!/bin/busybox sh
# Runs in place of the guest's init, while the initramfs is all there is: no libraries, no /etc,
# no /tmp and no tracefs. Then the usual init takes over, and carries the results out.
export PATH=/applets
/bin/busybox mkdir -p /applets /proc /sys /dev /guest/bare
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /applets
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
sh /guest/bin/job /guest/bin/kflame /guest/bare/static >/guest/bare/log 2>&1
echo $? >/guest/bare/status
umount /proc /sys
exec /init
