# shellcheck shell=bash
# PgBouncer before the PostgreSQL server: transaction pooling, and one session for each database. Process: pgbouncer.
: "${dir:?}" "${unprivileged[*]-}"

up() {
    local port home=$dir/pgbouncer PATH=$PATH:/usr/sbin
    has pgbouncer || install_packages pgbouncer
    ensure postgres >&3
    eval "$(ensure postgres)"
    local server_port=${POSTGRES_URL##*:}
    port=$(free_port)
    mkdir -p "$home"
    echo '"postgres" ""' >"$home/users.txt"
    cat >"$home/pgbouncer.ini" <<END
[databases]
* = host=127.0.0.1 port=${server_port%%/*}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = trust
auth_file = $home/users.txt
admin_users = postgres
pool_mode = transaction
default_pool_size = 1
END
    unprivileged_dir "$home"
    launch pgbouncer "${unprivileged[@]}" "$(command -v pgbouncer)" "$home/pgbouncer.ini"
    wait_until PgBouncer is_listening "$port"
    publish PGBOUNCER_URL "postgresql://postgres@127.0.0.1:$port/postgres"
}
