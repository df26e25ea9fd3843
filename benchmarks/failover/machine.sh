#!/bin/sh
# Boots one machine of the trial, as the first process of new namespaces. It stands in for systemd.
# $1 is the machine's disk, $2 its folder from `prepare`, and $3 the start of its logs' names.
set -eu
[ $$ = 1 ] || { echo "This is only for the trial's own namespaces." >&2; exit 1; }

# The recipe's own paths then lead to this machine's disk.
mkdir -p "$1/etc" "$1/work" "$1/etcd" "$1/postgresql"
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/work" /etc
mount --bind "$1/etcd" /var/lib/etcd
mount --bind "$1/postgresql" /var/lib/postgresql
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/postgresql
chown postgres: /var/lib/postgresql /run/postgresql
chown etcd: /var/lib/etcd
"$2/install"

cd /
(
    set -a
    . /etc/default/etcd
    exec setpriv --reuid=etcd --regid=etcd --init-groups etcd
) >>"$3-etcd.log" 2>&1 &
HOME=/var/lib/postgresql setpriv --reuid=postgres --regid=postgres --init-groups \
    patroni /etc/patroni/config.yml >>"$3-patroni.log" 2>&1 &
wait
