---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: namespacesyncs.namespacesync.rbackit.example
spec:
  group: namespacesync.rbackit.example
  names:
    kind: NamespaceSync
    listKind: NamespaceSyncList
    plural: namespacesyncs
    singular: namespacesync
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.syncedNamespaces
      name: Synced
      type: integer
    - jsonPath: .status.failedNamespaces
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NamespaceSync says which namespaces are made ready to run pipelines,
          and with what.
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
            description: |-
              Spec is what namespaces should get. The four create fields have no default in the schema, so that params can stand in
              for one that is unset. With neither, each is true.
            properties:
              createCABundles:
                description: CreateCABundles creates the ConfigMaps config-trusted-cabundle
                  and config-service-cabundle, for OpenShift to fill.
                type: boolean
              createEditRoleBinding:
                description: CreateEditRoleBinding creates the RoleBinding openshift-pipelines-edit,
                  which gives the account the ClusterRole edit.
                type: boolean
              createPipelineSA:
                description: CreatePipelineSA creates the ServiceAccount pipeline,
                  and lets it read ClusterInterceptors.
                type: boolean
              createSCCRoleBinding:
                description: CreateSCCRoleBinding creates the RoleBinding pipelines-scc-rolebinding,
                  which lets the account use an SCC.
                type: boolean
              ignoreNamespaces:
                default: ^(openshift|kube)-|^open-cluster-management-agent(-addon)?$|^dedicated-admin$
                description: |-
                  IgnoreNamespaces is a regular expression (RE2). A namespace is not synced if any part of its name matches. The
                  empty string ignores none.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: must be a regular expression
                  rule: '''''.matches(self) in [true, false]'
              namespaceSelector:
                description: NamespaceSelector picks the namespaces to sync. Unset
                  or empty, it picks all.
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
              params:
                description: |-
                  Params is the legacy form of the create fields. The controller moves each into the fields that it stands for,
                  where those are unset, and empties the list.
                items:
                  description: Param is a legacy setting.
                  properties:
                    name:
                      description: |-
                        Name is createRbacResource (the account and both bindings), legacyPipelineRbac (the edit binding) or
                        createCABundleConfigMaps.
                      enum:
                      - createRbacResource
                      - legacyPipelineRbac
                      - createCABundleConfigMaps
                      type: string
                    value:
                      description: Value is the string "true" or "false".
                      enum:
                      - "true"
                      - "false"
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              scc:
                default: {}
                description: SCC says which SecurityContextConstraints the accounts
                  may use.
                properties:
                  allowed:
                    description: Allowed lists what a namespace may ask for besides
                      the default, with the annotation operator.tekton.dev/scc.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  default:
                    default: pipelines-scc
                    description: Default is for namespaces that ask for none.
                    maxLength: 253
                    minLength: 1
                    type: string
                type: object
              secretBindings:
                description: SecretBindings picks the Secrets of each namespace that
                  go into its account's secrets and imagePullSecrets.
                items:
                  description: SecretBinding picks Secrets by name or by label.
                  properties:
                    labelSelector:
                      description: LabelSelector picks the Secrets that match. It
                        must not be empty.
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
                      x-kubernetes-validations:
                      - message: an empty selector would bind every Secret
                        rule: has(self.matchLabels) && size(self.matchLabels) > 0
                          || has(self.matchExpressions) && size(self.matchExpressions)
                          > 0
                    secretName:
                      description: SecretName picks the Secret of this name, in the
                        namespaces that have one.
                      maxLength: 253
                      minLength: 1
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretName and labelSelector
                    rule: has(self.secretName) != has(self.labelSelector)
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: Status is how the sync went. It is written once every namespace
              has been tried with the current spec.
            properties:
              conditions:
                description: Conditions holds Ready.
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
              failedNamespaces:
                description: FailedNamespaces counts the namespaces that could not
                  be synced, or cleaned up.
                format: int32
                type: integer
              failures:
                description: Failures holds the first ten failures, in order of namespace.
                items:
                  description: Failure says what is wrong in one namespace.
                  properties:
                    message:
                      description: Message gives the causes.
                      type: string
                    namespace:
                      description: Namespace is unset for the cluster-scoped objects.
                      type: string
                  required:
                  - message
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  is about.
                format: int64
                type: integer
              syncedNamespaces:
                description: SyncedNamespaces counts the selected namespaces that
                  have all that they should.
                format: int32
                type: integer
            type: object
        type: object
        x-kubernetes-validations:
        - message: a cluster has one NamespaceSync, and its name must be config
          rule: self.metadata.name == 'config'
    served: true
    storage: true
    subresources:
      status: {}
