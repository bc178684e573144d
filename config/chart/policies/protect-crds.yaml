# A CRD can't be deleted while it has objects, since they would all go with it.
# See docs/protection-policy.md.
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata:
  name: crds
spec:
  objects:
    - {group: apiextensions.k8s.io, kind: CustomResourceDefinition, onlyIfUsed: true}
