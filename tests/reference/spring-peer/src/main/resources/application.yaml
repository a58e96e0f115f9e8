# tests/bench gives the profile, and `brokers`, `group`, `input`, `output`, `expression`, `table` and `summaries`.
logging.level.root: warn
spring:
  main.banner-mode: "off"
  main.web-application-type: none
  kafka.bootstrap-servers: ${brokers}
  kafka.properties:
    retry.backoff.ms: 10
    receive.buffer.bytes: 1048576
    send.buffer.bytes: 1048576
  kafka.producer:
    acks: all
    batch-size: 262144
    properties.linger.ms: 5
    key-serializer: org.apache.kafka.common.serialization.ByteArraySerializer
    value-serializer: org.apache.kafka.common.serialization.ByteArraySerializer
  cloud.stream:
    function.autodetect: false
    # A batch is one call and one transaction, and its bytes go through no message converter.
    bindings.work-in-0:
      destination: ${input:}
      group: ${group:}
      consumer.batch-mode: true
      consumer.use-native-decoding: true
    kafka.binder.consumer-properties:
      isolation.level: read_committed
      max.poll.records: 10000
      max.partition.fetch.bytes: 4194304
---
spring:
  config.activate.on-profile: "!jdbc"
  autoconfigure.exclude: org.springframework.boot.autoconfigure.jdbc.DataSourceAutoConfiguration
---
server.address: 127.0.0.1
server.port: 0
spring:
  config.activate.on-profile: ingest
  main.web-application-type: reactive
---
spring:
  config.activate.on-profile: filter | transform
  cloud.function.definition: work
  cloud.stream:
    bindings.work-out-0:
      destination: ${output}
      producer.use-native-encoding: true
    kafka.binder.transaction:
      transaction-id-prefix: ${group}-
      # The binder's own names for batch.size and linger.ms.
      producer.buffer-size: 262144
      producer.batch-timeout: 5
---
spring:
  config.activate.on-profile: jdbc
  cloud.function.definition: work
  datasource.hikari.maximum-pool-size: 1
  datasource.hikari.data-source-properties.reWriteBatchedInserts: true
