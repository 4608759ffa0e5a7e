#!/bin/sh
# The main job: `job KFLAME NAME` draws NAME.svg and NAME.folded from 100 known calls.
exec "$1" callers vfs_read --where 'count == 4099' -o "$2.svg" -o "$2.folded" \
    -- dd if=/dev/zero of=/dev/null bs=4099 count=100
