# Roles, RoleBindings and ServiceAccounts outlast the finalizers in a terminating
# namespace. It needs no ClusterRole: Belay deletes nothing for it.
# See docs/ready-made-policies.md.
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: default
spec: {}
