# shellcheck shell=bash
# MariaDB, with TLS on offer. Its defaults stay as they are, latin1 included. Process: mariadb.
: "${dir:?}" "${unprivileged[*]-}"

up() {
    local port home=$dir/mariadb PATH=$PATH:/usr/sbin
    has mariadbd || install_packages mariadb-server
    port=$(free_port)
    make_certificates
    install -D -m 600 -t "$home" "$dir/tls/ca.pem" "$dir/tls/server.pem" "$dir/tls/server.key"
    unprivileged_dir "$home"
    local settings=(--no-defaults --datadir="$home/data" --tmpdir="$home" --innodb-log-file-size=16M)
    (cd "$home" && "${unprivileged[@]}" mariadb-install-db "${settings[@]}" --skip-name-resolve \
        --auth-root-authentication-method=normal --skip-test-db >/dev/null)
    launch mariadb "${unprivileged[@]}" "$(command -v mariadbd)" "${settings[@]}" --skip-name-resolve \
        --bind-address=127.0.0.1 --port="$port" --socket="$home/socket" \
        --ssl-ca="$home/ca.pem" --ssl-cert="$home/server.pem" --ssl-key="$home/server.key"
    wait_until MariaDB mariadb --no-defaults -h 127.0.0.1 -P "$port" -u root -e 'CREATE DATABASE IF NOT EXISTS leat'
    publish MARIADB_URL "mariadb://root@127.0.0.1:$port/leat"
}
