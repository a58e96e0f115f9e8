# curl localhost:9003 -H 'username: Glenn' -d 9       writes eight big-endian bytes
# curl localhost:9003 -H 'username: Glenn' -d nine    gets 422, and the reason
streams:
  clicks: >-
    http-ingest --server.port=9003
    --spring.cloud.stream.function.definition=sendAsUserClicks
    --spring.cloud.stream.kafka.binder.configuration.value.serializer=org.apache.kafka.common.serialization.LongSerializer
    > :userClicks
functions:
  sendAsUserClicks: transform --expression=T(Long).parseLong(payload)
