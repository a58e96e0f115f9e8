# shellcheck shell=bash
# Apache Kafka in KRaft mode. Processes: kafka-1 and so on, as many as KAFKA_NODES (1).
# Retention, replication and the creation of topics are as Kafka's defaults have them, so that the tests meet what
# users meet. KAFKA_SETTINGS adds lines to their configuration. KAFKA_JIT_LEVEL=4 turns on the JVM's optimising compiler, which
# costs a short-lived broker more than it saves. KAFKA_PLUGINS adds a folder to their class path.
# KAFKA_VERSION runs another release than that of kafka/pom.xml.
#
# The plain listener may do anything. The other takes TLS and SCRAM, with the users `admin`, who may too, and
# `guest`, who may do nothing until a test grants it. Each one's password is `<user>-secret`.
#
# KAFKA_RELAYS lists a port for each broker at which the caller relays connections, so as to cut them. A third
# listener then advertises those, and KAFKA_RELAYED says where to relay to.
: "${tests:?}" "${dir:?}" "${cache:?}"

up() {
    local libs nodes=${KAFKA_NODES:-1} node plain=() secure=() controller=() voters=() brokers=() secure_brokers=()
    local relays relayed=() listeners advertised
    IFS=, read -ra relays <<<"${KAFKA_RELAYS:-}"
    libs=$(maven_dependencies kafka "${KAFKA_VERSION:-}")
    make_certificates
    cat "$dir/tls/server.key" "$dir/tls/server.pem" >"$dir/tls/keystore.pem"
    for ((node = 1; node <= nodes; node++)); do
        plain[node]=$(free_port) secure[node]=$(free_port) controller[node]=$(free_port)
        voters+=("$node@127.0.0.1:${controller[node]}")
        brokers+=("127.0.0.1:${plain[node]}")
        secure_brokers+=("127.0.0.1:${secure[node]}")
    done
    local IFS=, java=(java -XX:+UseSerialGC -cp "$libs/*${KAFKA_PLUGINS:+:$KAFKA_PLUGINS}")
    for ((node = 1; node <= nodes; node++)); do
        advertised=PLAIN://127.0.0.1:${plain[node]},SECURE://127.0.0.1:${secure[node]}
        listeners=$advertised,CONTROLLER://127.0.0.1:${controller[node]}
        if ((${#relays[@]})); then
            relayed[node]=127.0.0.1:$(free_port)
            listeners+=,RELAYED://${relayed[node]} advertised+=,RELAYED://127.0.0.1:${relays[node - 1]}
        fi
        cat >"$dir/kafka-$node.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$node
log.dirs=$dir/kafka-$node
controller.quorum.voters=${voters[*]}
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAIN
listeners=$listeners
advertised.listeners=$advertised
listener.security.protocol.map=PLAIN:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT,RELAYED:PLAINTEXT
listener.name.secure.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=$dir/tls/keystore.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin
# Kafka's defaults with three brokers. With one, it would have no groups or transactions.
offsets.topic.replication.factor=$nodes
transaction.state.log.replication.factor=$nodes
transaction.state.log.min.isr=$((nodes / 2 + 1))
# Less work and memory for a short-lived broker.
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
log.cleaner.dedupe.buffer.size=8388608
# Timers.
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=1000
offsets.retention.check.interval.ms=1000
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=1000
broker.session.timeout.ms=5000
${KAFKA_SETTINGS:-}
PROPERTIES
        "${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format -t bGVhdC10ZXN0LWNsdXN0ZQ \
            -c "$dir/kafka-$node.properties" \
            --add-scram 'SCRAM-SHA-512=[name=admin,password=admin-secret]' \
            --add-scram 'SCRAM-SHA-512=[name=guest,password=guest-secret]' >"$dir/kafka-$node.log" 2>&1 ||
            fail "could not format Kafka's storage: $(cat "$dir/kafka-$node.log")"
    done
    for ((node = 1; node <= nodes; node++)); do
        launch "kafka-$node" "${java[@]}" -XX:TieredStopAtLevel="${KAFKA_JIT_LEVEL:-1}" -Xms256m -Xmx1g \
            kafka.Kafka "$dir/kafka-$node.properties"
    done
    for ((node = 1; node <= nodes; node++)); do
        wait_until Kafka grep -q 'Kafka Server started' "$dir/kafka-$node.log"
    done
    publish KAFKA_BROKERS "${brokers[*]}"
    publish KAFKA_SECURE_BROKERS "${secure_brokers[*]}"
    publish KAFKA_PROCESS "$(<"$dir/kafka-1.pid")"
    publish KAFKA_RELAYED "${relayed[*]}"
    publish KAFKA_CLASSPATH "$libs/*"
}
