# shellcheck shell=bash
# MinIO, as an S3 server. Process: minio. Its key is made up, and it has the bucket `leat`.
: "${dir:?}" "${cache:?}"

install_minio() {
    if has minio; then return; fi
    local prefix=$cache/minio
    if [[ ! -f $prefix/.installed ]]; then
        has micromamba || fail "install micromamba or MinIO, then try again"
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge minio-server
        touch "$prefix/.installed"
    fi
    PATH=$prefix/bin:$PATH
}

up() {
    local port home=$dir/minio PATH=$PATH
    install_minio
    has curl || install_packages curl
    port=$(free_port)
    mkdir -p "$home/data/leat"
    launch minio env MINIO_ROOT_USER=leat-test MINIO_ROOT_PASSWORD=minio-secret MINIO_UPDATE=off MINIO_BROWSER=off \
        "$(command -v minio)" server --quiet --address "127.0.0.1:$port" --certs-dir "$home/certs" "$home/data"
    wait_until MinIO curl --fail --silent --noproxy '*' "http://127.0.0.1:$port/minio/health/cluster"
    publish S3_ENDPOINT "http://127.0.0.1:$port"
}
