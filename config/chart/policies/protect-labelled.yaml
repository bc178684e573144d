# An object of any kind that is labelled belay.dev/protect=true can't be deleted, nor can anything that would take it along.
# To keep data, label the claim or the volume: a protected Namespace can still be emptied by name.
# See docs/protection-policy.md.
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata:
  name: labelled
spec:
  objects:
    # Templates often write a boolean as True.
    - {group: "*", kind: "*", selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    # Belay learns of another kind a moment after its first object is labelled. These it knows from the start.
    - {group: "", kind: Namespace, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: "", kind: PersistentVolume, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: "", kind: PersistentVolumeClaim, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: "", kind: Secret, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: "", kind: ConfigMap, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: "", kind: Service, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: apps, kind: Deployment, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: apps, kind: StatefulSet, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: apps, kind: DaemonSet, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: batch, kind: CronJob, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
    - {group: apiextensions.k8s.io, kind: CustomResourceDefinition, selector: {matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]}}
---
# The API server applies this by itself, so a labelled object's own delete is refused while Belay is down too.
# It refuses only while the ProtectionPolicy that its binding names exists, and is not in Audit mode.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: belay-protect-labelled
spec:
  paramKind: {apiVersion: belay.dev/v1alpha1, kind: ProtectionPolicy}
  # With Fail, removing Belay's CRDs would leave every labelled object impossible to change or delete.
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: belay.dev/protect, operator: In, values: ["true", "True", "TRUE"]}]
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*", "*/status", "*/finalize", "*/approval"], operations: [UPDATE, DELETE]}
    # Kubernetes copies labels onto the first three, and has to delete them as it sees fit.
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [endpoints], operations: ["*"]}
      - {apiGroups: [discovery.k8s.io], apiVersions: ["*"], resources: [endpointslices], operations: ["*"]}
      - {apiGroups: [apps], apiVersions: ["*"], resources: [controllerrevisions], operations: ["*"]}
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: ["*"]}
      - {apiGroups: [belay.dev], apiVersions: ["*"], resources: ["*"], operations: ["*"]}
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: ["*"], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], operations: ["*"]}
  matchConditions:
    - name: enforced
      expression: params.spec.?mode.orValue("Enforce") == "Enforce" && !has(params.metadata.deletionTimestamp)
    - name: protected
      expression: >-
        oldObject.metadata.?labels[?"belay.dev/protect"].orValue("") in ["true", "True", "TRUE"] && !has(oldObject.metadata.deletionTimestamp)
  variables:
    - name: wasLifted
      expression: oldObject.metadata.?labels[?"belay.dev/allow-delete"].orValue("") == "true"
    - name: lifts
      expression: >-
        !(object.metadata.?labels[?"belay.dev/protect"].orValue("") in ["true", "True", "TRUE"]) ||
        (!variables.wasLifted && object.metadata.?labels[?"belay.dev/allow-delete"].orValue("") == "true")
    - name: inTerminatingNamespace
      expression: namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp)
    # Only Belay can tell whether the delete of an owner was overridden. Until it is asked about this kind, the collector is refused, and tries again.
    - name: leftToBelay
      expression: >-
        request.userInfo.username in ["system:serviceaccount:kube-system:generic-garbage-collector", "system:kube-controller-manager"] &&
        (params.spec.?objects.orValue([]) + params.?status.?registeredKinds.orValue([]))
        .exists(known, known.?group.orValue("") == request.kind.group && known.kind == request.kind.kind)
    - name: inRollout
      expression: >-
        request.kind.kind in ["Pod", "ReplicaSet"] &&
        request.userInfo.username.matches("^system:(node:.*|kube-scheduler|kube-controller-manager|serviceaccount:kube-system:(pod-garbage-collector|[a-z-]*-controller))$")
    - name: diskIsGone
      expression: >-
        request.kind.kind == "PersistentVolume" && oldObject.?status.?phase.orValue("") == "Released" &&
        oldObject.?spec.?persistentVolumeReclaimPolicy.orValue("") == "Delete"
  validations:
    - expression: >-
        request.operation != "DELETE" || variables.wasLifted ||
        variables.inTerminatingNamespace || variables.leftToBelay || variables.inRollout || variables.diskIsGone
      reason: Forbidden
      message: it is protected by its label belay.dev/protect; to delete it all the same, someone who may override that has to label it belay.dev/allow-delete=true
    - expression: >-
        request.operation != "UPDATE" || !variables.lifts ||
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.?namespace.orValue("")).name(oldObject.metadata.name).check("delete").allowed()
      reason: Forbidden
      message: setting belay.dev/allow-delete or removing belay.dev/protect takes the right to delete the object
    - expression: >-
        request.operation != "UPDATE" || request.kind.kind != "PersistentVolume" || variables.wasLifted || variables.lifts || variables.diskIsGone ||
        oldObject.?status.?phase.orValue("") != "Released" || object.?spec.?persistentVolumeReclaimPolicy.orValue("") == "Retain"
      reason: Forbidden
      message: it is protected by its label belay.dev/protect, and that reclaim policy would destroy its disk
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: belay-protect-labelled
spec:
  policyName: belay-protect-labelled
  paramRef: {name: labelled, parameterNotFoundAction: Allow}
  validationActions: [Deny]
