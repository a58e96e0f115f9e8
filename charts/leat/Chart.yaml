apiVersion: v2
name: leat
description: Event pipelines on Apache Kafka, as small independent services
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, streaming, webhooks]
