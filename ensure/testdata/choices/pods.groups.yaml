template:
  slots:
    podLabels:
      one: {metadata: {labels: {version: a}}}
      two: {metadata: {labels: {version: b, track: stable}}}
    podAnnotations:
      empty: {metadata: {annotations: {}}}
      checksum: {metadata: {annotations: {checksum: a}}}

pod:
  base: {containers: [{name: main, image: "app:1"}]}
  slots:
    account:
      robot: {serviceAccountName: robot}
      other: {serviceAccountName: other, automountServiceAccountToken: false}
      deprecated: {serviceAccount: old}
    init:
      untagged: {initContainers: [{name: first, image: a}]}
      two: {initContainers: [{name: first, image: "a:1"}, {name: second, image: "b:latest"}]}
      reversed: {initContainers: [{name: second, image: "b:1"}, {name: first, image: "a:1"}]}
      sidecar: {initContainers: [{name: first, image: "a:1", restartPolicy: Always, startupProbe: {tcpSocket: {port: 81}}}]}
    sidecar:
      fixed: {containers: [{name: proxy, image: "proxy:1"}]}
      latest: {containers: [{name: proxy, image: "proxy:latest", ports: [{name: admin, containerPort: 9000}]}]}
      logger: {containers: [{name: logger, image: "logger:1", resources: {limits: {memory: 64Mi}}}]}
    volume:
      noSource: {volumes: [{name: data}]}
      emptyDir: {volumes: [{name: data, emptyDir: {}}]}
      memory: {volumes: [{name: data, emptyDir: {medium: Memory, sizeLimit: 1024Mi}}]}
      hostPath: {volumes: [{name: data, hostPath: {path: /data}}]}
      configMap: {volumes: [{name: data, configMap: {name: x}}]}
      someKeys: {volumes: [{name: data, configMap: {name: x, defaultMode: 256, items: [{key: a, path: a}]}}]}
      secret: {volumes: [{name: data, secret: {secretName: x}}]}
      claim: {volumes: [{name: data, persistentVolumeClaim: {claimName: x}}]}
      projected: {volumes: [{name: data, projected: {sources: [{serviceAccountToken: {path: token}}]}}]}
      downward: {volumes: [{name: data, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}
      ephemeral: {volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}
    podSecurity:
      empty: {securityContext: {}}
      nonRoot: {securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}}
      runtimeDefault: {securityContext: {seccompProfile: {type: RuntimeDefault}}}
      localhost: {securityContext: {seccompProfile: {type: Localhost, localhostProfile: a.json}}}
    network:
      host: {hostNetwork: true}
      hostWithDNS: {hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}
      ownDNS: {dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}}
      options: {dnsConfig: {options: [{name: ndots, value: "2"}]}}
    processes:
      host: {hostPID: true}
      shared: {shareProcessNamespace: true}
    placement:
      nodeSelector: {nodeSelector: {disk: ssd}}
      tolerations: {nodeSelector: {zone: a}, tolerations: [{key: a, operator: Exists}]}
      affinity: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}
      spread: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]}
    pullSecrets:
      one: {imagePullSecrets: [{name: a}]}
      two: {imagePullSecrets: [{name: b}, {name: a}]}
    gracePeriod:
      zero: {terminationGracePeriodSeconds: 0}
      long: {terminationGracePeriodSeconds: 300}

container:
  slots:
    image:
      untagged: {image: app}
      latest: {image: "app:latest"}
      fixed: {image: "app:2"}
      registryPort: {image: "registry.example.com:5000/app"}
      digest: {image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
    pullPolicy:
      Always: {imagePullPolicy: Always}
      Never: {imagePullPolicy: Never}
    args:
      empty: {args: []}
      two: {args: [--a, --b]}
      command: {command: [run], args: [--b]}
    env:
      values: {env: [{name: A, value: "1"}, {name: B, value: $(A)}]}
      reversed: {env: [{name: B, value: "2"}, {name: A, value: $(B)}]}
      blank: {env: [{name: A}]}
      field: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}
      secret: {env: [{name: A, valueFrom: {secretKeyRef: {name: x, key: a}}}]}
      resource: {env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}
      all: {envFrom: [{configMapRef: {name: x}}]}
    ports:
      plain: {ports: [{containerPort: 80}]}
      named: {ports: [{name: http, containerPort: 80}]}
      moved: {ports: [{name: http, containerPort: 8080}]}
      udp: {ports: [{name: http, containerPort: 80, protocol: UDP}]}
      both: {ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}
      onHost: {ports: [{containerPort: 80, hostPort: 80}]}
    resources:
      empty: {resources: {}}
      requests: {resources: {requests: {cpu: 1000m, memory: 1024Mi}}}
      limits: {resources: {limits: {cpu: "2"}}}
      small: {resources: {requests: {cpu: 100m}, limits: {cpu: 200m}}}
    readiness:
      http: {readinessProbe: {httpGet: {port: 80}}}
      https: {readinessProbe: {httpGet: {port: http, path: /ready, scheme: HTTPS}, periodSeconds: 3, successThreshold: 2}}
      tcp: {readinessProbe: {tcpSocket: {port: 80}}}
      exec: {readinessProbe: {exec: {command: [check]}}}
      grpc: {readinessProbe: {grpc: {port: 80}}}
    preStop:
      exec: {lifecycle: {preStop: {exec: {command: [drain]}}}}
      http: {lifecycle: {preStop: {httpGet: {port: 80}}}}
    mount:
      data: {volumeMounts: [{name: data, mountPath: /data}]}
      readOnly: {volumeMounts: [{name: data, mountPath: /data, readOnly: true}]}
      moved: {volumeMounts: [{name: data, mountPath: /var/data}]}
    security:
      empty: {securityContext: {}}
      restricted: {securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}}
      privileged: {securityContext: {privileged: true}}
      runtimeDefault: {securityContext: {seccompProfile: {type: RuntimeDefault}}}
      localhost: {securityContext: {seccompProfile: {type: Localhost, localhostProfile: a.json}}}
  never:
    - {volume: [unset], mount: [data, readOnly, moved]}
