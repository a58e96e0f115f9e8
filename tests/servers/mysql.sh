# shellcheck shell=bash
# MySQL itself, whose JSON, collations and error codes differ from MariaDB's, with TLS on offer. Process: mysql.
: "${dir:?}" "${cache:?}"

# Debian has only MariaDB, whose programs go by MySQL's names too.
install_mysql() {
    if [[ ! -f $1/.installed ]]; then
        has micromamba || fail "install micromamba, then try again"
        rm -rf "$1"
        micromamba create -q -y -p "$1" --override-channels -c conda-forge mysql-server=8.4 mysql-client=8.4
        touch "$1/.installed"
    fi
}

up() {
    local port home=$dir/mysql prefix=$cache/mysql
    install_mysql "$prefix"
    port=$(free_port)
    make_certificates
    mkdir -p "$home"
    local mysqld=("$prefix/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$home/data" --tmpdir="$home")
    "${mysqld[@]}" --initialize-insecure --log-error="$dir/mysql-initialize.log"
    launch mysql "${mysqld[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$home/socket" --mysqlx=OFF \
        --ssl-ca="$dir/tls/ca.pem" --ssl-cert="$dir/tls/server.pem" --ssl-key="$dir/tls/server.key"
    wait_until MySQL "$prefix/bin/mysql" --no-defaults -h 127.0.0.1 -P "$port" -u root -e 'CREATE DATABASE IF NOT EXISTS leat'
    publish MYSQL_URL "mysql://root@127.0.0.1:$port/leat"
}
