apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.applied.example.com}
spec:
  group: applied.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              properties:
                size: {type: integer}
                ratio: {type: number}
                mode: {type: string, default: plain}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, weight: {type: integer, default: 5}}}
                settings: {type: object, additionalProperties: {type: object, additionalProperties: {type: string}}}
                groups: {type: object, additionalProperties: {type: array, items: {type: string}, x-kubernetes-list-type: set}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
