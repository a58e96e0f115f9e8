# shellcheck shell=bash
# Python, with DuckDB and Confluent's and AWS's clients. The scripts in tests/reference/clients judge Leat by them.
: "${tests:?}" "${cache:?}"

up() {
    local requirements=$tests/reference/clients/requirements.txt home
    home=$cache/python-$(cksum <"$requirements" | cut -d' ' -f1)
    if [[ ! -f $home/installed ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        python3 -m venv --clear "$home"
        "$home/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$requirements"
        touch "$home/installed"
    fi
    publish PYTHON "$home/bin/python"
}
