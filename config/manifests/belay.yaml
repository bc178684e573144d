# Generated from config/chart by `make manifests`. Do not edit.
---
# Source: belay/crds/belay.dev_ownershippolicies.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ownershippolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: OwnershipPolicy
    listKind: OwnershipPolicyList
    plural: ownershippolicies
    shortNames:
    - opol
    singular: ownershippolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.owner.kind
      name: Owner
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .status.children.bound
      name: Bound
      type: integer
    - jsonPath: .status.children.pending
      name: Pending
      type: integer
    - jsonPath: .status.children.orphaned
      name: Orphaned
      type: integer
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
          OwnershipPolicy ties children to the owners that their marks name, wherever
          the two live, so that the children go when their owner does.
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
            description: Spec says which objects are children, who owns them and how
              they go.
            properties:
              cascadeLimit:
                description: |-
                  CascadeLimit is how many children a cascade may delete, chains counted, before it
                  pauses for approval. Owners that are deleted together count together. At the
                  timeout the owner is let go, and its children are reported as orphans.
                format: int32
                minimum: 0
                type: integer
              childFinalizer:
                default: Observe
                description: |-
                  ChildFinalizer is Observe: children carry a finalizer that Belay removes as
                  soon as they are deleted; Hold: a child deleted while its owner is going
                  stays until the owner's other finalizers have cleared; or None: labels only.
                enum:
                - Observe
                - Hold
                - None
                type: string
              children:
                description: Children selects the objects that may be owned.
                properties:
                  kinds:
                    description: Kinds lists the kinds of the children.
                    items:
                      description: Kind names a kind of object, in whichever version
                        the cluster prefers.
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
                      required:
                      - kind
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  match:
                    description: 'Match is a CEL expression over child: a further
                      filter, not a security boundary.'
                    maxLength: 4096
                    type: string
                  namespaceSelector:
                    description: |-
                      NamespaceSelector selects the namespaces of the children. A Namespace is
                      matched by its own labels; other cluster-scoped children always match.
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
                    description: Selector selects children by their labels.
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
                - kinds
                type: object
              delay:
                description: |-
                  Delay is how long after the owner has gone its children are deleted. An owner of
                  that name that is back in time gets them back. It needs deleteChildren: AfterOwner.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              deleteChildren:
                default: AfterFinalizers
                description: |-
                  DeleteChildren is AfterFinalizers: once the owner's other finalizers have
                  cleared; Immediately: as soon as the owner's deletion begins; or AfterOwner:
                  after the owner has gone, by 5 seconds or by delay, for a dispatcher that
                  would otherwise create the children again.
                enum:
                - AfterFinalizers
                - Immediately
                - AfterOwner
                type: string
              keepIf:
                description: |-
                  KeepIf is a CEL expression over child, owner, namespaceObject and related,
                  evaluated just before a claim would end. Where it is true the child stays,
                  as after --cascade=orphan. It carries a dispatcher's own opt-outs.
                maxLength: 4096
                type: string
              keepWhile:
                description: |-
                  KeepWhile is a CEL expression over child, owner and namespaceObject. A
                  child for which it has been false for 30 seconds is pruned.
                maxLength: 4096
                type: string
              mode:
                default: Enforce
                description: |-
                  Mode is Enforce, or Audit: report what would happen in status and events,
                  and write nothing on children or owners.
                enum:
                - Enforce
                - Audit
                type: string
              order:
                description: |-
                  Order is First for children that go before all of their owner's others, so that
                  offboarding begins by revoking access. Unset, they go in the wave of their kind.
                enum:
                - First
                type: string
              orphanGrace:
                description: |-
                  OrphanGrace is how long after Belay finds that an owner vanished unseen its
                  children are pruned. Unset, they are reported and never deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              owner:
                description: Owner says what owns them, and how a child names it.
                properties:
                  from:
                    description: |-
                      From says where a child names its owner. Absent, the belay.dev/owner
                      annotations do.
                    properties:
                      name:
                        description: Name is where the child holds "name" or "namespace/name"
                          of its owner.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                      namespace:
                        description: Namespace is where the child holds its owner's
                          namespace. It goes with name.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                      ownerReferences:
                        description: |-
                          OwnerReferences reads native references, even those that Kubernetes can't
                          follow, and the belay.dev/owner annotations.
                        type: boolean
                      suffixMatch:
                        description: |-
                          SuffixMatch is for a name that may have more words before the owner's, as in TEMPLATE-STATEFULSET.
                          The whole name and what follows each hyphen in it may then name an owner, and this CEL
                          expression over child and owner says which of those objects are. It goes with name.
                        maxLength: 4096
                        type: string
                      uid:
                        description: UID is where the child holds its owner's UID.
                        properties:
                          annotation:
                            description: Annotation is the key of one of the child's
                              annotations.
                            maxLength: 317
                            type: string
                          field:
                            description: 'Field is "name": the child''s own name.'
                            enum:
                            - name
                            type: string
                          label:
                            description: Label is the key of one of the child's labels.
                            maxLength: 317
                            type: string
                          pattern:
                            description: |-
                              Pattern is an RE2 expression whose first group is the result. Text that it
                              doesn't match is no mark.
                            maxLength: 512
                            type: string
                          value:
                            description: Value is fixed text.
                            maxLength: 317
                            type: string
                        type: object
                    type: object
                  group:
                    default: ""
                    description: Group is the owner's API group, without a version.
                      Empty means the core group.
                    maxLength: 253
                    type: string
                  kind:
                    description: Kind is the owner's kind as manifests spell it, such
                      as ConfigMap.
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespaceSelector:
                    description: |-
                      NamespaceSelector says where a namespaced owner may live. Absent, it must be
                      in the child's namespace; {} allows every namespace.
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
                    description: Selector selects owners by their labels.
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
              pendingGrace:
                description: |-
                  PendingGrace is how long a child may name an owner that Belay has never seen
                  before it is pruned. A restore must bring the owner back within that time.
                  Unset, pending children are reported and never deleted.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              pruneLimit:
                default: 100
                description: |-
                  PruneLimit is how many prunes may happen in an hour before they pause for
                  approval. With 0, every prune needs approval.
                format: int32
                minimum: 0
                type: integer
              related:
                description: |-
                  Related names one more object that keepIf may read, such as the rule that
                  dispatched the child. It is null in the expression if it doesn't exist.
                properties:
                  group:
                    default: ""
                    description: Group is the API group, without a version. Empty
                      means the core group.
                    maxLength: 253
                    type: string
                  kind:
                    description: Kind is the kind as manifests spell it, such as Secret.
                    maxLength: 63
                    minLength: 1
                    type: string
                  match:
                    description: |-
                      Match is a CEL expression over child and related. It finds the first object in the
                      child's namespace that is not being deleted, and for which it is true or fails.
                    maxLength: 4096
                    type: string
                  name:
                    description: Name is where the child holds "name" or "namespace/name"
                      of the object.
                    properties:
                      annotation:
                        description: Annotation is the key of one of the child's annotations.
                        maxLength: 317
                        type: string
                      field:
                        description: 'Field is "name": the child''s own name.'
                        enum:
                        - name
                        type: string
                      label:
                        description: Label is the key of one of the child's labels.
                        maxLength: 317
                        type: string
                      pattern:
                        description: |-
                          Pattern is an RE2 expression whose first group is the result. Text that it
                          doesn't match is no mark.
                        maxLength: 512
                        type: string
                      value:
                        description: Value is fixed text.
                        maxLength: 317
                        type: string
                    type: object
                  namespace:
                    description: Namespace is where the child holds the object's namespace.
                      It goes with name, and the default is the child's own.
                    properties:
                      annotation:
                        description: Annotation is the key of one of the child's annotations.
                        maxLength: 317
                        type: string
                      field:
                        description: 'Field is "name": the child''s own name.'
                        enum:
                        - name
                        type: string
                      label:
                        description: Label is the key of one of the child's labels.
                        maxLength: 317
                        type: string
                      pattern:
                        description: |-
                          Pattern is an RE2 expression whose first group is the result. Text that it
                          doesn't match is no mark.
                        maxLength: 512
                        type: string
                      value:
                        description: Value is fixed text.
                        maxLength: 317
                        type: string
                    type: object
                required:
                - kind
                type: object
              sharedKeys:
                description: |-
                  SharedKeys is a CEL expression over owner and child that lists this owner's
                  keys in a shared child's data and binaryData. They go with the owner,
                  unless a remaining owner yields them too.
                maxLength: 4096
                type: string
              timeout:
                default: 1h
                description: |-
                  Timeout is how long a cascade waits for a child to go. After it Belay
                  deletes the remaining children, lets the owner go and records a warning.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
            required:
            - children
            - owner
            type: object
          status:
            description: Status says whether the policy is in force, and counts its
              children.
            properties:
              children:
                description: Children counts the children by state. In Audit mode
                  it counts what they would be.
                properties:
                  bound:
                    description: Bound children are tied to an owner that exists.
                    format: int32
                    type: integer
                  contested:
                    description: Contested children were created again after a prune.
                    format: int32
                    type: integer
                  copied:
                    description: Copied objects got their mark inside another object's
                      binding.
                    format: int32
                    type: integer
                  kept:
                    description: Kept children have outlived their owner on request.
                    format: int32
                    type: integer
                  orphaned:
                    description: Orphaned children have outlived their owner.
                    format: int32
                    type: integer
                  pending:
                    description: Pending children name an owner that Belay has not
                      seen.
                    format: int32
                    type: integer
                  prunable:
                    description: Prunable children are due to be pruned. They also
                      count in one other state.
                    format: int32
                    type: integer
                  scheduled:
                    description: Scheduled children go when the policy's delay has
                      passed, unless their owner comes back.
                    format: int32
                    type: integer
                  unreadable:
                    description: Unreadable children have a mark, a binding or an
                      expression that can't be evaluated.
                    format: int32
                    type: integer
                type: object
              conditions:
                description: |-
                  Conditions are Ready: the policy is in force; Paused: deletions wait for
                  approval; and Degraded: part of its work fails.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              recentPrunes:
                description: RecentPrunes counts the prunes of the last hour, so that
                  pruneLimit outlasts a restart.
                items:
                  description: PruneCount is the number of prunes begun in one minute.
                  properties:
                    count:
                      description: Count is the number of prunes.
                      format: int32
                      type: integer
                    time:
                      description: Time is the end of that minute.
                      format: date-time
                      type: string
                  required:
                  - count
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stampedKinds:
                description: |-
                  StampedKinds lists the kinds, of children and owners, that may carry this
                  policy's stamps. Belay records a kind before it stamps it, so that it can
                  remove the stamps after the kind has left the spec.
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: belay/crds/belay.dev_protectionpolicies.yaml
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
---
# Source: belay/crds/belay.dev_recoverypolicies.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: recoverypolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: RecoveryPolicy
    listKind: RecoveryPolicyList
    plural: recoverypolicies
    shortNames:
    - rpol
    singular: recoverypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.keepFor
      name: Keep For
      type: string
    - jsonPath: .status.boundCount
      name: Bound
      type: integer
    - jsonPath: .status.keptCount
      name: Kept
      type: integer
    - jsonPath: .status.keptSize
      name: Kept Size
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
          RecoveryPolicy keeps the disk of a deleted PersistentVolumeClaim for a time,
          so that belay restore can bring the claim back with its data.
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
            default: {}
            description: Spec says whose disks are kept, and for how long.
            properties:
              keepFor:
                default: 24h
                description: |-
                  KeepFor is how long a disk is kept after its claim has gone. Where several
                  policies select a claim, the longest time applies.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              mode:
                default: Enforce
                description: 'Mode is Enforce, or Audit: count the volumes, and keep
                  none.'
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: NamespaceSelector selects the claims' namespaces. Absent,
                  all are selected.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
                description: Selector selects claims by their labels. Absent, all
                  are selected.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              storageClassNames:
                description: StorageClassNames lists the volumes' storage classes.
                  Absent, all are selected.
                items:
                  maxLength: 253
                  type: string
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: Status says whether the policy is in force, and which disks
              it keeps now.
            properties:
              boundCount:
                description: BoundCount is the number of bound volumes that will be
                  kept if their claims go, or in Audit mode, that would be.
                format: int32
                type: integer
              conditions:
                description: 'Conditions has Ready: the policy is in force, and Degraded:
                  a volume needs attention.'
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
              kept:
                description: Kept lists 50 of them at most, the next to expire first.
                items:
                  description: KeptVolume is a volume whose claim has gone.
                  properties:
                    claim:
                      description: Claim is NAMESPACE/NAME of its claim.
                      type: string
                    name:
                      description: Name is the PersistentVolume's name.
                      type: string
                    reason:
                      description: Reason says why it doesn't expire.
                      type: string
                    size:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Size is its capacity.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    until:
                      description: Until is when its disk is destroyed, unless a ProtectionPolicy
                        then objects. It is absent if the volume doesn't expire.
                      format: date-time
                      type: string
                  required:
                  - claim
                  - name
                  - size
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              keptCount:
                description: KeptCount is the number of volumes that are kept now,
                  without a claim.
                format: int32
                type: integer
              keptSize:
                anyOf:
                - type: integer
                - type: string
                description: KeptSize is the capacity of those volumes together.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: belay/crds/belay.dev_teardownpolicies.yaml
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: teardownpolicies.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: TeardownPolicy
    listKind: TeardownPolicyList
    plural: teardownpolicies
    shortNames:
    - tpol
    singular: teardownpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.heldCount
      name: Held
      type: integer
    - jsonPath: .spec.timeout
      name: Timeout
      type: string
    - jsonPath: .spec.scope
      name: Scope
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
          TeardownPolicy holds RBAC, or whatever else it lists, in a terminating namespace or
          in a Helm release that is being uninstalled, until the finalizers that need it have cleared.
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
            default: {}
            description: Spec says what is held, where, and until when. Every field
              is optional.
            properties:
              failurePolicy:
                default: Fail
                description: |-
                  FailurePolicy says what happens to namespace deletions while Belay is down.
                  Fail: they wait. Ignore: they go on unprotected, as a Helm uninstall always does.
                enum:
                - Fail
                - Ignore
                type: string
              hold:
                description: |-
                  Hold lists what stays until the dependents have gone. With neither this nor HoldNeeded, that is every
                  Role, RoleBinding and ServiceAccount. In a namespace, holding Pods holds NetworkPolicies too.
                items:
                  description: Hold selects objects that stay until the dependents
                    have gone.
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
                    selector:
                      description: Selector selects objects of the kind by their labels.
                        Absent, all are held.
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
              holdNeeded:
                description: |-
                  HoldNeeded holds what each dependent needs, beside what Hold lists: the operator behind
                  its finalizer, whatever that operator runs on, and the objects that its spec names.
                type: boolean
              mode:
                default: Enforce
                description: |-
                  Mode is Enforce, or Audit: report what would be held in status and events,
                  and hold nothing.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: |-
                  NamespaceSelector selects the namespaces, or the Helm releases by their namespace.
                  Belay's own is never held, and neither is the namespace kube-system.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
              scope:
                default: Namespace
                description: |-
                  Scope is Namespace, for the deletion of a namespace, or HelmRelease, for the
                  uninstall of a Helm release, whose cluster-scoped objects count too.
                enum:
                - Namespace
                - HelmRelease
                type: string
              timeout:
                default: 1h
                description: Timeout is how long after the deletion or the uninstall
                  began the hold ends in any case.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero, such as 90s or 1h
                  rule: duration(self) > duration('0s')
              waitFor:
                default: {}
                description: WaitFor says which finalizers make an object a dependent.
                properties:
                  exceptFinalizers:
                    description: ExceptFinalizers lists, as globs, finalizers that
                      are not awaited.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  finalizers:
                    default:
                    - '*'
                    description: Finalizers lists the awaited finalizers as globs,
                      in which * matches a slash too.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  kinds:
                    description: Kinds lists the kinds of dependents. The default
                      is every kind.
                    items:
                      description: Awaited selects objects whose finalizers a teardown
                        waits for.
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
                type: object
            type: object
          status:
            description: Status says whether the policy is in force, and what it holds
              now.
            properties:
              conditions:
                description: 'Conditions has Ready: the policy is in force, and Degraded:
                  one of Belay''s writes is refused.'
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
              held:
                description: Held lists the 50 oldest of them.
                items:
                  description: HeldNamespace is a terminating namespace that waits
                    for its dependents, or a Helm release in a namespace that does.
                  properties:
                    awaiting:
                      description: Awaiting names the first of them with their finalizers,
                        and any kind that can't be listed.
                      type: string
                    deadline:
                      description: Deadline is when it is released in any case.
                      format: date-time
                      type: string
                    deferred:
                      description: Deferred is no longer set.
                      format: int32
                      type: integer
                    dependents:
                      description: Dependents is the number of objects that it waits
                        for.
                      format: int32
                      type: integer
                    helmRelease:
                      description: HelmRelease is the name of the Helm release, under
                        a policy of that scope.
                      type: string
                    name:
                      description: Name is the namespace's name.
                      type: string
                    since:
                      description: Since is when its deletion began.
                      format: date-time
                      type: string
                  required:
                  - awaiting
                  - deadline
                  - dependents
                  - name
                  - since
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              heldCount:
                description: HeldCount is the number of namespaces or Helm releases
                  held now, or in Audit mode, that would be.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: belay/templates/pdb.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  maxUnavailable: 1
  # A replica that isn't ready must not keep a node from draining.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: belay
      app.kubernetes.io/component: service
