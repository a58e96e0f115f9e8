# shellcheck shell=bash
# A second PostgreSQL, with the one setting that `postgres-cdc` needs, and slots for the tests that run at once.
# Process: postgres-logical.
: "${tests:?}"

# shellcheck source=tests/servers/postgres.sh
source "$tests/servers/postgres.sh"

up() { start_postgres postgres-logical POSTGRES_LOGICAL_URL -c wal_level=logical -c max_replication_slots=40 -c max_wal_senders=40; }
