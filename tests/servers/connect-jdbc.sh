# shellcheck shell=bash
# The jars of Kafka Connect and Debezium's JDBC sink. The benchmark starts a worker itself.

up() {
    local libs
    libs=$(maven_dependencies connect-jdbc)
    publish CONNECT_JDBC_CLASSPATH "$libs/*"
}
