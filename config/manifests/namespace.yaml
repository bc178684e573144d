apiVersion: v1
kind: Namespace
metadata:
  name: belay-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
