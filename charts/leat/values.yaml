# Kafka's bootstrap servers, each as host:port, with commas between.
brokers: ""

# Each stream is a list of apps, and each app becomes a workload. An app writes the topic <stream>.<label> for the
# next one, and reads as the group <stream>.<label>. `leat helm-values` writes this from a definition.
streams: {}
#  purchases:
#    apps:
#      - app: http
#        ingress: {host: events.example.com, className: nginx, tlsSecret: events-tls}
#      - app: filter
#        label: large
#        options: {expression: payload.amount >= 100}
#    to: large-purchases
#  store:
#    from: large-purchases
#    apps:
#      - app: jdbc
#        steps:   # These run inside the app, before it, as `leat helm-values --fuse` has them.
#          - {app: transform, options: {remove: token}}
#        options: {table-name: purchases}
#        secrets: {url: {name: database, key: url}}
#        autoscaling: {maxReplicas: 6}

# The apps of your own programs, each with its `image`. `leat helm-values --app PROGRAM` writes the rest.
catalog: {}

# An app runs the image <registry>/<name>:<tag>. It can have a `tag`, an `imagePullPolicy` and `imagePullSecrets`
# of its own.
image:
  registry: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What every app gets. An app can set any of these itself: maps are merged, `env`, `envFrom` and `mounts` are
# added to, and anything else is replaced.
defaults:
  replicas: 1
  # Under the names that `leat app info NAME` shows. Each goes to the apps that have such an option.
  options:
    # Use "::" on a cluster whose pods have only IPv6 addresses.
    host: 0.0.0.0
    admin-port: 9464
    # How long an app that takes HTTP requests serves on after SIGTERM, while its endpoint is being removed.
    drain-delay: 10s
    drain-timeout: 20s
  # Options whose values are in Secrets, as in  kafka.sasl.password: {name: kafka-user, key: password}
  secrets: {}
  # A container's `env`, for the ${VARIABLE}s in options.
  env: []
  # A container's `envFrom`, as in  {secretRef: {name: database}}
  envFrom: []
  # Folders of files, as in  {path: /etc/kafka, secret: kafka-ca}  or  {path: /etc/leat, configMap: settings}
  # The folder of a `file` app is on a PersistentVolumeClaim of yours, as in  {path: /data, claim: archive}
  # Any other volume of a Pod goes under `volume`. A mount can also have `subPath` and `readOnly`.
  mounts: []
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  # For apps that take HTTP requests. The default `port` is the app's. It can also have a `nodePort`.
  service:
    type: ClusterIP
    annotations: {}
  # For apps with `autoscaling`, which needs KEDA.
  keda:
    # The lag that one replica is meant to have, in records.
    lagThreshold: 1000
    # The name of a TriggerAuthentication.
    authentication: ""
    # Further settings of KEDA's Kafka trigger, such as `tls` and `sasl`.
    metadata: {}
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
  podAnnotations: {}
  podLabels: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # One with no labelSelector spreads the app's own pods.
  topologySpreadConstraints: []

# What `aggregate`, `dedupe`, `join` and `table` get over those defaults.
stateful:
  # Their state is served only with a token. Unless `state-token` is set here, it is the key `token` of the Secret
  # <release>-state-token, if there is one.
  secrets: {}
  storage:
    # With false, the volume is an emptyDir of this size, and each new pod restores its state from Kafka.
    persistent: true
    size: 10Gi
    # The default is the cluster's.
    className: ""
  # Room for the option `state-memory`, which is 128MiB unless set.
  resources:
    requests: {memory: 192Mi}
    limits: {memory: 512Mi}
  podSecurityContext:
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch

# What apps with an `image` of their own get over those defaults, of which they take no `options` or `secrets`.
outside:
  # Spring properties, and those whose values are in Secrets.
  options: {}
  secrets: {}
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}
  # A container's probes, as in  readiness: {httpGet: {path: /actuator/health/readiness, port: 8080}}
  probes: {}

# `leat server --observe`: the dashboard of every stream on the Kafka cluster, with tracing and replay. Of `defaults`,
# it gets the pod's settings, and the options for Kafka and the schema registry. It can set any of them itself.
console:
  enabled: false
  # A Secret of yours with the key `token`, and perhaps `read-token`. The default is <release>-console.
  tokenSecret: ""
  # To serve HTTPS, a Secret of the type kubernetes.io/tls.
  tlsSecret: ""
  # The names that it is reached by, beside those of its Service and of its `ingress`, which is written as an app's.
  allowedHosts: []
  service: {type: ClusterIP}
  resources:
    requests: {memory: 64Mi}
    limits: {memory: 512Mi}

# One NetworkPolicy for the release's pods. Peers and rules are written as in any NetworkPolicy.
networkPolicy:
  enabled: false
  # The peers that may send HTTP requests to apps and to the console. With none, all may.
  httpFrom: []
  # The peers that may read metrics and state, beside the release's own pods.
  adminFrom: []
  # With any rules, pods can reach only what these allow, each other, and DNS. Remember Kafka and your databases.
  egress: []

# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
  # Lag above this many records for ten minutes.
  lagRecords: 10000
  # More than this share of responses being 5xx for five minutes.
  httpErrorRatio: 0.01

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