---
# Source: belay/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
---
# Source: belay/templates/monitoring.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-metrics-reader
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Source: belay/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies, protectionpolicies, recoverypolicies, teardownpolicies]
    verbs: [get, list, watch, patch]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies]
    verbs: [update]
  - apiGroups: [belay.dev]
    resources: [ownershippolicies/status, protectionpolicies/status, recoverypolicies/status, teardownpolicies/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, patch]
  # A hold is ended through the status where admission refuses a plain update.
  - apiGroups: [""]
    resources: [namespaces/status]
    verbs: [patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # RBAC can't confine a create to one name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [get, list, watch, create]
  # Where OwnerReferencesPermissionEnforcement is on, setting an object's owner takes the right to delete it.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [belay]
    verbs: [update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  # The guard asks whether a user may delete what their write would have deleted.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [belay]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [belay-retained]
    verbs: [get, update]
---
# Source: belay/templates/rbac.yaml
# Belay fills in the rules: of the rights that it has, those that it needs to take its stamps off. So a
# policy's role may be deleted before the policy. Kubernetes lets nobody write a right that they lack.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-retained
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
    belay.dev/aggregate-to-belay: "true"
---
# Source: belay/templates/rbac.yaml
# What Belay may change and delete for policies. Kubernetes fills in the rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-aggregate
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {belay.dev/aggregate-to-belay: "true"}
---
# Source: belay/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: belay
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay}
subjects:
  - {kind: ServiceAccount, name: belay, namespace: "belay-system"}
---
# Source: belay/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: belay-aggregate
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: belay-aggregate}
subjects:
  - {kind: ServiceAccount, name: belay, namespace: "belay-system"}
