# The stream of README.md, for `leat stream apply -f topology.yaml`. Change the expression, and apply it again.
streams:
  http-events-transformer: http --server.port=9000 | transform --expression=payload.toUpperCase() | log
