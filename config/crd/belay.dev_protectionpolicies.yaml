---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: protectionpolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: ProtectionPolicy
    listKind: ProtectionPolicyList
    plural: protectionpolicies
    shortNames:
    - ppol
    singular: protectionpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.protectedCount
      name: Protected
      type: integer
    - jsonPath: .status.heldCount
      name: Held
      type: integer
    - jsonPath: .status.unresolvedCount
      name: Unresolved
      type: integer
    - jsonPath: .status.operators.attributedCount
      name: Attributed
      type: integer
    - jsonPath: .status.operators.unattributedCount
      name: Unattributed
      type: integer
    - jsonPath: .status.operators.summary
      name: Operators
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ProtectionPolicy refuses the deletion of objects, always or while others
          need them, and of anything that would take them along.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says what may not be deleted, and for how long.
            properties:
              failurePolicy:
                default: Ignore
                description: |-
                  FailurePolicy says what happens to the deletes that the policy concerns
                  while Belay is down. Ignore: they pass. Fail: they are refused, except in kube-system.
                enum:
                - Fail
                - Ignore
                type: string
              message:
                description: Message is added to each refusal, such as whom to ask.
                maxLength: 256
                type: string
              mode:
                default: Enforce
                description: 'Mode is Enforce, or Audit: warn about a delete, and
                  let it go.'
                enum:
                - Enforce
                - Audit
                type: string
              neededBy:
                description: |-
                  NeededBy selects the dependents. The objects are protected while one of
                  them exists. Absent, the objects are always protected.
                properties:
                  finalizers:
                    description: |-
                      Finalizers lists globs, in which * matches a slash too. Only an object with
                      such a finalizer is then a dependent. Absent, every object of the kinds is.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  kinds:
                    description: Kinds lists the kinds of the dependents.
                    items:
                      description: DependentKind selects dependents of one kind.
                      properties:
                        group:
                          default: ""
                          description: Group is the API group, without a version.
                            Empty means the core group.
                          maxLength: 253
                          type: string
                        kind:
                          description: Kind is the kind as manifests spell it, such
                            as Secret.
                          maxLength: 63
                          minLength: 1
                          type: string
                        selector:
                          description: Selector selects objects of the kind by their
                            labels. Absent, all count.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - kinds
                type: object
              objects:
                description: Objects lists what may not be deleted. It may be left
                  out if operators is set.
                items:
                  description: |-
                    Protect selects objects of one kind that may not be deleted. With "*" as
                    both group and kind, it selects those of every kind that have some label.
                  properties:
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      description: |-
                        Name is the object's name: fixed, or read from each dependent. Absent,
                        every object that the selectors match is protected.
                      properties:
                        annotation:
                          description: Annotation is the key of one of the dependent's
                            annotations.
                          maxLength: 317
                          type: string
                        field:
                          description: 'Field is "name": the dependent''s own name.'
                          enum:
                          - name
                          type: string
                        label:
                          description: Label is the key of one of the dependent's
                            labels.
                          maxLength: 317
                          type: string
                        path:
                          description: |-
                            Path is a field of the dependent, such as spec.credentials.name. A step
                            that ends in [] goes through a list. It never reads a Secret's data.
                          maxLength: 512
                          type: string
                        pattern:
                          description: |-
                            Pattern is an RE2 expression whose first group is the result. Text that it
                            doesn't match names nothing.
                          maxLength: 512
                          type: string
                        value:
                          description: Value is fixed text.
                          maxLength: 317
                          type: string
                      type: object
                    namespace:
                      description: |-
                        Namespace is the object's namespace: fixed, or read from each dependent.
                        Absent with a name, or missing beside a name in a dependent, it is the dependent's own.
                      properties:
                        annotation:
                          description: Annotation is the key of one of the dependent's
                            annotations.
                          maxLength: 317
                          type: string
                        field:
                          description: 'Field is "name": the dependent''s own name.'
                          enum:
                          - name
                          type: string
                        label:
                          description: Label is the key of one of the dependent's
                            labels.
                          maxLength: 317
                          type: string
                        path:
                          description: |-
                            Path is a field of the dependent, such as spec.credentials.name. A step
                            that ends in [] goes through a list. It never reads a Secret's data.
                          maxLength: 512
                          type: string
                        pattern:
                          description: |-
                            Pattern is an RE2 expression whose first group is the result. Text that it
                            doesn't match names nothing.
                          maxLength: 512
                          type: string
                        value:
                          description: Value is fixed text.
                          maxLength: 317
                          type: string
                      type: object
                    namespaceSelector:
                      description: |-
                        NamespaceSelector selects the objects' namespaces. A Namespace is matched
                        by its own labels; other cluster-scoped objects always match.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    onlyIfUsed:
                      description: OnlyIfUsed protects a CustomResourceDefinition
                        only while it has objects.
                      type: boolean
                    selector:
                      description: Selector selects objects by their labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    withSupport:
                      description: |-
                        WithSupport also protects what a workload runs on: its ServiceAccount, the bindings and roles without which
                        that would lose rights, what its Pods mount or read, and its Services, Leases, NetworkPolicies and PriorityClass.
                      type: boolean
                  required:
                  - kind
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              operators:
                description: |-
                  Operators protects each operator while objects carry its finalizers: its workload, what that runs on,
                  and the CRDs of those objects. Belay learns who is behind each finalizer, and says so in the status.
                properties:
                  corrections:
                    description: Corrections say who is behind a finalizer, in place
                      of what Belay has learned. The first that matches counts.
                    items:
                      description: Correction says who is behind a finalizer. It has
                        exactly one of workload and ignore.
                      properties:
                        finalizer:
                          description: Finalizer is a glob, in which * matches a slash
                            too.
                          maxLength: 317
                          minLength: 1
                          type: string
                        ignore:
                          description: Ignore says that the finalizer protects nothing.
                          type: boolean
                        kinds:
                          description: Kinds confines the correction to objects of
                            these kinds. Absent, it is for all.
                          items:
                            description: Kind names a kind of object, in whichever
                              version the cluster prefers.
                            properties:
                              group:
                                default: ""
                                description: Group is the API group, without a version.
                                  Empty means the core group.
                                maxLength: 253
                                type: string
                              kind:
                                description: Kind is the kind as manifests spell it,
                                  such as Secret.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - kind
                            type: object
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        workload:
                          description: Workload is the operator.
                          properties:
                            kind:
                              default: Deployment
                              description: Kind is Deployment, StatefulSet or DaemonSet.
                              enum:
                              - Deployment
                              - StatefulSet
                              - DaemonSet
                              type: string
                            name:
                              description: Name is the workload's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: Namespace is the workload's namespace.
                              maxLength: 63
                              minLength: 1
                              type: string
                          required:
                          - name
                          - namespace
                          type: object
                      required:
                      - finalizer
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of workload and ignore
                        rule: has(self.workload) != (has(self.ignore) && self.ignore)
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  namespaceSelector:
                    description: NamespaceSelector selects the namespaces that the
                      operators run in. Their objects may be anywhere.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  selector:
                    description: Selector selects operators by the labels of their
                      Deployment, StatefulSet or DaemonSet. Absent, all count.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                type: object
              override:
                description: |-
                  Override names who may lift the protection, by setting belay.dev/allow-delete or by removing a
                  label that protects. They need the right to delete the object too. Absent, that right is enough.
                properties:
                  groups:
                    description: Groups lists groups.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  users:
                    description: Users lists usernames, such as system:serviceaccount:ops:cleaner.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              timeout:
                default: 1h
                description: |-
                  Timeout is how long a needed object is held while its namespace, or an owner that
                  is deleted in the foreground, waits for it. Any other refusal has no timeout.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
            type: object
            x-kubernetes-validations:
            - message: set objects, operators or both
              rule: has(self.objects) || has(self.operators)
          status:
            description: Status says whether the policy is in force, and what it protects
              now.
            properties:
              conditions:
                description: 'Conditions has Ready: the policy is in force, and Degraded:
                  something that it reads can''t be read.'
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              heldCount:
                description: HeldCount is how many of them are held, because the deletion
                  of their namespace is under way.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              operators:
                description: Operators says who is behind each finalizer, if the spec
                  has operators.
                properties:
                  attributed:
                    description: Attributed lists 100 at most of the finalizers whose
                      operator is certain, and selected by the policy.
                    items:
                      description: FinalizerStatus says who is behind a finalizer.
                      properties:
                        attribution:
                          description: Attribution is Observed, SingledOut or Corrected
                            for an operator that is certain, and otherwise Candidates,
                            Outside, Gone or Ignored.
                          type: string
                        evidence:
                          description: Evidence says what the attribution rests on.
                          type: string
                        finalizer:
                          description: Finalizer is the finalizer's name.
                          type: string
                        kinds:
                          description: Kinds lists the kinds of the objects that carry
                            it.
                          items:
                            description: Kind names a kind of object, in whichever
                              version the cluster prefers.
                            properties:
                              group:
                                default: ""
                                description: Group is the API group, without a version.
                                  Empty means the core group.
                                maxLength: 253
                                type: string
                              kind:
                                description: Kind is the kind as manifests spell it,
                                  such as Secret.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - kind
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        objects:
                          description: Objects is the number of those objects.
                          format: int32
                          type: integer
                        workloads:
                          description: Workloads names the operator, or 5 at most
                            of the candidates, as KIND/NAMESPACE/NAME.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - attribution
                      - evidence
                      - finalizer
                      - kinds
                      - objects
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  attributedCount:
                    description: AttributedCount is the number of entries that attributed
                      would have in full.
                    format: int32
                    type: integer
                  namespaces:
                    description: |-
                      Namespaces lists those in which protected operators run, or did. Belay is asked
                      about deletes of Secrets, ConfigMaps and the rest of their support only there.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  summary:
                    description: Summary has the first few of attributed in one line,
                      for kubectl get.
                    type: string
                  unattributed:
                    description: Unattributed lists 100 at most of the other finalizers.
                      They cause no refusal.
                    items:
                      description: FinalizerStatus says who is behind a finalizer.
                      properties:
                        attribution:
                          description: Attribution is Observed, SingledOut or Corrected
                            for an operator that is certain, and otherwise Candidates,
                            Outside, Gone or Ignored.
                          type: string
                        evidence:
                          description: Evidence says what the attribution rests on.
                          type: string
                        finalizer:
                          description: Finalizer is the finalizer's name.
                          type: string
                        kinds:
                          description: Kinds lists the kinds of the objects that carry
                            it.
                          items:
                            description: Kind names a kind of object, in whichever
                              version the cluster prefers.
                            properties:
                              group:
                                default: ""
                                description: Group is the API group, without a version.
                                  Empty means the core group.
                                maxLength: 253
                                type: string
                              kind:
                                description: Kind is the kind as manifests spell it,
                                  such as Secret.
                                maxLength: 63
                                minLength: 1
                                type: string
                            required:
                            - kind
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        objects:
                          description: Objects is the number of those objects.
                          format: int32
                          type: integer
                        workloads:
                          description: Workloads names the operator, or 5 at most
                            of the candidates, as KIND/NAMESPACE/NAME.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - attribution
                      - evidence
                      - finalizer
                      - kinds
                      - objects
                      type: object
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  unattributedCount:
                    description: UnattributedCount is the number of entries that unattributed
                      would have in full.
                    format: int32
                    type: integer
                required:
                - attributedCount
                - unattributedCount
                type: object
              ownerKinds:
                description: |-
                  OwnerKinds lists the kinds of the protected objects' owners, at any depth.
                  Belay is asked about deletes of these kinds too.
                items:
                  description: Kind names a kind of object, in whichever version the
                    cluster prefers.
                  properties:
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              protected:
                description: Protected lists 50 of the protected objects at most,
                  the held ones first.
                items:
                  description: ProtectedObject is an object that may not be deleted
                    now.
                  properties:
                    deadline:
                      description: Deadline is when a held object is let go in any
                        case.
                      format: date-time
                      type: string
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    heldSince:
                      description: HeldSince is when the deletion of its namespace
                        began.
                      format: date-time
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      description: Name is the object's name.
                      type: string
                    namespace:
                      description: Namespace is the object's namespace, if it has
                        one.
                      type: string
                    reason:
                      description: Reason says why it is protected, and names the
                        first of its dependents.
                      type: string
                    uid:
                      description: UID is the object's UID.
                      type: string
                  required:
                  - kind
                  - name
                  - reason
                  - uid
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              protectedCount:
                description: ProtectedCount is the number of objects protected now,
                  or in Audit mode, that would be.
                format: int32
                type: integer
              registeredKinds:
                description: RegisteredKinds lists those of selectedKinds whose deletes
                  the API server asks Belay about by now.
                items:
                  description: Kind names a kind of object, in whichever version the
                    cluster prefers.
                  properties:
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              selectedKinds:
                description: SelectedKinds lists the kinds in which an entry for every
                  kind has found objects.
                items:
                  description: Kind names a kind of object, in whichever version the
                    cluster prefers.
                  properties:
                    group:
                      default: ""
                      description: Group is the API group, without a version. Empty
                        means the core group.
                      maxLength: 253
                      type: string
                    kind:
                      description: Kind is the kind as manifests spell it, such as
                        Secret.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - kind
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              unresolved:
                description: Unresolved names 10 of those dependents at most, each
                  with what it lacks.
                items:
                  type: string
                maxItems: 10
                type: array
                x-kubernetes-list-type: atomic
              unresolvedCount:
                description: |-
                  UnresolvedCount is the number of dependents in which a name or a namespace
                  that the policy reads is missing. That entry of objects protects nothing for them.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
