# One object of each kind that server-side apply is tested with. Each has the label "tier", which tests change and drop.
apiVersion: apps/v1
kind: Deployment
metadata: {labels: {tier: web}, annotations: {note: a}}
spec:
  replicas: 2
  selector: {matchLabels: {app: x}}
  template:
    metadata: {labels: {app: x}}
    spec:
      serviceAccountName: robot
      nodeSelector: {disk: ssd}
      tolerations: [{key: a, operator: Exists}]
      initContainers: [{name: first, image: a}, {name: second, image: b}]
      containers:
        - name: main
          image: app:1
          args: [--a, --b]
          env:
            - {name: A, value: "1"}
            - {name: B, value: $(A)}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}, {containerPort: 80}]
          resources: {requests: {cpu: 1000m, memory: 1024Mi}}
          readinessProbe: {httpGet: {port: 80}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
        - {name: proxy, image: proxy:1}
      volumes: [{name: tmp, emptyDir: {}}, {name: config, configMap: {name: x}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {labels: {tier: web}}
spec:
  serviceName: x
  selector: {matchLabels: {app: x}}
  template:
    metadata: {labels: {app: x}}
    spec: {containers: [{name: main, image: app:1, env: []}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {labels: {tier: web}}
spec:
  selector: {matchLabels: {app: x}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata: {labels: {app: x}}
    spec: {hostNetwork: true, containers: [{name: main, image: app:1, ports: [{containerPort: 80}]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {labels: {tier: web}}
spec:
  parallelism: 2
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: app:1}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {labels: {tier: web}}
spec:
  schedule: 0 3 * * *
  suspend: false
  jobTemplate:
    spec:
      template:
        spec: {serviceAccountName: robot, restartPolicy: Never, containers: [{name: main, image: app:1}]}
---
apiVersion: v1
kind: Service
metadata: {labels: {tier: web}}
spec:
  selector: {app: x}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}, {name: web, port: 80, targetPort: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {labels: {tier: web}}
spec:
  podSelector: {}
  ingress: [{ports: [{port: 80}], from: [{podSelector: {matchLabels: {app: z}}}]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {labels: {tier: web}}
spec: {minAvailable: 1, selector: {matchLabels: {app: x}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {labels: {tier: web}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {labels: {tier: web}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {labels: {tier: web}}
spec: {hard: {pods: 10, requests.cpu: 4000m}}
---
apiVersion: v1
kind: LimitRange
metadata: {labels: {tier: web}}
spec: {limits: [{type: Container, max: {cpu: 2000m}}]}
---
apiVersion: v1
kind: Namespace
metadata: {labels: {tier: web}, annotations: {note: a}}
---
apiVersion: applied.example.com/v1
kind: Gadget
metadata: {labels: {tier: web}}
spec:
  size: 1
  ratio: 0.5
  tags: [a, b]
  parts: [{name: a, weight: 1}, {name: b}]
  settings: {only: {value: x}}
  groups: {only: [a]}
  free: {nested: {only: 0}, list: [{a: 1}]}
