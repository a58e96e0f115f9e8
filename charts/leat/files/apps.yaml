# Written by `leat helm-values --catalog`.
secretWords:
  - password
  - passwd
  - passphrase
  - pwd
  - secret
  - token
  - credential
  - authorization
  - basicauth
  - apikey
  - accesskey
  - privatekey
  - keypem
  - jaasconfig
  - jaasoptions
  - oauthbearerconfig
publicEndings:
  - file
  - path
  - location
  - endpoint
  - endpointurl
  - tokenurl
  - tokenuri
  - source
  - provider
  - type
credentialEndings:
  - auth
  - jwt
  - assertion
  - subscriptionkey
  - functionskey
  - signature
secretParameters:
  code: 16
  key: 16
  pass: 6
  sig: 0
tableTopicSettings:
  topic.cleanup.policy: compact
  topic.min.compaction.lag.ms: "604800000"
everyApp:
  - brokers
  - kafka-config
  - topic-prefix
  - input
  - output
  - group
  - take-over-from
  - stream-apps
  - fused-steps
  - start-offset
  - guarantee
  - in-doubt
  - partitions
  - input-partitions
  - replication-factor
  - topic-settings
  - max-record-size
  - key-expression
  - partition-key-expression
  - partition-selector-expression
  - partition-expression
  - id-expression
  - input-type
  - output-type
  - function-definition
  - input-format
  - output-format
  - key-format
  - output-key-format
  - envelope
  - schema
  - key-schema
  - record-name
  - subject-strategy
  - key-subject-strategy
  - framing
  - schema-registry
  - schema-registry-basic-auth
  - schema-registry-token
  - schema-registry-truststore
  - schema-registry-truststore-password
  - schema-registry-keystore
  - schema-registry-keystore-password
  - dead-letter-topic
  - max-dead-letters
  - host
  - admin-port
  - label
  - instance-id
  - commit-hanging
  - concurrency
  - drain-delay
  - drain-timeout
  - log-format
  - log-level
  - config
  - filter.function.expression
  - spel.function.expression
  - spel.function.set
  - spel.function.remove
  - spel.function.rename
  - splitter.expression
  - splitter.delimiters
  - splitter.format
  - splitter.apply-sequence
  - header.enricher.headers
  - header.enricher.overwrite
  - header.filter.remove
  - header.filter.delete-all
secretsOfEveryApp:
  - schema-registry-basic-auth
  - schema-registry-token
  - schema-registry-truststore-password
  - schema-registry-keystore-password
