# shellcheck shell=bash
# PostgreSQL, with TLS on offer. Process: postgres.
: "${dir:?}" "${unprivileged[*]-}"

postgres_bin() {
    local found=(/usr/lib/postgresql/*/bin/initdb)
    if ((${#found[@]})); then dirname "${found[-1]}"; else has initdb && dirname "$(command -v initdb)"; fi
}

up() { start_postgres postgres POSTGRES_URL; }

# Takes the process, the variable for its URL, and further arguments of the server.
start_postgres() {
    local bin port home=$dir/$1
    postgres_bin >/dev/null || install_packages postgresql
    bin=$(postgres_bin)
    port=$(free_port)
    make_certificates
    install -D -m 600 -t "$home" "$dir/tls/server.pem" "$dir/tls/server.key"
    unprivileged_dir "$home"
    (cd "$home" && "${unprivileged[@]}" "$bin/initdb" -D data -U postgres -A trust -E UTF8 --no-locale -N >/dev/null)
    # Members of with_password must give one, so that tests can get it wrong. Everyone else is trusted.
    sed -i.initial '1i\
host all +with_password 127.0.0.1/32 scram-sha-256
' "$home/data/pg_hba.conf"
    launch "$1" "${unprivileged[@]}" "$bin/postgres" -D "$home/data" -h 127.0.0.1 -p "$port" -k "$home" \
        -c ssl=on -c ssl_cert_file="$home/server.pem" -c ssl_key_file="$home/server.key" "${@:3}"
    stops_on "$1" QUIT
    wait_until PostgreSQL "$bin/pg_isready" -h 127.0.0.1 -p "$port"
    "$bin/psql" -q -X -h 127.0.0.1 -p "$port" -U postgres -c 'CREATE ROLE with_password'
    publish "$2" "postgresql://postgres@127.0.0.1:$port/postgres"
}
