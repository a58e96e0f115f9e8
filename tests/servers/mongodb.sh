# shellcheck shell=bash
# MongoDB, twice. Processes: mongodb, a replica set of one that checks users and has fail points, and
# mongodb-standalone, which has no transactions, trusts everyone and has TLS on offer.
: "${dir:?}" "${cache:?}"

# MongoDB comes with no shell, so its Python driver sets up the replica set.
install_mongodb() {
    if has mongod && python3 -c 'import pymongo' 2>/dev/null; then return; fi
    local prefix=$cache/mongodb
    if [[ ! -f $prefix/.installed ]]; then
        has micromamba || fail "install micromamba, or MongoDB and pymongo, then try again"
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge mongodb pymongo
        touch "$prefix/.installed"
    fi
    PATH=$prefix/bin:$PATH
}

up() {
    local port standalone_port home=$dir/mongodb PATH=$PATH
    install_mongodb
    port=$(free_port) standalone_port=$(free_port)
    make_certificates
    mkdir -p "$home/replica" "$home/standalone"
    (umask 077 && openssl rand -hex 32 >"$home/key" && cat "$dir"/tls/server.{key,pem} >"$home/server.pem")
    local mongod=("$(command -v mongod)" --bind_ip 127.0.0.1 --nounixsocket --quiet --wiredTigerCacheSizeGB 0.25
    --setParameter diagnosticDataCollectionEnabled=false)
    launch mongodb "${mongod[@]}" --port "$port" --dbpath "$home/replica" --replSet rs0 --oplogSize 200 \
        --keyFile "$home/key" --setParameter enableTestCommands=1
    launch mongodb-standalone "${mongod[@]}" --port "$standalone_port" --dbpath "$home/standalone" \
        --tlsMode allowTLS --tlsCertificateKeyFile "$home/server.pem" --tlsCAFile "$dir/tls/ca.pem" \
        --tlsAllowConnectionsWithoutCertificates
    wait_until MongoDB is_listening "$port"
    python3 - "127.0.0.1:$port" <<'PYTHON'
import sys, pymongo
member = sys.argv[1]
config = {"_id": "rs0", "members": [{"_id": 0, "host": member}]}
pymongo.MongoClient(member, directConnection=True).admin.command("replSetInitiate", config)
# This client waits for the election.
primary = pymongo.MongoClient(member, replicaSet="rs0", serverSelectionTimeoutMS=120_000)
primary.admin.command("createUser", "admin", pwd="admin-secret", roles=["root"])
PYTHON
    wait_until "the standalone MongoDB" is_listening "$standalone_port"
    publish MONGODB_URL "mongodb://admin:admin-secret@127.0.0.1:$port/leat?authSource=admin"
    publish MONGODB_STANDALONE_URL "mongodb://127.0.0.1:$standalone_port/leat"
}
