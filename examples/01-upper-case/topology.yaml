# curl localhost:9000 -H 'Content-Type: text/plain' -d spring
streams:
  upper-case: http --server.port=9000 | transform --expression=payload.toUpperCase() | log
