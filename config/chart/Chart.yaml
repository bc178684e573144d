apiVersion: v2
name: belay
description: Makes deletion in Kubernetes finish, with nothing orphaned, stuck or deleted by mistake
type: application
# make dist replaces both versions in the packaged chart.
version: 0.0.0-dev
appVersion: v0.0.0-dev
keywords: [admission-webhook, finalizers, garbage-collection, namespaces]
