# Needs Kafka. Each line of the log starts with the partition that it was read from.
# curl localhost:9007 -H 'username: Glenn' -d hello     one key always reaches one instance
# curl localhost:9007 -d hello                          records with no key are spread
# curl localhost:9008 -H 'partition: 1' -d hello        goes to that partition
streams:
  by-key: http-ingest --port=9007 --partitions=2 > :greetings
  by-number: http --port=9008 --mapped-request-headers=partition --partition-expression=headers['partition'] > :greetings
  shared:
    from: greetings
    apps: [{app: log, options: {name: shared, expression: "headers['kafka_receivedPartitionId'] + ' ' + payload"}}]
    properties: {deployer.log.count: 2}