---
# Source: belay/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [belay]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [get]
---
# Source: belay/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: belay}
subjects:
  - {kind: ServiceAccount, name: belay, namespace: "belay-system"}
---
# Source: belay/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: belay-metrics
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: belay
    app.kubernetes.io/component: service
  # The metrics of a replica that isn't ready say why.
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8443, targetPort: metrics, protocol: TCP, appProtocol: https}
---
# Source: belay/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  selector:
    app.kubernetes.io/name: belay
    app.kubernetes.io/component: service
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP, appProtocol: https}
---
# Source: belay/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: belay
      app.kubernetes.io/component: service
  template:
    metadata:
      labels:
        app.kubernetes.io/component: service
        app.kubernetes.io/instance: belay
        app.kubernetes.io/name: belay
        app.kubernetes.io/version: v0.0.0-dev
    spec:
      serviceAccountName: belay
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: service
                  app.kubernetes.io/name: belay
              matchLabelKeys:
              - pod-template-hash
              topologyKey: kubernetes.io/hostname
            weight: 100
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/component: service
                  app.kubernetes.io/name: belay
              matchLabelKeys:
              - pod-template-hash
              topologyKey: topology.kubernetes.io/zone
            weight: 100
      containers:
        - name: belay
          image: "localhost/belay:v0.0.0-dev"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              cpu: "2"
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - serve
            - --webhook-service=belay
            - --webhook-bind-address=:9443
            - --health-bind-address=:8081
            - --metrics-bind-address=:8443
            - --cert-dir=/etc/belay/tls
            - --certificate=belay
            - --stuck-after=10m
            - --leader-elect=true
            - --concurrency=16
            - --drain=5s
            - --log-level=info
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: GOMEMLIMIT, value: "483183820"}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: health, containerPort: 8081}
            - {name: metrics, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: tls, mountPath: /etc/belay/tls, readOnly: true}
      volumes:
        # Optional, so that a Pod with no certificate yet starts and logs why it has none.
        - name: tls
          secret: {secretName: belay-tls, optional: true}
