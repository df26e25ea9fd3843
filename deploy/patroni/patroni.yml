# For /etc/patroni/config.yml. `prepare` fills in the words between at signs.

scope: risiti
name: @NAME@

# etcd and Patroni's API answer only to a certificate that `prepare` signed.
#
# Do not change this to `etcd3`. With that, Patroni 3.0.2 renews its lead without checking that it still has it, so a
# primary that returns from a partition can take the lead back, and undo what the new primary has acknowledged.
etcd:
  hosts: @DB1@:2379,@DB2@:2379,@DB3@:2379
  protocol: https
  cacert: /etc/patroni/ca.crt
  cert: /etc/patroni/machine.crt
  key: /etc/patroni/machine.key

restapi:
  listen: @ADDRESS@:8008
  connect_address: @ADDRESS@:8008
  cafile: /etc/patroni/ca.crt
  certfile: /etc/patroni/machine.crt
  keyfile: /etc/patroni/machine.key
  verify_client: required

ctl:
  cacert: /etc/patroni/ca.crt
  certfile: /etc/patroni/machine.crt
  keyfile: /etc/patroni/machine.key

# If Patroni hangs or dies on the primary, the machine resets before another can be promoted.
watchdog:
  mode: required

bootstrap:
  initdb:
    - encoding: UTF8
    - locale: C.UTF-8
    - data-checksums
  post_bootstrap: /etc/patroni/create-database

  # Read once, when the cluster is made. Change these later with `patronictl edit-config`.
  dcs:
    # A lost primary is replaced after `ttl` seconds. Keep loop_wait + 2 * retry_timeout within it, so that a primary
    # that is cut off steps down first. Shorter times would turn a pause of etcd's into a failover.
    ttl: 30
    loop_wait: 5
    retry_timeout: 10
    # Only a standby that has every acknowledged commit is promoted. With no standby at all, commits wait.
    synchronous_mode: true
    synchronous_mode_strict: true
    # A primary whose PostgreSQL has crashed gets this long to recover, before a standby takes over.
    primary_start_timeout: 30
    postgresql:
      # An old primary drops the commits that no standby received, and comes back as a standby.
      use_pg_rewind: true
      parameters:
        max_connections: 200
        synchronous_commit: "on"
        # Commits wait this long for a standby that has gone silent, and then the other takes its place.
        wal_sender_timeout: 10s
        wal_receiver_timeout: 10s
        # What an old primary needs to catch up, and the most that an absent standby may cost in disk.
        wal_keep_size: 1GB
        max_slot_wal_keep_size: 10GB
        # Patroni restarts it instead, and as a primary only if it still leads.
        restart_after_crash: "off"
        # Frees the connections of a node that has vanished.
        tcp_keepalives_idle: 10
        tcp_keepalives_interval: 5
        tcp_keepalives_count: 4

postgresql:
  listen: @ADDRESS@:5432
  connect_address: @ADDRESS@:5432
  use_unix_socket: true
  use_unix_socket_repl: true
  bin_dir: /usr/lib/postgresql/15/bin
  data_dir: /var/lib/postgresql/15/risiti
  pgpass: /var/lib/postgresql/risiti.pgpass
  basebackup:
    checkpoint: fast
  authentication:
    superuser:
      username: postgres
    replication:
      username: replicator
      password: "@REPLICATION_PASSWORD@"
      sslmode: verify-full
      sslrootcert: /etc/patroni/ca.crt
    rewind:
      username: rewinder
      password: "@REWIND_PASSWORD@"
      sslmode: verify-full
      sslrootcert: /etc/patroni/ca.crt
  parameters:
    unix_socket_directories: /var/run/postgresql
    password_encryption: scram-sha-256
    ssl: "on"
    ssl_cert_file: /etc/patroni/machine.crt
    ssl_key_file: /etc/patroni/machine.key
  # The superuser has no password, and cannot come in over the network.
  pg_hba:
    - local all postgres peer
    - local replication replicator scram-sha-256
    - hostssl risiti risiti @NODES@ scram-sha-256
    - hostssl replication replicator @DB1@/32 scram-sha-256
    - hostssl replication replicator @DB2@/32 scram-sha-256
    - hostssl replication replicator @DB3@/32 scram-sha-256
    - hostssl postgres rewinder @DB1@/32 scram-sha-256
    - hostssl postgres rewinder @DB2@/32 scram-sha-256
    - hostssl postgres rewinder @DB3@/32 scram-sha-256
