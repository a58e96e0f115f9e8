# shellcheck shell=bash
# What the server files share. tests/rig sets $tests, $dir (this set of servers) and $cache (downloads).
: "${tests:?}" "${dir:?}" "${cache:?}"

fail() {
    echo "rig: $*" >&2
    exit 1
}

# Tells the tests where a server is.
publish() { printf 'export %s=%q\n' "$1" "$2" >&3; }

has() { command -v "$1" >/dev/null; }

# Installs Debian packages where that takes no password, and otherwise says what to install.
install_packages() {
    local root=()
    [[ $(id -u) == 0 ]] || root=(sudo -n)
    { has apt-get && "${root[@]}" true; } 2>/dev/null || fail "install these packages, then try again: $*"
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Prints the folder that has the dependencies of tests/servers/$1/pom.xml, after fetching them if need be. $2, if
# given, replaces its property $1.version.
maven_dependencies() {
    local pom=$tests/servers/$1/pom.xml folder
    folder=$cache/$1-$(cksum <"$pom" | cut -d' ' -f1)${2:+-$2}
    has java || install_packages default-jdk-headless >&2
    if [[ ! -d $folder ]]; then
        has mvn || install_packages maven >&2
        mvn -q -B -gs "$tests/servers/maven-settings.xml" -f "$pom" -DoutputDirectory="$folder.partial" ${2:+"-D$1.version=$2"} \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2 || fail "cannot fetch $1"
        mv "$folder.partial" "$folder"
    fi
    echo "$folder"
}

# The words that run a command as an ordinary user, for servers that refuse root. It keeps the process id.
export unprivileged=()
[[ $(id -u) != 0 ]] || unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

# Makes a folder that belongs to that user.
unprivileged_dir() {
    mkdir -p "$1"
    [[ $(id -u) != 0 ]] || chown -R nobody "$1"
}

is_listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Below the range that the kernel hands to clients, so that a restarted server finds its port still free.
free_port() {
    local port
    until port=$((12000 + SRANDOM % 8000)) && ! is_listening "$port" && mkdir "$dir/port-$port" 2>/dev/null; do :; done
    echo "$port"
}

wait_until() {
    local what=$1 deadline=$((SECONDS + 120))
    until "${@:2}" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            tail -n 20 "$dir"/*.log >&2
            fail "gave up waiting for $what"
        fi
        sleep 0.1
    done
}

# Starts a process, and keeps its command so that a test can start it again.
launch() {
    printf 'exec' >"$dir/$1.command"
    printf ' %q' "${@:2}" >>"$dir/$1.command"
    start "$1"
}

start() {
    (cd "$dir" && exec setsid bash "$1.command") </dev/null >>"$dir/$1.log" 2>&1 3>&- &
    echo $! >"$dir/$1.pid"
}

# Names the signal that `down` sends, for a server that has children to stop. The default is KILL.
stops_on() { echo "$2" >"$dir/$1.stop"; }

signal() { kill -s "$2" "$(cat "$dir/$1.pid")"; }

is_running() { [[ $(ps -o stat= -p "$(cat "$dir/$1.pid")") == *[RSDTI]* ]]; }

has_stopped() { ! is_running "$1"; }

# A certificate authority, and a certificate that it signed for localhost: $dir/tls/{ca.pem,server.pem,server.key}.
make_certificates() {
    local tls=$dir/tls request=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
    if [[ ! -f $tls/server.pem ]]; then
        mkdir -p "$tls"
        "${request[@]}" -subj '/CN=Leat test CA' -keyout "$tls/ca.key" -out "$tls/ca.pem" 2>/dev/null
        "${request[@]}" -subj /CN=localhost -CA "$tls/ca.pem" -CAkey "$tls/ca.key" \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
            -keyout "$tls/server.key" -out "$tls/server.pem" 2>/dev/null
    fi
    publish TLS_DIR "$tls"
}