---
# Source: belay/templates/webhooks.yaml
# Belay writes the entries from the policies. They are left out here, so that an upgrade doesn't touch them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: belay
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  annotations:
    cert-manager.io/inject-ca-from: belay-system/belay
---
# Source: belay/templates/webhooks.yaml
# Belay writes the entries from the policies. They are left out here, so that an upgrade doesn't touch them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: belay
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  annotations:
    cert-manager.io/inject-ca-from: belay-system/belay
---
# Source: belay/templates/certificate.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: belay
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  secretName: belay-tls
  dnsNames:
    - belay.belay-system.svc
  usages: [digital signature, server auth]
  duration: 2160h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    kind: Issuer
    name: belay-ca
---
# Source: belay/templates/certificate.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: belay-ca
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  isCA: true
  commonName: belay-ca
  secretName: belay-ca
  duration: 87600h
  # The renewed CA keeps its key, so it also vouches for the old serving certificate,
  # which replicas use until the kubelet brings the new one.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: belay-selfsigned}
---
# Source: belay/templates/prioritylevel.yaml
# Every request that Belay makes while it answers a review. Its patches and deletes of other
# objects may be reviewed themselves, so they stay at the level of every other ServiceAccount.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: belay
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  priorityLevelConfiguration: {name: belay}
  # Ahead of Kubernetes' schemas for ServiceAccounts, that for kube-system included.
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: belay, namespace: "belay-system"}
      resourceRules:
        - {verbs: [get, list, watch], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
        - {verbs: [create], apiGroups: [authorization.k8s.io], resources: ["*"], clusterScope: true}
        - {verbs: [patch], apiGroups: [""], resources: [events], namespaces: ["belay-system"]}
      nonResourceRules:
        - {verbs: [get], nonResourceURLs: ["*"]}
---
# Source: belay/templates/prioritylevel.yaml
# The deletes that Belay makes as Helm's user, who gets this group for them. At that user's
# own level they would wait for the seats of Helm's requests, which in turn wait for them.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: belay-ahead-of-helm
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: Group
          group: {name: "belay.dev:ahead-of-helm"}
      resourceRules:
        - {verbs: [delete], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
---
# Source: belay/templates/certificate.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: belay-selfsigned
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  selfSigned: {}
---
# Source: belay/templates/certificate.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: belay-ca
  namespace: "belay-system"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  ca: {secretName: belay-ca}
---
# Source: belay/templates/prioritylevel.yaml
# A request keeps its seat at the API server while a webhook reviews it. If Belay's reads for that review
# needed a seat at the same priority level, each could wait for the other until the webhook timed out.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: belay
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
---
# Source: belay/templates/guardrails.yaml
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "1"
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  name: guardrails-operators
spec:
  mode: Audit
  objects:
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    onlyIfUsed: true
  operators: {}
  timeout: 10m
---
# Source: belay/templates/guardrails.yaml
apiVersion: belay.dev/v1alpha1
kind: ProtectionPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "1"
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  name: guardrails-labelled
spec:
  mode: Audit
  objects:
  - group: ""
    kind: Namespace
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: ""
    kind: PersistentVolume
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: ""
    kind: PersistentVolumeClaim
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: ""
    kind: Secret
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: ""
    kind: ConfigMap
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: ""
    kind: Service
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: apps
    kind: Deployment
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: apps
    kind: StatefulSet
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: apps
    kind: DaemonSet
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: batch
    kind: CronJob
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    selector:
      matchExpressions:
      - key: belay.dev/protect
        operator: In
        values:
        - "true"
        - "True"
        - "TRUE"
---
# Source: belay/templates/guardrails.yaml
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "1"
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  name: guardrails-namespaces
spec:
  failurePolicy: Ignore
  holdNeeded: true
  mode: Audit
  timeout: 10m
---
# Source: belay/templates/guardrails.yaml
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  annotations:
    argocd.argoproj.io/sync-wave: "1"
  labels:
    app.kubernetes.io/instance: belay
    app.kubernetes.io/name: belay
    app.kubernetes.io/version: v0.0.0-dev
  name: guardrails-helm
spec:
  holdNeeded: true
  mode: Audit
  scope: HelmRelease
  timeout: 10m
---
# Source: belay/templates/teardownpolicy.yaml
apiVersion: belay.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: "default"
  labels:
    app.kubernetes.io/name: belay
    app.kubernetes.io/instance: "belay"
    app.kubernetes.io/version: "v0.0.0-dev"
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  mode: Enforce
