# curl localhost:9002 -H 'username: Glenn' -d americas
# On Kafka, `leat tap userRegions` shows the record and its key.
streams:
  regions: http-ingest --server.port=9002 > :userRegions