apps:
  aggregate:
    role: processor or sink
    command:
      - leat-stateful
      - aggregate
    stateful: true
    options:
      - by
      - expression
      - window
      - time-zone
      - grace
      - emit
      - timestamp-expression
      - idle-close
      - late-topic
      - max-ahead
      - retention
      - input-as
      - state-dir
      - state-memory
      - state-token
      - advertised-address
    secrets:
      - state-token
    inputKind: input-as
    repartition:
      with: by
  aggregator:
    role: processor
    command:
      - leat-stateful
      - aggregator
    stateful: true
    options:
      - correlation
      - release
      - aggregation
      - group-timeout
      - max-wait
      - state-dir
      - state-memory
    repartition: {}
  audit:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - audit
    options: []
  bridge:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - bridge
    passesRecordsOn: true
    options: []
  debezium:
    role: source
    command:
      - leat
      - app
      - run
      - debezium
    hasPosition: true
    options:
      - connector-class
      - database-hostname
      - database-port
      - database-dbname
      - database-user
      - database-password
      - database-sslmode
      - database-sslrootcert
      - table-include-list
      - schema-include-list
      - table-exclude-list
      - slot-name
      - publication-name
      - snapshot-mode
      - source-name
      - tombstones-on-delete
      - payload-format
      - schemas-enable
    required:
      - database-hostname
      - database-dbname
      - database-user
    secrets:
      - database-password
  dedupe:
    role: processor
    command:
      - leat-stateful
      - dedupe
    stateful: true
    passesRecordsOn: true
    options:
      - by
      - within
      - grace
      - per-key
      - max-ahead
      - state-dir
      - state-memory
    repartition:
      unless: per-key
  file:
    role: sink
    command:
      - leat-files
      - file
    usesTemporaryFiles: true
    folder: directory
    options:
      - directory
      - format
      - path
      - roll-size
      - roll-time
      - compression
      - max-open-files
      - column-types
      - name
      - name-expression
      - directory-expression
      - suffix
      - binary
      - charset
      - mode
    required:
      - directory
  file-source:
    role: source
    command:
      - leat-files
      - file-source
    hasPosition: true
    folder: directory
    options:
      - directory
      - mode
      - filename-pattern
      - filename-regex
      - recursive
      - charset
      - settle
      - delay-when-empty
    required:
      - directory
  filter:
    role: processor
    step: true
    command:
      - leat-filter
    passesRecordsOn: true
    options:
      - expression
  header-enricher:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - header-enricher
    passesRecordsOn: true
    options:
      - headers
      - overwrite
    required:
      - headers
  header-filter:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - header-filter
    passesRecordsOn: true
    options:
      - remove
      - delete-all
  http:
    role: source
    command:
      - leat
      - app
      - run
      - http
    port:
      option: port
      default: "8080"
    maxBody: max-body
    options:
      - port
      - path-pattern
      - methods
      - key-header
      - id-header
      - mapped-request-headers
      - secret-parameters
      - form
      - split
      - ack-timeout
      - max-body
      - max-batch
      - max-header-size
      - max-in-flight
      - max-in-flight-bytes
      - max-connections
      - read-timeout
      - idle-timeout
      - rate-limit
      - bearer-tokens
      - basic-auth
      - signature
      - signature-secrets
      - signature-tolerance
      - signature-header
      - signature-encoding
      - tls-cert
      - tls-key
      - cors.allowed-origins
      - cors.allowed-headers
      - cors.allow-credentials
      - handover-dir
    secrets:
      - bearer-tokens
      - basic-auth
      - signature-secrets
  http-ingest:
    role: source
    command:
      - leat-http-ingest
    port:
      option: port
      default: "8080"
    maxBody: max-body
    options:
      - port
      - path-pattern
      - methods
      - key-header
      - id-header
      - mapped-request-headers
      - secret-parameters
      - form
      - split
      - ack-timeout
      - max-body
      - max-batch
      - max-header-size
      - max-in-flight
      - max-in-flight-bytes
      - max-connections
      - read-timeout
      - idle-timeout
      - rate-limit
      - bearer-tokens
      - basic-auth
      - signature
      - signature-secrets
      - signature-tolerance
      - signature-header
      - signature-encoding
      - tls-cert
      - tls-key
      - cors.allowed-origins
      - cors.allowed-headers
      - cors.allow-credentials
      - handover-dir
    secrets:
      - bearer-tokens
      - basic-auth
      - signature-secrets
  http-request:
    role: processor or sink
    command:
      - leat-http-request
    options:
      - url-expression
      - url
      - http-method-expression
      - body-expression
      - headers-expression
      - reply-expression
      - into
      - when
      - expected-response-type
      - ok-on
      - dead-letter-on
      - rate-limit
      - allowed-hosts
      - max-in-flight
      - timeout
      - error-patience
      - conflict-timeout
      - max-response
      - tls-ca
    secrets:
      - url
      - headers-expression
  httpclient:
    role: processor or sink
    command:
      - leat
      - app
      - run
      - httpclient
    options:
      - url-expression
      - url
      - http-method-expression
      - body-expression
      - headers-expression
      - reply-expression
      - into
      - when
      - expected-response-type
      - ok-on
      - dead-letter-on
      - rate-limit
      - allowed-hosts
      - max-in-flight
      - timeout
      - error-patience
      - conflict-timeout
      - max-response
      - tls-ca
    secrets:
      - url
      - headers-expression
  jdbc:
    role: sink
    command:
      - leat-jdbc-sink
    options:
      - url
      - username
      - password
      - table-name
      - table-expression
      - columns
      - initialize
      - evolve
      - max-columns
      - unknown-fields
      - mode
      - key-columns
      - version-column
      - id-column
      - delete-when
      - on-truncate
      - child
      - compare-keys
      - round-times
    required:
      - url
    secrets:
      - url
      - password
  jdbc-source:
    role: source
    command:
      - leat-jdbc-source
    hasPosition: true
    options:
      - url
      - username
      - password
      - table-name
      - incrementing
      - trust-order
      - query
      - update
      - trust-update
      - split
      - max-rows
      - fixed-delay
      - poller-fixed-delay
    required:
      - url
    secrets:
      - url
      - password
  join:
    role: processor
    command:
      - leat-stateful
      - join
    stateful: true
    options:
      - table
      - global-table
      - stream
      - within
      - type
      - "on"
      - expression
      - other-format
      - other-key-format
      - grace
      - idle-close
      - late-topic
      - max-ahead
      - retention
      - input-as
      - state-dir
      - state-memory
      - state-token
      - advertised-address
    required:
      - expression
    secrets:
      - state-token
    alsoReads:
      - table
      - global-table
      - stream
    tables:
      - table
      - global-table
    inputKind: input-as
    repartition:
      with: "on"
      unless: global-table
  log:
    role: sink
    command:
      - leat-log-sink
    options:
      - expression
      - name
      - level
  mongodb:
    role: sink
    command:
      - leat-mongodb-sink
    options:
      - uri
      - server-host
      - port
      - database
      - username
      - password
      - authentication-database
      - replica-set-name
      - collection
      - collection-expression
      - mode
      - key-fields
      - version-field
      - id-field
      - compare-keys
      - round-times
    secrets:
      - uri
      - password
  pgcopy:
    role: sink
    command:
      - leat
      - app
      - run
      - pgcopy
    options:
      - url
      - username
      - password
      - table-name
      - columns
      - initialize
      - format
      - delimiter
      - null-string
      - quote
    required:
      - url
    secrets:
      - url
      - password
  postgres-cdc:
    role: source
    command:
      - leat-postgres-cdc
    hasPosition: true
    options:
      - url
      - username
      - password
      - tables
      - slot
      - publication
      - snapshot
      - envelope
      - allow-same-names
      - skip-generated-columns
    required:
      - url
      - tables
    secrets:
      - url
      - password
  router:
    role: sink
    command:
      - leat
      - app
      - run
      - router
    passesRecordsOn: true
    options:
      - expression
      - destination-mappings
      - resolution-required
      - default-output-binding
      - default-output-channel
      - max-topics
  s3:
    role: sink
    command:
      - leat-files
      - s3
    usesTemporaryFiles: true
    options:
      - bucket
      - format
      - path
      - roll-size
      - roll-time
      - compression
      - max-open-files
      - column-types
      - object-key-expression
      - acl
      - endpoint
      - region
      - access-key
      - secret-key
    required:
      - bucket
    secrets:
      - secret-key
  s3-source:
    role: source
    command:
      - leat-files
      - s3-source
    hasPosition: true
    options:
      - bucket
      - mode
      - filename-pattern
      - filename-regex
      - charset
      - delay-when-empty
      - delete-remote-files
      - endpoint
      - region
      - access-key
      - secret-key
    required:
      - bucket
    secrets:
      - secret-key
  script:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - script
    options:
      - language
      - script
      - script-file
      - variables
      - timeout
      - max-memory
  splitter:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - splitter
    options:
      - expression
      - delimiters
      - format
      - apply-sequence
  table:
    role: processor or sink
    command:
      - leat-stateful
      - table
    stateful: true
    options:
      - state-dir
      - state-memory
      - state-token
      - advertised-address
    secrets:
      - state-token
    tables:
      - input
  throughput:
    role: sink
    command:
      - leat
      - app
      - run
      - throughput
    options:
      - report-every-ms
  time:
    role: source
    command:
      - leat
      - app
      - run
      - time
    options:
      - date-format
      - fixed-delay
      - fixed-rate
      - cron
      - initial-delay
      - time-unit
      - max-messages-per-poll
      - poller.fixed-delay
      - poller.initial-delay
  transform:
    role: processor
    step: true
    command:
      - leat-transform
    options:
      - expression
      - set
      - remove
      - rename
  validate:
    role: processor
    step: true
    command:
      - leat
      - app
      - run
      - validate
    passesRecordsOn: true
    options:
      - schema
    required:
      - schema
